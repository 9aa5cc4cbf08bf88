"""The interface of a golden front end, and the data that passes through it."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Steps(NamedTuple):
    """The input of a front end, which is what a chip receives. One row per step."""

    channels: NDArray
    targets: NDArray
    learn: NDArray
    first: NDArray
    """Whether the step starts a recording, which clears the front end's history."""


class LearnerSamples(NamedTuple):
    """The output of a front end, which is what the learner receives. One row per sample."""

    inputs: NDArray
    targets: NDArray
    learn: NDArray
    is_reported: NDArray
    """Whether the chip outputs this sample's prediction."""


class StepSchedule(NamedTuple):
    """The steps that present a table to a chip, and their relation to the table's rows."""

    steps: Steps
    prediction_indices: NDArray
    """Per row: the index of the step that outputs its prediction."""
    target_indices: NDArray
    """Per row: the index of the step that carries its target."""


class GoldenFrontEnd(ABC):
    """The golden model of a front end.

    `channels` holds input codes, one row per table row. Rows with the same value in `recordings`
    form one recording, even if they are not adjacent; `None` means a single recording.
    """

    def schedule_steps(
        self,
        channels: NDArray,
        recordings: NDArray | None = None,
        targets: NDArray | None = None,
        learn: ArrayLike = True,
    ) -> StepSchedule:
        """Return the steps that present a table. Without `targets`, no step has `learn` set."""
        row_count = len(channels)
        learn = np.broadcast_to(np.asarray(learn, bool) & (targets is not None), row_count)
        targets = np.zeros(row_count, np.int32) if targets is None else targets
        rows = Steps(channels, targets, learn, np.zeros(row_count, bool))
        if not row_count:
            return StepSchedule(rows, np.arange(0), np.arange(0))
        return self._schedule_rows(rows, recordings)

    @abstractmethod
    def _schedule_rows(self, rows: Steps, recordings: NDArray | None) -> StepSchedule:
        """Implement `schedule_steps` for a non-empty table, given as one step per row."""

    @abstractmethod
    def compute_features(self, channels: NDArray, recordings: NDArray | None = None) -> NDArray:
        """Return the learner inputs for each row of a table. The history is not used."""

    @abstractmethod
    def process_steps(self, steps: Steps) -> LearnerSamples:
        """Convert a stream of steps as the chip does. The history persists between calls."""
