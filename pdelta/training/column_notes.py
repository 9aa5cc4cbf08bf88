"""Notes on the columns of a training table that can be read in more than one way."""

from collections.abc import Iterator

import pandas as pd

from pdelta.data import cells, near_numbers
from pdelta.data.labels import group_labels
from pdelta.data.metadata import get_column_metadata
from pdelta.data.names import format_names
from pdelta.encoding import Encoding
from pdelta.support.messages import Message, Option
from pdelta.training.columns import MAX_CATEGORIES

_MAX_CODES = 20


def describe_columns(table: pd.DataFrame, encoding: Encoding) -> list[str]:
    """Return the notes on the target and the input columns of `encoding`."""
    target, notes = encoding.target, list[str]()
    used = dict.fromkeys([*(item.column for item in encoding.inputs if item.gain), target.column])
    for name in used:
        column = table[name]
        if collision := get_column_metadata(column).get("collision"):
            notes.append(
                Message(
                    t"{format_names(collision)} in {name!r} are one number; "
                    t"{Option('text', name)} keeps them apart"
                )
            )
        if cells.has_numeric_dtype(column):
            continue
        if name in encoding.categories or (name == target.column and target.classes):
            notes += _describe_labels(column, is_input=name != target.column)
        else:
            notes += _describe_numbers(column)
    return notes


def _describe_labels(column: pd.Series, is_input: bool) -> Iterator[str]:
    name, groups, text_option = column.name, group_labels(column), Option("text", column.name)
    if is_input and len(groups) > MAX_CATEGORIES:
        yield (
            f"{name!r} has {len(groups):,} categories; all but the {MAX_CATEGORIES} most frequent "
            "count as missing"
        )
    if get_column_metadata(column).get("notation") == "text":
        return
    noun = "category" if is_input else "class"
    if merged := next((group.spellings for group in groups if len(group.spellings) > 1), None):
        yield Message(
            t"spellings such as {format_names(merged)} in {name!r} are one {noun}; "
            t"{text_option} keeps them apart"
        )
    by_key: dict[str, list[str]] = {}
    for group in groups:
        by_key.setdefault(group.key, []).append(group.spellings[0])
    if distinct := next((texts for texts in by_key.values() if len(texts) > 1), None):
        yield (
            f"spellings such as {format_names(distinct)} in {name!r} are kept apart; "
            f"if they are one {noun}, write them alike"
        )
    if advice := near_numbers.describe_unread_numbers(column):
        yield advice
    elif is_input and near_numbers.is_partly_numeric(column):
        is_word = cells.parse_column(column)[1]
        word = str(column.iloc[is_word.argmax()])
        yield Message(
            t"{cells.describe_first_cell(column, is_word)} is not a number, so the column holds "
            t"categories; if it marks a missing value, set {Option('missing', word)}"
        )
    elif len(groups) == column.count() > 2:
        yield f"no value of {name!r} repeats, so each is a {noun} of its own"
    elif len(groups) > _MAX_CODES and all(group.key[:1].isdigit() for group in groups):
        yield f"cells of {name!r} such as {groups[0].spellings[0]!r} are labels, not numbers"


def _describe_numbers(column: pd.Series) -> Iterator[str]:
    distinct = list(map(str, cells.factorise_cells(column)[1]))
    signs = tuple(cells.BOUND_SIGNS.strip())
    if bounds := [cell for cell in distinct if cell.startswith(signs)]:
        is_bound = column.isin(bounds).to_numpy()
        yield Message(
            t"bounds are read as their limits: {is_bound.sum():,} cells, such as "
            t"{cells.describe_first_cell(column, is_bound)}; {Option('missing', bounds[0])} "
            t"makes them missing values"
        )
    elif padded := [cell for cell in distinct if cell[:1] == "0" and cell[1:].isdecimal()]:
        yield Message(
            t"{padded[0]!r} in {column.name!r} is read as a number; "
            t"for categories, set {Option('text', column.name)}"
        )
