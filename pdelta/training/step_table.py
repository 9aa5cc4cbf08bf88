"""Parsing of a custom rule's step table (docs/training.md)."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from numpy.typing import ArrayLike

from pdelta.golden.rules import StepTable, validate_step_table

type NestedSteps = ArrayLike | Mapping[str, NestedSteps]

_AXIS_KEYS = (("neutral", "up", "down"), ("negative", "positive"), ("outside", "inside"))


def parse_step_table(steps: NestedSteps | PathLike[str]) -> StepTable:
    """Parse 3 × 2 × 2 nested lists, the same as nested dictionaries, or a JSON file of either."""
    if not isinstance(steps, str | PathLike):
        return validate_step_table(_to_nested_lists(steps, _AXIS_KEYS))
    try:
        return validate_step_table(
            _to_nested_lists(json.loads(Path(steps).read_bytes()), _AXIS_KEYS)
        )
    except ValueError as error:
        raise ValueError(f"{steps} is not a step table in JSON: {error}") from error


def _to_nested_lists(steps: NestedSteps, axis_keys: tuple[tuple[str, ...], ...]) -> ArrayLike:
    if not isinstance(steps, Mapping):
        return steps
    if not axis_keys:
        raise ValueError(f"a step must be a number, not {steps!r}")
    keys = axis_keys[0]
    if set(steps) != set(keys):
        raise ValueError(f"steps must have the keys {list(keys)} at this level, not {list(steps)}")
    rows: list = [_to_nested_lists(steps[key], axis_keys[1:]) for key in keys]
    return rows
