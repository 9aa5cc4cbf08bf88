"""Convert the predictions of a chip's steps to those of a table's rows, as they arrive."""

import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pdelta.host.examples import EncodedRows
from pdelta.model import Model

type PredictionWriter = Callable[[NDArray], object]
"""Receives the class labels or numbers of the next rows. A masked entry was not predicted."""

_MAX_BUFFERED_STEPS = 4096
_MAX_BUFFERED_SECONDS = 0.1


class RowOutput:
    """Passes the predictions of all rows but the first `skip` to `write`, in table order.

    A row is complete once the step that carries its target has been answered. The memory is
    constant unless recordings are interleaved, which the chip processes one after another.
    """

    def __init__(self, model: Model, rows: EncodedRows, skip: int, write: PredictionWriter) -> None:
        self._model, self._rows, self._write = model, rows, write
        target_steps = rows.target_step_indices
        self.is_interleaved = bool((target_steps[1:] < target_steps[:-1]).any())
        self._sorted_target_steps = np.sort(target_steps) if self.is_interleaved else target_steps
        self.resume_step = len(rows.steps.learn)
        """The first step that belongs to a row after `skip`."""
        if skip < len(target_steps):
            self.resume_step = int(self._sorted_target_steps[skip])
        self.next_step = max(0, self.resume_step - model.parameters.front_end.history_steps)
        """The first step without a prediction. Those before `resume_step` fill the history."""
        self._skip = self._next_row = skip
        self._codes, self._first_step = [np.zeros(0, np.int64)], self.next_step
        self._flushed_step, self._flush_time = self.next_step, time.monotonic()

    @property
    def completed_row_count(self) -> int:
        """In the chip's order, including the skipped rows."""
        return max(self._skip, int(np.searchsorted(self._sorted_target_steps, self.next_step)))

    def append(self, codes: NDArray) -> None:
        """Add the prediction codes of the next steps."""
        self._codes.append(codes)
        self.next_step += len(codes)
        if (
            self.next_step >= self._flushed_step + _MAX_BUFFERED_STEPS
            or time.monotonic() >= self._flush_time + _MAX_BUFFERED_SECONDS
        ):
            self.flush()

    def flush(self, is_final: bool = False) -> None:
        """Write the complete rows up to the first incomplete one or, if `is_final`, all of them."""
        self._flushed_step, self._flush_time = self.next_step, time.monotonic()
        target_steps, start = self._rows.target_step_indices, self._next_row
        end = self.completed_row_count
        if self.is_interleaved:
            is_complete = target_steps < self.next_step
            end = int(np.append(is_complete, False).argmin())
            if is_final:
                end = int(np.flatnonzero(is_complete).max(initial=-1)) + 1
        if end <= start:
            return
        codes, steps = np.concatenate(self._codes), self._rows.prediction_step_indices
        predictions = self._model.decode(
            codes.take(steps[start:end] - self._first_step, mode="clip")
        )
        if (is_missing := target_steps[start:end] >= self.next_step).any():
            predictions = np.ma.masked_array(predictions, is_missing)
        self._write(predictions)
        unused_count = 0 if self.is_interleaved else int(steps[end - 1]) - self._first_step
        self._codes, self._first_step = [codes[unused_count:]], self._first_step + unused_count
        self._next_row = end
