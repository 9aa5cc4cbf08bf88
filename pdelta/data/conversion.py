"""Conversion of a column of text to numbers or categories. One reading holds for all its rows."""

import re
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pdelta.data import cells
from pdelta.data.decimal_mark import sample_cells, vote_decimal_mark
from pdelta.data.labels import are_distinct_numerals
from pdelta.data.metadata import ColumnMetadata, format_cell

MAX_SPELLINGS = 256
"""The text of a numeric column is kept if it has at most this many values, as classes do."""
MAX_CODES = 64
"""A column of at most this many values may hold codes that only look like numbers."""
_PROBE_CELLS = 100
_MAX_SAMPLED_CELLS = 20_000
_SWAP_POINT_AND_COMMA = str.maketrans(".,", ",.")
_INTEGER = re.compile(r"\s*[-+]?[0-9]{1,18}\s*")
HEX_OR_EXPONENT = re.compile(r"[0-9]+[eE][0-9]+")
_ZERO_PADDED = re.compile(r"0[0-9]+")


def convert_column(
    column: pd.Series, decimal: str | None = None
) -> tuple[pd.Series, ColumnMetadata]:
    """Return the column as numbers if every cell is numeric or missing, and else as categories.

    `decimal` is the decimal mark of the source file; the column's own cells can override it.
    Codes that a number would not preserve, such as 001, or 1.1 beside 1.10, remain text.
    """
    if column.dtype.kind == "b":
        return to_categorical(column), {}
    codes, written = cells.factorise_cells(column)
    distinct, mark = written, decimal or "."
    values, invalid = _parse_numbers(distinct, mark)
    if decimal:
        if values is None:
            sample = distinct[:: len(distinct) // _MAX_SAMPLED_CELLS + 1]
            mark = vote_decimal_mark([*sample_cells(sample), *sample_cells(invalid)]) or mark
        if mark == "," and (values is None or len(distinct) <= MAX_SPELLINGS):
            distinct = list(map(_convert_decimal_comma, distinct))
        if values is None and "," in (mark, decimal):
            values, _ = _parse_numbers(distinct, ".")
    notation = ColumnMetadata() if values is None else _find_notation(written, values)
    is_mixed = notation.get("notation") == "some percent"
    if (
        values is None
        or _requires_text(distinct, values)
        or (is_mixed and cells.has_bare_percentages(distinct, values))
    ):
        converted = _build_categorical(column, codes, distinct)
        return converted, _record_spellings(codes, distinct, written, is_text=True)
    metadata = notation | _record_spellings(codes, values[: MAX_SPELLINGS + 1].tolist(), written)
    may_hold_codes = MAX_CODES < len(distinct) <= min(MAX_SPELLINGS, len(codes) / 3)
    if may_hold_codes and (collision := find_numeral_collision(list(map(str, distinct)))):
        metadata["collision"] = collision
    if codes.min(initial=0) >= 0 and all(_INTEGER.fullmatch(str(cell)) for cell in distinct):
        numbers = np.array([int(str(cell)) for cell in distinct], np.int64)[codes]
    else:
        numbers = np.append(values, np.nan)[codes]
    return pd.Series(numbers, column.index, name=column.name), metadata


def _parse_numbers(distinct: list[object], decimal: str) -> tuple[NDArray | None, list[object]]:
    """Return the values, or else None and cells that are not numbers."""
    for subset in (distinct[:_PROBE_CELLS], distinct):
        values, is_text = cells.parse_cells(subset, decimal)
        if is_text.any():
            return None, [subset[index] for index in np.flatnonzero(is_text).tolist()]
    return values, []


def _convert_decimal_comma(cell: object) -> object:
    if not (isinstance(cell, str) and ("," in cell or "." in cell)):
        return cell
    is_number = cells.is_measurement(cells.clean_text(cell).lstrip(cells.BOUND_SIGNS), ",")
    return cell.translate(_SWAP_POINT_AND_COMMA) if is_number else cell


def _requires_text(distinct: list[object], values: NDArray) -> bool:
    """Whether `values` would lose a distinction between the cells."""
    if len(distinct) > MAX_CODES:
        return False
    texts = [cells.clean_text(cell) for cell in distinct if isinstance(cell, str)]
    if any(map(HEX_OR_EXPONENT.fullmatch, texts)) and len(set(values.tolist())) < len(texts):
        return True
    return any(map(_ZERO_PADDED.fullmatch, texts)) or bool(find_numeral_collision(texts))


def find_numeral_collision(texts: Collection[str]) -> list[str]:
    """Return spellings of one number that may be distinct values, such as 1.1 and 1.10."""
    by_value: dict[float | None, list[str]] = {}
    for text in sorted(texts):
        by_value.setdefault(cells.parse_number(text), []).append(text)
    by_value.pop(None, None)
    return next((group for group in by_value.values() if are_distinct_numerals(group)), [])


def _record_spellings(
    codes: NDArray, converted: list[object], written: list[object], is_text: bool = False
) -> ColumnMetadata:
    """Return the most frequent text of each converted cell whose default text differs."""
    if converted is written or len(written) > MAX_SPELLINGS:
        return {}
    counts = np.bincount(codes + 1, minlength=len(written) + 1)[1:]
    format_value = cells.clean_text if is_text else format_cell
    spellings = {
        format_value(converted[index]): cells.clean_text(written[index])
        for index in np.argsort(counts, kind="stable").tolist()
        if isinstance(written[index], str)
    }
    spellings = {value: text for value, text in spellings.items() if value not in (text, "nan")}
    return {"spellings": spellings} if spellings else {}


def _find_notation(written: list[object], values: NDArray) -> ColumnMetadata:
    indices = np.flatnonzero(np.nan_to_num(values))
    if "%" in "".join(map(str, written)):
        is_uniform = all("%" in str(written[index]) for index in indices)
        return {"notation": "percent" if is_uniform else "some percent"}
    if indices.size and all(cells.RADIX_NUMBER.match(str(written[index])) for index in indices):
        return {"notation": "radix"}
    return {}


def list_grouped_values(column: pd.Series) -> ColumnMetadata:
    """Return the other reading of a column whose decimal commas may all separate thousands."""
    distinct = cells.factorise_cells(column)[1]
    if (grouped := _parse_numbers(distinct, ".")[0]) is None:
        return {}
    pairs = zip(cells.parse_cells(distinct, ",")[0].tolist(), grouped.tolist(), strict=True)
    values = {format_cell(value): other for value, other in pairs if abs(other) > abs(value)}
    return {"grouped_values": values} if values else {}


def to_categorical(column: pd.Series) -> pd.Series:
    """Return the column as a categorical of cleaned cells, with the `MISSING` markers as NaN."""
    return _build_categorical(column, *cells.factorise_cells(column))


def _build_categorical(column: pd.Series, codes: NDArray, distinct: list[object]) -> pd.Series:
    cleaned = [cells.clean_text(cell) if isinstance(cell, str) else cell for cell in distinct]
    if cleaned == distinct and cells.MISSING.isdisjoint(cleaned):
        return pd.Series(pd.Categorical.from_codes(codes, cleaned), column.index, name=column.name)
    merged_codes, names = pd.factorize(
        pd.Series([None if cell in cells.MISSING else cell for cell in cleaned])
    )
    values = pd.Categorical.from_codes(np.append(merged_codes, -1)[codes], names)
    return pd.Series(values, column.index, name=column.name)


def convert_radix(column: pd.Series, radix: int) -> tuple[pd.Series, ColumnMetadata]:
    """Return the integers of a column of digits in base `radix`."""
    codes, written = cells.factorise_cells(column)
    values = np.array([_parse_digits(format_cell(cell), radix) for cell in written], float)
    if (is_invalid := np.isinf(values)).any():
        cell = cells.describe_first_cell(column, np.append(is_invalid, False)[codes])
        base = "hexadecimal" if radix == 16 else f"base-{radix}"
        raise ValueError(f"{cell} is not a {base} integer of at most 64 bits")
    converted = pd.Series(np.append(values, np.nan)[codes], column.index, name=column.name)
    return converted, _record_spellings(codes, values.tolist(), list(map(format_cell, written)))


def _parse_digits(text: str, radix: int) -> float:
    """Return NaN for a missing value, and infinity for invalid text."""
    with suppress(ValueError):
        value = int(text.strip().rpartition("'h")[2].lstrip("$#").rstrip("hH"), radix)
        return value if abs(value) < 1 << 64 else np.inf
    return np.nan if cells.is_missing(text) else np.inf


def mask_missing_values(column: pd.Series, markers: Collection[str], decimal: str) -> pd.Series:
    """Return the column with NaN for each cell that equals a marker, as text or as a number."""
    numbers = {cells.parse_number(marker) for marker in markers} - {None}
    if cells.has_numeric_dtype(column):
        is_marker = column.isin(numbers).to_numpy()
    else:
        codes, distinct = cells.factorise_cells(column)
        texts = {cells.clean_text(marker).casefold() for marker in markers}
        is_listed = [
            cells.clean_text(cell).casefold() in texts
            or (bool(numbers) and cells.parse_number(cell, decimal) in numbers)
            for cell in distinct
        ]
        is_marker = np.array([*is_listed, False])[codes]
    return column.mask(is_marker) if is_marker.any() else column
