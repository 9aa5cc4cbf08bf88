"""Inference of an encoding from the training rows alone."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pdelta.data import cells
from pdelta.data.names import format_names
from pdelta.data.notation import Notation
from pdelta.data.table import has_header
from pdelta.encoding import TAIL_RAMP_HEIGHT, Encoding, Input, Target
from pdelta.golden.base.parameters import MAX_FEATURES
from pdelta.golden.base.tasks import Regression
from pdelta.golden.frontend.parameters import MAX_CHANNELS
from pdelta.training import columns
from pdelta.training.saturation import describe_saturation
from pdelta.training.scaling import (
    MAX_UNINFORMATIVE_ROWS,
    RANGE_DEVIATIONS,
    compute_affine,
    compute_default_affine,
    compute_target_scaling,
    find_inlier_range,
    find_ordinary_range,
    get_quantiles,
)
from pdelta.training.settings import Settings
from pdelta.training.tails import TailFinder

_MAX_QUANTILES = 4001
_RAMP_WIDTH = 0.7
"""As a fraction of one quantile interval. Ramps that do not touch make sharper steps."""
_RAMP_HEIGHT = 0.6
"""Of an input range of 2, so that a column's ramps together weigh about as much as the column."""
_MIN_TAIL_RAMP_BUDGET = 12
"""A table may have this many tail ramps, or one for every four inputs."""


def infer_target(column: pd.Series, task: str | None, is_streaming: bool = False) -> Target:
    """Return the target for a `column` without missing values. A `task` of None is inferred."""
    if task == Regression.name or (task is None and columns.is_continuous(column)):
        return _infer_regression_target(column, is_streaming)
    return columns.infer_class_target(column)


def _infer_regression_target(column: pd.Series, is_streaming: bool) -> Target:
    values = cells.to_numbers(column)
    if np.isinf(values).any():
        raise ValueError(f"{cells.describe_first_cell(column, np.isinf(values))} is not finite")
    if is_streaming and (len(values) <= MAX_UNINFORMATIVE_ROWS or not np.ptp(values)):
        offset, gain = compute_default_affine(values)
        return Target(str(column.name), offset=offset, gain=gain)
    offset, gain, knots = compute_target_scaling(np.sort(values))
    return Target(str(column.name), offset=offset, gain=gain, knots=knots)


class TableProfile:
    """The statistics of each column of the training rows, and the encodings derived from them.

    `time_columns` feed no input. With `is_streaming`, more rows will follow, so a column that is
    constant so far keeps its input.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        target: Target,
        settings: Settings | None = None,
        time_columns: Collection[str] = (),
        is_streaming: bool = False,
    ) -> None:
        settings = settings or Settings()
        self.target = target
        self.is_streaming = is_streaming
        self._allows_tail_ramps = settings.ramps != 0
        self._group = None if settings.group is None else str(settings.group)
        self._columns, self._has_header = tuple(table.columns), has_header(table)
        self._notation = Notation.from_table(table, columns.has_recordings(table, settings))
        self._inputs: list[Input] = []
        self._categories: dict[str, tuple[str, ...]] = {}
        self._quantiles: dict[str, NDArray] = {}
        """For each column that can have ramps."""
        self._exclusion_reasons: dict[str, str] = {}
        """For each column that feeds no input, unless the settings exclude it."""
        self._encodings: dict[int, Encoding] = {}
        excluded = {*settings.ignore, self._group}
        for name in self._columns:
            if name in excluded or (name == target.column and not settings.signal.horizon):
                continue
            if name in time_columns:
                self._exclusion_reasons[name] = "date or time"
            elif name != target.column and columns.is_sample_index(table[name]):
                self._exclusion_reasons[name] = "sample index"
            elif name == target.column and target.classes:
                self._add_categorical_column(name, table[name])
            elif columns.is_numeric(table[name]):
                self._add_numeric_column(name, cells.to_numbers(table[name]))
            else:
                self._add_categorical_column(name, table[name])
        if self._allows_tail_ramps:
            self._add_tail_ramps(table, settings)
        self._table = table
        numeric_columns = [item.column for item in self._inputs if item.kind == "number"]
        if not target.classes:
            numeric_columns.append(target.column)
        self._units = {
            name: unit for name in numeric_columns if (unit := cells.find_column_unit(table[name]))
        }
        self.has_inputs = bool(self._inputs)
        self.excludes_only_constants = set(self._exclusion_reasons.values()) == {"constant"}
        if not self._inputs:  # A learner requires an input; with this one it learns the baseline.
            others = [name for name in self._columns if name not in (target.column, self._group)]
            self._inputs.append(Input([*others, target.column][0], "missing", gain=0.0))

    def format_notes(self) -> list[str]:
        """Return notes on the excluded columns, on the units and on saturated values."""
        names_by_reason: dict[str, list[str]] = {}
        for name, reason in self._exclusion_reasons.items():
            names_by_reason.setdefault(reason, []).append(name)
        return [
            *(f"not used ({why}): {format_names(names)}" for why, names in names_by_reason.items()),
            *(f"parsed {name!r} as numbers in {unit}" for name, unit in self._units.items()),
            *describe_saturation(self._table, self._inputs, self.target),
        ]

    def get_encoding(self, ramps: int) -> Encoding:
        """Return the encoding with up to `ramps` ramps per numeric column. It is cached."""
        if ramps not in self._encodings:
            ramp_inputs = [
                item for name in self._quantiles for item in self._create_ramps(name, ramps)
            ]
            self._encodings[ramps] = Encoding(
                columns=self._columns,
                inputs=(*self._inputs, *ramp_inputs),
                target=self.target,
                header=self._has_header,
                categories=self._categories,
                group=self._group,
                units=self._units,
                notation=self._notation,
            )
        return self._encodings[ramps]

    def _add_numeric_column(self, name: str, values: NDArray) -> None:
        sorted_values = np.sort(values[np.isfinite(values)])
        if name != self.target.column and columns.is_numeric_identifier(
            name, sorted_values, self._columns, self._has_header
        ):
            self._exclusion_reasons[name] = "identifier"
            return
        has_enough_rows = sorted_values.size > (MAX_UNINFORMATIVE_ROWS if self.is_streaming else 0)
        if has_enough_rows and sorted_values[0] < sorted_values[-1]:
            self._add_scaled_input(name, sorted_values)
        elif self.is_streaming:
            offset, gain = compute_default_affine(sorted_values)
            self._inputs.append(Input(name, "number", offset, gain, fill=offset))
        else:
            self._exclusion_reasons[name] = "constant" if sorted_values.size else "empty"
        self._add_missing_indicator(name, np.isnan(values))

    def _add_scaled_input(self, name: str, sorted_values: NDArray) -> None:
        find_range = find_ordinary_range if self._allows_tail_ramps else find_inlier_range
        low, high = find_range(sorted_values)
        clipped = sorted_values.clip(low, high)
        normalised = (clipped - low) / (high - low)
        mean = normalised.mean()
        if ((normalised > 0) & (normalised < 1)).any():
            half_range = max(mean, 1 - mean)
            if name != self.target.column:  # The input of a forecast must not clip its peaks.
                half_range = min(half_range, RANGE_DEVIATIONS * normalised.std())
            fractions = np.linspace(0, 1, min(len(clipped), _MAX_QUANTILES))
            self._quantiles[name] = get_quantiles(clipped, fractions)
        else:
            half_range = 1.0  # A binary column is scaled like a category.
        offset, gain = compute_affine(low + mean * (high - low), half_range * (high - low) * 1.001)
        self._inputs.append(Input(name, "number", offset, gain, fill=offset))

    def _add_tail_ramps(self, table: pd.DataFrame, settings: Settings) -> None:
        """Add the ramps of the most informative tails, within the limits on the input count."""
        finder = TailFinder(self.target, table[self.target.column], settings.signal)
        tails = [
            tail
            for item in self._inputs
            if item.kind == "number"
            for tail in finder.find_tails(item, cells.to_numbers(table[item.column]))
        ]
        input_count = len(self._inputs)
        max_inputs = min(
            input_count + max(_MIN_TAIL_RAMP_BUDGET, input_count // 4),
            MAX_FEATURES // settings.features_per_channel,
            MAX_CHANNELS if settings.is_signal else MAX_FEATURES,
        )
        for name, intervals, _ in sorted(tails, key=lambda tail: -tail.explained_fraction):
            if len(self._inputs) + len(intervals) <= max_inputs:
                values = cells.to_numbers(table[name].dropna())
                self._inputs += [
                    _create_ramp(name, values, start, end, TAIL_RAMP_HEIGHT)
                    for start, end in intervals
                    if start < end
                ]

    def _add_categorical_column(self, name: str, column: pd.Series) -> None:
        if name != self.target.column and columns.is_text_identifier(column):
            self._exclusion_reasons[name] = "identifier"
            return
        frequencies, distinct_count, is_missing = columns.select_categories(column)
        categories = self._categories[name] = tuple(frequencies)
        if distinct_count < 2 and not self.is_streaming:
            self._exclusion_reasons[name] = "constant"
        else:
            for key in categories[1:] if distinct_count == 2 else categories:
                offset, gain = compute_affine(frequencies[key], 1)
                self._inputs.append(Input(name, "category", offset, gain, offset, category=key))
        self._add_missing_indicator(name, is_missing)

    def _add_missing_indicator(self, name: str, is_missing: NDArray) -> None:
        """Add an input if missing values are frequent, since their pattern may be informative."""
        if min(is_missing.sum(), (~is_missing).sum()) >= max(5, len(is_missing) / 20):
            offset, gain = compute_affine(is_missing.mean(), 1 / _RAMP_HEIGHT)
            self._inputs.append(Input(name, "missing", offset, gain))
            self._exclusion_reasons.pop(name, None)

    def _create_ramps(self, name: str, count: int) -> list[Input]:
        """Return a soft thermometer code at evenly spaced quantiles; each input has zero mean."""
        if not count:
            return []
        quantiles = self._quantiles[name]
        centres, half_width = (np.arange(count) + 0.5) / count, _RAMP_WIDTH / count / 2
        fractions = np.column_stack([centres - half_width, centres + half_width])
        intervals = dict.fromkeys(map(tuple, get_quantiles(quantiles, fractions).tolist()))
        return [
            _create_ramp(name, quantiles, start, end, _RAMP_HEIGHT)
            for start, end in intervals
            if start < end
        ]


def _create_ramp(name: str, values: NDArray, start: float, end: float, height: float) -> Input:
    """Return an input that rises by `height` from `start` to `end`, with zero mean on `values`."""
    width = end - start
    mean = float(((values.clip(start, end) - start) / width).mean())
    offset, gain = compute_affine(start + mean * width, width / height)
    low, high = (round(height * y * 2**7) / 2**7 for y in (-mean, 1 - mean))
    return Input(name, "ramp", offset, gain, offset, low, high)
