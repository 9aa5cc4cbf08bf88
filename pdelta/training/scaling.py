"""Robust statistics, and the offsets and gains that are derived from them."""

import math
import re
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

RANGE_DEVIATIONS = 3
"""An input's range extends this many standard deviations from its mean."""
MAX_UNINFORMATIVE_ROWS = 3
"""A first batch of at most this many rows gives no estimate of a column's spread."""
_GAIN_BITS = 12
_OUTLIER_MARGIN = 5
"""An outlier is this many times the width of the other values beyond them."""
_MIN_MINORITY, _MAX_MINORITY = 0.04, 0.2
"""The fractions of the rows that are too many for outliers, but may still be extreme values."""
_MIN_MINORITY_TABLE_ROWS = 100
_MIN_EXTREME_ROWS = 3
"""Fewer outliers of a similar magnitude are assumed to be corrupt cells."""
_MIN_EXTREME_VARIANCE = 0.01
"""The fraction of a target's variance that clipping must lose for its range to be extended."""
_MIN_INLIER_FRACTION = 0.5
"""Of a target's codes, if its range is extended to extreme values."""
_INLIER_PADDING = 0.1
"""Relative to the inliers' range. It keeps a small error there out of the coarse codes."""
_SENTINEL_PATTERN = re.compile(r"9{3,}(\.9+)?|3276[78]|65535|214748364[78]|4294967295|.*e\+[3-9]\d")


def get_quantiles(sorted_values: NDArray, fractions: ArrayLike) -> NDArray:
    """Return the nearest-rank quantiles."""
    return sorted_values[np.rint(np.asarray(fractions) * (len(sorted_values) - 1)).astype(int)]


def find_inlier_range(sorted_values: NDArray) -> tuple[float, float]:
    """Return the minimum and the maximum, excluding outliers."""
    for tail in (0.05, 0.01, 0.002):
        low, high = get_quantiles(sorted_values, [tail, 1 - tail])
        if margin := _OUTLIER_MARGIN * (high - low):
            inliers = sorted_values[
                (sorted_values >= low - margin) & (sorted_values <= high + margin)
            ]
            return float(inliers[0]), float(inliers[-1])
    others = sorted_values[sorted_values != low]  # The column is almost constant.
    if (plausible := _drop_corrupt_values(others, low)).size:
        others = plausible
    return float(others.min(initial=low)), float(others.max(initial=low))


def find_ordinary_range(sorted_values: NDArray) -> tuple[float, float]:
    """Return the inlier range, without any larger minority that a wide gap sets apart."""
    inlier_range = find_inlier_range(sorted_values)
    low, high = get_quantiles(sorted_values, [_MAX_MINORITY, 1 - _MAX_MINORITY])
    if low == high or len(sorted_values) < _MIN_MINORITY_TABLE_ROWS:
        return inlier_range
    distances = np.maximum(low - sorted_values, sorted_values - high)
    is_ordinary = distances <= _OUTLIER_MARGIN * (high - low)
    minimum, maximum = sorted_values[is_ordinary][[0, -1]].tolist()
    gap = distances[~is_ordinary].min(initial=np.inf) - distances[is_ordinary].max()
    if gap < maximum - minimum or np.mean(~is_ordinary) < _MIN_MINORITY:
        return inlier_range
    return max(minimum, inlier_range[0]), min(maximum, inlier_range[1])


def _is_sentinel(values: NDArray) -> NDArray:
    """Return the mask of the values, such as −9999, that often mark a failed measurement."""
    magnitudes = np.unique(abs(values[abs(values) >= 999]))
    sentinels = [value for value in magnitudes if _SENTINEL_PATTERN.fullmatch(f"{value:.12g}")]
    return np.isin(abs(values), sentinels)


def _drop_corrupt_values(values: NDArray, centre: float) -> NDArray:
    """Return `values` without sentinels, and without the few that are far beyond all others."""
    values = values[~_is_sentinel(values)]
    distances = np.sort(abs(values - centre))
    has_neighbours = (
        distances[_MIN_EXTREME_ROWS - 1 :] / _OUTLIER_MARGIN
        <= (distances[: max(0, len(distances) - _MIN_EXTREME_ROWS + 1)])
    )
    limit = distances[_MIN_EXTREME_ROWS - 1 :][has_neighbours].max(initial=0)
    return values[abs(values - centre) <= limit]


class TargetScaling(NamedTuple):
    """The fields of a regression's `Target`."""

    offset: float
    gain: float
    knots: tuple[tuple[float, float], ...] = ()


def compute_target_scaling(sorted_values: NDArray) -> TargetScaling:
    """Span the inliers and any recurring extreme values, which get at most half of the codes."""
    low, high = find_ordinary_range(sorted_values)
    centre = (low + high) / 2
    if low == high:
        return TargetScaling(*compute_affine(centre, 1.0))
    outliers = sorted_values[(sorted_values < low) | (sorted_values > high)]
    extremes = _drop_corrupt_values(outliers, centre)
    minimum, maximum = float(extremes.min(initial=low)), float(extremes.max(initial=high))
    offset, gain = compute_affine((minimum + maximum) / 2, (maximum - minimum) / 2)
    inlier_squares = np.var(sorted_values.clip(low, high) * gain) * len(sorted_values)
    clipped_squares = np.sum(((extremes - extremes.clip(low, high)) * gain) ** 2)
    if clipped_squares <= _MIN_EXTREME_VARIANCE * inlier_squares:
        return TargetScaling(*compute_affine(centre, (high - low) / 2))

    padding = _INLIER_PADDING * (high - low)
    start = (low - padding - offset) * gain if minimum < low - padding else -1.0
    end = (high + padding - offset) * gain if maximum > high + padding else 1.0
    if not 0 < end - start < 2 * _MIN_INLIER_FRACTION:
        return TargetScaling(offset, gain)
    tail_slope = 2 * (1 - _MIN_INLIER_FRACTION) / (2 - (end - start))
    knots = (start, (start + 1) * tail_slope - 1), (end, 1 - (1 - end) * tail_slope)
    return TargetScaling(offset, gain, tuple(knot for knot in knots if abs(knot[0]) < 1))


def compute_affine(centre: float, half_range: float) -> tuple[float, float]:
    """Return an offset and a gain with few significant bits, which hardware applies exactly."""
    mantissa, exponent = math.frexp(1 / max(half_range, 1e-300))
    offset_step = math.ldexp(1, -exponent - _GAIN_BITS)
    gain = math.ldexp(math.floor(mantissa * 2**_GAIN_BITS), exponent - _GAIN_BITS)
    return round(centre / offset_step) * offset_step, gain


def compute_default_affine(values: NDArray) -> tuple[float, float]:
    """For a stream with no spread yet, assume standardised values; widen to include `values`."""
    return compute_affine(0.0, max(RANGE_DEVIATIONS, 2 * abs(values).max(initial=0)))
