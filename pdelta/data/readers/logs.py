"""Detection of a log's status lines and partial last line, where they have the table's width."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pdelta.data import cells
from pdelta.data.readers.dialect import Record

_SAMPLE_ROWS = 200
_MAX_STATUS_FRACTION = 0.2
_MIN_TAIL_ROWS = 10
_WORD = re.compile(r"[^\W\d_]{3}|^[^\W\d_]{2}$")
_PROSE = re.compile(r"[^\W\d_]{2}[:,]? +\S*[^\W\d_]{2}|\.\.\.$|!$")


def has_words(cell: object, decimal: str) -> bool:
    """Whether the cell is text with a word, rather than a measurement or a missing value."""
    return bool(_WORD.search(str(cell))) and not cells.is_measurement(str(cell), decimal)


def is_prose(cell: object) -> bool:
    return bool(_PROSE.search(str(cell)))


def find_status_rows(frame: pd.DataFrame, decimal: str) -> pd.Index:
    """Return the rows without numbers that have text in two numeric columns, or a phrase in one."""
    has_number = frame.select_dtypes("number").notna().any(axis=1).to_numpy(copy=True)
    if has_number.all():
        return frame.index[:0]
    text_counts, (has_word, has_phrase) = np.zeros(len(frame), int), np.zeros((2, len(frame)), bool)
    for _, column in frame.select_dtypes(exclude="number").items():
        sample = column.iloc[:: len(column) // _SAMPLE_ROWS + 1].dropna()
        if sample.empty or cells.parse_column(sample, decimal)[1].mean() > _MAX_STATUS_FRACTION:
            continue
        codes, distinct = cells.factorise_cells(column)
        values, is_text = cells.parse_cells([*distinct, np.nan], decimal)
        has_number |= ~np.isnan(values)[codes]
        if has_number.all():
            return frame.index[:0]
        words = [i for i in np.flatnonzero(is_text).tolist() if has_words(distinct[i], decimal)]
        text_counts += is_text[codes]
        has_word |= np.isin(codes, words)
        has_phrase |= np.isin(codes, [index for index in words if is_prose(distinct[index])])
    if has_phrase.any():
        has_phrase &= ~_has_data_cell(frame, has_phrase)
    return frame.index[~has_number & (has_word & (text_counts > 1) | has_phrase)]


def _has_data_cell(frame: pd.DataFrame, is_candidate: NDArray) -> NDArray:
    """Return the mask of the rows with a cell that also occurs outside the candidate rows."""
    matches = [column.isin(column[~is_candidate].dropna().unique()) for _, column in frame.items()]
    return np.any(matches, axis=0)


def is_cut_short(tail: list[Record], last_column: pd.Series) -> bool:
    """Whether the last of the rows `tail`, which lacks its line break, ends within its last cell.

    The cell then has fewer decimals than all above it, or it is the start of a frequent label.
    """
    if len(tail) < _MIN_TAIL_ROWS:
        return False
    *above, last = ([cell.strip() for cell in record.cells] for record in tail)
    if not last or any(len(row) != len(last) for row in above):
        return False
    *other_decimals, decimals = (
        {_count_decimals(row[index]) for row in above} for index in range(len(last))
    )
    if len(decimals) == 1 and min(decimals) > _count_decimals(last[-1]):
        return all(
            len(counts) > 1 or _count_decimals(cell) in counts
            for cell, counts in zip(last, other_decimals, strict=False)
        )
    labels = {row[-1] for row in above}
    if not last[-1] or 2 * len(labels) > len(above) or cells.is_measurement(last[-1]):
        return False
    is_prefix = any(label.startswith(last[-1]) and label != last[-1] for label in labels)
    return is_prefix and np.count_nonzero(last_column == last[-1]) == 1


def _count_decimals(cell: str) -> int:
    """Return the number of characters after the decimal mark of a number."""
    match = re.fullmatch(r"[-+]?\d*[.,](\d*(?:[eE][-+]?\d*)?)", cell)
    return len(match[1]) if match else 0
