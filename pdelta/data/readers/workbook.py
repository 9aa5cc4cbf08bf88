"""The reader of xlsx, xls and ods. A sheet becomes delimited text, to share layout detection."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from pdelta.data import cells
from pdelta.data.decimal_mark import infer_decimal_mark
from pdelta.data.readers.delimited import parse_delimited
from pdelta.data.readers.options import ReadOptions, check_shape
from pdelta.data.readers.parsed import ParsedTable
from pdelta.data.readers.source import Source
from pdelta.support.messages import Message, Option
from pdelta.support.parallel import create_progress_bar

_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_HEAD_ROWS, _HEAD_BYTES = 200, 1 << 20
_UNCOMPUTED_FORMULA = re.compile(rb"</f>\s*(<v\s*/>|<v></v>)?\s*</c>")


def is_workbook(source: Source) -> bool:
    is_xls = source.data.startswith(_XLS_SIGNATURE)
    return is_xls or not _WORKBOOK_MEMBERS.isdisjoint(source.member_names)


def read_workbook(source: Source, options: ReadOptions) -> ParsedTable:
    try:
        sheet = _select_sheet(
            CalamineWorkbook.from_filelike(io.BytesIO(source.data)), options.sheet
        )
    except CalamineError as error:
        raise ValueError(f"the workbook is damaged, or has a password: {error}") from error
    check_shape(sheet.height, sheet.width)
    if _has_uncomputed_formulas(source):
        options.add_note(
            "formulas without a stored result are missing values: "
            "save the workbook from a spreadsheet application"
        )
    # Numbers stored as text determine the decimal mark; numeric cells are formatted to match.
    head = zip(*islice(sheet.iter_rows(), _HEAD_ROWS), strict=False)
    texts = [[cell for cell in column if cell and type(cell) is str] for column in head]
    decimal = options.decimal or infer_decimal_mark(texts, "\t")
    lines = _format_lines(sheet, decimal, options.progress)
    return parse_delimited(lines, replace(options, separator="\t", decimal=decimal))


def _select_sheet(workbook: CalamineWorkbook, name: str | None) -> CalamineSheet:
    """Return the named sheet, or the only visible one that holds a table."""
    candidates = [
        sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet
    ]
    if name:
        candidates = [
            sheet
            for sheet in candidates
            if cells.normalise_key(sheet.name) == cells.normalise_key(name)
        ]
        if not candidates:
            raise ValueError(f"there is no sheet {name!r}; the sheets are {workbook.sheet_names}")
    visible = [
        sheet for sheet in candidates if sheet.visible == SheetVisibleEnum.Visible
    ] or candidates
    sheets = [_load_sheet(workbook, sheet.name) for sheet in visible]
    tables = [sheet for sheet in sheets if min(sheet.height, sheet.width) > 1]
    if len(tables) > 1:
        names = ", ".join(repr(sheet.name) for sheet in tables)
        raise ValueError(
            Message(t"the sheets {names} hold tables: select one with {Option('sheet')}")
        )
    if not (non_empty := [sheet for sheet in tables or sheets if sheet.height]):
        raise ValueError("there are no data rows")
    return max(non_empty, key=lambda sheet: sheet.height)


def _load_sheet(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _has_uncomputed_formulas(source: Source) -> bool:
    """Whether a formula has no stored result, which calamine reads as an empty cell."""
    if not source.member_names:
        return False
    archive = source.open_archive()
    sheets = (name for name in source.member_names if name.startswith("xl/worksheets/"))
    return any(_UNCOMPUTED_FORMULA.search(archive.open(name).read(_HEAD_BYTES)) for name in sheets)


def _iterate_rows(sheet: CalamineSheet) -> Iterator[list[object]]:
    """Yield each row, with the value of a vertically merged cell repeated in all its rows."""
    (_, left), (last_row, _) = sheet.start or (0, 0), sheet.end or (0, 0)
    merged_columns = defaultdict(list)
    try:
        merged = sheet.merged_cell_ranges or []
    except MergedCellsNotSupported:
        merged = []
    for (top, column), (bottom, right) in merged:
        if column == right and 0 <= column - left < sheet.width:
            for row_index in range(top + 1, min(bottom, last_row) + 1):
                merged_columns[row_index].append(column - left)
    previous_row: list[object] = []
    rows: Iterator[list[object]] = map(list, sheet.iter_rows())
    for row_index, row in enumerate(rows):
        for index in merged_columns.get(row_index, ()):
            row[index] = previous_row[index]
        yield (previous_row := row)


def _format_lines(sheet: CalamineSheet, decimal: str, progress: bool) -> Iterator[str]:
    format_row = csv.writer(
        SimpleNamespace(write=str), delimiter="\t", lineterminator="\n"
    ).writerow
    last_row, _ = sheet.end or (0, 0)
    with create_progress_bar("reading" if progress else None, last_row + 1, "row") as bar:
        for row in _iterate_rows(sheet):
            # A workbook stores integers as floats, and some of them are column or class names.
            row = [int(cell) if type(cell) is float and cell.is_integer() else cell for cell in row]
            if decimal != ".":
                row = [
                    str(cell).replace(".", decimal) if type(cell) is float else cell for cell in row
                ]
            yield format_row(row)
            bar.update()
