"""The clocks on which a learner processes each pass, given the clock on which it starts."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pdelta.golden.base.jit import njit
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.local.plan import START_CLOCKS, LocalPlan

NEVER = -(1 << 40)
"""The clock of an event that has not occurred; it is earlier than any real clock."""


class PortTiming(NamedTuple):
    """The timing parameters of any `LearnerPlan`, as a tuple that numba accepts."""

    feature_beats: int
    samples_per_step: int
    pass_clocks: int
    latency: int
    outstanding: int
    update_clocks: int
    settle_clocks: int
    delay: int
    is_sequential: int
    has_replay: int
    replay_decision_clocks: int
    replay_clocks: int

    @classmethod
    def from_plan(cls, plan: LearnerPlan) -> Self:
        front_end = plan.parameters.front_end
        return cls(
            plan.feature_beat_count,
            front_end.samples_per_step,
            plan.pass_clocks,
            plan.latency,
            plan.max_outstanding,
            plan.update_clocks,
            plan.settle_clocks,
            plan.parameters.max_delay,
            int(front_end.is_sequential),
            int(plan.parameters.replay > 0),
            plan.replay_decision_clocks,
            plan.replay_clocks,
        )


class LayerTiming(NamedTuple):
    """The timing parameters of a `LocalPlan`. Each array has one entry per layer."""

    pass_clocks: NDArray
    forward_clocks: NDArray
    release_clocks: NDArray
    feedback_clocks: NDArray
    """From the start of the next layer's pass to this layer's desired outputs."""
    feedback_delays: NDArray
    """The age, in training samples, of the desired outputs that the layer waits for."""
    credits: NDArray
    finish_clocks: int


def get_empty_layer_timing(plan: LearnerPlan) -> LayerTiming:
    """Return the timing of a learner that is one fixed-latency pipeline, without layers."""
    empty = np.zeros(0, int)
    return LayerTiming(empty, empty, empty, empty, empty, empty, 0)


def get_local_layer_timing(plan: LocalPlan) -> LayerTiming:
    return LayerTiming(
        pass_clocks=np.array([layer.shape.pass_clocks for layer in plan.layers]),
        forward_clocks=np.array([layer.forward_clocks for layer in plan.layers]),
        release_clocks=np.array([layer.release_clocks for layer in plan.layers]),
        feedback_clocks=np.array(plan.feedback_clocks),
        feedback_delays=np.array(plan.parameters.desired_counts),
        credits=np.array(plan.credits),
        finish_clocks=plan.finish_clocks,
    )


class PassHistory(NamedTuple):
    starts: NDArray
    """The clock on which each pass started."""
    layer_starts: NDArray
    """The clock on which each [layer, pass] started."""
    update_passes: NDArray
    """The indices of the passes that update the weights."""


@njit(cache=True)
def schedule_pass(
    ports: PortTiming,
    layers: LayerTiming,
    history: PassHistory,
    pass_index: int,
    update_count: int,
    clock: int,
) -> tuple[int, int, int]:
    """Record that pass `pass_index`, which follows `update_count` updates, starts on `clock`.

    Return the clock on which its prediction is valid, its last busy clock, and the earliest clock
    on which the next pass may start.
    """
    history.starts[pass_index], layer_count = clock, len(layers.credits)
    pass_end = clock + ports.pass_clocks
    if not layer_count:
        updated_at = _get_clock(history.starts, pass_index + 1 - ports.delay) + ports.update_clocks
        return clock + ports.latency, pass_end, max(pass_end, updated_at)

    # A layer starts when it is idle and has its inputs, its desired outputs and an output credit.
    starts, arrival, unstalled_arrival = history.layer_starts, clock + 1, clock + 1
    for layer in range(layer_count):
        next_layer, ready_at = min(layer + 1, layer_count - 1), arrival
        if update_count >= layers.feedback_delays[layer]:
            source_pass = history.update_passes[update_count - layers.feedback_delays[layer]]
            feedback_at = starts[next_layer, source_pass] + layers.feedback_clocks[layer]
            ready_at = max(ready_at, feedback_at)
        if next_layer > layer:
            oldest_start = _get_clock(starts[next_layer], pass_index - layers.credits[next_layer])
            ready_at = max(ready_at, oldest_start + layers.release_clocks[next_layer])
        idle_at = _get_clock(starts[layer], pass_index - 1) + layers.pass_clocks[layer]
        starts[layer, pass_index] = max(ready_at + START_CLOCKS, idle_at)
        arrival = starts[layer, pass_index] + layers.forward_clocks[layer]
        unstalled_arrival += START_CLOCKS + layers.forward_clocks[layer]
    oldest_start = _get_clock(starts[0], pass_index + 1 - layers.credits[0])
    credit_at = oldest_start + layers.release_clocks[0] + 1
    valid_at = clock + ports.latency + arrival - unstalled_arrival
    busy_until = starts[layer_count - 1, pass_index] + layers.finish_clocks
    return valid_at, busy_until, max(pass_end, credit_at)


@njit(cache=True)
def _get_clock(clocks: NDArray, pass_index: int) -> int:
    return clocks[pass_index] if pass_index >= 0 else NEVER
