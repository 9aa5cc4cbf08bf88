"""Ramps over the tails of a numeric column, where its own input saturates.

A tail is split like a regression tree: only where the target differs between the two sides. So a
corrupt cell, or a heavy tail that is unrelated to the target, adds no input.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pdelta.encoding import Input, Target
from pdelta.golden.frontend.parameters import SignalParameters
from pdelta.training.scaling import get_quantiles

# Distances are from the centre of the column's input, which saturates at 1.
_TAIL_START = 0.75
"""The rows near the end of the range are included, since they resemble saturated ones."""
_MIN_OUTER_DISTANCE = 1.25
"""The lower limit for the median of the rows beyond a split."""
_MIN_INNER_ROWS, _MIN_OUTER_ROWS = 2, 3
_MAX_SPLITS = 4
_MAX_LAGS = 16
_MIN_EXPLAINED_FRACTION, _MAX_REQUIRED_FRACTION = 0.02, 0.1
"""Of the variance of the target, or of one class's indicator, over the entire table."""
_FAR_DISTANCE = 8
"""A split nearer than this loses less by saturation, and must explain more."""
_MIN_LOCAL_FRACTIONS = 0.2, 0.5
"""Of that variance within the segment: if a split has `_MAX_REQUIRED_FRACTION`, and if not."""
_MIN_CHI_SQUARED = 12
_FREQUENT_FRACTION = 0.05
"""So many far rows get a ramp in any case: they may matter together with another column."""


class Tail(NamedTuple):
    """The ramps over one tail of a column."""

    column: str
    intervals: list[tuple[float, float]]
    """The values at which each ramp starts and ends, in increasing order."""
    explained_fraction: float


@dataclass(frozen=True, eq=False)
class TailFinder:
    """Finds the tails that are informative about the target of one table."""

    target: Target
    target_column: pd.Series
    signal: SignalParameters

    def find_tails(self, item: Input, values: NDArray) -> list[Tail]:
        """Return up to two tails of the column `values`, whose own input is `item`."""
        with np.errstate(over="ignore"):
            scaled = (values - item.offset) * item.gain
        tails = []
        for sign in (-1, 1):
            rows = np.flatnonzero(np.isfinite(scaled) & (sign * scaled > _TAIL_START))
            distances = sign * scaled[rows]
            if np.count_nonzero(distances >= _MIN_OUTER_DISTANCE) < _MIN_OUTER_ROWS:
                continue
            order = np.argsort(distances, kind="stable")
            results = (self._split_tail(distances[order], rows[order] + lag) for lag in self._lags)
            explained_fraction, segments = max(results, key=lambda result: result[0])
            if intervals := self._choose_intervals(segments):
                bounds = np.sort(item.offset + sign * np.array(intervals) / item.gain)
                tails.append(
                    Tail(item.column, [(a, b) for a, b in bounds.tolist()], explained_fraction)
                )
        return tails

    @property
    def _lags(self) -> list[int]:
        """The offsets from a row to the targets whose taps include it, the shortest first."""
        first_lag = self.signal.horizon - self.signal.decision_delay
        return sorted(range(first_lag, first_lag + self.signal.taps), key=abs)[:_MAX_LAGS]

    @cached_property
    def _target_values(self) -> NDArray:
        """Class indices or scaled numbers; NaN for a row without a valid target."""
        values = self.target.parse_values(self.target_column)
        if self.target.classes:
            return np.where(values >= 0, values, np.nan)
        return self.target.scale(values)

    @cached_property
    def _total_squares(self) -> tuple[NDArray, int]:
        """The sum of squared deviations of each response, and the number of labelled rows."""
        values = self._target_values[~np.isnan(self._target_values)]
        if self.target.classes:
            counts = np.bincount(values.astype(int), minlength=len(self.target.classes))
            squares = counts * (1 - counts / len(values))
        else:
            squares = np.array([values.var() * len(values)])
        return np.where(squares > 0, squares, np.inf), len(values)

    def _split_tail(self, distances: NDArray, target_rows: NDArray) -> tuple[float, list[NDArray]]:
        """Return the explained fraction, and the sorted `distances` in segments."""
        is_valid = (target_rows >= 0) & (target_rows < len(self._target_values))
        is_valid[is_valid] = ~np.isnan(self._target_values[target_rows[is_valid]])
        distances, responses = distances[is_valid], self._target_values[target_rows[is_valid], None]
        if self.target.classes:
            responses = (responses == np.arange(len(self.target.classes))).astype(float)
        bounds, total_fraction = [0, len(distances)], 0.0
        for _ in range(_MAX_SPLITS):
            fraction, index = max(
                self._find_best_split(distances[start:end], responses[start:end], start)
                for start, end in pairwise(bounds)
            )
            if not fraction:
                break
            bounds, total_fraction = sorted([*bounds, index]), total_fraction + fraction
        return total_fraction, np.split(distances, bounds[1:-1])

    def _find_best_split(
        self, distances: NDArray, responses: NDArray, first_index: int
    ) -> tuple[float, int]:
        """Return the explained fraction and the index of a split. A fraction of 0 means none."""
        count = len(distances)
        indices = np.arange(_MIN_INNER_ROWS, count - _MIN_OUTER_ROWS + 1)
        indices = indices[distances[indices - 1] < distances[indices]]
        indices = indices[distances[(indices + count - 1) // 2] >= _MIN_OUTER_DISTANCE]
        if not indices.size:
            return 0.0, 0
        deviations = responses - responses.mean(axis=0)
        weights = count / (indices * (count - indices))
        gains = deviations.cumsum(axis=0)[indices - 1] ** 2 * weights[:, None]
        total_squares, row_count = self._total_squares
        is_major = gains >= _MAX_REQUIRED_FRACTION * total_squares
        local_fractions = np.where(is_major, *_MIN_LOCAL_FRACTIONS)
        gains[gains < local_fractions * (deviations**2).sum(axis=0)] = 0
        fractions = (gains / total_squares).max(axis=1)
        # A ramp costs one weight per tap, so it must explain more in a signal.
        min_fraction = _MIN_EXPLAINED_FRACTION * math.sqrt(self.signal.taps)
        nearness = (_FAR_DISTANCE / distances[(indices + count - 1) // 2]).clip(1)
        limits = (min_fraction * nearness**2).clip(max=_MAX_REQUIRED_FRACTION)
        fractions[fractions < np.maximum(limits, _MIN_CHI_SQUARED / row_count)] = 0
        return float(fractions.max()), first_index + int(indices[fractions.argmax()])

    def _choose_intervals(self, segments: list[NDArray]) -> list[tuple[float, float]]:
        """Return a ramp between each two segments: with gaps for classes, and else contiguous."""
        fraction = 0.25 if self.target.classes else 0.5
        far_distances = segments[0][segments[0] >= _FAR_DISTANCE / 2]
        is_frequent = len(far_distances) >= _FREQUENT_FRACTION * len(self.target_column)
        if (len(segments) > 1 or is_frequent) and len(far_distances) >= _MIN_OUTER_ROWS:
            # Few training rows are at the end of the range, but later ones must not look extreme.
            segments = [np.ones(1), far_distances, *segments[1:]]
        intervals = []
        for inner, outer in pairwise(segments):
            start = float(get_quantiles(inner, 1 - fraction))
            end = float(get_quantiles(outer, fraction))
            if outer is segments[-1]:  # Cover the rest of the tail, unless it is much farther out.
                end = float(outer[outer - end <= end - start][-1])
            intervals.append((start, end))
        return intervals
