"""The reader of NumPy's npy and npz files."""

import io
import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pdelta.data.readers.options import ReadOptions, check_shape
from pdelta.data.readers.parsed import ParsedTable
from pdelta.data.readers.source import Source
from pdelta.support.messages import Message, Option

_TARGET_NAME = re.compile(r"(?i)(^|[\W_])(y|targets?|labels?|class(es)?)($|[\W_])")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_SPLIT_NAMES = {"train", "test", "val", "valid", "validation"}


def is_numpy(source: Source) -> bool:
    suffixes = {name[-4:] for name in source.member_names}
    return source.data.startswith(b"\x93NUMPY") or suffixes == {".npy"}


def read_arrays(source: Source, options: ReadOptions) -> ParsedTable:
    return ParsedTable.from_frame(_concatenate_arrays(source, options))


def _concatenate_arrays(source: Source, options: ReadOptions) -> pd.DataFrame:
    """Return the arrays concatenated as columns, the widest first."""
    arrays = _load_arrays(source.data)
    if {"format", "shape", "data"} <= set(arrays):
        raise ValueError("this is a sparse matrix: save it dense, with its target, by numpy.savez")
    feature_names = arrays.pop("feature_names", None)
    arrays = {
        name: array for name, array in arrays.items() if array.ndim and not name.endswith("_names")
    }
    if options.sheet:
        arrays = {
            name: array
            for name, array in arrays.items()
            if _split_words(options.sheet) <= _split_words(name)
        }
    if not arrays:
        raise ValueError(
            "there is no array" + f" named like {options.sheet!r}" * bool(options.sheet)
        )
    splits = _SPLIT_NAMES.intersection(_split_words(" ".join(arrays)))
    if {"train"} < splits:
        raise ValueError(
            Message(
                t"the file holds the splits {sorted(splits)}: "
                t"select one, such as {Option('sheet', 'train')}"
            )
        )
    if len({len(array) for array in arrays.values()}) > 1:
        shapes = {name: array.shape for name, array in arrays.items()}
        raise ValueError(f"the arrays must have equal lengths, but their shapes are {shapes}")
    row_count = len(next(iter(arrays.values())))
    if not row_count:
        raise ValueError("there are no data rows")
    check_shape(row_count, sum(array.size // row_count for array in arrays.values()))

    if all(array.ndim == 1 for array in arrays.values()):
        # Among named vectors, y may be a coordinate, so their order is kept.
        frames = [_to_frame(array, name) for name, array in arrays.items()]
        return pd.concat(frames, axis=1)
    order = sorted(arrays, key=lambda name: -arrays[name].size)
    target_names = [name for name in order if _TARGET_NAME.search(name)]
    if target_names and len(order) > 1 and arrays[order[-1]].size > row_count:  # Possibly one-hot.
        order.append(order.pop(order.index(target_names[-1])))
        arrays[order[-1]] = _to_single_target(arrays[order[-1]], order[-1])
    elif (
        target_names
        and order[-1] not in target_names
        and arrays[target_names[-1]].size == row_count
    ):
        column_number = sum(
            arrays[name].size // row_count for name in order[: order.index(target_names[-1]) + 1]
        )
        option = Option("target", column_number)
        options.add_note(
            Message(t"the last column is {order[-1]!r}; for {target_names[-1]!r}, set {option}")
        )
    table = pd.concat([_to_frame(arrays[name], name) for name in order], axis=1, ignore_index=True)
    if feature_names is not None and 0 <= table.shape[1] - feature_names.size <= 1:
        table.columns = [*map(str, _decode_bytes(feature_names).flat), order[-1]][: table.shape[1]]
    return table


def _split_words(name: str) -> set[str]:
    """Return the lower-case words of a name such as x_train, trainX or XTrain."""
    return {word.lower() for word in _WORD.findall(name)}


def _load_arrays(data: bytes) -> dict[str, NDArray]:
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        return {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except ValueError as error:
        if "pickle" not in str(error):
            raise
        raise ValueError(
            "the file holds Python objects, which are unsafe to load: "
            "save numbers, or convert with .astype(str)"
        ) from error


def _to_single_target(array: NDArray, name: str) -> NDArray:
    """Return a single-column target unchanged, and a one-hot target as class indices."""
    matrix = array.reshape(len(array), -1)
    if matrix.shape[1] == 1:
        return matrix
    if np.isin(matrix, (0, 1)).all() and (matrix.sum(axis=1) == 1).all():
        return matrix.argmax(axis=1)
    raise ValueError(f"{name!r} has {matrix.shape[1]} columns, and a model has one target")


def _decode_bytes(array: NDArray) -> NDArray:
    return np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array


def _to_frame(array: NDArray, name: str) -> pd.DataFrame:
    if array.dtype.names:
        return pd.concat([_to_frame(array[field], field) for field in array.dtype.names], axis=1)
    if array.dtype.kind == "c":
        raise ValueError(
            f"{name!r} holds complex numbers: save their real and imaginary parts as columns"
        )
    array = _decode_bytes(array.astype(array.dtype.newbyteorder("="), copy=False))
    array = array.astype(np.float32) if array.dtype == np.float16 else array
    columns = [name] if array.ndim == 1 else None
    return pd.DataFrame(array.reshape(len(array), -1), columns=columns, copy=False)
