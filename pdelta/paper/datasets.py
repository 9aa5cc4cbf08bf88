"""The eight UCI data sets of Table 1, prepared as in Appendix B. docs/paper.md credits them."""

import hashlib
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.request import urlopen

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from platformdirs import user_cache_path

from pdelta.data.cells import has_numeric_dtype
from pdelta.data.table import read_table
from pdelta.support.files import PathLike, write_atomically
from pdelta.support.messages import Message, Option

_WEKA_URL = "https://raw.githubusercontent.com/tertiarycourses/Weka/022dececa666/Weka%20datasets/"
_STATLOG_URL = (
    "https://raw.githubusercontent.com/KevinChittilapilly/Fairness-Research/586a031c8777/"
)
_MAX_BYTES = 1 << 22
_TIMEOUT_SECONDS = 30


class Source(NamedTuple):
    file_name: str
    url: str
    sha256: str
    row_count: int
    """Table 2's count of examples without missing values."""
    attribute_count: int
    positive_label: str | int
    """The label of the positive class."""
    dropped_columns: tuple[str, ...] = ()


def _get_weka_location(name: str) -> tuple[str, str]:
    return f"{name}.arff", f"{_WEKA_URL}{name}.arff"


SOURCES = {
    "BC": Source(
        *_get_weka_location("breast-w"),
        "aefbad870c58b835c9b6bc57dd06d948af3c77d9e3ae01fb94bda66819b16c74",
        row_count=683, attribute_count=9, positive_label="malignant",
    ),
    "CH": Source(
        *_get_weka_location("kr-vs-kp"),
        "b22a8a12bd40648400b000bad0545683b8ecd33ac84f2c265dd5c309c832fd69",
        row_count=3196, attribute_count=36, positive_label="won",
    ),
    "CR": Source(
        "german.data-numeric", f"{_STATLOG_URL}german.data-numeric.txt",
        "2752b044394958ab6dd193a0b56ca0f0b3a2d8bc7cb8c008e35a5e84bbec02f8",
        row_count=1000, attribute_count=24, positive_label=2,
    ),
    "DI": Source(
        *_get_weka_location("diabetes"),
        "4eddd5b2b64679e8888348e306520a393d6a28e1ddc9643cfb76fc5d912d6d40",
        row_count=768, attribute_count=8, positive_label="tested_positive",
    ),
    "HD": Source(
        *_get_weka_location("heart-c"),
        "ac6ab4168b6acb8a675ff1f174f1b15e2a80ae194f15db7d2d52ec9b2eb1b3d8",
        row_count=296, attribute_count=13, positive_label=">50_1",
    ),
    "IO": Source(
        *_get_weka_location("ionosphere"),
        "298bced6370dc4ac4fa8b5226410c9fcd61521f3c88ceb14200808b8319325cb",
        row_count=351, attribute_count=34, positive_label="g",
    ),
    "SI": Source(
        *_get_weka_location("sick"),
        "596b08b9a2d096816b4a9372dc9c2f6658b72c3fb5ad2c59762fa7a90e910dc1",
        row_count=2643, attribute_count=27, positive_label="sick",
        dropped_columns=("TBG measured", "TBG"),
    ),
    "SN": Source(
        *_get_weka_location("sonar"),
        "bfd26fdabb55f092db0ad81642bd171b511b1cd48e3179a1c2262fb5dc87b944",
        row_count=208, attribute_count=60, positive_label="Mine",
    ),
}  # fmt: skip
NAMES = tuple(SOURCES)


class Dataset(NamedTuple):
    inputs: NDArray
    """Unscaled. A nominal attribute is one-hot encoded, or one 0/1 column if it is binary."""
    targets: NDArray
    """0 or 1."""


def load_dataset(name: str, data_directory: PathLike | None = None) -> Dataset:
    """Load a data set from `data_directory` or `data_directory`/uci. By default, fetch it."""
    if name not in SOURCES:
        raise ValueError(f"there is no data set {name!r}; the sets are {', '.join(SOURCES)}")
    source = SOURCES[name]
    path = (
        _download_file(source)
        if data_directory is None
        else _find_file(source, Path(data_directory))
    )
    table = read_table(path).drop(columns=list(source.dropped_columns), errors="ignore").dropna()
    shape = len(table), table.shape[1] - 1
    if shape != (source.row_count, source.attribute_count):
        raise ValueError(
            f"{path} has {shape[0]} complete rows of {shape[1]} attributes, and the paper's "
            f"{name} has {source.row_count} of {source.attribute_count}"
        )
    *attributes, labels = (table[column] for column in table)
    targets = (labels == source.positive_label).to_numpy(int)
    if not targets.any():
        raise ValueError(f"{path} has no row of the class {source.positive_label!r}")
    return Dataset(np.column_stack([_encode_attribute(values) for values in attributes]), targets)


def _encode_attribute(attribute: pd.Series) -> NDArray:
    if has_numeric_dtype(attribute):
        return attribute.to_numpy(float)
    indicators = pd.get_dummies(attribute.astype(str)).to_numpy(float)
    return indicators if indicators.shape[1] > 2 else indicators[:, -1]


def _find_file(source: Source, data_directory: Path) -> Path:
    for path in (data_directory / source.file_name, data_directory / "uci" / source.file_name):
        if path.is_file():
            return path
    raise FileNotFoundError(
        f"{source.file_name} is neither in {data_directory} nor in {data_directory / 'uci'}"
    )


def _download_file(source: Source) -> Path:
    path = user_cache_path("pdelta") / "uci" / source.file_name
    if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == source.sha256:
        return path
    hint = Message(t"put the data sets in a directory and pass it as {Option('data_directory')}")
    try:
        with urlopen(source.url, timeout=_TIMEOUT_SECONDS) as response:
            data = response.read(_MAX_BYTES)
    except (OSError, HTTPException) as error:
        if isinstance(error, HTTPError):
            error.close()  # It holds the open response.
        raise OSError(Message(t"cannot download {source.url} ({error}): {hint}")) from error
    if hashlib.sha256(data).hexdigest() != source.sha256:
        raise ValueError(Message(t"{source.url} does not have the expected checksum: {hint}"))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, data)
    return path
