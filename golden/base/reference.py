"""The arithmetic that the reference models share: queues, the schedule and the counters."""

from numpy.typing import ArrayLike, NDArray

from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.base.state import LearnerState


def shift_and_append(queue: NDArray, newest: ArrayLike) -> None:
    """Drop the oldest (first) row of `queue` and append `newest`, in place."""
    queue[:-1] = queue[1:]
    queue[-1] = newest


def count_training_sample(
    parameters: LearnerParameters, state: LearnerState, is_error: bool
) -> None:
    """Advance the sample and error counters, and the learning-rate schedule."""
    state.samples = _add_saturating(parameters, state.samples, 1)
    state.errors = _add_saturating(parameters, state.errors, is_error)
    state.stage_position = (state.stage_position + 1) % parameters.stage_samples
    if state.stage_position == 0 and state.halvings < state.floor_halvings:
        state.halvings += 1


def count_saturation(parameters: LearnerParameters, state: LearnerState, saturated: bool) -> None:
    state.saturations = _add_saturating(parameters, state.saturations, saturated)


def _add_saturating(parameters: LearnerParameters, count: int, increment: int) -> int:
    return min(count + increment, (1 << parameters.counter_bits) - 1)
