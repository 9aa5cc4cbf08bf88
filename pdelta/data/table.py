"""Tables: data frames whose columns are numeric or categorical.

Rows are indexed from 0. Without a header, columns are named "1", "2", …, and a model matches them
by position. What the source says beyond its values is in pdelta.data.metadata.
"""

import csv
import re
import tokenize
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pdelta.data import cells, conversion, metadata
from pdelta.data.metadata import ColumnMetadata, TableMetadata
from pdelta.data.names import format_names
from pdelta.data.readers.options import ReadOptions
from pdelta.data.readers.parsed import ParsedTable
from pdelta.data.readers.registry import parse_table
from pdelta.data.readers.source import read_bytes
from pdelta.support.files import PathLike
from pdelta.support.messages import Message, get_parts
from pdelta.support.parallel import create_progress_bar

type TableLike = pd.DataFrame | ArrayLike | Mapping[str, ArrayLike] | Sequence[Mapping[str, object]]
"""What `as_table` accepts: a data frame, a 2-D array, columns by name, or rows as mappings."""
type ColumnSelectors = str | int | Sequence[str | int]
"""Columns by name, or by number from 1."""

_CORRUPTION_ERRORS = (
    *(EOFError, csv.Error, NotImplementedError, zipfile.BadZipFile, zlib.error),
    *(SyntaxError, tokenize.TokenError),  # Raised by a corrupt npy header.
)


def read_table(
    path: PathLike,
    *,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    pad: bool = False,
    keep_blank_rows: bool = False,
    text: ColumnSelectors = (),
    hex: ColumnSelectors = (),
    missing: str | Sequence[str] = (),
    progress: bool = False,
    tell: Callable[[str], object] = warnings.warn,
) -> pd.DataFrame:
    """Read text, an instrument's file, a workbook or arrays; `path` "-" is the standard input.

    Options that are None are detected from the content. `tell` is called with a note on each part
    of the file that was skipped or renamed. docs/data.md describes the options.
    """
    notes: list[str] = []
    options = ReadOptions(
        *(header, separator, decimal, encoding, sheet, pad, keep_blank_rows, progress),
        add_note=notes.append,
        missing=list(map(str, _to_sequence(missing))),
    )
    try:
        parsed = parse_table(read_bytes(path), options)
        table = _build_table(parsed, _to_sequence(text), _to_sequence(hex), options)
    except (ValueError, LookupError, *_CORRUPTION_ERRORS) as error:
        source = "the standard input" if path == "-" else path
        is_corrupt = isinstance(error, _CORRUPTION_ERRORS)
        prefix = "the file is damaged or truncated: " if is_corrupt else ""
        raise ValueError(Message(t"{source}: {prefix}{_format_on_one_line(error)}")) from error
    for note in notes:
        tell(note)
    return table


def _to_sequence(values: ColumnSelectors) -> Sequence[str | int]:
    return [values] if isinstance(values, str | int | float) else values


def _build_table(
    parsed: ParsedTable,
    text_columns: Sequence[str | int],
    hex_columns: Sequence[str | int],
    options: ReadOptions,
) -> pd.DataFrame:
    """Name and convert the columns of a reader's result."""
    if parsed.frame.empty:
        raise ValueError("there are no data rows")
    labels = parsed.frame.columns.tolist()
    names = _fill_names(_deduplicate_names([parsed.names[label] for label in labels], options))
    table = parsed.frame.set_axis(names, axis=1).reset_index(drop=True)
    for selector in text_columns:
        parsed.metadata[labels[names.index(find_column(table, selector))]] = {"notation": "text"}
    for selector in hex_columns:
        parsed.metadata[labels[names.index(find_column(table, selector))]] = {"notation": "hex"}
    is_declared = {*parsed.metadata, *parsed.radices}
    pending = [
        (label, name)
        for label, name, dtype in zip(labels, names, table.dtypes.tolist(), strict=True)
        if dtype.kind not in "iuf" or label in is_declared or options.missing
    ]
    columns: dict[str, ColumnMetadata] = {}
    description = "converting" if options.progress else None
    with create_progress_bar(description, len(pending), "column") as bar:
        for label, name in pending:
            table[name], columns[name] = parsed.convert_column(label, name, options)
            bar.update()
    source = TableMetadata(
        columns={name: item for name, item in columns.items() if item},
        is_text_file=parsed.decimal is not None,
        missing=list(options.missing),
        recording_starts=parsed.find_recording_starts(),
    )
    metadata.set_metadata(table, source)
    return table


def _format_on_one_line(error: Exception) -> Message:
    """Return the error's message without the line breaks that libraries put in theirs."""
    parts = [
        re.sub(r"\s+", " ", part) if isinstance(part, str) else part for part in get_parts(error)
    ]
    if parts and isinstance(parts[-1], str):
        parts[-1] = parts[-1].rstrip()
    return Message(tuple(parts))


def _deduplicate_names(
    original_names: Sequence[Hashable], options: ReadOptions
) -> Sequence[Hashable]:
    """Return unique column names: the second column named x becomes "x (2)", and so on."""
    if not any(name and isinstance(name, str) for name in original_names):
        return original_names
    names, name_counts = [], Counter[str]()
    for position, name in enumerate(map(cells.clean_text, original_names), 1):
        # A data frame's index has no name, and may precede columns that are named 0, 1, 2.
        name = name or (
            f"unnamed: {position - 1}" if str(position) in original_names else str(position)
        )
        name_counts[name] += 1
        names.append(name if name_counts[name] == 1 else f"{name} ({name_counts[name]})")
    if repeated := [name for name, count in name_counts.items() if count > 1]:
        options.add_note(
            f"renamed duplicate columns {format_names(repeated)} to '{repeated[0]} (2)' and so on"
        )
    return names


def _fill_names(original_names: Sequence[Hashable]) -> list[str]:
    """Return each column's name as text, or else its number."""
    has_names = any(isinstance(name, str) for name in original_names)
    cleaned = [cells.clean_text(name) if has_names else "" for name in original_names]
    names = [name or str(position) for position, name in enumerate(cleaned, 1)]
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"more than one column is named {duplicates[0]!r}")
    return names


def as_table(data: TableLike) -> pd.DataFrame:
    """Return `data` in the format that `read_table` returns, without modifying it."""
    frame, source = pd.DataFrame(data, copy=False), metadata.get_metadata(data).copy()
    if source.get("recording_starts") and isinstance(data, pd.DataFrame):
        recordings = metadata.index_separated_recordings(data)
        changes = [] if recordings is None else np.flatnonzero(np.diff(recordings)).tolist()
        source["recording_starts"] = [index + 1 for index in changes]
    frame = frame.reset_index(drop=True)
    frame.columns = _fill_names(frame.columns.tolist())
    for name, dtype in zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True):
        if dtype.kind not in "iuf" and not isinstance(dtype, pd.CategoricalDtype):
            frame[name], column_metadata = conversion.convert_column(frame[name])
            if column_metadata:
                source["columns"] = source.get("columns", {}) | {name: column_metadata}
    metadata.set_metadata(frame, source)
    return frame


def has_header(table: pd.DataFrame) -> bool:
    """Whether the columns have other names than the default "1", "2", …."""
    return any(name != str(position) for position, name in enumerate(table.columns.tolist(), 1))


def find_column(table: pd.DataFrame, selector: str | int | None) -> str:
    """Return the name of the column that `selector` gives by name or from 1; None is the last."""
    names = list(table.columns)
    if selector is None:
        return names[-1]
    if matches := match_names([str(selector)], names):
        return matches[str(selector)]
    if str(selector).isdecimal() and 1 <= int(selector) <= len(names):
        return names[int(selector) - 1]
    raise ValueError(f"there is no column {selector!r}; the columns are {format_names(names)}")


def match_names(requested: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """Map each requested name to its match in `names`: exact, or else by canonical spelling."""
    matches = {name: name for name in set(requested) & set(names)}
    unmatched = {cells.normalise_key(name): name for name in names if name not in matches}
    for name in requested:
        if name not in matches and cells.normalise_key(name) in unmatched:
            matches[name] = unmatched.pop(cells.normalise_key(name))
    return matches
