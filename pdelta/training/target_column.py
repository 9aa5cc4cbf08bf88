"""The choice of the target column. The values in a table never change it, but may cause a note."""

import re
from collections.abc import Collection

import pandas as pd

from pdelta.data import cells
from pdelta.data.table import find_column, has_header
from pdelta.support.messages import Message, Option
from pdelta.training.columns import is_continuous
from pdelta.training.settings import Settings

_LABEL_NAME = re.compile(r"(class|label|target)(s|es|[ _]?(id|name))?", re.IGNORECASE)


def select_target_column(
    table: pd.DataFrame, selector: str | int | None, settings: Settings
) -> str:
    """Return the selected column, or else the last one other than the group.

    `settings.group` and `settings.ignore` must be column names.
    """
    if pd.api.types.is_list_like(selector):
        raise ValueError(
            Message(
                t"{Option('target')} must be one column, not {selector!r}: train one model each"
            )
        )
    if selector is not None:
        name = find_column(table, selector)
    else:
        candidates = [name for name in table.columns if name != settings.group]
        name = candidates[-1] if candidates else find_column(table, None)
        # Ignoring the target of a forecast only keeps it out of the taps.
        has_inputs = not set(table.columns) <= {*settings.ignore, settings.group}
        if name in settings.ignore and has_inputs and not settings.signal.horizon:
            raise ValueError(
                Message(
                    t"{name!r} is both ignored and the default target: "
                    t"select the target with {Option('target')}"
                )
            )
    if name == settings.group:
        raise ValueError(f"{name!r} cannot be both the target and the group")
    return name


def check_default_target(
    table: pd.DataFrame, name: str, settings: Settings, time_columns: Collection[str]
) -> list[str]:
    """Return a note if the default target `name` may not be the intended one."""
    if name in time_columns:
        if not cells.has_numeric_dtype(table[name]) and not is_continuous(table[name].dropna()):
            raise ValueError(
                Message(
                    t"the default target {name!r}, the last column, holds dates or times: "
                    t"select the target with {Option('target')}"
                )
            )
        return [
            Message(
                t"the target {name!r}, the last column, looks like a clock or a countdown; "
                t"{Option('target')} selects another"
            )
        ]
    features = table.drop(columns=[name, settings.group, *settings.ignore], errors="ignore")
    if (label_name := _find_label_column(table, features, name)) is None:
        return []
    selector = label_name if has_header(table) else int(label_name)
    return [
        Message(
            t"the target is the last column, but column {selector!r} looks like the label: "
            t"to predict it, add {Option('target', selector)}"
        )
    ]


def _find_label_column(table: pd.DataFrame, features: pd.DataFrame, target: str) -> str | None:
    """Return a column with a name such as "label", or a first column of classes among numbers."""
    if _LABEL_NAME.fullmatch(target):
        return None
    if named := [name for name in features.columns if _LABEL_NAME.fullmatch(name)]:
        return str(named[0])
    first = table.columns[0]
    if has_header(table) or first not in features.columns or features.shape[1] < 2:
        return None
    labels = table[first].dropna()
    if is_continuous(labels) or not 2 <= labels.nunique() <= len(labels) / 3:
        return None
    others = (table[name].dropna() for name in table.columns[1:])
    return str(first) if all(map(is_continuous, others)) else None
