"""Detection of the decimal mark: whether 1,234 is a fraction or a thousand."""

import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from pdelta.data import cells
from pdelta.support.messages import Message, Option

_MARK = re.compile(r"[.,]\d")
_MAX_VOTES = 2000
_PROBE_CELLS = 100


def vote_decimal_mark(texts: Iterable[object]) -> str | None:
    """Return the mark that more of `texts` require, or None if they do not decide."""
    limits = (
        text.lstrip(cells.BOUND_SIGNS)
        for text in texts
        if isinstance(text, str) and _MARK.search(text)
    )
    point_majority = sum(
        cells.is_measurement(text, ".") - cells.is_measurement(text, ",") for text in limits
    )
    return None if not point_majority else "." if point_majority > 0 else ","


def sample_cells(distinct: Sequence[object]) -> list[object]:
    """Return evenly spaced cells of those that have a point or a comma."""
    marked = [cell for cell in distinct if isinstance(cell, str) and ("," in cell or "." in cell)]
    return [*marked[:: len(marked) // _MAX_VOTES + 1]]


def infer_decimal_mark(columns: Collection[Sequence[object]], separator: str) -> str:
    """Return the mark of a file from its `columns` of distinct cells; raise if it is ambiguous."""
    samples = [sample_cells(column) for column in columns]
    if mark := vote_decimal_mark(cell for sample in samples for cell in sample):
        return mark
    marks = set()
    for column, sample in zip(columns, samples, strict=True):
        ambiguous = [
            text
            for text in map(str, sample)
            if _MARK.search(text) and all(cells.is_measurement(text, mark) for mark in ".,")
        ]
        probe = [str(cell) for cell in column[:_PROBE_CELLS]] if ambiguous else []
        if ambiguous and 2 * sum(map(cells.is_measurement, probe)) >= len(probe):
            marks.add(_resolve_ambiguous_column(column, min(ambiguous), separator))
    return "," if marks == {","} else "."


def _resolve_ambiguous_column(distinct: Sequence[object], example: str, separator: str) -> str:
    """Return the mark of a column whose marks all precede three digits, by its other integers."""
    mark = "," if "," in example else "."
    integers = [text for text in map(str, distinct) if text.strip().removeprefix("-").isdecimal()]
    largest = np.abs(np.array(integers, float)).max(initial=-1)
    if largest >= 1000:  # The writer does not group thousands.
        return mark
    # Semicolons go with decimal commas. Thousands would be accompanied by hundreds.
    if mark == "." and not (separator == ";" and largest >= 100):
        return mark
    if mark == "," and separator == ";" and 0 <= largest < 100:
        return mark
    raise ValueError(
        Message(
            t"the {'comma' if mark == ',' else 'point'} in {example!r} may be a decimal mark or a "
            t"thousands separator: set {Option('decimal', ',')} or {Option('decimal', '.')}"
        )
    )
