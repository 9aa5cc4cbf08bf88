"""Classes and categories: which spellings are one label, and how a label is written."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pdelta.data import cells
from pdelta.data.metadata import format_cell, get_column_metadata

_NUMERAL = re.compile(r"[-+]?([0-9]*)(?:[.,]([0-9]*))?")
_SHORT_WORDS = {"no", "ok", "on", "up", "in", "go", "hi", "lo", "ja", "si", "sí", "да", "ng"}
_INITIALS = ({"y", "n"}, {"j", "n"}, {"t", "f"}, {"m", "f"}, {"m", "w"}, {"l", "r"})
"""Single letters that abbreviate the words of a two-way choice."""
_LETTER_PAIRS = re.compile(r"(?:([^\W\d])\1[ /-]?)+")
"""Matches the key of a genotype, such as AaBb."""


class LabelGroup(NamedTuple):
    """The spellings of one label, the most frequent first."""

    key: str
    cell: object
    """The table's value for the first spelling."""
    spellings: list[str]
    row_count: int


def list_written_cells(column: pd.Series) -> tuple[NDArray, list[object], list[str]]:
    """Return each row's index among the distinct cells, these cells, and their source text."""
    codes, distinct = cells.factorise_cells(column)
    spellings = get_column_metadata(column).get("spellings", {})
    return codes, distinct, [spellings.get(text, text) for text in map(format_cell, distinct)]


def group_labels(column: pd.Series) -> list[LabelGroup]:
    """Return the column's labels, sorted by key.

    Spellings with one key are one label, unless they may be distinct values: see `_are_distinct`.
    """
    codes, distinct, written = list_written_cells(column)
    counts = np.bincount(codes + 1, minlength=len(distinct) + 1)[1:].tolist()
    by_key: dict[str, list[int]] = {}
    for index in sorted(range(len(distinct)), key=lambda index: (-counts[index], written[index])):
        by_key.setdefault(cells.normalise_key(distinct[index]), []).append(index)
    is_exact = get_column_metadata(column).get("notation") == "text" or any(
        _are_distinct(key, {written[index].strip() for index in indices}, by_key.keys())
        for key, indices in by_key.items()
        if len(indices) > 1
    )
    groups = []
    for key, indices in sorted(by_key.items()):
        by_text: dict[str, list[int]] = {}
        for index in indices:
            by_text.setdefault(written[index].strip() if is_exact else key, []).append(index)
        for _, members in sorted(by_text.items()):
            spellings = [written[index] for index in members]
            count = sum(counts[index] for index in members)
            groups.append(LabelGroup(key, distinct[members[0]], spellings, count))
    return groups


def _are_distinct(key: str, spellings: set[str], column_keys: Collection[str]) -> bool:
    """Whether spellings with one key may be distinct values, as symbols and codes are.

    A word in lower, upper and title case is one value.
    """
    if are_distinct_numerals(spellings):
        return True
    words = {" ".join(text.split()).rstrip(".") for text in spellings}
    if len(words) < 2 or cells.parse_number(key) is not None:
        return False
    if len(key) == 1:
        letters = {other for other in column_keys if len(other) == 1}
        return not any(letters <= initials for initials in _INITIALS)
    mixed_case = [
        word
        for word in words
        if word not in (word.lower(), word.upper(), word.title(), word.capitalize())
    ]
    is_symbol = len(key) == 2 and key.isalpha() and key not in _SHORT_WORDS
    has_prefix = any(re.search(r"(?<![a-zA-Z])[mp][A-Z][a-z]?$", word) for word in mixed_case)
    return is_symbol or has_prefix or len(mixed_case) > 1 or bool(_LETTER_PAIRS.fullmatch(key))


def are_distinct_numerals(spellings: Collection[str]) -> bool:
    """Whether spellings of one number differ as 01 and 001 do, or 1.1 and 1.10; not 1 and 1.0."""
    parts = [match.groups("") for text in spellings if (match := _NUMERAL.fullmatch(text))]
    integer_parts = {integer or "0" for integer, _ in parts}
    fractions = {fraction for _, fraction in parts if fraction.strip("0")}
    return len(integer_parts) > 1 or len(fractions) > 1


def match_labels(column: pd.Series, labels: Sequence[object]) -> NDArray:
    """Return each cell's index in `labels`: NaN if it is missing, and −1 if there is no match.

    The text in the source matches first. A key, or else a number, matches if only one label has it.
    """
    codes, distinct, written = list_written_cells(column)
    by_label = {label: index for index, label in enumerate(labels)}
    indices = [
        by_label.get(text, by_label.get(cell, -1))
        for cell, text in zip(distinct, written, strict=True)
    ]
    if -1 in indices:
        by_key = _index_unique([cells.normalise_key(label) for label in labels])
        if by_key.keys() == {"false", "true"}:
            by_key |= {"0": by_key["false"], "1": by_key["true"]}
        by_value = _index_unique([cells.parse_number(label) for label in labels])
        for position, (cell, text) in enumerate(zip(distinct, written, strict=True)):
            if indices[position] < 0:
                is_bare_number = not isinstance(cell, str) and text == format_cell(cell)
                index = by_value.get(cell, -1) if is_bare_number else -1
                index = by_key.get(cells.normalise_key(cell), index)
                indices[position] = by_key.get(cells.normalise_key(text), index)
    return np.array([*indices, np.nan])[codes]


def _index_unique(keys: Sequence[object]) -> dict[object, int]:
    """Return the index of each key, or −1 if it is repeated."""
    indices: dict[object, int] = {}
    for index, key in enumerate(keys):
        indices[key] = -1 if key in indices else index
    return indices
