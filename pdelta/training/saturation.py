"""Notes on the training values that the chosen scaling clips."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pdelta.data import cells
from pdelta.data.names import format_names
from pdelta.encoding import Input, Target, find_input_ranges

_TARGET_TOLERANCE = 1.01
"""Rounding the offset may put the extremes of a target just outside ±1."""


def describe_saturation(table: pd.DataFrame, inputs: Sequence[Input], target: Target) -> list[str]:
    """Return a note on clipped targets, and one on inputs that are far beyond their range.

    Every normal distribution has values just beyond the range, so those are not reported.
    """
    notes, masks, ranges = [], {}, find_input_ranges(inputs)
    for item in inputs:
        if item.kind == "number":
            (low, high), margin = ranges[item.column], 1 / item.gain
            values = cells.to_numbers(table[item.column])
            if (mask := (values < low - margin) | (values > high + margin)).any():
                masks[item.column] = mask
    if masks:
        name = max(masks, key=lambda name: np.count_nonzero(masks[name]))
        notes.append(
            f"extreme values in {format_names(list(masks))}, clipped to the input range: "
            f"{sum(map(np.count_nonzero, masks.values())):,}, "
            f"such as {cells.describe_first_cell(table[name], masks[name])}"
        )
    if not target.classes:
        column, half_range = table[target.column], 1 / target.gain
        mask = abs(target.parse_values(column) - target.offset) > _TARGET_TOLERANCE * half_range
        if mask.any():
            notes.append(
                f"extreme targets, clipped to the range from {target.offset - half_range:.4g} to "
                f"{target.offset + half_range:.4g}: {np.count_nonzero(mask):,}, "
                f"such as {cells.describe_first_cell(column, mask)}"
            )
    return notes
