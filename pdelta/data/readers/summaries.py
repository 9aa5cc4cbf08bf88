"""Detection of rows of subtotals, totals and means."""

import math
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pdelta.data import cells
from pdelta.data.readers.options import ReadOptions

_MAX_SUMMARY_ROWS = 8
_PROBE_RUNS = 10
_MAX_MATCHED_COLUMNS = 50
_TOTAL_WORDS = (
    *("total", "sum", "average", "avg", "mean", "gesamt", "ergebnis", "mittelwert", "totaal"),
    *("moyenne", "итог", "всего", "合计", "总计", "小计", "合計", "小計", "합계", "소계"),
)
_SUMMARY_LABEL = re.compile(
    r"((grand |sub[- ]?|sous-)?totals?|sum|average|avg|mean|median|min(imum)?|max(imum)?|count|std"
    r"|(zwischen|gesamt)?summe|gesamt|(teil|gesamt)?ergebnis|mittelwert|(sub)?totale|(sub)?totaal"
    r"|moyenne|итого?|всего|合计|总计|小计|合計|小計|합계|소계) ?:?"
)


def is_summary_label(cell: object) -> bool:
    """Whether the cell is a label such as "Total"."""
    return isinstance(cell, str) and bool(_SUMMARY_LABEL.fullmatch(cells.normalise_key(cell)))


def drop_summary_rows(frame: pd.DataFrame, decimal: str, options: ReadOptions) -> pd.DataFrame:
    """Return `frame` without the rows that are the sums or means of other rows."""
    return _drop_totals(_drop_subtotals(frame, decimal, options), decimal, options)


def _drop_subtotals(frame: pd.DataFrame, decimal: str, options: ReadOptions) -> pd.DataFrame:
    """Drop the rows within the table that summarise the block of rows above or below them."""
    for is_candidate, is_labelled in _find_candidates(frame, decimal):
        run_ends = np.flatnonzero(is_candidate[:-1] & ~is_candidate[1:])
        if len(run_ends) < (1 if is_labelled else 2) or 2 * is_candidate.sum() > len(frame):
            continue
        probe = slice(run_ends[_PROBE_RUNS] + 1 if len(run_ends) > _PROBE_RUNS else None)
        min_matches = 1 if is_labelled else 2
        if _match_blocks(frame[probe], is_candidate[probe], decimal, min_matches)[1] < 0.5:
            continue
        is_summary, fraction = _match_blocks(frame, is_candidate, decimal, min_matches)
        if fraction < 0.5:
            continue
        if is_labelled and fraction > 0.8:
            is_summary = is_candidate
        count, first_row = int(is_summary.sum()), is_summary.argmax() + 1
        options.add_note(
            f"skipped {count:,} row{'s' * (count > 1)} of subtotals, from data row {first_row}"
        )
        return frame[~is_summary]
    return frame


def _find_candidates(frame: pd.DataFrame, decimal: str) -> Iterator[tuple[NDArray, bool]]:
    """Yield masks of rows that may be subtotals, and whether their label says so.

    The others have no label, or that of the first row or of the last two, in whatever language.
    """
    text_columns = [column for _, column in frame.select_dtypes(exclude="number").items()]
    is_labelled = np.zeros(len(frame), bool)
    is_unlabelled = frame.iloc[:, :1].isna().any(axis=1).to_numpy(copy=True)
    for column in text_columns:
        is_missing = column.isna().to_numpy()
        filled = column[~is_missing] if is_missing.any() else column
        if _has_total_word(filled):
            codes, distinct = cells.factorise_cells(column)
            is_labelled |= np.array([*map(_is_subtotal_label, distinct), False])[codes]
        if len(filled) and cells.parse_number(filled.iloc[0], decimal) is None:
            is_unlabelled |= is_missing
    yield is_labelled, True
    yield is_labelled | is_unlabelled, False
    for column in text_columns[:1]:
        for label in pd.concat([column.iloc[:1], column.iloc[-2:]]).dropna().unique().tolist():
            if label[:1].isalpha():
                yield is_labelled | (column == label).to_numpy(bool), False


def _has_total_word(column: pd.Series) -> bool:
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    text = "\0".join((column.cat.categories if is_categorical else column).tolist())
    text = unicodedata.normalize("NFKC", text).lower()
    # Searching for one character is much faster, and rules out most words among digits.
    return any(all(letter in text for letter in word) and word in text for word in _TOTAL_WORDS)


def _is_subtotal_label(cell: object) -> bool:
    return any(map(_SUMMARY_LABEL.fullmatch, re.split(r"[\s:()_]+", cells.normalise_key(cell))))


def _match_blocks(
    frame: pd.DataFrame, is_candidate: NDArray, decimal: str, min_matches: int
) -> tuple[NDArray, float]:
    """Return the mask of the runs of candidates that summarise a block, and their fraction."""
    columns = islice(frame.items(), _MAX_MATCHED_COLUMNS)
    values = pd.DataFrame({label: _parse_values(column, decimal) for label, column in columns})
    runs = np.cumsum(is_candidate & ~np.append(False, is_candidate[:-1]))
    blocks = values[~is_candidate].groupby(runs[~is_candidate])
    candidates, candidate_runs = values[is_candidate].to_numpy(), runs[is_candidate]
    is_filled, best = np.nan_to_num(candidates) != 0, np.empty(0, int)
    sums, means = blocks.sum(), blocks.mean().where(blocks.max() > blocks.min())
    for block_indices in (candidate_runs - 1, candidate_runs):
        is_match = np.zeros(len(candidates), bool)
        for aggregates, tolerance in ((sums, 1e-3), (means, 5e-3)):
            expected = aggregates.reindex(block_indices).to_numpy()
            match_count = (np.isclose(candidates, expected, tolerance, 0) & is_filled).sum(axis=1)
            is_match |= (match_count >= min_matches) & (2 * match_count > is_filled.sum(axis=1))
        # Repeated rows also equal a block of one row.
        is_informative = blocks.size().reindex(block_indices).to_numpy() > 1
        if 2 * np.count_nonzero(is_match & is_informative) >= np.count_nonzero(is_match):
            best = max(best, np.unique(candidate_runs[is_match]), key=len)
    return is_candidate & np.isin(runs, best), len(best) / runs[-1]


def _parse_values(column: pd.Series, decimal: str) -> NDArray:
    """Return the column's finite numbers, and NaN for other cells."""
    is_numeric = cells.has_numeric_dtype(column)
    values = cells.to_numbers(column) if is_numeric else cells.parse_column(column, decimal)[0]
    return np.where(np.isfinite(values), values, np.nan)


def _is_aggregate(cell: object, column: pd.Series, decimal: str, has_label: bool = True) -> bool:
    """Whether the cell is the column's sum or, if its row has a summary label, its mean."""
    value = cells.parse_number(cell, decimal)
    if not value or not np.isfinite(value):
        return False
    values = _parse_values(column, decimal)
    values = values[~np.isnan(values)]
    if len(values) < 2 or values.min() == values.max() == value:
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        total = values.sum()
    if has_label:
        return any(math.isclose(value, x, rel_tol=1e-3) for x in (total, total / len(values)))
    return math.isclose(value, total, rel_tol=1e-6) and abs(value) > 2 * abs(values).max()


def _is_summary_row(row: list[object], data_rows: pd.DataFrame, decimal: str) -> bool:
    """Whether most cells after the row's label are their column's sum or mean."""
    _, *filled = ((cell, index) for index, cell in enumerate(row) if not pd.isna(cell))
    is_aggregate = [
        _is_aggregate(cell, data_rows.iloc[:, index], decimal)
        for cell, index in filled
        if cells.parse_number(cell, decimal) != 0
    ]
    return 2 * sum(is_aggregate) > len(is_aggregate)


def _drop_totals(frame: pd.DataFrame, decimal: str, options: ReadOptions) -> pd.DataFrame:
    """Drop the last rows if they are the totals or the means of the rows above."""
    tail = frame.iloc[2:].iloc[-_MAX_SUMMARY_ROWS:].to_numpy(object).tolist()[::-1]
    labels = [next((cell for cell in row if not pd.isna(cell)), "") for row in tail]
    summary_count = [*map(is_summary_label, labels), False].index(False)
    if summary_count:
        data_rows = frame.iloc[:-summary_count]
        label_columns = pd.isna(np.array(tail[:summary_count], object)).argmin(axis=1).tolist()
        data_labels = {
            cell
            for index in set(label_columns)
            for cell in data_rows.iloc[:, index].dropna().unique()
        }
        if data_labels.intersection(labels[:summary_count]):
            return frame  # A category, such as a rating of "Average".
        if not any(_is_summary_row(row, data_rows, decimal) for row in tail[:summary_count]):
            options.add_note(
                f"the last row, {labels[0]!r}, is not a total of the others, so it is kept as data"
            )
            return frame
    elif len(frame) > 5 and sum(not pd.isna(cell) for cell in tail[0]) > 1:
        summary_count, data_rows = 1, frame.iloc[:-1]
        if not all(
            pd.isna(cell) or _is_aggregate(cell, data_rows.iloc[:, index], decimal, has_label=False)
            for index, cell in sorted(enumerate(tail[0]), key=lambda item: isinstance(item[1], str))
        ):  # Numeric columns come first, as they are faster to check.
            return frame
    else:
        return frame
    options.add_note(f"skipped {summary_count} row{'s' * (summary_count > 1)} of totals at the end")
    return data_rows.copy()
