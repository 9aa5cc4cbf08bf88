"""What a table's source says beyond its values. It is kept in `DataFrame.attrs`.

pandas passes `attrs` on to row selections and to single columns. A table without it is valid.
"""

from collections.abc import Mapping
from typing import Literal, Self, TypedDict

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_KEY = "pdelta"
_ROW_INDEX_NAME = "row"
"""Marks the index to which `recording_starts` refers; `reset_index` removes the mark."""


class ColumnMetadata(TypedDict, total=False):
    notation: Literal["text", "hex", "radix", "percent", "some percent"]
    """Declared categories or hexadecimal; a radix that the file states; all or some cells in %."""
    spellings: dict[str, str]
    """By `format_cell` of a value, its text in the source, where the two differ."""
    collision: list[str]
    """Spellings that were read as one number, although they may be distinct codes."""
    grouped_values: dict[str, float]
    """By `format_cell` of a value whose comma may also separate thousands, that other value."""
    is_sample_index: bool
    """Whether an instrument added the column to number or to time its samples."""


class TableMetadata(TypedDict, total=False):
    columns: dict[str, ColumnMetadata]
    is_text_file: bool
    missing: list[str]
    """The `missing` argument of `read_table`."""
    recording_starts: list[int]
    """The index of the first row of each recording but the first."""


class _Attribute(dict[Literal["value"], TableMetadata]):
    """Shared, as pandas copies `attrs` deeply in each operation. JSON can serialise a dict."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


def get_metadata(data: object) -> TableMetadata:
    """Return the metadata of a table or of its column's table. It must not be modified."""
    attribute = data.attrs.get(_KEY) if isinstance(data, pd.DataFrame | pd.Series) else None
    return attribute["value"] if isinstance(attribute, _Attribute) else {}


def set_metadata(table: pd.DataFrame, metadata: TableMetadata) -> None:
    table.attrs = {_KEY: _Attribute(value=metadata)} if any(metadata.values()) else {}
    if metadata.get("recording_starts"):
        table.index = table.index.rename(_ROW_INDEX_NAME)


def get_column_metadata(column: pd.Series) -> ColumnMetadata:
    return get_metadata(column).get("columns", {}).get(str(column.name), {})


def rename_columns(table: pd.DataFrame, names: list[str]) -> None:
    """Set the names of the columns in place, in the metadata too."""
    renames: Mapping[str, str] = dict(zip(map(str, table.columns.tolist()), names, strict=True))
    table.columns = names
    metadata = get_metadata(table).copy()
    if columns := metadata.get("columns"):
        metadata["columns"] = {renames[name]: columns[name] for name in renames if name in columns}
        table.attrs = {_KEY: _Attribute(value=metadata)}


def index_separated_recordings(table: pd.DataFrame) -> NDArray | None:
    """Return each row's recording as the file separated them, or None if it has only one."""
    starts = get_metadata(table).get("recording_starts")
    if not starts or table.index.name != _ROW_INDEX_NAME or table.index.dtype.kind != "i":
        return None
    return pd.factorize(np.searchsorted(starts, table.index, side="right"))[0]


def format_cell(cell: object) -> str:
    """Return the default text of a value: an integer has no decimal point."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
