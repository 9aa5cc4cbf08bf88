"""Run a model on a design whose replay buffer differs from the model's, or is absent."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from pdelta.fpga.replay import ReplaySize
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.base.state import LearnerState, get_empty_replay_fields
from pdelta.golden.replay.contents import resize_replay
from pdelta.golden.replay.parameters import DEPTH_RANGE, MAX_GROUP_ROWS
from pdelta.hdl.registry import compute_identity
from pdelta.model import Model

_ROW_FIELDS = ("replay_inputs", "replay_targets", "replay_valid")


def find_design_parameters(
    parameters: LearnerParameters, identity: int
) -> LearnerParameters | None:
    """Return `parameters` with the buffer of the design `identity`, or None if more differs."""
    variants = _generate_variants(parameters)
    return next((variant for variant in variants if compute_identity(variant) == identity), None)


def _generate_variants(parameters: LearnerParameters) -> Iterator[LearnerParameters]:
    yield parameters
    yield replace(parameters, replay=0)
    powers = [1 << exponent for exponent in range(DEPTH_RANGE[1].bit_length())]
    depths = [size for size in powers if size >= DEPTH_RANGE[0]]
    group_sizes = [0, *(size for size in powers if size <= MAX_GROUP_ROWS)]
    for depth, group_rows in product(depths, group_sizes):
        yield replace(
            parameters, replay=parameters.replay or 1, replay_depth=depth, class_memory=group_rows
        )


def _resize_state(
    parameters: LearnerParameters, state: LearnerState, other: LearnerParameters
) -> LearnerState:
    """Return a copy of `state` with the buffer sizes and the count of `other`."""
    sizes = {name: getattr(other, name) for name in ReplaySize._fields}
    return resize_replay(parameters, state, **sizes)[1]


def _select_count(model: Model, design: LearnerParameters) -> int:
    """The design's count limits the model's, unless that was set at run time."""
    count = model.state.replay if design.replay else 0
    return min(count, design.replay) if count == model.parameters.replay else count


def to_design_state(model: Model, design: LearnerParameters) -> LearnerState:
    """Return the state in which a chip with the parameters `design` runs `model`."""
    state = _resize_state(model.parameters, model.state, design)
    state.replay = _select_count(model, design)
    return state


def to_model_state(model: Model, design: LearnerParameters, state: LearnerState) -> LearnerState:
    """Return the chip's `state` for `model.parameters`; the inverse of `to_design_state`.

    The class memory for which the chip has no capacity is taken from `model`, and so is the entire
    buffer if the chip has none or has not changed it.
    """
    layout, merged = model.parameters.replay_layout, _resize_state(design, state, model.parameters)
    if layout is None:
        return merged
    is_initial_count = state.replay == _select_count(model, design)
    merged.replay = model.state.replay if is_initial_count else state.replay
    buffer_names = get_empty_replay_fields(design).keys() - {"replay"}
    initial_state = to_design_state(model, design)
    if all(np.array_equal(vars(state)[name], vars(initial_state)[name]) for name in buffer_names):
        buffer = {name: vars(model.state)[name] for name in buffer_names}
        return merged.from_dict(model.parameters, vars(merged) | buffer)
    rows = np.arange(layout.depth, layout.row_count).reshape(layout.group_count, layout.group_rows)
    missing_rows = rows[:, design.class_memory :]
    for name in _ROW_FIELDS:
        vars(merged)[name][missing_rows] = vars(model.state)[name][missing_rows]
    return merged


def describe_replay_difference(model: Model, design: LearnerParameters) -> list[str]:
    """Return a note if a chip with the parameters `design` runs `model` with another replay."""
    model_size = ReplaySize.from_parameters(model.parameters)._replace(replay=model.state.replay)
    size = ReplaySize.from_parameters(design)._replace(replay=_select_count(model, design))
    if not model_size.replay or size == model_size:
        return []
    return [f"the design's replay is {size}; the model's is {model_size}"]
