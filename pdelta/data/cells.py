"""Parsing of cells and columns into numbers, categories and missing values."""

import math
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pdelta.support.messages import Message, Option

MISSING = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>"})
"""The missing-value markers of any column."""
_NUMERIC_MISSING = frozenset(
    {cell.casefold() for cell in MISSING}
    | {"none", "missing", "n.a.", "n.d.", "\\n", "-", "--", "---", "–", "—", ".", "..", "..."}
    | {"#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!", "#nv", "#wert!"}
)
"""The missing-value markers of a numeric column. In a text column, "none" is a category."""
_CURRENCY = r"(?:US|[RAC])?\$|[€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD"
_NUMBER_WITH_UNIT = re.compile(
    r"([-+−]?[.,]?[0-9][0-9.,' ]*?)\s?([^0-9\s.,:/+'-][^0-9\s]{0,7}[23]?)"
)
RADIX_NUMBER = re.compile(r"\s*[-+]?0(?:[xX][0-9a-fA-F]{1,16}|b[01]{4,64})")
BOUND_SIGNS = "<>≤≥= "
"""These precede a measurement that is beyond an instrument's range, as in "<5"."""
MAX_FRACTION = 2
"""Beside 90%, bare numbers of a larger magnitude are percentages rather than fractions."""
_MIN_FAST_PATH_CELLS = 2000


def _compile_number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+"
    lakhs = r"[1-9]\d?(?:,\d\d)+,\d{3}|" * (thousands == ",")
    magnitude = rf"(?:(?:{grouped}|{lakhs}\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?"
    currency = f"(?-i:{_CURRENCY})"
    return re.compile(
        rf"([+-]?)(?:{currency} ?)?([+-]?)({magnitude}|inf|infinity) ?(%|{currency}|)",
        re.IGNORECASE | re.ASCII,
    )


_PLAIN_NUMBER = re.compile(r"-?[0-9]+\.?[0-9]*")
_NUMBER_PATTERNS = {".": _compile_number_pattern(".", ","), ",": _compile_number_pattern(",", ".")}
_SIMPLE_SHAPE = re.compile(rf"(?:[-+−01.,'() %\xa0\u202f]|{_CURRENCY}){{1,40}}")
"""Matches a number that its digits, sign and percent sign determine: ASCII, without exponent."""


def clean_text(cell: object) -> str:
    """Return the cell's text in NFC, without surrounding whitespace or byte-order marks."""
    return unicodedata.normalize("NFC", str(cell)).strip().strip("\ufeff\u200b")


def parse_number(cell: object, decimal: str = ".") -> float | None:
    """Return the cell's value: NaN if it is missing, and None if it is not a number."""
    if not isinstance(cell, str) and isinstance(cell, Real | np.bool_):
        return float(cell)
    if decimal == "." and _PLAIN_NUMBER.fullmatch(str(cell)):
        return float(str(cell))
    return _parse_formatted_number(str(cell), decimal)


@lru_cache(1 << 12)
def _parse_formatted_number(cell: str, decimal: str) -> float | None:
    text = unicodedata.normalize("NFKC", clean_text(cell)).replace("−", "-")
    if negative := re.fullmatch(r"\((.*\d.*)\)|(.*\d)-", text):  # Accounting notation.
        text = f"-{negative[1] or negative[2]}"
    if text.casefold() in _NUMERIC_MISSING:
        return np.nan
    if RADIX_NUMBER.fullmatch(text):
        return float(int(text, 0))
    if not (match := _NUMBER_PATTERNS[decimal].fullmatch(text)):
        return None
    sign, inner_sign, magnitude, suffix = match.groups()
    value = float(re.sub(rf"[^\w+\-{decimal}]", "", magnitude).replace(",", "."))
    return (-value if "-" in sign + inner_sign else value) / (100 if suffix == "%" else 1)


def is_missing(cell: object) -> bool:
    """Whether the cell is a missing value in a numeric column."""
    return (value := parse_number(cell)) is not None and math.isnan(value)


def parse_unit(cell: str, decimal: str = ".") -> str:
    """Return the "kg" of "12 kg", or "" if the cell is not a number with a unit."""
    match = parse_number(cell, decimal) is None and _NUMBER_WITH_UNIT.fullmatch(cell)
    return match[2] if match and parse_number(match[1], decimal) is not None else ""


def is_measurement(cell: str, decimal: str = ".") -> bool:
    """Whether the cell is a number, with or without a unit, or a missing value."""
    return parse_number(cell, decimal) is not None or bool(parse_unit(cell, decimal))


def normalise_key(cell: object) -> str:
    """Return the canonical spelling of a name or category.

    "Yes " becomes "yes", 1.0 becomes "1", and a timestamp at midnight becomes its date.
    """
    text = " ".join(unicodedata.normalize("NFKC", clean_text(cell)).casefold().split())
    if integer := re.fullmatch(r"([+-]?)0*(\d+)(?:\.0*)?", text):
        return integer[2] if integer[1] != "-" or integer[2] == "0" else f"-{integer[2]}"
    if re.fullmatch(r"[+-]?\d*\.\d+", text):
        return repr(float(text))
    text = re.sub(r"^(\d{4}-\d\d-\d\d)[ t]00:00:00$", r"\1", text)
    return re.sub(r"(?<=[^\W\d])\.$", "", text)


def has_numeric_dtype(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def find_column_unit(column: pd.Series) -> str:
    """Return the unit of the first cell that is not missing; `to_numbers` requires it of all."""
    first_cells = () if has_numeric_dtype(column) else column.dropna().unique()[:20]
    texts = (str(cell).lstrip(BOUND_SIGNS) for cell in first_cells if not is_missing(cell))
    return next(map(parse_unit, texts), "")


def parse_column(column: pd.Series, decimal: str = ".") -> tuple[NDArray, NDArray]:
    """Return each cell's value, and a mask of the cells that are not numbers."""
    codes, cells = factorise_cells(column)
    values, is_text = parse_cells([*cells, np.nan], decimal)
    return values[codes], is_text[codes]


def parse_cells(cells: Sequence[object], decimal: str) -> tuple[NDArray, NDArray]:
    """As `parse_column`, for distinct cells."""
    values, is_text = np.full(len(cells), np.nan), np.zeros(len(cells), bool)
    if len(cells) > _MIN_FAST_PATH_CELLS:
        is_string = [isinstance(cell, str) and "\0" not in cell for cell in cells]
        values[is_string] = _parse_by_shape(list(map(str, compress(cells, is_string))), decimal)
    remaining = np.flatnonzero(np.isnan(values))
    parsed = [parse_number(cells[index], decimal) for index in remaining.tolist()]
    values[remaining] = np.array(parsed, float)
    is_text[remaining] = [value is None for value in parsed]
    return values, is_text


def _parse_by_shape(texts: list[str], decimal: str) -> NDArray:
    """Return the same values as `parse_number`, or NaN where this fast path does not apply.

    A million amounts have few distinct shapes, such as "$1,111.11", and each is parsed once.
    """
    joined = "\0".join(texts).encode(errors="replace")
    non_digits = bytes(set(range(1, 256)) - set(f"0123456789{decimal}".encode()))

    def extract_digits(text: bytes) -> bytes:
        return text.translate(bytes.maketrans(b",", b"."), non_digits)

    def compute_divisor(shape: bytes) -> float:
        value = parse_number(shape.decode(), decimal)
        if not value or not math.isfinite(value) or not _SIMPLE_SHAPE.fullmatch(shape.decode()):
            return np.nan
        return round(float(extract_digits(shape)) / value)

    shapes = joined.translate(bytes.maketrans(b"23456789", b"11111111")).split(b"\0")
    codes, distinct = pd.factorize(np.array(shapes[: len(texts)], object))
    divisors = np.array([compute_divisor(shape) for shape in distinct], float)[codes]
    supported = np.flatnonzero(~np.isnan(divisors))
    digits = np.array(extract_digits(joined).split(b"\0"), object)
    divisors[supported] = digits[supported].astype(float) / divisors[supported]
    return divisors


def has_bare_percentages(cells: Sequence[object], values: NDArray) -> bool:
    """Whether some cells are written in %, and the others are percentages without the sign."""
    if "%" not in "".join(map(str, cells)):
        return False
    bare = np.abs(values[["%" not in str(cell) for cell in cells]])
    return bool((bare > 0).any() and np.median(bare[bare > 0]) > MAX_FRACTION)


def to_numbers(column: pd.Series, has_fractions: bool = False) -> NDArray:
    """Return a column's values, with NaN where missing; raise on text or on mixed units.

    A bound such as "<5" has the value of its limit. With `has_fractions`, 90% is 0.9 even among
    bare percentages.
    """
    if has_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan)
    codes, cells = factorise_cells(column)
    unit = find_column_unit(column)
    unitless = [str(cell).removesuffix(unit) for cell in cells] if unit else cells
    values, is_text = parse_cells([*unitless, np.nan], ".")
    for index in np.flatnonzero(is_text).tolist():
        limit = parse_number(str(unitless[index]).lstrip(BOUND_SIGNS))
        if limit is not None and not math.isnan(limit):
            values[index], is_text[index] = limit, False
    if not has_fractions and has_bare_percentages(cells, values[:-1]):
        values[:-1][["%" in str(cell) for cell in cells]] *= 100
    if unit:
        lacks_suffix = np.array([*(not str(cell).endswith(unit) for cell in cells), False])
        lacks_unit = lacks_suffix & ~np.isnan(values)
        if lacks_unit[codes].mean() > 0.5:
            is_text |= ~lacks_suffix & ~np.isnan(values)  # The few cells with a unit are the typos.
        elif (is_invalid := (lacks_unit | is_text)[codes]).any():
            raise ValueError(
                f"{describe_first_cell(column, is_invalid)} is not a number in {unit}, "
                "the column's unit"
            )
    if is_text.any():
        cell = str(column.iloc[np.argmax(is_text[codes])])[:60]
        raise ValueError(
            Message(
                t"{describe_first_cell(column, is_text[codes])} is not a number: correct it, or "
                t"set {Option('missing', cell)} if it marks a missing value, or "
                t"{Option('text', column.name)} if the column holds categories"
            )
        )
    return values[codes]


def factorise_cells(column: pd.Series) -> tuple[NDArray, list[object]]:
    """Return each row's index among the distinct cells, −1 where missing, and these cells."""
    codes, cells = pd.factorize(column)
    return codes, cells.tolist()


def describe_first_cell(column: pd.Series, mask: NDArray) -> str:
    """Return the text, 1-based data row and column of the first cell where `mask` is true."""
    row_index = int(np.argmax(mask))
    cell = column.iloc[row_index]
    text = "an empty cell" if pd.isna(cell) else repr(str(cell)[:60])
    return f"{text} in row {column.index[row_index] + 1} of column {column.name!r}"
