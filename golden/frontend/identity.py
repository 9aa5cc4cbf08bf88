"""The identity front end."""

from typing import override

import numpy as np
from numpy.typing import NDArray

from pdelta.golden.frontend.base import GoldenFrontEnd, LearnerSamples, Steps, StepSchedule


class GoldenIdentity(GoldenFrontEnd):
    """Each table row is one step, and each step is one sample."""

    @override
    def _schedule_rows(self, rows: Steps, recordings: NDArray | None) -> StepSchedule:
        indices = np.arange(len(rows.channels))
        return StepSchedule(rows, indices, indices)

    @override
    def compute_features(self, channels: NDArray, recordings: NDArray | None = None) -> NDArray:
        return channels

    @override
    def process_steps(self, steps: Steps) -> LearnerSamples:
        is_reported = np.ones(len(steps.channels), bool)
        return LearnerSamples(steps.channels, steps.targets, steps.learn, is_reported)
