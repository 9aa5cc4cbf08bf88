"""Filling a replay buffer, and moving its contents into a buffer of another size."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.base.state import REPLAY_COUNTERS, LearnerState, get_empty_replay_fields


def fill_class_memory(
    parameters: LearnerParameters, state: LearnerState, inputs: NDArray, targets: NDArray
) -> None:
    """Store these codes in the class memory. A group with too few rows has them repeated."""
    layout = parameters.replay_layout
    if layout is None or not layout.group_rows:
        return
    groups = parameters.task.get_groups(targets)
    for group in np.unique(groups):
        sources = np.resize(np.flatnonzero(groups == group), layout.group_rows)
        rows = layout.depth + group * layout.group_rows + np.arange(layout.group_rows)
        _store_rows(state, rows, inputs[sources], targets[sources])


def clear_replay_rows[S: LearnerState](state: S) -> S:
    """Return a state that shares the other arrays of `state`, and whose buffer holds no row."""
    return replace(
        state,
        replay_inputs=np.zeros_like(state.replay_inputs),
        replay_targets=np.zeros_like(state.replay_targets),
        replay_valid=np.zeros_like(state.replay_valid),
    )


def resize_replay[P: LearnerParameters, S: LearnerState](
    parameters: P, state: S, **changes: int
) -> tuple[P, S]:
    """Return copies with other values of `replay`, `replay_depth` or `class_memory`.

    They keep the newest recent samples and the first rows of each group's class memory.
    """
    new_parameters = replace(parameters, **changes)  # type: ignore[arg-type]
    new_state = state.from_dict(
        new_parameters, vars(state) | get_empty_replay_fields(new_parameters)
    )
    old, new = parameters.replay_layout, new_parameters.replay_layout
    if old is None or new is None:
        return new_parameters, new_state

    for name in REPLAY_COUNTERS:
        setattr(new_state, name, getattr(state, name))
    new_state.replay = changes.get("replay", state.replay)
    new_state.replay_position %= new.position_period
    new_state.replay_presence[:] = state.replay_presence
    positions = state.replay_position - np.arange(1, min(old.depth, new.depth))
    positions = positions[state.replay_valid[positions % old.depth] != 0]
    sources = positions % old.depth
    recent_samples = state.replay_inputs[sources], state.replay_targets[sources]
    _store_rows(new_state, positions % new.depth, *recent_samples)
    if old.group_rows:
        first_rows = np.arange(new.group_rows) % old.group_rows
        sources = old.depth + np.add.outer(np.arange(old.group_count) * old.group_rows, first_rows)
        for name in ("replay_inputs", "replay_targets", "replay_valid"):
            getattr(new_state, name)[new.depth :] = getattr(state, name)[sources.ravel()]
    return new_parameters, new_state


def _store_rows(state: LearnerState, rows: NDArray, inputs: NDArray, targets: NDArray) -> None:
    state.replay_inputs[rows], state.replay_targets[rows] = inputs, targets
    state.replay_valid[rows] = 1
