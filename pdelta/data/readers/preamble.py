"""Detection of the text that a device or a program prints before its table."""

import re

from pdelta.data import cells
from pdelta.data.readers.dialect import Record

UNIT = re.compile(r"[(\[].*[)\]]|[^\W\d]{1,3}|\S{0,6}[^\w\s]\S{0,6}")
_BODY_ROWS = 10
_BANNER = re.compile(r"^\s*(;|//|%) \w|[a-z](: ?| )0x[0-9a-fA-F]+\b|\w \w+(\.\.\.|!)$")
_SETTING = re.compile(r"\w:\w|\b[vV]\d+\.\d")
"""Matches a line that is a header only if no better one follows it."""


def find_banner(head: list[Record], width: int) -> list[Record]:
    """Return the records of `head` above the data that are not part of the header.

    The last rows of `head` show which columns are numeric. The header is the last run of rows of
    text that have the table's width.
    """
    body = [record for record in head[len(head) // 2 :] if len(record.cells) == width][-_BODY_ROWS:]
    numeric = [
        index
        for index, column in enumerate(zip(*(record.cells for record in body), strict=True))
        if sum(map(_is_number, column)) > 0.7 * len(column)
    ]
    if len(body) < 2 or not numeric:
        return []

    def is_data(row: list[str]) -> bool:
        filled = (row[index] for index in numeric if row[index])
        return len(row) == width and _is_number(next(filled, ""))

    def is_header(record: Record) -> bool:
        row = record.cells
        has_width = len(row) >= width and not any(row[width:]) and not _is_banner(record)
        return has_width and all(cells.parse_number(cell) is None for cell in row if cell)

    above = head[: next((i for i, record in enumerate(head) if is_data(record.cells)), 0)]
    banner_count = max((i + 1 for i, record in enumerate(above) if _is_banner(record)), default=0)
    named = [
        index
        for index, record in enumerate(above)
        if is_header(record)
        and any(record.cells[column] for column in numeric)
        and not (index < banner_count and _SETTING.search(record.text))
    ]
    if not named or (len(above[-1].cells) == width - 1 > 1 and _has_row_names(body)):
        if len(above) == 1 and _is_partial_row(above[0].cells, body):
            return above
        return above[:banner_count]
    start, end = named[-1], named[-1] + 1
    is_spaced = ", " in body[-1].text
    while (
        start and is_header(above[start - 1]) and (is_spaced or ", " not in above[start - 1].text)
    ):
        start -= 1
    if any(_SETTING.search(record.text) for record in above[start : end - 1]) and not _has_units(
        above[end - 1]
    ):
        start = end - 1
    stop = end
    while stop < len(above) and _is_status(above[stop], width):
        stop += 1
    return above[:start] + above[end:stop]


def _is_number(cell: str) -> bool:
    limit = cell.lstrip(cells.BOUND_SIGNS)
    return bool(limit) and (cells.is_measurement(limit) or cells.is_measurement(limit, ","))


def _is_banner(record: Record) -> bool:
    return bool(_BANNER.search(record.text))


def _is_status(record: Record, width: int) -> bool:
    is_text = not any(map(_is_number, record.cells))
    return is_text and (_is_banner(record) or len(record.cells) < width - 1)


def _has_units(record: Record) -> bool:
    return any(UNIT.fullmatch(cell) for cell in record.cells if not cell.isalpha())


def _has_row_names(body: list[Record]) -> bool:
    """Whether the rows start with a quoted name, for which R writes no column name."""
    return all(record.text.startswith('"') for record in body)


def _is_partial_row(row: list[str], body: list[Record]) -> bool:
    """Whether `row` is the end of a data row, as in a capture that starts within a line."""
    if len(row) >= len(body[0].cells) or not any(map(_is_number, row)):
        return False
    last_cells = {record.cells[-1] for record in body}
    return _is_number(row[-1]) == any(map(_is_number, last_cells)) and all(
        map(_is_number, row[1:-1])
    )
