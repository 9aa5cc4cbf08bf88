"""Text columns that hold numbers: with units, bounds or typos, or in an unknown notation."""

import re
from collections import Counter

import pandas as pd

from pdelta.data import cells
from pdelta.data.conversion import HEX_OR_EXPONENT, find_numeral_collision
from pdelta.data.metadata import get_column_metadata
from pdelta.support.messages import Message, Option

_SAMPLE_SIZE = 2000
_MAX_LEVELS = 12
"""A column with more distinct numbers than this holds measurements."""
_HEX_DIGITS = re.compile(r"(?:\$|\d*'h)?([0-9a-f]{1,8})h?", re.IGNORECASE)
_WRAPPED_NUMBER = re.compile(r"[^\d.,]{0,12}\d+[.,]\d+(?:[^\d.,:/][^:/]{0,12})?")


def _count_sample(column: pd.Series) -> Counter[str]:
    return Counter(column.iloc[:: len(column) // _SAMPLE_SIZE + 1].dropna().map(str).tolist())


def list_numerals(column: pd.Series) -> list[str]:
    """Return the distinct cells of a text column if all are numbers, and else nothing."""
    if None in map(cells.parse_number, _count_sample(column)):
        return []
    distinct = cells.factorise_cells(column)[1]
    return [] if cells.parse_cells(distinct, ".")[1].any() else list(map(str, distinct))


def is_mostly_numeric(column: pd.Series) -> bool:
    """Whether a text column holds measurements, so that any other cell in it is an error."""
    if get_column_metadata(column).get("notation") == "text":
        return False
    if numerals := list_numerals(column):
        if find_numeral_collision(numerals):
            return 3 * len(numerals) > column.count()
        return any(
            re.match(r"0\d|.*%", text) or HEX_OR_EXPONENT.fullmatch(text) for text in numerals
        )
    counts = _count_sample(column)
    words = Counter({cell: n for cell, n in counts.items() if cells.parse_number(cell) is None})
    number_count = len(counts) - len(words)
    if not words:
        return number_count > _MAX_LEVELS
    if is_hexadecimal(column):
        return False
    units = [unit for cell in words if (unit := cells.parse_unit(cell.lstrip(cells.BOUND_SIGNS)))]
    if (
        len(set(units)) == 1
        and len(units) == len(words)
        and all(map(cells.is_missing, set(counts) - set(words)))
    ):
        # A few recurring values, such as 2WD and 4WD, are categories.
        is_varied = len(units) > min(_MAX_LEVELS, max(2, words.total() / 2))
        has_fractions = len(units) > 2 and any("." in cell for cell in words)
        return is_varied or has_fractions or len(units) == words.total()
    if len(units) > 0.8 * len(words) and len(units) + number_count > _MAX_LEVELS:
        return True
    if (
        number_count
        and all(map(is_bound, words))
        and counts.total() - words.total() < 2 * number_count
    ):
        return True  # Unlike levels, the numbers seldom repeat.
    word_fraction = words.total() / counts.total()
    if number_count > _MAX_LEVELS:
        return word_fraction < 0.2 or sum(not is_bound(cell) for cell in words) <= _MAX_LEVELS
    return number_count > 2 and word_fraction < 0.05 and max(words.values()) <= 2


def is_bound(cell: str) -> bool:
    """Whether the cell is a number after a sign such as "<"."""
    limit = cell.lstrip(cells.BOUND_SIGNS)
    return limit != cell and cells.is_measurement(limit) and not cells.is_missing(limit)


def is_hexadecimal(column: pd.Series) -> bool:
    """Whether the cells are varied hexadecimal digits, unlike codes such as c12 or 14F."""
    counts = _count_sample(column)
    digits = [match[1] for cell in counts if (match := _HEX_DIGITS.fullmatch(cell))]
    has_both_endings = len({text[-1].isdigit() for text in digits}) == 2
    letter_count = len({text[-1].lower() for text in digits if not text[-1].isdigit()})
    is_varied = len(digits) > _MAX_LEVELS and has_both_endings and letter_count > 2
    return is_varied and len(digits) > 0.9 * len(counts)


def describe_unread_numbers(column: pd.Series) -> Message | None:
    """Return advice if a column that is not `is_mostly_numeric` appears to hold measurements."""
    if cells.has_numeric_dtype(column) or get_column_metadata(column).get("notation") == "text":
        return None
    counts, text_option = _count_sample(column), Option("text", column.name)
    if is_hexadecimal(column):
        examples = [cell for cell in counts if cells.parse_number(cell) is None]
        remedy = Message(t"may be hexadecimal: set {Option('hex', column.name)} for numbers")
    else:
        examples = [
            cell
            for cell in counts
            if _WRAPPED_NUMBER.fullmatch(cell) and cells.parse_number(cell) is None
        ]
        if len(examples) <= max(_MAX_LEVELS, 0.8 * len(counts)):
            return None
        remedy = Message(t"has text around a number: remove the text")
    cell = cells.describe_first_cell(column, column.isin(examples).to_numpy())
    return Message(t"{cell} {remedy}, or {text_option} for categories") if examples else None


def is_partly_numeric(column: pd.Series) -> bool:
    """Whether most cells of a text column are numbers of several values, and some are words."""
    counts = _count_sample(column)
    numbers = [cell for cell in counts if cells.parse_number(cell) is not None]
    bounds = [cell for cell in counts if is_bound(cell)]
    has_majority = 2 * sum(counts[cell] for cell in numbers + bounds) > counts.total()
    return has_majority and 2 < len(numbers) < len(counts)
