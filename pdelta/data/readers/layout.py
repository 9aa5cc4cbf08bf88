"""Detection of titles, the header and the column names in a file's first rows."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise, takewhile

import numpy as np

from pdelta.data import cells
from pdelta.data.decimal_mark import vote_decimal_mark
from pdelta.data.readers.dialect import BORDER_LINE, Record
from pdelta.data.readers.options import ReadOptions, check_shape
from pdelta.data.readers.preamble import UNIT, find_banner
from pdelta.support.messages import Message, Option

type Row = list[str]


@dataclass(frozen=True)
class Layout:
    """The columns of a delimited table, and the line at which its data starts."""

    names: Row
    """The name of each column; "" where the file has none."""
    text_columns: list[int]
    """The indices of the columns whose first rows are not numeric."""
    decimal: str | None = "."
    """None if the first rows do not determine the decimal mark."""
    header: Record | None = None
    lines_before_data: int = 0
    """The number of lines before the first data row."""
    skipped_lines: list[int] = field(default_factory=list)
    """The numbers of those lines that hold text other than column names or a comment."""
    word_columns: list[int] = field(default_factory=list)
    """The `text_columns` that do not hold times, codes or other text that starts with a digit."""


def detect_layout(head: list[Record], options: ReadOptions, separator: str) -> Layout:
    """Detect the layout from `head`, the first non-blank records."""
    head = [record for record in head if not BORDER_LINE.fullmatch(record.text)] or head
    head = [record._replace(cells=list(map(cells.clean_text, record.cells))) for record in head]
    comments, head = _split_comments(head)
    width = _detect_width([record.cells for record in head], options.pad)
    check_shape(0, width)
    banner = find_banner(head, width)
    head = [record for record in head if record not in banner]
    title_count = _count_title_rows([record.cells for record in head], width, options, separator)
    titles, (first, *rest) = head[:title_count], head[title_count:]
    preamble = [*comments, *titles]
    data_rows = _select_data_rows(
        [record.cells for record in rest if len(record.cells) == width or options.pad], first.cells
    )
    sample = {cell for row in data_rows or [first.cells] for cell in row}
    detected_decimal = options.decimal or vote_decimal_mark(sample)
    decimal = detected_decimal or "."

    header: Record | None = first
    has_other_width = len(first.cells) > width or (len(first.cells) < width and not options.pad)
    # A row of only numbers with another width is truncated data, not a header.
    has_other_width &= None in map(cells.parse_number, first.cells)
    if options.header is False or not (
        options.header or has_other_width or _is_header(first.cells, data_rows, decimal)
    ):
        may_have_comment_header = comments and not titles and options.header is None
        header = _parse_comment_header(comments[-1], width) if may_have_comment_header else None
        rest, data_rows = [first, *rest], [first.cells, *data_rows]
    names = _align_names(header.cells, data_rows, width) if header else [""] * width
    if header is first:
        preamble.append(first)
        while len(data_rows) > 2 and (merged := _merge_header_row(names, data_rows, decimal)):
            names, data_rows = merged, data_rows[1:]
            preamble.append(rest.pop(0))
            titles.append(preamble[-1])
    text_columns = [
        index
        for index, column in enumerate(zip(*data_rows, strict=False))
        if None in (values := [cells.parse_number(cell, decimal) for cell in column])
        or all(value != value for value in values)
    ]
    word_columns = [index for index in text_columns if _has_words(_get_column(data_rows, index))]
    skipped_lines = [record.first_line for record in banner + titles if "sep=" not in record.text]
    lines_before_data = max((record.last_line for record in banner + preamble), default=0)
    return Layout(
        names,
        text_columns,
        detected_decimal,
        header,
        lines_before_data,
        skipped_lines,
        word_columns,
    )


def _has_words(column: list[str]) -> bool:
    return 2 * sum(cell.lstrip("[+-.")[:1].isdigit() for cell in column) <= len(column)


def _split_comments(head: list[Record]) -> tuple[list[Record], list[Record]]:
    is_comment = [bool(re.match(r"\s*#[#\s]", record.text)) for record in head]
    count = is_comment.index(False) if False in is_comment else 0
    return head[:count], head[count:]


def _parse_comment_header(comment: Record, width: int) -> Record | None:
    """Return the comment as a header if it can be one, as NumPy and gnuplot write it."""
    first = comment.cells[0].lstrip("# ")
    names = [*[first] * bool(first), *comment.cells[1:]]
    is_header = len(names) == width and _may_be_header(names) and ":" not in comment.text
    return comment._replace(cells=names) if is_header else None


def _select_data_rows(rows: list[Row], first: Row) -> list[Row]:
    """Return `rows` without commented-out rows and repeated headers of concatenated files."""
    uncommented = [row for row in rows if not row[0].startswith("#")]
    if uncommented and all(
        cells.parse_number(row[0]) is not None or row == first for row in uncommented
    ):
        rows = uncommented
    if _may_be_header(first) and not all(map(_may_be_header, rows)):
        return [row for row in rows if row != first]
    return rows


def _detect_width(rows: list[Row], pad: bool) -> int:
    """Return the table's column count, by a weighted vote of the rows."""
    if pad:
        return max(map(len, rows))
    votes: Counter[int] = Counter()
    for row in reversed(rows):
        votes[len(row)] += 1 if row[0].startswith("#") else 2 if _may_be_header(row) else 3
    if len(rows) > 2 and len(rows[0]) > 1:  # Between two common widths, the first row decides.
        votes[len(rows[0])] += 2 * (len(rows[0]) in map(len, rows[1:]))
    return votes.most_common(1)[0][0]


def _count_title_rows(rows: list[Row], width: int, options: ReadOptions, separator: str) -> int:
    """Return the number of leading text rows whose shape differs from the table's."""
    median_filled_count = np.median([sum(map(bool, row)) for row in rows[len(rows) // 2 :]])
    for index, (row, next_row) in enumerate(pairwise(rows)):
        filled_cells = [cell for cell in row if cell]
        if not filled_cells or (
            cells.parse_number(filled_cells[0]) is not None and len(row) == width
        ):
            return index
        if len(row) == width:
            # A spreadsheet pads a title to the table's width; a sparse data row is not a title.
            is_above_numbers = median_filled_count > 2 and not _may_be_header(
                next_row[: row.index(filled_cells[0]) + 1]
            )
            text_rows = takewhile(_may_be_header, rows[index + 1 :])
            is_above_names = any(
                sum(map(bool, text_row)) > len(filled_cells) for text_row in text_rows
            )
            is_title = len(filled_cells) <= min(2, median_filled_count / 2) and (
                is_above_names or is_above_numbers
            )
        else:
            is_above_data = len(next_row) == width and not _may_be_header(next_row)
            is_header = is_above_data and _may_be_header(row)
            if (
                is_header
                and len(filled_cells) > width
                and separator != " "
                and options.header is not False
            ):
                raise ValueError(
                    Message(
                        t"there are {len(filled_cells)} names above rows of {width} cells: set "
                        t"{Option('pad', True)} if the rows' last cells are empty, or "
                        t"{Option('header', False)} if that line is a title"
                    )
                )
            is_data = cells.parse_number(filled_cells[0]) is not None
            is_title = not (
                is_data or len(filled_cells) == width or (is_header and len(row) + 1 == width > 2)
            )
        if not is_title:
            return index
    return len(rows) - 1 if len(rows[-1]) == width and len(rows[0]) != width else 0


def _may_be_header(row: Row) -> bool:
    return all(cells.parse_number(cell) is None for cell in row if cell)


def _align_names(header: Row, rest: list[Row], width: int) -> Row:
    names = header[:width]
    padding = [""] * (width - len(names))
    # Either the rows have a trailing separator, or the first column is R's unnamed row names.
    return padding + names if any(row[-1] for row in rest) else names + padding


def _is_numeric(column: list[str], decimal: str) -> bool:
    return sum(cells.is_measurement(cell, decimal) for cell in column) > 0.8 * len(column)


def _get_column(rows: list[Row], index: int) -> list[str]:
    return [row[index] for row in rows if index < len(row) and row[index]]


def _is_header(first: Row, rest: list[Row], decimal: str) -> bool:
    """Whether the first row differs in type from the rows below it."""
    values = [cells.parse_number(cell, decimal) for cell in first]
    numbers = [value for value in values if value is not None and not np.isnan(value)]
    if not rest:
        return not numbers and len(set(first)) == len(first)
    text_above_numbers, recurring_count, unique_count, measurement_count = [], 0, 0, 0
    for index, cell in enumerate(first):
        if values[index] is not None or not (column := _get_column(rest, index)):
            continue
        unit = cells.parse_unit(cell, decimal)
        if unit and unit == cells.parse_unit(column[0], decimal):
            measurement_count += 1
        elif _is_numeric(column, decimal):
            text_above_numbers.append(cell)
        else:
            keys = set(map(cells.normalise_key, column))
            recurring_count += cells.normalise_key(cell) in keys
            unique_count += cells.normalise_key(cell) not in keys and 10 * len(keys) <= len(column)
    if not numbers:
        # A header would name a column of numbers, unless that is a data frame's index.
        unnamed_columns = [
            _get_column(rest, index) for index, cell in enumerate(first) if cells.is_missing(cell)
        ]
        if not first[0] and all(map(str.isdecimal, unnamed_columns[0])):
            del unnamed_columns[0]
        measurement_count += any(_is_numeric(column, decimal) for column in unnamed_columns)
        return bool(text_above_numbers) or (
            not measurement_count
            and 2 * recurring_count < values.count(None)
            and first.count(first[0]) == 1
        )

    # Numbers can be names: 0, 1, 2 from a data frame, or years, or wavelengths.
    steps = np.diff(numbers)
    is_range = len(numbers) > 1 and numbers[0] in (0, 1) and (steps == 1).all()
    is_monotonic = is_range or (len(numbers) > 7 and ((steps > 0).all() or (steps < 0).all()))
    if text_above_numbers and (
        is_monotonic or len(text_above_numbers) + unique_count >= len(numbers)
    ):
        return True
    if text_above_numbers:
        raise ValueError(
            Message(
                t"the first row has both numbers and the text {text_above_numbers[0]!r} "
                t"above a numeric column: set {Option('header', True)} or {Option('header', False)}"
            )
        )
    if is_range and len(numbers) <= 4:
        # A program that writes decimals in all other rows would not write a bare 0 or 1.
        is_integer_above_decimals = [
            cell.isdecimal() and all(decimal in other for other in _get_column(rest, index))
            for index, cell in enumerate(first)
        ]
        return len(rest) > 1 and numbers[0] == 0 and sum(is_integer_above_decimals) > 1
    return bool((is_monotonic and unique_count and not recurring_count) or is_range)


def _merge_header_row(names: Row, rows: list[Row], decimal: str) -> Row | None:
    """Return the merged names if `rows[0]` continues the header with units or names, else None."""
    row, *rest = rows
    if set(row) - {""} == {"-"} and len(row) > 1 and not any("-" in other for other in rest):
        return names  # A row of empty units; this table does not use dashes for missing values.
    if any(cells.is_measurement(cell, decimal) and not cells.is_missing(cell) for cell in row):
        return None
    text_above_numbers = []
    for index, cell in enumerate(row):
        if cells.is_missing(cell) or not (column := _get_column(rest, index)):
            continue
        if _is_numeric(column, decimal) or (cell.isalpha() and not _has_words(column)):
            text_above_numbers.append(cell)
        elif cells.normalise_key(cell) in map(cells.normalise_key, column):
            return None
    # A single word above numbers may be a typo in the first data row.
    are_units = all(UNIT.fullmatch(cell) for cell in text_above_numbers)
    if len(row) != len(names) or len(text_above_numbers) < (1 if are_units else 2):
        return None
    is_grouped = any(cell and not name for name, cell in zip(names, row, strict=True))
    is_grouped |= len(set(names)) < len(set(row)) == len(row)
    return [cell or name for name, cell in zip(names, row, strict=True)] if is_grouped else names
