"""The inputs of a learner, and their scaling."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

INPUT_KINDS = ("number", "ramp", "category", "missing")
TAIL_RAMP_HEIGHT = 1.0
"""The largest height at which the rows outside the tail keep an input of about 0."""


def check_finite_numbers(**values: float) -> None:
    for name, value in values.items():
        if not isinstance(value, int | float) or not math.isfinite(value):
            raise ValueError(f"{name} must be a finite number, not {value!r}")


@dataclass(frozen=True)
class Input:
    """One input of the learner: (x − offset) · gain, clipped to [`low`, `high`].

    For a "number" or a "ramp", x is the cell's value. A ramp covers part of the column's range, so
    its clipping does not count as saturation. For a "category", x is 1 in the rows of that
    category, and for "missing" in the rows with a missing value; elsewhere it is 0.
    """

    column: str
    kind: str = "number"
    offset: float = 0.0
    gain: float = 1.0
    fill: float = 0.0
    """The x of a missing value, and of a category that is absent from the training data."""
    low: float = -1.0
    high: float = 1.0
    category: str | None = None

    def __post_init__(self) -> None:
        check_finite_numbers(
            offset=self.offset, gain=self.gain, fill=self.fill, low=self.low, high=self.high
        )
        if self.kind not in INPUT_KINDS:
            raise ValueError(f"kind must be one of {INPUT_KINDS}, not {self.kind!r}")
        if (self.kind == "category") != isinstance(self.category, str):
            raise ValueError(
                "category must be a string if and only if kind is 'category', "
                f"but they are {self.category!r} and {self.kind!r}"
            )
        if not -1 <= self.low <= self.high <= 1:
            raise ValueError(
                f"low and high must satisfy −1 ≤ low ≤ high ≤ 1, not {self.low} and {self.high}"
            )

    @property
    def is_tail_ramp(self) -> bool:
        """Whether it is a ramp over extreme values. The ramps over quantiles are lower."""
        return self.kind == "ramp" and self.high - self.low > 0.9 * TAIL_RAMP_HEIGHT


def find_input_ranges(inputs: Iterable[Input]) -> dict[str, tuple[float, float]]:
    """Return, by numeric column, the values beyond which none of its inputs changes."""
    bounds: dict[str, list[float]] = {}
    for item in inputs:
        if item.kind in ("number", "ramp"):
            bounds.setdefault(item.column, []).extend(
                (item.offset + item.low / item.gain, item.offset + item.high / item.gain)
                if item.gain
                else (-math.inf, math.inf)
            )
    return {name: (min(values), max(values)) for name, values in bounds.items()}


class InputTransform:
    """The fields of an encoding's inputs as arrays, for vectorised scaling."""

    def __init__(self, inputs: Sequence[Input], categories: Mapping[str, Sequence[str]]) -> None:
        self.columns = list(dict.fromkeys(item.column for item in inputs))
        self.numeric_columns = {item.column for item in inputs if item.kind in ("number", "ramp")}
        self.kinds = np.array([item.kind for item in inputs])
        column_indices = {name: index for index, name in enumerate(self.columns)}
        self._column_indices = np.array([column_indices[item.column] for item in inputs])
        coefficients = [
            (
                item.offset,
                item.gain,
                1 if item.kind == "missing" else item.fill,
                item.low,
                item.high,
            )
            for item in inputs
        ]
        self._offsets, self._gains, self._fills, self._lows, self._highs = np.array(
            coefficients, float
        ).T.copy()
        # A "missing" input is an indicator whose category, NaN, equals no cell.
        self._indicators = np.flatnonzero((self.kinds == "category") | (self.kinds == "missing"))
        self._indicator_categories = [
            np.nan if item.category is None else categories[item.column].index(item.category)
            for item in (inputs[index] for index in self._indicators.tolist())
        ]

        ranges = find_input_ranges(inputs)
        checked = {item.column for item in inputs if item.kind == "number"}
        self._minima, self._maxima = np.transpose(
            [ranges[name] if name in checked else (-np.inf, np.inf) for name in self.columns]
        )

    def find_saturated_rows(self, values: NDArray) -> dict[str, NDArray]:
        """Return, by column, the rows beyond the range of its "number" input and of its ramps."""
        is_saturated = (values < self._minima) | (values > self._maxima)
        return {
            self.columns[index]: np.flatnonzero(is_saturated[:, index])
            for index in np.flatnonzero(is_saturated.any(axis=0))
        }

    def scale(self, values: NDArray) -> NDArray:
        x = values[:, self._column_indices]
        is_missing = np.isnan(x)
        x[:, self._indicators] = x[:, self._indicators] == self._indicator_categories
        np.copyto(x, self._fills, where=is_missing)
        x[:, self._gains == 0] = 0  # An infinite value would give NaN.
        with np.errstate(over="ignore"):
            x -= self._offsets
            x *= self._gains
        return x

    def clip(self, scaled: NDArray) -> NDArray:
        return scaled.clip(self._lows, self._highs)
