"""The designer's two JSON files: the circuit's design, and its measured imperfections."""

import json
import math
from dataclasses import asdict, fields
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from pdelta.golden.analog.imperfections import Imperfections
from pdelta.hdl.analog.design import Design
from pdelta.support.files import PathLike, write_atomically
from pdelta.support.validation import format_validation_error

_DEFAULT_IMPERFECTIONS = Path(__file__).with_name("sky130.json")
"""The output of `pdelta characterise` for the default design."""


def read_design(path: PathLike | None = None) -> Design:
    """Keys that the file omits have the default design's values."""
    return Design() if path is None else _read_json(Design, path)


def read_imperfections(path: PathLike | None = None) -> Imperfections:
    """Keys that the file omits are ideal. Without a `path`, read those of the default design."""
    return _read_json(Imperfections, _DEFAULT_IMPERFECTIONS if path is None else path)


def choose_imperfections(path: PathLike | None, mismatch: float | None) -> Imperfections:
    """Apply `mismatch` to the file's chip, or without a `path` to an otherwise ideal chip."""
    if mismatch is None:
        return read_imperfections(path)
    return (Imperfections() if path is None else read_imperfections(path)).with_mismatch(mismatch)


def imperfections_to_dict(imperfections: Imperfections) -> dict[str, float]:
    """JSON has no infinity, so an unlimited `rail` is omitted."""
    return {name: value for name, value in asdict(imperfections).items() if math.isfinite(value)}


def write_imperfections(imperfections: Imperfections, path: PathLike) -> None:
    text = json.dumps(imperfections_to_dict(imperfections), indent=1)
    write_atomically(path, f"{text}\n".encode())


def _read_json[T: (Design, Imperfections)](schema: type[T], path: PathLike) -> T:
    try:
        # Unlike pydantic's parser, `json` accepts a byte order mark and UTF-16.
        return TypeAdapter(schema).validate_python(json.loads(Path(path).read_bytes()))
    except ValidationError as error:
        message = format_validation_error(error, path)
        if error.errors()[0]["type"] == "unexpected_keyword_argument":
            message += f"; choose from {', '.join(field.name for field in fields(schema))}"
        raise ValueError(message) from error
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: {error}") from error
