"""Separation of data rows from comments, borders and footers, and their parsing into a frame."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from types import SimpleNamespace

import pandas as pd

from pdelta.data import cells
from pdelta.data.readers.batches import BatchParser
from pdelta.data.readers.dialect import BORDER_LINE, Dialect, Record, parse_records
from pdelta.data.readers.layout import Layout
from pdelta.data.readers.logs import has_words, is_cut_short, is_prose
from pdelta.data.readers.options import ReadOptions, check_shape
from pdelta.data.readers.parsed import ParsedTable
from pdelta.data.readers.summaries import is_summary_label
from pdelta.support.messages import Message, Option

_BATCH_CELLS = 1 << 20
_MIN_BATCH_ROWS = 1000
_TAIL_ROWS = 50
_SPECIAL_PREFIXES = ("#", "---", "===", ":--", "```", "\ufeff")
"""A line with one of these may be a comment, a border or a repeated header."""
_FOOTER_TEXT = re.compile(
    r"[*©] ?\w|\(?\d[\d,.]* (rows?|records?)\b|(sources?|notes?|data)\s*:|end of\b"
    r"|(generated|exported|created|printed|downloaded|copyright)[: ]",
    re.IGNORECASE,
)


class RowParser:
    """Validates each row before pandas parses it, as pandas pads or shifts uneven rows silently."""

    def __init__(self, dialect: Dialect, layout: Layout, options: ReadOptions) -> None:
        self._dialect, self._layout, self._options = dialect, layout, options
        self._width = len(layout.names)
        self._format_row = csv.writer(
            SimpleNamespace(write=str), quoting=csv.QUOTE_ALL, lineterminator="\n", **dialect
        ).writerow
        self.skipped_lines = list(layout.skipped_lines)
        """The numbers of the lines whose text is not data."""
        self.blank_lines: list[int] = []
        self.empty_rows: dict[int, int] = {}
        """The line number of each row whose cells are all empty, by row index."""
        self.separator_rows: list[int] = []
        """The indices of the rows that follow a blank line."""
        self.batches = BatchParser(dialect, layout)
        self._partial_lines: list[int] = []
        self._last_row_line = 0
        """The number of the last line, if it is a regular row."""

    def read(self, lines: Iterable[str], lacks_line_break: bool = False) -> pd.DataFrame:
        """Parse the lines that follow the header, and note those that are skipped."""
        rows, row_count, tail = self._iterate_rows(iter(lines)), 0, list[str]()
        while batch := list(islice(rows, max(_MIN_BATCH_ROWS, _BATCH_CELLS // self._width))):
            row_count += len(batch)
            check_shape(row_count, self._width)
            self.batches.add_rows(batch)
            tail = (tail + batch[-_TAIL_ROWS:])[-_TAIL_ROWS:]
        frame = self.batches.build_frame()
        tail = tail if lacks_line_break and self._last_row_line else []
        if is_cut_short(list(parse_records(tail, self._dialect)), frame.iloc[:, -1]):
            self._partial_lines.append(self._last_row_line)
            frame = frame.iloc[:-1]
        for numbers, kind in ((self.skipped_lines, "non-data text"), (self._partial_lines, "")):
            if numbers:
                noun = f"line{'s' * (len(numbers) > 1)}"
                description = f"{noun} of {kind}" if kind else f"partial {noun}"
                self._options.add_note(
                    f"skipped {len(numbers):,} {description}, from line {min(numbers)}"
                )
        return frame

    def build_table(self, frame: pd.DataFrame, decimal: str) -> ParsedTable:
        """Return the table for `frame`, a selection from the result of `read`."""
        return ParsedTable(
            frame,
            dict(enumerate(self._layout.names)),
            decimal,
            separator_rows=self.separator_rows,
            read_text=self.batches.read_text,
        )

    def _iterate_rows(self, lines: Iterator[str]) -> Iterator[str]:
        """Yield each data row's text. A fast path accepts a line by its count of separators."""
        separator, quote = self._dialect["delimiter"], self._dialect["quotechar"]
        header = self._layout.header.text if self._layout.header else None
        padding, separator_count = f"{separator}{quote} \t\n", self._width - 1
        inner_separator = separator * bool(separator_count)
        special_prefixes = _SPECIAL_PREFIXES + (() if separator_count else ("(", "*"))
        has_escapes = "escapechar" in self._dialect
        line_number, row_count = self._layout.lines_before_data, 0
        pending: list[Record] = []  # These may be a footer until a regular row follows.
        for line in lines:
            line_number += 1
            unquoted, stripped = line, line.strip(padding)
            is_regular = (
                stripped != ""
                and inner_separator in stripped
                and not stripped.startswith(special_prefixes)
            )
            if quote in line:
                pieces = line.split(quote)
                unquoted = "_".join(pieces[::2])
                is_regular = (
                    is_regular
                    and len(pieces) % 2 == 1
                    and inner_separator in unquoted.strip(padding)
                )
            is_regular = is_regular and line != header and not (has_escapes and "\\" in line)
            if is_regular and unquoted.count(separator) == separator_count:
                if pending:
                    rows = self._normalise_rows(pending, row_count)
                    yield from rows
                    row_count, pending = row_count + len(rows), []
                row_count += 1
                yield line
                continue
            if (record := self._read_record(line, lines, line_number)) is None:
                break
            line_number = record.last_line
            if self._is_non_data(record, row_count):
                self.skipped_lines += [record.first_line] * (not BORDER_LINE.fullmatch(line))
            else:
                pending.append(record)
                if len(pending) > 2 * _MIN_BATCH_ROWS:  # Too long for a footer.
                    rows = self._normalise_rows(pending[:_MIN_BATCH_ROWS], row_count)
                    yield from rows
                    row_count, pending = row_count + len(rows), pending[_MIN_BATCH_ROWS:]
        if not (pending or line_number in self.skipped_lines[-1:] or self._partial_lines):
            self._last_row_line = line_number
        pending = self._remove_footer(pending)
        filled = [record for record in pending if any(map(str.strip, record.cells))]
        if row_count > 1 and len(filled) == 1 and self._is_short(filled[0].cells):
            self._partial_lines.append(filled[0].first_line)
            pending.remove(filled[0])
        yield from self._normalise_rows(pending, row_count)

    def _read_record(self, line: str, lines: Iterator[str], line_number: int) -> Record | None:
        """Return the record that starts with `line`, or None if the file ends within its quotes."""
        continuation: list[str] = []

        def feed_lines() -> Iterator[str]:
            for next_line in lines:
                continuation.append(next_line)
                yield next_line

        try:
            return next(parse_records(chain([line], feed_lines()), self._dialect, line_number - 1))
        except ValueError:
            if continuation or len(line) > csv.field_size_limit():
                raise
        self._partial_lines.append(line_number)
        return None

    def _is_short(self, row: list[str]) -> bool:
        return len(row) < self._width and not self._options.pad

    def _is_status_line(self, row: list[str]) -> bool:
        """Whether a row of another width is a message: it has words where the table has numbers."""
        decimal, text = self._layout.decimal or ".", "".join(row)
        if len(row) == self._width or sum(map(str.isalpha, text)) < 2:
            return False
        word_columns = self._layout.word_columns
        number_count = sum(cells.is_measurement(cell, decimal) for cell in row if cell)
        if len(row) > self._width and 2 * number_count >= self._width - len(word_columns):
            return False
        if len(row) == 1 and any(text.count(mark) == self._width - 1 > 1 for mark in ",;\t"):
            return False  # A row with another separator.
        if len(row) == 1 and 0 in word_columns:
            return self._is_short(row) and is_prose(text) and len(word_columns) < self._width
        return any(
            has_words(cell, decimal)
            for index, cell in enumerate(row[: self._width])
            if index not in word_columns
        )

    def _is_non_data(self, record: Record, rows_before: int) -> bool:
        """Whether the record is a comment, a border, a status line or a repeated header."""
        if self._layout.header and record.text.lstrip("\ufeff") == self._layout.header.text:
            return True
        if BORDER_LINE.fullmatch(record.text):
            # Dashes in every cell underline a header; further down they are missing values.
            is_all_missing = len(record.cells) == self._width and all(
                map(cells.is_missing, record.cells)
            )
            return "`" in record.text or (self._width > 1 and not (is_all_missing and rows_before))
        if not self._options.pad and self._is_status_line(record.cells):
            return True
        first = record.cells[0] if record.cells else ""
        if not first.startswith("#") or cells.is_missing(first):
            return False
        is_comment_only = first.startswith("# ") and not any(record.cells[1:])
        return (
            is_comment_only
            or len(record.cells) != self._width
            or 0 not in self._layout.text_columns
        )

    def _remove_footer(self, trailing: list[Record]) -> list[Record]:
        start = len(trailing)
        is_blank = [not any(map(str.strip, record.cells)) for record in trailing]
        for index in reversed(range(len(trailing))):
            if not is_blank[index]:
                if not self._is_footer_line(trailing[index], follows_blank=any(is_blank[:index])):
                    break
                self.skipped_lines.append(trailing[index].first_line)
            if not all(is_blank[index:]):
                start = index
        return trailing[:start]

    def _is_footer_line(self, record: Record, follows_blank: bool) -> bool:
        """Whether a trailing record is a footer line. `follows_blank`: a blank row precedes it."""
        (index, text), *others = (item for item in enumerate(record.cells) if item[1].strip())
        has_other_width = len(record.cells) != self._width
        if others and not has_other_width:
            return False
        if _FOOTER_TEXT.match(" ".join(record.cells).strip()) or (
            has_other_width and is_summary_label(text)
        ):
            return True
        if self._width == 1 or not text[0].isalpha() or cells.is_missing(text):
            return False
        is_in_numeric_column = index not in self._layout.text_columns
        is_prose = len(" ".join(record.cells).split()) > 2
        return (follows_blank and (has_other_width or is_in_numeric_column or is_prose)) or (
            is_in_numeric_column and is_prose
        )

    def _normalise_rows(self, pending: list[Record], rows_before: int) -> list[str]:
        """Return the data rows among `pending`, padded or trimmed to the table's width."""
        rows: list[str] = []
        for first_line, last_line, text, row in pending:
            if not any(map(str.strip, row)):
                if text.isspace() and len(row) < max(2, self._width):
                    self.blank_lines.append(first_line)
                    if not self._options.keep_blank_rows:
                        self.separator_rows.append(rows_before + len(rows))
                        continue
                self.empty_rows[rows_before + len(rows)] = first_line
                row = []
            elif self._is_short(row):
                if last_line + 1 in self.skipped_lines[-_MIN_BATCH_ROWS:] and rows_before:
                    self._partial_lines.append(first_line)  # The device restarted within a line.
                    continue
                hint = Message(t"if its last cells are empty, set {Option('pad', True)}")
                raise self._create_width_error(first_line, row, hint)
            elif any(map(str.strip, row[self._width :])):
                hint = Message(t"quote cells that hold the separator, or set {Option('separator')}")
                raise self._create_width_error(first_line, row, hint)
            if len(row) != self._width:
                text = self._format_row((row + [""] * self._width)[: self._width])
            rows.append(text)
        return rows

    def _create_width_error(self, line_number: int, row: list[str], hint: Message) -> ValueError:
        count = f"{len(row)} cell{'s' * (len(row) > 1)}"
        return ValueError(
            Message(t"line {line_number} has {count}, where the table has {self._width}: {hint}")
        )
