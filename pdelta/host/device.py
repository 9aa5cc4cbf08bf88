"""The high-level interface of a board: tables, class labels and real numbers."""

import copy
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pdelta.data.table import TableLike
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.base.state import get_signed_limits
from pdelta.golden.replay.parameters import MAX_REPLAY
from pdelta.hdl.base.bus_map import BUS_BITS, Register
from pdelta.hdl.registry import compute_identity
from pdelta.hdl.serial.protocol import DEFAULT_BAUD
from pdelta.host import ports
from pdelta.host.chip import Chip
from pdelta.host.examples import (
    EncodedRows,
    encode_epoch,
    encode_prediction_rows,
    encode_training_rows,
)
from pdelta.host.history import History, recall_design_replay
from pdelta.host.initial_state import find_state_to_keep
from pdelta.host.replay import (
    describe_replay_difference,
    find_design_parameters,
    to_design_state,
    to_model_state,
)
from pdelta.host.session import LinkError
from pdelta.host.settings import Settings, encode_settings, read_settings
from pdelta.model import Model
from pdelta.model.dataset import Dataset
from pdelta.model.model import RateRegisters
from pdelta.sim.virtual_board import VirtualBoard
from pdelta.support.files import PathLike
from pdelta.support.messages import Message, Option


class Counters(NamedTuple):
    samples: int
    errors: int
    saturations: int


_COUNTER_REGISTERS = (Register.SAMPLES, Register.ERRORS, Register.SATURATIONS)


class Device:
    """The board at `port`: the name of a serial port, "sim", or a `VirtualBoard`.

    The chip keeps its state if that descends from `model`, and otherwise gets the model's. If that
    would discard learning that is saved nowhere else, `ValueError` is raised. `keep_state` makes
    the choice explicit. `skip` is the number of rows that `model` has learned, if it is the
    checkpoint of a run that is being resumed. `model` itself never changes.

    With "sim", `sample_memory` is the virtual board's capacity in rows. A `LinkError` follows
    `timeout` seconds without progress. `chip` is the same board in the golden model's integer
    codes. `notes` reports a kept state, and a replay buffer that differs from the model's.
    """

    def __init__(
        self,
        model: Model | PathLike,
        port: str | VirtualBoard,
        *,
        baud: int = DEFAULT_BAUD,
        timeout: float = 2.0,
        keep_state: bool | None = None,
        skip: int = 0,
        sample_memory: int = 0,
    ) -> None:
        self._model = copy.deepcopy(model) if isinstance(model, Model) else Model.load(model)
        parameters, self.is_temporary = self._model.parameters, port == ports.VIRTUAL_PORT
        with ExitStack() as stack:
            if self.is_temporary:
                port = stack.enter_context(ports.create_virtual_board(parameters, sample_memory))
                keep_state = False
            self.chip = Chip(ports.open_session(port, baud, timeout, stack), parameters)
            port_name = None if self.is_temporary else self.chip.session.port_name
            self.history = History(port_name, self._model)
            self._design = self._find_design(port_name)
            self.notes = describe_replay_difference(self._model, self._design)
            if keep_state is None or keep_state:
                self._select_initial_state(bool(keep_state), skip)
            else:
                self._write_model(self._model)
            self._recorded_change_count = self.chip.change_count
            self._exit_stack = stack.pop_all()

    def _find_design(self, port_name: str | None) -> LearnerParameters:
        """Return the design's parameters, in which `replay` is the limit of a model's count."""
        chip, design, count = self.chip, self.chip.plan.parameters, None
        if design.replay and port_name:
            power_up_count = None if chip.session.was_used else chip.replay_count
            count = recall_design_replay(port_name, compute_identity(design), power_up_count)
        return replace(design, replay=count or MAX_REPLAY) if design.replay else design

    def _select_initial_state(self, keep_state: bool, skip: int) -> None:
        model, chip, chip_model = self._model, self.chip, self.checkpoint()
        record = find_state_to_keep(
            model,
            chip_model,
            self.history,
            was_used=chip.session.was_used,
            keep_state=keep_state,
            skip=skip,
        )
        if record is not None:
            self.history.start_from(chip_model, record)
            model.shuffle.drawn = max(model.shuffle.drawn, record.drawn)
            if not keep_state:
                self.notes.append(
                    Message(
                        t"the chip has gone on learning from this model, and keeps its state and "
                        t"settings; {Option('keep_state', False)} starts from the model's"
                    )
                )
        elif chip_model.state != model.state or (chip.replay_count and not model.parameters.replay):
            self._write_model(model)
        else:
            self.history.record_model(model)

    def _write_model(self, model: Model) -> None:
        self.history.record_partial_write()
        self.chip.write_state(to_design_state(model, self._design))
        self.history.record_model(model)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        """After an exception the chip is not read, so the history keeps the session unclosed."""
        if error_type is None:
            self.close()
        self._exit_stack.close()

    def close(self) -> None:
        """Record the chip's state, by which the next session recognises it, and close the port."""
        with self._exit_stack, suppress(LinkError):
            if self.chip.session.has_failed:
                return
            if self.chip.change_count != self._recorded_change_count and not self.is_temporary:
                self._record_checkpoint(self.checkpoint())
            self.history.close()

    def _record_checkpoint(self, checkpoint: Model, path: PathLike | None = None) -> None:
        self.history.record_checkpoint(checkpoint, path)
        self._recorded_change_count = self.chip.change_count

    def predict(self, table: TableLike) -> NDArray:
        """Return what `Model.predict` would for the chip's current state."""
        return self._stream_rows(encode_prediction_rows(self._model, table))

    def partial_fit(self, table: TableLike, targets: ArrayLike | None = None) -> NDArray:
        """Learn from each row once, in order, and return the predictions made before each update.

        `targets` defaults to the table's target column. A row without a target is only predicted,
        unless the model is decision-directed. With taps, each table is a separate recording.
        """
        return self._stream_rows(encode_training_rows(self._model, table, targets))

    def _stream_rows(self, rows: EncodedRows) -> NDArray:
        inputs, targets, learn, first = rows.steps
        predictions = self.chip.stream(inputs, targets, learn, first=first).predictions
        return self._model.decode(predictions[rows.prediction_step_indices])

    def upload(self, table: TableLike | Dataset, targets: ArrayLike | None = None) -> int:
        """Write one epoch to the sample memory, and return its row count."""
        inputs, target_codes = encode_epoch(self._model, table, targets)
        self.chip.upload(inputs, target_codes)
        return len(target_codes)

    def train(self, samples: int) -> int:
        """Learn from `samples` shuffled samples of the upload, and return the clocks taken."""
        if samples < 0:
            raise ValueError(f"samples must be at least 0, not {samples}")
        self.chip.require_upload()
        shuffle, batch_size, clock_count = self._model.shuffle, self.chip.max_batch_samples, 0
        for start in range(0, samples, batch_size):
            count = min(batch_size, samples - start)
            rates = self._read_offline_rates(count)
            # Advance first: the chip finishes the batch even if the host is interrupted.
            shuffle.drawn += count
            clock_count += self.chip.train_batch(shuffle.seed, shuffle.drawn - count, count, rates)
        return clock_count

    def _read_offline_rates(self, sample_count: int) -> tuple[RateRegisters, RateRegisters]:
        model = copy.copy(self._model)
        model.state = copy.copy(model.state)
        model.state.set_scalars(model.parameters, self.chip.read_scalars())
        return model.get_offline_rates(sample_count)

    def flush(self) -> None:
        """Apply the pending updates."""
        self.chip.write({Register.FLUSH: 0})

    def read_weights(self) -> NDArray:
        """Return the weights in the shape of the state's, without the pending updates."""
        parameters = self._model.parameters
        words = self.chip.read(self.chip.plan.memory_map.get_weight_addresses())
        codes = np.array(words, np.uint32).view(np.int32).reshape(parameters.weight_shape)
        return codes / 2**parameters.weight_fraction

    def write_weights(self, weights: ArrayLike) -> None:
        """Write `weights`, rounded to nearest. Pending updates remain, so `flush` first."""
        parameters, values = self._model.parameters, np.asarray(weights, float)
        limit = -(get_signed_limits(parameters.weight_bits)[0] >> parameters.weight_fraction)
        is_in_range = (values >= -limit) & (values < limit)
        if not is_in_range.all():
            raise ValueError(
                f"weights must be from −{limit} up to, but not including, {limit}, "
                f"not {values[~is_in_range][0]}"
            )
        codes = self._model.state.start(parameters, values).weights.ravel().tolist()
        pairs = zip(self.chip.plan.memory_map.get_weight_addresses(), codes, strict=True)
        self.chip.write({address: code % (1 << BUS_BITS) for address, code in pairs})

    def counters(self) -> Counters:
        """Read the counters of training samples, errors and weight saturations."""
        return Counters(*self.chip.read(_COUNTER_REGISTERS))

    def clear_counters(self) -> None:
        self.chip.write(dict.fromkeys(_COUNTER_REGISTERS, 0))

    def settings(self) -> Settings:
        """Read the run-time settings."""
        return read_settings(self.chip)

    def configure(self, **settings: float) -> None:
        """Change `replay` or any fields of `Settings`, with effect from the next sample."""
        encode_settings(self._model.parameters, settings)  # The model must be able to store them.
        self.chip.write(encode_settings(self.chip.plan.parameters, settings))

    def checkpoint(self) -> Model:
        """Return the chip's state as a model, which resumes exactly in software or on any board."""
        state = to_model_state(self._model, self._design, self.chip.read_state())
        return replace(copy.deepcopy(self._model), state=state)

    def save(self, path: PathLike) -> None:
        """Write `checkpoint()` to a model file."""
        checkpoint = self.checkpoint()
        checkpoint.save(path)
        self._record_checkpoint(checkpoint, path)

    def restore(self, model: Model) -> None:
        """Write the state of another model of the same design to the chip."""
        current, identity = self._model, compute_identity(self.chip.plan.parameters)
        if find_design_parameters(model.parameters, identity) is None:
            raise ValueError(
                f"model requires another design (identity {compute_identity(model.parameters):08x})"
                f" than the board holds ({identity:08x})"
            )
        self._write_model(model)
        if model.encoding != current.encoding or model.shuffle.balance != current.shuffle.balance:
            self.chip.invalidate_upload()
        self._model = copy.deepcopy(model)
