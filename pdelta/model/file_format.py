"""The model file (docs/model-file.md): its schema, its migrations and its layout as JSON."""

import json
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

import numpy as np
from numpy.typing import ArrayLike
from pydantic import (
    BaseModel,
    GetCoreSchemaHandler,
    GetPydanticSchema,
    StrictBool,
    StrictFloat,
    StrictInt,
    TypeAdapter,
    ValidationError,
    ValidatorFunctionWrapHandler,
)
from pydantic_core import CoreSchema, core_schema

from pdelta.data.notation import Notation
from pdelta.encoding import Encoding, Input, Target
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.base.state import ArrayFormat, LearnerState
from pdelta.golden.registry import KINDS, get_kind
from pdelta.model.first_rows import FirstRows
from pdelta.model.shuffle import Shuffle
from pdelta.support.files import PathLike, write_atomically
from pdelta.support.validation import format_validation_error

type Document = Mapping[str, object]
"""The parsed JSON of a model file."""

FORMAT = "pdelta-model"
VERSION = 3
_STRICT_TYPES = {bool: StrictBool, int: StrictInt, float: StrictFloat}
_SPARSE_FIELDS = ("replay_inputs", "replay_targets")
"""The file holds only their rows that `replay_valid` marks."""
_EXPANDED_DEPTH = 3
"""Objects below this nesting depth are written on one line."""


def _build_dataclass_schema(dataclass_type: type, handler: GetCoreSchemaHandler) -> CoreSchema:
    """Require every field of a dataclass, since a default must not replace a lost value."""
    hints = get_type_hints(dataclass_type)
    field_types = {field.name: hints[field.name] for field in fields(dataclass_type)}
    field_schemas = {
        name: core_schema.typed_dict_field(handler.generate_schema(_STRICT_TYPES.get(hint, hint)))
        for name, hint in field_types.items()
    }

    def build_instance(values: Document, validate: ValidatorFunctionWrapHandler) -> object:
        validate(values)  # Its result is discarded: a coerced 1 would be saved again as 1.0.
        return dataclass_type(**values)

    schema = core_schema.typed_dict_schema(field_schemas, extra_behavior="forbid")
    return core_schema.no_info_wrap_validator_function(build_instance, schema)


_ALL_FIELDS = GetPydanticSchema(_build_dataclass_schema)


class _LearnerSection(BaseModel):
    kind: str
    parameters: dict[str, object]
    """Its schema depends on `kind`."""
    state: dict[str, Any]
    """Its shapes and ranges depend on `parameters`, so `LearnerState` validates it."""


class _NotationSection(BaseModel, extra="forbid"):
    hex_columns: tuple[str, ...]
    percent_columns: tuple[str, ...] | None
    missing: tuple[str, ...]
    has_recordings: StrictBool


class _EncodingSection(BaseModel, extra="forbid"):
    columns: tuple[str, ...]
    inputs: tuple[Annotated[Input, _ALL_FIELDS], ...]
    target: Annotated[Target, _ALL_FIELDS]
    header: StrictBool
    categories: dict[str, tuple[str, ...]]
    group: str | None
    units: dict[str, str]
    notation: _NotationSection


class _ShuffleSection(BaseModel, extra="forbid"):
    kind: Literal["keyed-epochs"]
    seed: StrictInt
    drawn: StrictInt
    balance: StrictFloat


class _Sections(BaseModel):
    learner: _LearnerSection
    encoding: _EncodingSection
    shuffle: _ShuffleSection
    first_rows: FirstRows | None = None


def build_document(
    parameters: LearnerParameters,
    state: LearnerState,
    encoding: Encoding,
    shuffle: Shuffle,
    first_rows: FirstRows | None,
) -> Document:
    # After any other training, the rows can no longer rebuild the model.
    kept_rows = first_rows.model_dump() if first_rows and first_rows.matches_state(state) else None
    valid_rows = {name: getattr(state, name)[state.replay_valid != 0] for name in _SPARSE_FIELDS}
    return {
        "format": FORMAT,
        "version": VERSION,
        "learner": {
            "kind": get_kind(parameters).name,
            "parameters": asdict(parameters),
            "state": replace(state, **valid_rows).to_dict(),
        },
        "encoding": asdict(encoding),
        "shuffle": {"kind": "keyed-epochs", **asdict(shuffle)},
        **({"first_rows": kept_rows} if kept_rows else {}),
    }


def parse_document(
    document: Document,
) -> tuple[LearnerParameters, LearnerState, Encoding, Shuffle, FirstRows | None]:
    """Return the fields of a `Model`. A damaged document raises a one-line `ValueError`."""
    try:
        sections = _Sections.model_validate(_migrate_document(document))
    except ValidationError as error:
        raise ValueError(format_validation_error(error)) from error
    parameters, state = _parse_learner(sections.learner)
    shuffle = Shuffle(**sections.shuffle.model_dump(exclude={"kind"}))
    notation = Notation(**dict(sections.encoding.notation))
    encoding = Encoding(**dict(sections.encoding.model_copy(update={"notation": notation})))
    return parameters, state, encoding, shuffle, sections.first_rows


def _parse_learner(section: _LearnerSection) -> tuple[LearnerParameters, LearnerState]:
    kinds = {kind.name: kind for kind in KINDS}
    if (kind := kinds.get(section.kind)) is None:
        raise ValueError(f"learner.kind must be one of {', '.join(kinds)}, not {section.kind!r}")
    schema = GetPydanticSchema(lambda _, handler: _build_dataclass_schema(kind.parameters, handler))
    adapter: TypeAdapter[LearnerParameters] = TypeAdapter(Annotated[LearnerParameters, schema])
    try:
        parameters = adapter.validate_python(section.parameters)
    except ValidationError as error:
        raise ValueError(format_validation_error(error, "learner.parameters")) from error
    formats = kind.state.get_array_formats(parameters)
    return parameters, kind.state.from_dict(parameters, _expand_replay_rows(section.state, formats))


def _expand_replay_rows(
    values: Mapping[str, ArrayLike], formats: Mapping[str, ArrayFormat]
) -> Mapping[str, ArrayLike]:
    """Insert the empty rows of the replay buffer. A lost key is left for validation to report."""
    if not values.keys() >= {"replay_valid", *_SPARSE_FIELDS}:
        return values
    valid_rows, expanded = np.asarray(values["replay_valid"]) != 0, {}
    for name in _SPARSE_FIELDS:
        rows = np.asarray(values[name])
        if rows.shape[:1] != (row_count := valid_rows.sum(),):
            raise ValueError(f"state.{name} must have the {row_count} rows that replay_valid marks")
        if row_count:
            expanded[name] = np.zeros((valid_rows.size, *rows.shape[1:]), rows.dtype)
            expanded[name][valid_rows.ravel()] = rows
        else:
            expanded[name] = np.zeros(formats[name].shape, formats[name].dtype)
    return {**values, **expanded}


def _migrate_document(document: Document) -> Document:
    """Convert a document of any supported version to `VERSION`."""
    if document.get("version") == 1:  # Version 1 has no signals and no units.
        signal = {"taps": 1, "horizon": 0, "decision_delay": 0, "decision_directed": False}
        document = _add_keys(document, ("learner", "parameters"), signal)
        document = _add_keys(document, ("encoding",), {"group": None, "units": {}})
    if document.get("version") in (1, 2):
        document = _add_keys(document, ("encoding", "target"), {"knots": []})
    if document.get("version") in (1, 2):  # These have no replay buffer.
        sizes = {"replay": 0, "replay_depth": 256, "class_memory": 32}
        scalars = ("key", "position", "next_group", "last_group", "run", "repeats")
        arrays = ("inputs", "targets", "valid", "presence")
        buffer: Document = {
            f"replay_{name}": 0 if name in scalars else [] for name in scalars + arrays
        }
        document = _add_keys(document, ("learner", "parameters"), sizes | {"offline_halvings": 0})
        document = _add_keys(document, ("learner", "state"), {"replay": 0, **buffer})
        notation = asdict(Notation(percent_columns=None))
        document = _add_keys(document, ("encoding",), {"notation": notation})
        document = _add_keys(document, ("encoding", "target"), {"spellings": []})
        match document:
            case {"learner": {"kind": "parallel-perceptron"}}:
                document = _add_keys(document, ("learner", "parameters"), {"recovery": 0})
        match document:  # The seed and the position carry over to the sample memory's order.
            case {"shuffle": {"kind": "splitmix-epochs"}}:
                document = _add_keys(document, ("shuffle",), {"kind": "keyed-epochs"})
    return document


def _add_keys(section: Document, path: tuple[str, ...], values: Document) -> Document:
    """Return a copy with `values` at `path`. A damaged path is left for validation to report."""
    if not path:
        return {**section, **values}
    if not isinstance(child := section.get(path[0]), Mapping):
        return section
    return {**section, path[0]: _add_keys(child, path[1:], values)}


def read_document(path: PathLike) -> Document:
    """Read a model file, and check its format and version."""
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged or not a model file: {error}") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} is not a pdelta model file")
    if (version := document.get("version")) not in range(1, VERSION + 1):
        raise ValueError(
            f"{path} has format version {version!r} and this pdelta reads up to {VERSION}: "
            "upgrade pdelta"
        )
    return document


def write_document(path: PathLike, document: Document) -> None:
    write_atomically(path, f"{_format_json(document)}\n".encode())


def _format_json(value: object, depth: int = 0) -> str:
    """Return JSON with one line per field, per input and per row of weights."""
    inner, outer = "\n" + " " * (depth + 1), "\n" + " " * depth
    if isinstance(value, dict) and value and depth < _EXPANDED_DEPTH:
        lines = (
            f"{json.dumps(key)}: {_format_json(item, depth + 1)}" for key, item in value.items()
        )
        return "{" + inner + f",{inner}".join(lines) + outer + "}"
    if isinstance(value, list | tuple) and value and isinstance(value[0], list | dict):
        return "[" + inner + f",{inner}".join(map(json.dumps, value)) + outer + "]"
    return json.dumps(value)
