"""The host's records of where a chip's state comes from, and of where it is saved.

A chip has no register for its ancestry, so the records are files in the cache directory, keyed by
a digest of the state. A session that is open, or was never closed, also has one keyed by its port.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, TypeAdapter

from pdelta.golden.base.state import COUNTERS
from pdelta.golden.replay.parameters import MAX_REPLAY
from pdelta.hdl.registry import compute_identity
from pdelta.model import Model
from pdelta.support.cache import get_cache_directory
from pdelta.support.files import PathLike, write_atomically

_MAX_RECORDS = 1000
_MAX_ANCESTORS = 100


@dataclass(frozen=True)
class StateRecord:
    ancestors: tuple[str, ...]
    """The digests of the models from which the state descends, oldest first."""
    drawn: int
    """The position of the shuffle, which the chip does not hold."""
    is_learned: bool = False
    """False if the state was written to the chip from a model."""
    path: str | None = None
    """The model file to which the state was saved."""
    next_row: int = 0
    """The rows of its table that a run had learned in this state."""
    settings: Mapping[str, float] = field(default_factory=dict)
    """The settings that this run had applied at its start."""


_RECORD_ADAPTER = TypeAdapter(StateRecord)
_COUNT_ADAPTER: TypeAdapter[int] = TypeAdapter(Annotated[int, Field(ge=1, le=MAX_REPLAY)])


def compute_state_digest(model: Model) -> str:
    """Return a digest of what was learned. It excludes the settings and the replay buffer."""
    parameters, state = model.parameters, model.state
    digest = hashlib.sha256(compute_identity(replace(parameters, replay=0)).to_bytes(4))
    for name in (*COUNTERS, *state.get_datapath_formats(parameters)):
        digest.update(np.asarray(getattr(state, name), "<i8").tobytes())
    return digest.hexdigest()[:32]


def compute_model_digest(model: Model) -> str:
    """Return a digest of the state, and of the encoding without which it has no meaning."""
    encoding = json.dumps(asdict(model.encoding), sort_keys=True)
    return hashlib.sha256(f"{compute_state_digest(model)}{encoding}".encode()).hexdigest()[:32]


def read_state_record(model: Model) -> StateRecord | None:
    return _read_record(compute_state_digest(model))


def is_saved(record: StateRecord, model: Model) -> bool:
    """Return whether the state of `model`, which `record` describes, exists outside the chip."""
    if not record.is_learned:
        return True
    if record.path is not None and Path(record.path).is_file():
        with suppress(OSError, ValueError):
            return compute_state_digest(Model.load(record.path)) == compute_state_digest(model)
    return False


def record_self_test(model: Model, tested_model: Model) -> None:
    """Record that a bitstream turns `model` into `tested_model` at each power-up."""
    record = StateRecord((compute_model_digest(model),), tested_model.shuffle.drawn)
    History(None, model).start_from(tested_model, record)


def recall_design_replay(port_name: str, identity: int, power_up_count: int | None) -> int | None:
    """Return the replay count with which a design was built, if it is known.

    It shows in the REPLAY register only until the first session, which passes `power_up_count`.
    """
    path = _get_record_path(_compute_port_key("design", port_name, identity))
    with suppress(OSError, ValueError):
        if not power_up_count:
            return _COUNT_ADAPTER.validate_json(path.read_bytes())
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, _COUNT_ADAPTER.dump_json(power_up_count))
    return power_up_count


def _compute_port_key(prefix: str, port_name: str, identity: int) -> str:
    digest = hashlib.sha256(f"{os.path.realpath(port_name)} {identity}".encode())
    return f"{prefix}-{digest.hexdigest()[:32]}"


class History:
    """Maintains the records for one session on the port `port_name`.

    `record` describes the last state of the chip that the host has written or read.
    """

    def __init__(self, port_name: str | None, model: Model) -> None:
        identity = compute_identity(replace(model.parameters, replay=0))
        self._session_key = port_name and _compute_port_key("session", port_name, identity)
        self.record, self._state_digest = StateRecord((), model.shuffle.drawn), ""

    def read_unclosed_record(self) -> StateRecord | None:
        """Return the last record of a session on this port that failed or was killed."""
        return _read_record(self._session_key) if self._session_key else None

    def record_partial_write(self) -> None:
        """Record that the chip's state is being overwritten, and so descends from no model."""
        self.record, self._state_digest = StateRecord((), 0), ""
        self._write_records()

    def record_model(self, model: Model) -> None:
        """Record that the chip has the state of `model`."""
        digest, record = compute_model_digest(model), read_state_record(model)
        if record is None or digest not in record.ancestors:
            record = StateRecord((digest,), model.shuffle.drawn)
        self.start_from(model, replace(record, is_learned=False))

    def start_from(self, chip_model: Model, record: StateRecord) -> None:
        """Adopt `record` as the description of the chip's state, which is that of `chip_model`."""
        self.record, self._state_digest = record, compute_state_digest(chip_model)
        self._write_records()

    def record_checkpoint(self, chip_model: Model, path: PathLike | None = None) -> None:
        """Record a state that was read from the chip, and the file to which it was saved."""
        record = self.record
        if compute_state_digest(chip_model) != self._state_digest:
            record = read_state_record(chip_model) or StateRecord((), 0)
            record = replace(record, drawn=chip_model.shuffle.drawn, is_learned=True)
        origin, *others = dict.fromkeys((*self.record.ancestors, compute_model_digest(chip_model)))
        record = replace(record, ancestors=(origin, *others[-_MAX_ANCESTORS:]))
        if path is not None:
            record = replace(record, path=str(Path(path).resolve()))
        self.start_from(chip_model, record)

    def record_position(self, next_row: int, settings: Mapping[str, float]) -> None:
        """Add a run's position and settings to the record of the last checkpoint."""
        self.record = replace(self.record, next_row=next_row, settings=dict(settings))
        self._write_records()

    def close(self) -> None:
        """Mark the session as closed, and delete the oldest records."""
        with suppress(OSError):
            if self._session_key:
                _get_record_path(self._session_key).unlink(missing_ok=True)
                self._session_key = None
            paths = sorted(_get_directory().glob("*.json"), key=lambda path: path.stat().st_mtime)
            for path in paths[:-_MAX_RECORDS]:
                path.unlink()

    def _write_records(self) -> None:
        """A failure is ignored: without a record, learning counts as unsaved."""
        with suppress(OSError):
            _get_directory().mkdir(parents=True, exist_ok=True)
            for key in filter(None, (self._state_digest, self._session_key)):
                write_atomically(_get_record_path(key), _RECORD_ADAPTER.dump_json(self.record))


def _get_directory() -> Path:
    return get_cache_directory() / "chip-states"


def _get_record_path(key: str) -> Path:
    return _get_directory() / f"{key}.json"


def _read_record(key: str) -> StateRecord | None:
    try:
        return _RECORD_ADAPTER.validate_json(_get_record_path(key).read_bytes())
    except OSError, ValueError:
        return None
