"""Reads build.json, the record that `build` writes beside a bitstream."""

import codecs
import json
from pathlib import Path
from typing import NotRequired, TypedDict

from pydantic import JsonValue, TypeAdapter, ValidationError
from pydantic.config import ExtraValues

from pdelta.fpga.replay import ReplaySize
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.hdl import Folding, LocalFolding
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.registry import make_plan
from pdelta.support.files import PathLike
from pdelta.support.validation import format_validation_error

RECORD_NAME = "build.json"


class BuildRecord(TypedDict):
    """The keys of build.json that loading a bitstream needs."""

    board: str
    bitstream: str
    programmer: str
    baud: int
    cable: NotRequired[str]
    fallback_cable: NotRequired[str]
    wired_to_flash: NotRequired[bool]


class _FoldingRecord(TypedDict):
    folding: dict[str, JsonValue]


class _ReplayRecord(TypedDict, total=False):
    replay: int
    replay_depth: int
    class_memory: int


class _ClockRecord(TypedDict, total=False):
    clock_mhz: float


def read_built_clock(directory: PathLike) -> float | None:
    """Return the clock frequency of a build in MHz, if its record has one."""
    record = _validate_json(TypeAdapter(_ClockRecord), _read_record(directory), directory, "ignore")
    return record.get("clock_mhz")


def read_build_record(directory: PathLike) -> BuildRecord:
    """Return the record in the output directory of a build."""
    return _validate_json(TypeAdapter(BuildRecord), _read_record(directory), directory, "allow")


def read_built_folding(directory: PathLike) -> Folding | LocalFolding:
    """Return the folding of the bitstream in the output directory of a build."""
    record = _validate_json(
        TypeAdapter(_FoldingRecord), _read_record(directory), directory, "ignore"
    )
    data = json.dumps(record).encode()
    if "clocks" in record["folding"]:
        local_adapter = TypeAdapter(dict[str, LocalFolding])
        return _validate_json(local_adapter, data, directory, "forbid")["folding"]
    return _validate_json(TypeAdapter(dict[str, Folding]), data, directory, "forbid")["folding"]


def read_built_plan(directory: PathLike, parameters: LearnerParameters) -> LearnerPlan:
    """Return the plan of a model's `parameters` with the folding and the replay of a build."""
    size = _validate_json(TypeAdapter(_ReplayRecord), _read_record(directory), directory, "ignore")
    return make_plan(ReplaySize(**size).apply(parameters), read_built_folding(directory))


def _read_record(directory: PathLike) -> bytes:
    path = Path(directory, RECORD_NAME)
    if not path.is_file():
        raise ValueError(f"{directory} has no {RECORD_NAME}: give the output directory of a build")
    return path.read_bytes().removeprefix(codecs.BOM_UTF8)


def _validate_json[T](
    adapter: TypeAdapter[T], data: bytes, directory: PathLike, extra: ExtraValues
) -> T:
    try:
        return adapter.validate_json(data, strict=True, extra=extra)
    except ValidationError as error:
        source = f"{Path(directory, RECORD_NAME)} is damaged"
        raise ValueError(format_validation_error(error, source)) from error
