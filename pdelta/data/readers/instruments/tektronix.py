"""The reader of Tektronix oscilloscopes' CSV, with the settings beside or above the samples."""

import csv
from collections.abc import Iterable, Iterator

from pdelta.data import cells
from pdelta.data.readers.instruments.head import Head
from pdelta.data.readers.options import ReadOptions
from pdelta.data.readers.parsed import ParsedTable
from pdelta.data.readers.source import Source

_SIGNATURE = "Record Length"
_BLOCK_COLUMNS, _TIME_COLUMN, _VALUE_COLUMN = 6, 3, 4
"""Each channel has a block of columns: a setting, its value and unit, the time, the sample."""


def _is_first_sample(row: list[str]) -> bool:
    if row[0] != _SIGNATURE or len(row) <= _VALUE_COLUMN:
        return False
    return row[2] in ("", "Points") and cells.is_measurement(row[_VALUE_COLUMN].replace(",", "."))


def is_tektronix(source: Source) -> bool:
    head = Head.from_source(source)
    has_settings_above = {_SIGNATURE, "TIME"} <= {row[0] for row in head.rows}
    return has_settings_above or head.find_row(_is_first_sample) is not None


def read_tektronix(source: Source, options: ReadOptions) -> ParsedTable:
    """Return the time, and one column per channel."""
    head = Head.from_source(source)
    if (header_index := head.find_row(lambda row: row[0] == "TIME")) is not None:
        table = head.parse_samples(head.rows[header_index], header_index + 1, options)
    else:
        first_row = head.find_row(_is_first_sample) or 0
        starts = range(0, len(head.rows[first_row]) - _VALUE_COLUMN, _BLOCK_COLUMNS)
        indices = [_TIME_COLUMN, *(start + _VALUE_COLUMN for start in starts)]

        def select_samples(lines: Iterable[str]) -> Iterator[str]:
            for row in csv.reader(lines, delimiter=head.separator):
                samples = [row[index] for index in indices if index < len(row)]
                yield head.separator.join(samples) + "\n"

        names = ["time", *(_find_channel_name(head, start) for start in starts)]
        table = head.parse_samples(names, first_row, options, select_samples)
    table.metadata[0] = {"is_sample_index": True}
    return table


def _find_channel_name(head: Head, start: int) -> str:
    settings = {row[start]: row[start + 1] for row in head.rows if len(row) > start + 1}
    return settings.get("Source") or f"CH{start // _BLOCK_COLUMNS + 1}"
