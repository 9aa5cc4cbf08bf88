"""The interface of a golden learner."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pdelta.golden.base.actions import FLUSH, LEARN, PREDICT
from pdelta.golden.base.buffers import copy_padded, round_up_to_pairs
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.base.state import LearnerState
from pdelta.golden.base.validation import check_codes, check_column_count, check_order, check_shape
from pdelta.golden.replay.schedule import Passes, schedule_passes

_CHUNK_WORDS = 1 << 20
"""The approximate size of the trace of one kernel call with replay, which bounds the memory."""


def check_samples(
    parameters: LearnerParameters, inputs: NDArray, targets: NDArray | None, column_count: int
) -> None:
    """Raise `ValueError` unless `inputs` and `targets` have valid shapes and codes."""
    check_column_count("inputs", inputs, column_count)
    check_codes("inputs", inputs, parameters.input_codes)
    if targets is not None:
        check_shape("targets", targets, (len(inputs),))
        check_codes("targets", targets, parameters.task.targets)


class LearnerTrace(Protocol):
    """A named tuple of arrays with one row per sample. An array that was not recorded is empty."""

    @property
    def predictions(self) -> NDArray:
        """The prediction code of each sample."""

    @property
    def votes(self) -> NDArray:
        """Each committee's unsquashed vote, or each output neuron's value."""

    def __iter__(self) -> Iterator[NDArray]: ...


class Batch(NamedTuple):
    """The validated arguments of one kernel call."""

    inputs: NDArray
    """One row per sample, including the constant input, padded for SIMD loads."""
    targets: NDArray
    order: NDArray
    """The row index of each step."""
    actions: NDArray
    """The action code of each step."""
    recorded_fields: tuple[str, ...]

    def allocate_trace(self, field: str, dtype: DTypeLike, *shape: int) -> NDArray:
        """Return the array for a trace field. It has no rows unless the field is recorded."""
        return np.zeros((len(self.order) if field in self.recorded_fields else 0, *shape), dtype)

    @property
    def changes_state(self) -> bool:
        return bool(np.count_nonzero(self.actions != PREDICT))


class GoldenLearner[Trace: LearnerTrace = LearnerTrace](ABC):
    """A learner on integer codes, which the hardware must match. It updates `state` in place.

    `inputs` have one row per sample and one column per feature. `targets` and predictions are class
    indices or, in regression, codes whose +1 is `full_target` and `full_prediction`.
    """

    TRACE_FIELDS: ClassVar[tuple[str, ...]]

    def __init__(self, parameters: LearnerParameters, state: LearnerState) -> None:
        self.parameters = parameters
        self.state = state

    def predict(self, inputs: NDArray) -> NDArray:
        """Return the prediction for each row, without changing the state."""
        return self._run_rows(inputs, None, None, PREDICT, ()).predictions

    def votes(self, inputs: NDArray) -> NDArray:
        """Return each committee's unsquashed vote, or each output neuron's value."""
        return self._run_rows(inputs, None, None, PREDICT, ("votes",)).votes

    def train(
        self, inputs: NDArray, targets: NDArray, order: NDArray | None = None, replay: bool = True
    ) -> NDArray:
        """Train on the rows in `order` (default: all). Return the prediction before each update.

        Each row is followed by its replay, unless `replay` is false: then the buffer is bypassed.
        """
        if not (replay and self.state.replay):
            return self._run_rows(inputs, targets, order, LEARN, ()).predictions
        if order is not None:
            check_samples(self.parameters, inputs, targets, self.parameters.features)
            check_order(order, len(inputs))
            inputs, targets = inputs[order], targets[order]
        return self._run_stream(inputs, targets, True, ()).predictions

    def stream(self, inputs: NDArray, targets: NDArray, learn: ArrayLike = True) -> Trace:
        """Predict each row and train on those where `learn` is true. Record only the votes."""
        return self._run_stream(inputs, targets, learn, ("votes",))

    def trace(self, inputs: NDArray, targets: NDArray, learn: ArrayLike = True) -> Trace:
        """Like `stream`, but record every trace field."""
        return self._run_stream(inputs, targets, learn, self.TRACE_FIELDS)

    def trace_passes(
        self, inputs: NDArray, targets: NDArray, learn: ArrayLike = True
    ) -> tuple[Trace, Passes]:
        """Like `trace`, but with a row for each pass, replayed ones included."""
        actions = self._check_stream(inputs, targets, learn)
        passes = schedule_passes(self.parameters, self.state, inputs, targets, actions)
        return self._run_passes(passes, self.TRACE_FIELDS), passes

    def flush(self) -> Trace:
        """Apply all pending updates, oldest first, and return the trace of those steps."""
        zeros = np.zeros((self.parameters.max_delay, self.parameters.features), np.int16)
        return self._run_rows(zeros, None, None, FLUSH, self.TRACE_FIELDS)

    def _check_stream(self, inputs: NDArray, targets: NDArray, learn: ArrayLike) -> NDArray:
        """Validate the samples, and return the action of each."""
        check_samples(self.parameters, inputs, targets, self.parameters.features)
        return np.full(len(inputs), np.where(learn, LEARN, PREDICT), np.uint8)

    def _run_stream(
        self, inputs: NDArray, targets: NDArray, learn: ArrayLike, recorded_fields: tuple[str, ...]
    ) -> Trace:
        """Return the trace of the incoming samples alone."""
        p, state = self.parameters, self.state
        if not state.replay:
            actions = np.where(learn, LEARN, PREDICT)
            return self._run_rows(inputs, targets, None, actions, recorded_fields)
        actions, traces = self._check_stream(inputs, targets, learn), []
        words_per_pass = p.weights if "weights" in recorded_fields else p.outputs
        chunk_size = max(1, _CHUNK_WORDS // words_per_pass // (state.replay + 2))
        for start in range(0, max(1, len(inputs)), chunk_size):
            chunk = slice(start, start + chunk_size)
            passes = schedule_passes(p, state, inputs[chunk], targets[chunk], actions[chunk])
            trace = self._run_passes(passes, recorded_fields)
            traces.append([field[passes.incoming] if len(field) else field for field in trace])
        create_trace: Callable[..., Trace] = type(trace)
        return create_trace(*map(np.concatenate, zip(*traces, strict=True)))

    def _run_rows(
        self,
        inputs: NDArray,
        targets: NDArray | None,
        order: NDArray | None,
        actions: int | NDArray,
        recorded_fields: tuple[str, ...],
    ) -> Trace:
        """Make one pass per row in `order`, without replay."""
        check_samples(self.parameters, inputs, targets, self.parameters.features)
        targets = np.zeros(len(inputs), np.int32) if targets is None else targets
        if order is not None:
            check_order(order, len(inputs))
            if len(order) < len(inputs):  # Avoid copying rows that are not used.
                inputs, targets, order = inputs[order], targets[order], None
        order = np.arange(len(inputs)) if order is None else order.astype(np.int64)
        passes = Passes(inputs, targets, order, np.full(len(order), actions, np.uint8), order)
        return self._run_passes(passes, recorded_fields)

    def _run_passes(self, passes: Passes, recorded_fields: tuple[str, ...]) -> Trace:
        p, (inputs, targets, order, actions, _) = self.parameters, passes
        padded_inputs = copy_padded(inputs, len(inputs), round_up_to_pairs(p.inputs), np.int16)
        is_flush = len(actions) and actions[0] == FLUSH
        padded_inputs[:, p.features] = 0 if is_flush else p.constant_input
        return self._run_kernel(
            Batch(padded_inputs, targets.astype(np.int32), order, actions, recorded_fields)
        )

    @abstractmethod
    def _run_kernel(self, batch: Batch) -> Trace:
        """Process `batch`, update `state`, and return the trace."""
