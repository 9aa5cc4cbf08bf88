"""Time columns, which are not channels of a signal but define the order of its rows."""

import re
import warnings
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pdelta.data import cells
from pdelta.support.messages import Message, Option

_TIME_NAME = re.compile(
    r"(date|time|datetime|timestamp|epoch|year|quarter|month|week|day|hour|minute|second)s?"
    r"([ _]?(stamp|time|utc|[mnuµ]?s|sec|min|h)| ?[(\[].*[)\]])?",
    re.IGNORECASE,
)
_POSSIBLE_TIME_NAME = re.compile(
    r"(^|[\W_])(t|ts|[mnuµ]s|secs?|seconds|millis|micros|ticks?|elapsed|epoch)($|[\W_])|time|date",
    re.IGNORECASE,
)
"""Matches a name that indicates a time column only if the values are monotonic."""
_NUMERIC_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TEXT_TIME = re.compile(
    rf"\d{{4}}[-/ ]?[qw]\d|\d{{4}}[-/]\d\d?\b|\d\d?[-/.]\d\d?[-/.]\d\d|\d\d?/\d{{4}}$"
    rf"|\d\d?:\d\d\b|(\d+[-/. ]+)?{_MONTH}[-/., ]+\d",
    re.IGNORECASE,
)
_SAMPLE_SIZE = 50
_MIN_STEP_COUNT = 10
_MAX_STEP_RATIO = 1.35
_PARSED_ROW_COUNT = 1000
"""Text dates are slow to parse: this many leading rows are, and as many evenly spaced rows."""


def find_time_columns(
    table: pd.DataFrame, names: Iterable[str], recordings: NDArray | None
) -> list[str]:
    """Return the time columns among `names`. `recordings` is each row's recording index."""
    return [name for name in names if _is_time_column(table[name], recordings)]


def _is_time_column(column: pd.Series, recordings: NDArray | None) -> bool:
    """Whether the column holds dates, has a name such as "time", or advances in regular steps."""
    if _TIME_NAME.fullmatch(str(column.name)):
        return True
    if not cells.has_numeric_dtype(column):
        sample = column.dropna().iloc[:: len(column) // _SAMPLE_SIZE + 1].tolist()
        return bool(sample) and all(_TEXT_TIME.match(str(cell)) for cell in sample)
    values = cells.to_numbers(column)
    steps = _compute_steps(values, recordings)
    steps = steps[np.isfinite(steps)]
    steps *= np.sign(steps.sum())  # The newest row may be the first.
    if len(steps) < _MIN_STEP_COUNT or steps.min() < 0 or not steps.any():
        return False
    is_regular = np.quantile(steps, 0.95) <= _MAX_STEP_RATIO * steps.min() and steps.all()
    is_numeric_date = all(
        _NUMERIC_DATE.fullmatch(f"{value:.10g}") for value in values[:_SAMPLE_SIZE]
    )
    return bool(is_regular or is_numeric_date or _POSSIBLE_TIME_NAME.search(str(column.name)))


def check_time_order(
    table: pd.DataFrame, names: Iterable[str], recordings: NDArray | None
) -> list[str]:
    """Return a note if one of the time columns `names` shows rows that are out of order."""
    max_recording_length = (
        len(table) if recordings is None else np.bincount(recordings).max(initial=0)
    )
    for column in (table[name] for name in names):
        # Cyclic columns, such as the hour of the day, need only increase in most rows.
        is_acyclic = column.nunique() > max_recording_length / 2
        rows = _select_rows(column, is_acyclic)
        column, groups = column.iloc[rows], None if recordings is None else recordings[rows]
        if interpretations := [_compute_steps(times, groups) for times in _parse_times(column)]:
            steps = min(interpretations, key=lambda steps: np.count_nonzero(steps < 0))
            is_decreasing = steps < 0
            tolerated_count = 0 if is_acyclic else 1 + 2 * np.count_nonzero(steps > 0)
            if is_decreasing.sum() > tolerated_count:
                cell = cells.describe_first_cell(column, is_decreasing)
                note = Message(
                    t"the rows are not in time order: {cell} is earlier than a preceding row; "
                    t"sort them, or identify recordings with {Option('group')}"
                )
                return [note]
    return []


def _select_rows(column: pd.Series, is_acyclic: bool) -> NDArray:
    """Return the indices of the rows to check; a cyclic column needs consecutive rows."""
    rows = np.arange(len(column))
    if cells.has_numeric_dtype(column):
        return rows
    leading_rows = rows[:_PARSED_ROW_COUNT]
    return (
        np.union1d(leading_rows, rows[:: len(rows) // _PARSED_ROW_COUNT + 1])
        if is_acyclic
        else leading_rows
    )


def _compute_steps(values: NDArray, recordings: NDArray | None) -> NDArray:
    """Return the difference of each value from its predecessor in the same recording."""
    series = pd.Series(values)
    return (series if recordings is None else series.groupby(recordings)).diff().to_numpy()


def _parse_times(column: pd.Series) -> list[NDArray]:
    """Return the times as numbers, once for each of month-first and day-first that parses."""
    if cells.has_numeric_dtype(column):
        return [cells.to_numbers(column)]
    texts, interpretations = column.astype(str).where(column.notna()), []
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for day_first in (False, True):
            times = pd.to_datetime(texts, errors="coerce", dayfirst=day_first, utc=True)
            if times.count() == column.count():
                interpretations.append((times - times.min()).dt.total_seconds().to_numpy())
    return interpretations
