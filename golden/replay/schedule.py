"""Expands incoming samples into the passes that a learner with a replay buffer makes.

The order depends on inputs and labels, but never on predictions, so it is computed in advance.
docs/replay.md states the rules.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdelta.golden.base.actions import LEARN, PREDICT
from pdelta.golden.base.jit import njit
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.base.state import REPLAY_COUNTERS, LearnerState
from pdelta.golden.epochs import KEY_BITS, KEY_STEP
from pdelta.golden.replay.parameters import (
    BALANCED_RUN,
    KEY_GROUP_BIT,
    KEY_ROW_OFFSET,
    KEY_WIDTH_OFFSET,
    LEARNED_RUN,
    MAX_REPEATS,
    MEMORISED_RUN,
    PRESENCE_PERIOD,
    RUN_PERIOD,
)

_EMPTY = 0
"""The row of `Passes.inputs` that stands for an empty row of the buffer."""
_KEY_MASK = (1 << KEY_BITS) - 1


class Passes(NamedTuple):
    """Pass i takes row `order[i]` of `inputs` and `targets`, with `actions[i]`."""

    inputs: NDArray
    targets: NDArray
    order: NDArray
    actions: NDArray
    incoming: NDArray
    """The pass of each incoming sample. The passes up to the next one are its replay."""


class _Constants(NamedTuple):
    replay_count: int
    depth: int
    group_rows: int
    group_count: int
    group_offset: int
    group_shift: int
    position_period: int
    own_decision: int


def schedule_passes(
    parameters: LearnerParameters,
    state: LearnerState,
    inputs: NDArray,
    targets: NDArray,
    actions: NDArray,
) -> Passes:
    """Return the passes for these samples, and advance the replay buffer in `state` past them."""
    layout = parameters.replay_layout
    if layout is None or not state.replay:
        indices = np.arange(len(inputs))
        return Passes(inputs, targets, indices, actions, indices)
    valid_rows = np.flatnonzero(state.replay_valid)
    empty_inputs = np.zeros((1, parameters.features), np.int16)
    inputs = np.concatenate([empty_inputs, state.replay_inputs[valid_rows], inputs], dtype=np.int16)
    targets = np.concatenate([[0], state.replay_targets[valid_rows], targets]).astype(np.int32)
    sources = np.full(layout.row_count, _EMPTY, np.int64)
    sources[valid_rows] = 1 + np.arange(len(valid_rows))
    constants = _Constants(
        int(state.replay),
        **{name: getattr(layout, name) for name in _Constants._fields[1:-1]},
        own_decision=parameters.task.targets.stop - int(parameters.decision_directed),
    )
    presence = state.replay_presence.astype(np.uint8)
    capacity = len(actions) + np.count_nonzero(actions) * (state.replay + 1)
    order, pass_actions = np.empty(capacity, np.int64), np.empty(capacity, np.uint8)
    incoming = np.empty(len(actions), np.int64)
    count, counters = _schedule(
        constants,
        tuple(int(getattr(state, name)) for name in REPLAY_COUNTERS),
        np.array(layout.age_masks),
        sources,
        presence,
        inputs,
        targets,
        actions,
        (order, pass_actions, incoming),
    )
    state.set_scalars(parameters, dict(zip(REPLAY_COUNTERS, counters, strict=True)))
    state.replay_inputs[:], state.replay_targets[:] = inputs[sources], targets[sources]
    state.replay_valid[:], state.replay_presence[:] = sources != _EMPTY, presence
    return Passes(inputs, targets, order[:count], pass_actions[:count], incoming)


@njit(cache=True, nogil=True)
def _schedule(
    constants: _Constants,
    counters: tuple[int, ...],
    age_masks: NDArray,
    sources: NDArray,
    presence: NDArray,
    inputs: NDArray,
    targets: NDArray,
    actions: NDArray,
    outputs: tuple[NDArray, NDArray, NDArray],
) -> tuple[int, tuple[int, ...]]:
    """Fill `outputs`, and return the number of passes and the new counters.

    The incoming samples are the last rows of `inputs`; `sources` maps buffer rows into it. No array
    is returned, because numba crashes if a signal is pending while it boxes one in a tuple.
    """
    replay_count, depth, group_rows, group_count, offset, shift, period, own_decision = constants
    key, position, next_group, last_group, run, repeats = counters
    (order, pass_actions, incoming), count = outputs, 0

    for index, action in enumerate(actions):
        sample = len(inputs) - len(actions) + index
        is_own_decision = action == LEARN and targets[sample] == own_decision
        incoming[index], order[count] = count, sample
        pass_actions[count] = LEARN if is_own_decision else PREDICT
        count += 1
        if action != LEARN:
            continue

        head = position & depth - 1
        if is_own_decision:
            draw_count = min(1, group_rows)
        else:
            group = targets[sample] + offset >> shift
            run = (run + 1 & 2 * RUN_PERIOD - 1 | run & RUN_PERIOD) if group == last_group else 0
            last_group = group
            if group_rows and run < MEMORISED_RUN and not repeats:
                row = key >> KEY_ROW_OFFSET & group_rows - 1
                sources[depth + group * group_rows + row] = sample
            newest = sources[head - 1 & depth - 1]
            is_repeat = newest != _EMPTY and np.array_equal(inputs[newest], inputs[sample])
            repeats = min(repeats + 1, MAX_REPEATS) if is_repeat else 0
            if repeats == MAX_REPEATS or (run >= LEARNED_RUN and run != RUN_PERIOD):
                continue
            if position % PRESENCE_PERIOD == 0:
                presence[:] = presence << 1 & 2
            presence[group] |= 1
            sources[head], position = sample, (position + 1) % period
            order[count], pass_actions[count] = sample, LEARN
            count, draw_count = count + 1, replay_count

        is_balanced = is_own_decision or run >= BALANCED_RUN
        for _ in range(draw_count):
            key = key + KEY_STEP & _KEY_MASK
            row = head - (key & age_masks[key >> KEY_WIDTH_OFFSET]) & depth - 1
            if group_rows and (is_balanced or key >> KEY_GROUP_BIT & 1):
                next_group = (next_group + 1) % group_count
                if is_balanced or not presence[next_group]:
                    row = depth + next_group * group_rows + (key >> KEY_ROW_OFFSET & group_rows - 1)
            order[count] = sources[row]
            pass_actions[count] = PREDICT if sources[row] == _EMPTY else LEARN
            count += 1
        # Every incoming sample overwrites the row at the head, so that row is not state.
        sources[position & depth - 1] = _EMPTY

    return count, (key, position, next_group, last_group, run, repeats)
