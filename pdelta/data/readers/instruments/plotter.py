"""The reader of `name:value` pairs, as Arduino's serial plotter and Teleplot take them."""

import csv
import re
from collections import Counter
from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

from pdelta.data import cells
from pdelta.data.decimal_mark import vote_decimal_mark
from pdelta.data.readers.delimited import SERIAL_MONITOR_TIMESTAMP, parse_samples
from pdelta.data.readers.options import ReadOptions, check_shape
from pdelta.data.readers.parsed import ParsedTable
from pdelta.data.readers.source import Source

_HEAD_LINES, _MAX_LINE_LENGTH = 200, 1 << 14
_NAME = r"[^\W\d][\w./%°()\[\]-]{0,40}"
_SPACED_NAMES = re.compile(rf"(?:^|[,;\t|])\s*>?({_NAME}(?: {_NAME}){{0,3}}) ?[:=]\s*")
_NAMES = re.compile(rf"(?:^|[,;|\s])>?({_NAME}) ?[:=]\s*")
_LOG_PREFIX = re.compile(r"^[DIWE] \(\d+\) \w+: ")
_TRAILING_LABEL = re.compile(r"(.*\d)[,;\t] ?([^\W\d][^,;\t]*)")
_LEADING, _TRAILING = "", " "
"""The keys of cells without a name: a time or a counter, and a label."""


def _parse_pairs(line: str) -> dict[str, str]:
    """Return the values of a line by name."""
    if ":" not in line and "=" not in line:
        return {}
    line = SERIAL_MONITOR_TIMESTAMP.sub("", line[:_MAX_LINE_LENGTH]).replace('"', "").strip()
    line = _LOG_PREFIX.sub("", line)
    parts = _SPACED_NAMES.split(line)
    if len(parts) // 2 < line.count(":") + line.count("="):
        parts = max(parts, _NAMES.split(line), key=len)
    values = [value.strip(",;| \t") for value in parts[::2]]
    if len(values) < 2 or (values[0] and not re.fullmatch(r"\[?\d[\d:./T -]*\]?", values[0])):
        return {}
    pairs = dict(zip(parts[1::2], values[1:], strict=True))
    if match := _TRAILING_LABEL.fullmatch(values[-1]):
        pairs |= {parts[-2]: match[1], _TRAILING: match[2]}
    return {_LEADING: values[0].strip("[]")} | pairs if values[0] else pairs


def _parse_head(source: Source) -> list[dict[str, str]]:
    return list(map(_parse_pairs, islice(filter(str.strip, source.preview_lines()), _HEAD_LINES)))


def _has_numbers(pairs: dict[str, str]) -> bool:
    """Whether a named value is a number, and none is several cells of a plain table."""
    values = [value for name, value in pairs.items() if name.strip() and value]
    is_number = [any(cells.is_measurement(value, mark) for mark in ".,") for value in values]
    return any(is_number) and all(
        is_valid or not re.search(r"[,;\t]", value)
        for is_valid, value in zip(is_number, values, strict=True)
    )


def _find_names(head: list[dict[str, str]]) -> list[str]:
    """Return the names that recur in the first lines, or none unless most lines have them."""
    counts = Counter(name for pairs in head for name in pairs)
    min_count = max(min(2, len(head)), max(counts.values(), default=0) / 2)
    rows = [pairs for pairs in head if any(counts[name] >= min_count for name in pairs)]
    if 2 * len(rows) <= len(head) or 2 * sum(map(_has_numbers, rows)) < len(rows):
        return []
    # A table may have one column of cells such as n=3.
    has_other_cells = _TRAILING in counts or (_LEADING in counts and not head[0])
    has_other_cells |= any("," in value for value in rows[-1].values())
    if has_other_cells and len(counts.keys() - {_LEADING, _TRAILING}) == 1:
        return []
    rows.sort(key=len, reverse=True)
    names = dict.fromkeys(name for pairs in rows for name in pairs)
    return [name for name in names if counts[name] >= min_count]


def is_plotter(source: Source) -> bool:
    """Whether most lines are pairs. With a given separator, they are cells of a plain table."""
    return not source.options.separator and bool(_find_names(_parse_head(source)))


def read_plotter(source: Source, options: ReadOptions) -> ParsedTable:
    """Return one column per name. A row ends where one of its names recurs."""
    head = _parse_head(source)
    names = dict.fromkeys(_find_names(head))
    decimal = options.decimal or vote_decimal_mark(v for pairs in head for v in pairs.values())
    format_row = csv.writer(
        SimpleNamespace(write=str), delimiter="\t", lineterminator="\n"
    ).writerow
    rows: list[str] = []
    row: dict[str, str] = {}
    skipped_lines: list[int] = []

    def finish_row() -> None:
        if row:
            rows.append(format_row([row.get(name, "") for name in names]))
            row.clear()

    for line_number, line in enumerate(source.read_lines(), 1):
        pairs = _parse_pairs(line)
        known = [name for name in pairs if name.strip() and name in names]
        is_partial = not (rows or row) and len(pairs) > 1 and pairs.keys() != names.keys()
        if not line.strip():
            if len(row) == len(names):
                finish_row()
                rows.append("\n")
        elif not known or (is_partial and line_number == 1):
            skipped_lines.append(line_number)
        else:
            if not row.keys().isdisjoint(known):
                finish_row()
            names |= dict.fromkeys(pairs)
            check_shape(len(rows), len(names))
            row |= pairs
    if len(row) == len(names) or not (rows and source.lacks_line_break):
        finish_row()
    elif row:
        options.add_note("skipped the partial last line")
    if skipped_lines:
        options.add_note(
            f"skipped {len(skipped_lines):,} of the lines as non-data text, "
            f"from line {skipped_lines[0]}"
        )
    options = replace(options, pad=True)
    return parse_samples(list(names), rows, source, options, separator="\t", decimal=decimal or ".")
