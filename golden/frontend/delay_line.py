"""The tapped delay line of Theorem 2.4."""

from typing import override

import numpy as np
from numpy.typing import NDArray

from pdelta.golden.frontend.base import GoldenFrontEnd, LearnerSamples, Steps, StepSchedule
from pdelta.golden.frontend.parameters import Taps


class GoldenDelayLine(GoldenFrontEnd):
    """A sample's features are its taps, newest first, each with all channels.

    The signal is 0 outside a recording. The taps belong to the recording, so they are not part of
    the learner's state.

    With a horizon, each step produces two samples. The first trains on the step's target, from the
    taps of `horizon` steps earlier. The second forecasts from the newest taps, and only its
    prediction is reported.
    """

    def __init__(self, parameters: Taps) -> None:
        self._parameters = parameters
        self._history = np.zeros((parameters.history_steps, parameters.channels), np.int16)

    @override
    def _schedule_rows(self, rows: Steps, recordings: NDArray | None) -> StepSchedule:
        """Pad each recording with zero steps.

        `decision_delay` steps follow it. With a horizon, one step precedes it, whose forecast is
        the prediction for the recording's first rows.
        """
        p, row_count = self._parameters, len(rows.channels)
        recordings = np.zeros(row_count, int) if recordings is None else recordings
        order = np.argsort(recordings, kind="stable")
        is_first = np.append(True, recordings[order][1:] != recordings[order][:-1])
        leading_steps = int(p.horizon > 0)
        padding = (np.cumsum(is_first) - 1) * (leading_steps + p.decision_delay) + leading_steps
        input_indices = np.arange(row_count) + padding
        delayed_indices = input_indices + p.decision_delay

        step_count = delayed_indices[-1] + 1
        steps = Steps(
            np.zeros((step_count, p.channels), np.int16),
            np.zeros(step_count, np.int32),
            np.zeros(step_count, bool),
            np.zeros(step_count, bool),
        )
        steps.channels[input_indices] = rows.channels[order]
        steps.targets[delayed_indices] = rows.targets[order]
        steps.learn[delayed_indices] = rows.learn[order]
        steps.first[input_indices[is_first] - leading_steps] = True

        prediction_indices, target_indices = np.empty((2, row_count), int)
        target_indices[order] = delayed_indices
        horizons = np.minimum(p.horizon, _compute_offsets(is_first) + 1)
        prediction_indices[order] = delayed_indices - horizons
        return StepSchedule(steps, prediction_indices, target_indices)

    @override
    def compute_features(self, channels: NDArray, recordings: NDArray | None = None) -> NDArray:
        steps, indices, _ = self.schedule_steps(channels, recordings)
        return self._gather_taps(steps.channels, indices, _compute_offsets(steps.first)[indices])

    @override
    def process_steps(self, steps: Steps) -> LearnerSamples:
        horizon = self._parameters.horizon
        step_count, history_count = len(steps.channels), len(self._history)
        channels = np.concatenate([self._history, steps.channels])
        offsets = _compute_offsets(np.append(np.zeros(history_count, bool), steps.first))
        is_in_last_recording = np.arange(history_count)[::-1] <= offsets[-1]
        self._history = channels[step_count:] * is_in_last_recording[:, None]

        lags = np.array([horizon, 0] if horizon else [0])
        step_indices = np.arange(history_count, history_count + step_count)
        inputs = self._gather_taps(
            channels,
            np.subtract.outer(step_indices, lags).ravel(),
            np.subtract.outer(offsets[history_count:], lags).ravel(),
        )
        learn = np.logical_and.outer(steps.learn, lags == horizon).ravel()
        is_reported = np.tile(lags == 0, step_count)
        return LearnerSamples(inputs, steps.targets.repeat(len(lags)), learn, is_reported)

    def _gather_taps(self, channels: NDArray, indices: NDArray, offsets: NDArray) -> NDArray:
        """Return the taps that end at the steps `indices`, which have `offsets` in a recording."""
        tap_count, channel_count = self._parameters.taps, channels.shape[1]
        inputs = np.zeros((len(indices), tap_count, channel_count), np.int16)
        for tap in range(tap_count if len(indices) else 0):
            is_in_recording = (offsets >= tap)[:, None]
            inputs[:, tap] = channels.take(indices - tap, axis=0, mode="clip") * is_in_recording
        return inputs.reshape(len(indices), tap_count * channel_count)


def _compute_offsets(is_first: NDArray) -> NDArray:
    """Return each step's offset from the start of its recording."""
    indices = np.arange(len(is_first))
    return indices - np.maximum.accumulate(np.where(is_first, indices, 0))
