"""The first rows of a file, in which an instrument's signature is sought.

A spreadsheet may have saved the file again, with another separator, quotes or a title.
"""

import csv
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Self

from pdelta.data.decimal_mark import vote_decimal_mark
from pdelta.data.readers.delimited import parse_samples
from pdelta.data.readers.options import ReadOptions
from pdelta.data.readers.parsed import ParsedTable
from pdelta.data.readers.source import Source

_LINE_COUNT = 40
_MAX_LINE_LENGTH = 100_000


@dataclass(frozen=True)
class Head:
    source: Source
    separator: str
    rows: list[list[str]]
    """One per line, with at least one cell, and without trailing empty ones."""

    @classmethod
    def from_source(cls, source: Source) -> Self:
        lines = [line[:_MAX_LINE_LENGTH] for line in islice(source.preview_lines(), _LINE_COUNT)]
        body = "".join(lines[len(lines) // 2 :])
        separator = next((mark for mark in "\t;" if 4 * body.count(mark) > len(lines)), ",")
        rows = []
        for line in lines:
            row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            row = [" ".join(cell.split()) for cell in row]
            while row and not row[-1]:
                row.pop()
            rows.append(row or [""])
        return cls(source, separator, rows)

    def find_row(self, is_match: Callable[[list[str]], object]) -> int | None:
        return next((index for index, row in enumerate(self.rows) if is_match(row)), None)

    def parse_samples(
        self,
        names: list[str],
        first_row: int,
        options: ReadOptions,
        convert_lines: Callable[[Iterable[str]], Iterable[str]] = iter,
    ) -> ParsedTable:
        """Parse the lines from the index `first_row`, after `convert_lines`."""
        texts = [cell for row in self.rows[first_row:] for cell in row]
        decimal = options.decimal or vote_decimal_mark(texts) or "."
        lines = convert_lines(islice(self.source.read_lines(), first_row, None))
        return parse_samples(names, lines, self.source, options, first_row, self.separator, decimal)
