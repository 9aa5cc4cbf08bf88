"""The reader of delimited text."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice, tee

import numpy as np
import pandas as pd

from pdelta.data import cells
from pdelta.data.decimal_mark import infer_decimal_mark
from pdelta.data.readers.dialect import Dialect, Record, detect_dialect, parse_records
from pdelta.data.readers.layout import Layout, detect_layout
from pdelta.data.readers.logs import find_status_rows
from pdelta.data.readers.options import ReadOptions
from pdelta.data.readers.parsed import ParsedTable
from pdelta.data.readers.rows import RowParser
from pdelta.data.readers.source import Source
from pdelta.data.readers.summaries import drop_summary_rows
from pdelta.support.messages import Message, Option

_DIALECT_LINES, _HEAD_ROWS, _HEAD_CELLS = 50, 200, 20_000
"""The size of the samples from which the dialect and the layout are detected."""
SERIAL_MONITOR_TIMESTAMP = re.compile(r"^(\d\d:\d\d:\d\d\.\d{3} -> )+")
"""Matches the Arduino IDE's line prefix, which would become part of the first cell."""


def read_delimited(source: Source, options: ReadOptions) -> ParsedTable:
    return parse_delimited(source.read_lines(), options, source.lacks_line_break)


def parse_samples(
    names: list[str],
    lines: Iterable[str],
    source: Source,
    options: ReadOptions,
    lines_before: int = 0,
    separator: str = ",",
    decimal: str = ".",
) -> ParsedTable:
    """Parse the `lines` of a format whose columns are known."""
    layout = Layout(names, [], decimal, lines_before_data=lines_before)
    parser = RowParser(Dialect(delimiter=separator, quotechar='"'), layout, options)
    frame = parser.read(lines, source.lacks_line_break)
    return parser.build_table(_drop_non_data_rows(frame, parser, decimal, options), decimal)


def parse_delimited(
    lines: Iterable[str], options: ReadOptions, lacks_line_break: bool = False
) -> ParsedTable:
    """Parse lines of delimited text. A column without a name is named ""."""
    lines, lookahead = tee(lines)
    if not (first_lines := list(islice(filter(str.strip, lookahead), _DIALECT_LINES))):
        raise ValueError("there are no data rows")
    if all(map(SERIAL_MONITOR_TIMESTAMP.match, first_lines[len(first_lines) // 2 :])):
        lines = (SERIAL_MONITOR_TIMESTAMP.sub("", line) for line in lines)
        options.add_note("skipped the serial monitor's time stamps")
        del lookahead  # Releases the tee's buffer.
        return parse_delimited(lines, options, lacks_line_break)
    dialect = detect_dialect(first_lines, options)
    if dialect["delimiter"] == " ":
        lines = (" ".join(line.split()) + "\n" for line in lines)
    lines, lookahead = tee(lines)
    if not (head := list(_read_head(lookahead, dialect))):
        raise ValueError("there are no data rows")
    del lookahead  # The tee would otherwise buffer every remaining line.
    layout = detect_layout(head, options, dialect["delimiter"])
    parser = RowParser(dialect, layout, options)
    frame = parser.read(islice(lines, layout.lines_before_data, None), lacks_line_break)

    # Spreadsheets pad a table with empty columns. Without a header, inner ones keep their index.
    kept_columns = [index for index, name in enumerate(layout.names) if name]
    if len(kept_columns) < frame.shape[1]:
        kept_columns = sorted({*kept_columns, *np.flatnonzero(frame.notna().any()).tolist()})
        if not layout.header:
            kept_columns = (
                list(range(kept_columns[0], kept_columns[-1] + 1)) if kept_columns else list(frame)
            )
        frame = frame[kept_columns]
    decimal = layout.decimal or _infer_decimal_mark(frame, parser, dialect["delimiter"])
    table = parser.build_table(_drop_non_data_rows(frame, parser, decimal, options), decimal)
    return replace(table, is_decimal_inferred=layout.decimal is None)


def _drop_non_data_rows(
    frame: pd.DataFrame, parser: RowParser, decimal: str, options: ReadOptions
) -> pd.DataFrame:
    """Drop the blank rows, totals and status lines that have the table's width."""
    if options.keep_blank_rows:
        return frame
    frame = drop_summary_rows(_drop_blank_rows(frame, parser, options), decimal, options)
    if (status_rows := find_status_rows(frame, decimal)).empty:
        return frame
    skipped = _describe_skipped(len(status_rows), "row")
    options.add_note(f"{skipped} of non-data text, from data row {status_rows[0] + 1}")
    return frame.drop(index=status_rows)


def _infer_decimal_mark(frame: pd.DataFrame, parser: RowParser, separator: str) -> str:
    """Return the decimal mark of all rows, if the first ones did not determine it.

    Columns that were parsed with a point are replaced by their text if it may separate thousands.
    """
    floats = frame.select_dtypes(float)
    if any(((column != 0) & (column.abs() < 1)).any() for _, column in floats.items()):
        return "."
    texts = {
        label: cells.factorise_cells(column)[1]
        for label, column in frame.select_dtypes(exclude="number").items()
    }
    has_commas = any("," in "".join(map(str, distinct)) for distinct in texts.values())
    labels = [label for label in floats if (floats[label] % 1 > 0).any()]
    if labels and (has_commas or separator == ";"):
        for label, column in parser.batches.read_text(labels).items():
            frame[label], texts[label] = column, cells.factorise_cells(column)[1]
    return infer_decimal_mark(texts.values(), separator)


def _read_head(lines: Iterable[str], dialect: Dialect) -> Iterator[Record]:
    filled = (
        record for record in parse_records(lines, dialect) if any(map(str.strip, record.cells))
    )
    cell_count = record_count = 0
    try:
        for record in islice(filled, _HEAD_ROWS):
            yield record
            cell_count, record_count = cell_count + len(record.cells), record_count + 1
            if cell_count > _HEAD_CELLS and record_count > 10:
                return
    except ValueError:
        if record_count < 3:  # Otherwise `RowParser` reports it, unless it is a partial last line.
            raise


def _describe_skipped(count: int, noun: str) -> str:
    return f"skipped {count:,} {noun}{'s' * (count > 1)}"


def _drop_blank_rows(frame: pd.DataFrame, parser: RowParser, options: ReadOptions) -> pd.DataFrame:
    """Drop rows of empty cells as spacing, unless every column often has missing values."""
    line_numbers, empty_rows = [], parser.empty_rows
    if frame.shape[1] == 1:
        line_numbers = parser.blank_lines
    elif empty_rows and (frame.isna().sum() < 2 * len(empty_rows)).any():
        frame = frame.drop(index=list(empty_rows))
        parser.separator_rows += empty_rows
        line_numbers = [
            line_number
            for dropped_count, (row_index, line_number) in enumerate(empty_rows.items())
            if row_index - dropped_count < len(frame)
        ]
    if line_numbers:
        skipped = _describe_skipped(len(line_numbers), "blank row")
        options.add_note(
            Message(
                t"{skipped}, from line {line_numbers[0]}; "
                t"{Option('keep_blank_rows', True)} keeps them as rows of missing values"
            )
        )
    return frame
