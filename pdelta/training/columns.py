"""The kind of each column of a training table, and its classes or categories."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pdelta.data import cells, near_numbers
from pdelta.data.labels import LabelGroup, group_labels
from pdelta.data.metadata import format_cell, get_column_metadata, get_metadata
from pdelta.encoding import Label, Target
from pdelta.golden.base.tasks import Regression
from pdelta.support.messages import Message, Option
from pdelta.training.settings import Settings

MAX_CLASSES = 256
MAX_CATEGORIES = 64
"""The most frequent categories of a column get one input each; the others count as unseen."""
_MAX_INTEGER_CLASSES = 30
"""A target of at most this many distinct, repeated integers is inferred to be classes."""
_MIN_SEPARATED_RECORDINGS = 3
"""With fewer, a blank line is more likely to be stray."""
_PLAIN_NUMBER = re.compile(r"[-+]?([\d.,]+([eE][-+]?\d+)?|inf)")
_IDENTIFIER_PATTERN = re.compile(
    r"(?i:(^|[\W_])(id|index|row|no|nr|serial|unnamed: 0)\.?$|^#$)|[a-z]I[dD]$"
)


class Categories(NamedTuple):
    """The result of `select_categories`."""

    frequencies: dict[str, float]
    """For each selected category, its text and its fraction of the column's values."""
    distinct_count: int
    """The number of categories before selection."""
    is_missing: NDArray


def infer_class_target(column: pd.Series) -> Target:
    """Return the classification target for a `column` without missing values."""
    _check_unread_numbers(column)
    groups = _sort_classes(column)
    labels = _list_labels(groups, cells.has_numeric_dtype(column))
    if len(labels) < 2:
        raise ValueError(
            Message(
                t"the target {column.name!r} has only one class, {labels[0]!r}: "
                t"select another column with {Option('target')}"
            )
        )
    if len(labels) > MAX_CLASSES or len(labels) == len(column) > _MAX_INTEGER_CLASSES:
        raise ValueError(
            Message(
                t"the target {column.name!r} has {len(labels):,} classes in {len(column):,} rows; "
                t"classes must repeat, and the limit is {MAX_CLASSES}: "
                t"select another column with {Option('target')}"
            )
        )
    spellings = tuple(group.spellings[0] for group in groups)
    if cells.has_numeric_dtype(column) and not all(map(_PLAIN_NUMBER.fullmatch, spellings)):
        labels = list(spellings)  # Such as 0x0A or 5%.
    is_default = spellings == tuple(map(format_cell, labels))
    return Target(str(column.name), tuple(labels), spellings=() if is_default else spellings)


def is_continuous(column: pd.Series) -> bool:
    """Return whether a target column holds quantities rather than classes."""
    if not cells.has_numeric_dtype(column):
        if not near_numbers.is_mostly_numeric(column):
            return False
        numerals = near_numbers.list_numerals(column)
        are_codes = bool(numerals) and all(map(str.isdecimal, numerals))
        return not (are_codes and len(numerals) <= max(2, len(column) / 3))
    levels = np.unique(cells.to_numbers(column))
    is_integer = bool((levels == np.rint(levels)).all())
    has_few_levels = len(levels) <= min(_MAX_INTEGER_CLASSES, len(column) / 3)
    return len(levels) > 2 and not (is_integer and has_few_levels)


def _sort_classes(column: pd.Series) -> list[LabelGroup]:
    """Return the classes in numeric order if they are numbers, and else in that of their keys."""
    if cells.has_numeric_dtype(column) and column.nunique() > MAX_CLASSES:
        return [LabelGroup("", level, [""], 1) for level in column.unique().tolist()]
    groups = group_labels(column)
    if cells.has_numeric_dtype(column) or all(group.key.isdecimal() for group in groups):
        groups.sort(key=lambda group: float(group.key))
    return groups


def _list_labels(groups: list[LabelGroup], is_numeric_column: bool) -> list[Label]:
    """Return each class as a value of the table."""
    labels = [group.cell if isinstance(group.cell, Label) else str(group.cell) for group in groups]
    if is_numeric_column and all(float(label) % 1 == 0 for label in labels):
        return [int(label) for label in labels]
    return labels


def describe_classes(target: Target, column: pd.Series, settings: Settings) -> list[str]:
    """Return a note if numbers were inferred to be classes."""
    notes: list[str] = []
    class_count = len(target.classes)
    if class_count > 2 and settings.task is None and cells.has_numeric_dtype(column):
        notes.append(
            Message(
                t"treating the {class_count} values of {target.column!r} as classes; "
                t"for a quantity, add {Option('task', Regression.name)}"
            )
        )
    return notes


def is_numeric(column: pd.Series) -> bool:
    """Return whether an input column is read as numbers rather than as categories."""
    if cells.has_numeric_dtype(column) or near_numbers.is_mostly_numeric(column):
        return True
    if not _IDENTIFIER_PATTERN.search(str(column.name)):
        _check_unread_numbers(column)
    return False


def _check_unread_numbers(column: pd.Series) -> None:
    """Raise `ValueError` if an option of `read_table` must decide between numbers and text."""
    is_text_file = get_metadata(column).get("is_text_file")
    if is_text_file and (advice := near_numbers.describe_unread_numbers(column)):
        raise ValueError(advice)


def is_sample_index(column: pd.Series) -> bool:
    """Return whether an instrument added the column to number or to time its samples."""
    return get_column_metadata(column).get("is_sample_index", False)


def has_recordings(table: pd.DataFrame, settings: Settings) -> bool:
    """Return whether the table is a signal of several recordings, by `group` or by blank lines."""
    separated_count = 1 + len(get_metadata(table).get("recording_starts", ()))
    is_separated = separated_count >= _MIN_SEPARATED_RECORDINGS
    return settings.is_signal and (settings.group is not None or is_separated)


def is_numeric_identifier(
    name: str, sorted_values: NDArray, column_names: Sequence[str], has_header: bool
) -> bool:
    """Detect unique integers under a name such as "id", or a data frame's unnamed index."""
    is_unnamed = has_header and name == "1" == column_names[0]
    if not (is_unnamed or _IDENTIFIER_PATTERN.search(name)):
        return False
    if len(sorted_values) < 2 or (sorted_values % 1).any():
        return False
    steps = np.diff(sorted_values)
    if is_unnamed and sorted_values[0] in (0, 1) and steps.max() == 1 and steps.mean() > 1 / 4:
        return True  # Concatenated frames repeat their indices.
    return len(sorted_values) >= 10 and len(column_names) >= 3 and bool(steps.all())


def is_text_identifier(column: pd.Series) -> bool:
    """Return whether the column's text repeats too seldom to be categories."""
    distinct_count, value_count = column.nunique(), column.count()
    return distinct_count == value_count > 5 or distinct_count > max(20, value_count / 2)


def select_categories(column: pd.Series) -> Categories:
    """Return the `MAX_CATEGORIES` most frequent categories."""
    groups, value_count = group_labels(column), column.count()
    ranking = sorted(range(len(groups)), key=lambda index: -groups[index].row_count)
    selected = (groups[index] for index in sorted(ranking[:MAX_CATEGORIES]))
    frequencies = {group.spellings[0].strip(): group.row_count / value_count for group in selected}
    return Categories(frequencies, len(groups), column.isna().to_numpy())
