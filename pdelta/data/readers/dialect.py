"""Detection of a text's separator and quote character, and splitting of its lines into records."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, NotRequired, TypedDict

from pdelta.data import cells
from pdelta.data.readers.options import ReadOptions
from pdelta.support.messages import Message, Option

_SEPARATORS = ",;\t| "
_NO_SEPARATOR = "\x1f"
_TAIL_LINES = 10
_COMMA_NUMBER = re.compile(r"(-?\d+)(?:,(\d+))?")
BORDER_LINE = re.compile(r"[-=+|: \t]*(?:---|===)[-=+|: \t]*\n?|```\w*\n?")
"""Matches the borders and code fences that Markdown and database shells put around a table."""


class Dialect(TypedDict):
    """Keyword arguments for the csv module and for `pandas.read_csv`."""

    delimiter: str
    quotechar: str
    escapechar: NotRequired[str]


class Record(NamedTuple):
    """A row of the file. It spans several lines if a quoted cell does."""

    first_line: int
    last_line: int
    text: str
    cells: list[str]


def parse_records(
    lines: Iterable[str], dialect: Dialect, lines_before: int = 0
) -> Iterator[Record]:
    """Yield the records of `lines`, without reading ahead."""
    record_lines: list[str] = []

    def feed_lines() -> Iterator[str]:
        for line in lines:
            # A comment ends at its line, even if it has unbalanced quotes.
            record_lines.append(
                line
                if record_lines or not re.match("#[ #]", line)
                else _remove_unbalanced_quotes(line, dialect)
            )
            yield record_lines[-1]
        if record_lines:
            raise csv.Error

    try:
        for row in csv.reader(feed_lines(), skipinitialspace=True, **dialect):
            yield Record(
                lines_before + 1, lines_before + len(record_lines), "".join(record_lines), row
            )
            lines_before += len(record_lines)
            record_lines.clear()
    except csv.Error as error:
        raise ValueError(
            f"a cell in line {lines_before + 1} opens a quote that never closes, or is longer than "
            f"{csv.field_size_limit():,} characters"
        ) from error


def _remove_unbalanced_quotes(line: str, dialect: Dialect) -> str:
    quote = dialect["quotechar"]
    return line.replace(quote, "") if line.count(quote) % 2 else line


def detect_dialect(head: list[str], options: ReadOptions) -> Dialect:
    """Detect the dialect from `head`, the first non-blank lines."""
    separator = options.separator
    if declared := re.fullmatch(r'"?sep=(.)"?\n', head[0]):
        separator = separator or declared[1]
    lines = [line for line in head if line[0] != "#" and not BORDER_LINE.fullmatch(line)] or head
    lines = [line[: 1 << 12].strip(" \n") for line in lines]
    if not (separator or options.decimal) and (example := _find_decimal_comma(lines)):
        options.add_note(
            Message(t"read {example!r} as one number; for two, set {Option('separator', ',')}")
        )
        separator = _NO_SEPARATOR
    separator = (
        separator or _find_numeric_separator(lines) or _detect_separator(lines, options.decimal)
    )
    sample, boundary = "\n".join(lines), re.escape(separator)
    has_single_quotes = '"' not in sample and re.search(
        rf"(?m)(^|{boundary}) *'[^'\n]+' *($|{boundary})", sample
    )
    return {"delimiter": separator, "quotechar": "'" if has_single_quotes else '"'}


def _find_numeric_separator(lines: list[str]) -> str | None:
    """Return the only separator of the last lines if these are plain cells, whatever is above."""
    tail = lines[-_TAIL_LINES:]
    present = [mark for mark in _SEPARATORS[:-1] if any(mark in line for line in tail)]
    if len(tail) < _TAIL_LINES or len(present) != 1 or any(" " in line for line in tail):
        return None
    counts = {line.count(present[0]) for line in tail}
    return present[0] if len(counts) == 1 and min(counts) > 1 else None


def _find_decimal_comma(lines: list[str]) -> str | None:
    """Return a line such as "20,05" if it shows that lines of two integers are one number each.

    Raise `ValueError` if they may be either.
    """
    has_header = not _COMMA_NUMBER.fullmatch(lines[0])
    matches = [match for line in lines[has_header:] if (match := _COMMA_NUMBER.fullmatch(line))]
    if len(matches) < len(lines) - has_header or (has_header and "," in lines[0]):
        return None
    fractions = [match for match in matches if match[2]]
    if any(re.match(r"-?0\d", match[1]) for match in matches) or not fractions:
        return None
    widths = {len(match[2]) for match in fractions}
    for match in fractions:
        if match[1] == "-0" or (re.match(r"0\d", match[2]) and widths != {3}):
            return match[0]
    if widths == {3} and any(match[1] == "0" for match in fractions):
        return next((match[0] for match in fractions if match[2][0] == "0"), None)
    has_trailing_zero = any(match[2].endswith("0") for match in fractions)
    is_varied = len(matches) >= _TAIL_LINES and len({match[2] for match in fractions}) > 5
    if has_header or not is_varied:
        return None
    if len(fractions) < len(matches) - 2 and not has_trailing_zero:
        return fractions[0][0]
    # Fractions of several digits would have had a leading zero, unless the lines are few.
    is_padded = any(match[2].startswith("0") for match in fractions)
    if len(widths) == 1 and (widths == {1} or is_padded or len(matches) < 3 * _TAIL_LINES):
        raise _create_comma_error(fractions[0][0], ",")
    return None


def _create_comma_error(line: str, decimal: str) -> ValueError:
    return ValueError(
        Message(
            t"{line!r} may be one number or two: "
            t"set {Option('decimal', decimal)} or {Option('separator', ',')}"
        )
    )


def _detect_separator(lines: list[str], decimal: str | None) -> str:
    sample = re.sub(" ?([,;\t|]) ?", r"\1", re.sub(" +", " ", "\n".join(lines)))
    candidates = [separator for separator in _SEPARATORS if separator in sample]
    if not candidates or _is_one_column(lines, decimal):
        return _NO_SEPARATOR
    if all(candidates[0] in line for line in lines) and (
        len(candidates) == 1 or (candidates[1] == " " and not re.search(r"\d -?\d", sample))
    ):
        return candidates[0]
    import clevercsv  # Deferred: the import is a tenth of a short command's run time.

    dialect = clevercsv.Sniffer().sniff(sample, list(_SEPARATORS))
    if dialect is None:
        raise ValueError(Message(t"cannot detect the separator: set {Option('separator')}"))
    word_counts = [len(line.split()) for line in lines]
    if (
        dialect.delimiter == " "
        and word_counts[0] == 1
        and len(set(word_counts[len(word_counts) // 2 :])) > 1
    ):
        return _NO_SEPARATOR
    return dialect.delimiter or ","


def _is_one_column(lines: list[str], decimal: str | None) -> bool:
    """Whether each line is one number, although its comma, unit or name may look like two cells."""
    body = lines[1:] or lines
    valid_marks = [
        mark
        for mark in decimal or ",."
        if all(line == '""' or cells.is_measurement(line, mark) for line in body)
    ]
    if not valid_marks or any(mark in line for mark in ";\t|" for line in lines):
        return False
    if not any("," in line for line in body):
        if not any(" " in line for line in body):
            return "," not in lines[0]
        units = {cells.parse_unit(line) for line in body} - {""}
        return len(units) == 1 and "," not in lines[0] and not re.fullmatch(r"\w+ +\w+", lines[0])
    has_header = not cells.is_measurement(lines[0], valid_marks[0])
    if has_header and "," in lines[0]:
        return False
    if decimal or (has_header and not all("," in line for line in body)):
        return True
    if has_header:
        raise _create_comma_error(body[0], valid_marks[0])
    return False
