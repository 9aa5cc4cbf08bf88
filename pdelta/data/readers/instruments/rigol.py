"""The reader of Rigol oscilloscopes' CSV, whose header also holds the time base."""

import re

from pdelta.data.readers.instruments.head import Head
from pdelta.data.readers.options import ReadOptions
from pdelta.data.readers.parsed import ParsedTable
from pdelta.data.readers.source import Source

_HEADER = re.compile(
    r"(X,|Time\(s\),)?((?:(?:CH|MATH|D)\w*,)+)(?:(Start,Increment)|t0 ?=.*)", re.IGNORECASE
)


def _match_header(row: list[str]) -> re.Match[str] | None:
    return _HEADER.fullmatch(",".join(row))


def is_rigol(source: Source) -> bool:
    return Head.from_source(source).find_row(_match_header) is not None


def read_rigol(source: Source, options: ReadOptions) -> ParsedTable:
    head = Head.from_source(source)
    matches = enumerate(map(_match_header, head.rows))
    index, (axis, channels, has_units) = next(
        (i, match.groups("")) for i, match in matches if match
    )
    table = head.parse_samples(
        (axis + channels).split(",")[:-1], index + 1 + bool(has_units), options
    )
    if axis:
        table.metadata[0] = {"is_sample_index": True}
    return table
