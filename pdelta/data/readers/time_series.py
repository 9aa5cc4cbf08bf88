"""The reader of the .ts format of sktime and aeon: one series per row, then its label."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from pdelta.data.readers.delimited import parse_samples
from pdelta.data.readers.options import ReadOptions
from pdelta.data.readers.parsed import ParsedTable
from pdelta.data.readers.source import Source

_SIGNATURE = re.compile(r"\s*@(problemname|timestamps|univariate|classlabel)\s", re.IGNORECASE)
_TIMED_VALUE = re.compile(r"\([^()]*,([^(),]*)\)")


def is_time_series(source: Source) -> bool:
    statements = (line for line in source.preview_lines() if line.lstrip()[:1] not in "%#")
    return bool(_SIGNATURE.match(next(statements, "")))


def read_time_series(source: Source, options: ReadOptions) -> ParsedTable:
    """Return the values of each dimension in turn, and the label last."""
    lines, tags, line_count = source.read_lines(), set(), 0
    for line in lines:
        line_count += 1
        if (tag := " ".join(line.lower().split()[:2])) == "@data":
            break
        tags.add(tag)
    has_classes = "@classlabel true" in tags
    rows = _flatten_lines(lines, has_classes or "@targetlabel true" in tags, line_count)
    first_row = next(rows, "")
    names = [""] * (first_row.count(",") + 1)
    table = parse_samples(names, chain([first_row], rows), source, options, line_count)
    if has_classes:
        table.metadata[len(names) - 1] = {"notation": "text"}
    return table


def _flatten_lines(lines: Iterable[str], has_label: bool, lines_before: int) -> Iterator[str]:
    expected: list[int] = []
    for line_number, line in enumerate(lines, lines_before + 1):
        if line.lstrip()[:1] in "%#":
            continue
        parts = _TIMED_VALUE.sub(r"\1", line).split(":")
        lengths = [part.count(",") + 1 for part in parts[: len(parts) - has_label]]
        if lengths != (expected := expected or lengths):
            raise ValueError(
                f"the series in line {line_number} have the lengths {lengths}, and the first "
                f"have {expected}: resample them to one length"
            )
        yield ",".join(parts)
