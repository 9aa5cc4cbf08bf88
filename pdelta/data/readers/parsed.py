"""The result of a reader, and its conversion to the columns of a table."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pdelta.data import cells, conversion
from pdelta.data.metadata import ColumnMetadata, format_cell
from pdelta.data.readers.options import ReadOptions

_MIN_RECORDING_ROWS = 5


@dataclass
class ParsedTable:
    """Rows that are split into cells. A column is numeric only if its cells are plain numbers."""

    frame: pd.DataFrame
    """Its labels are the source's row and column indices, so they survive a selection."""
    names: dict[int, Hashable]
    """By column label, the name in the source."""
    decimal: str | None = None
    """The decimal mark, if the source is text."""
    is_decimal_inferred: bool = False
    """Whether the first rows left the decimal mark open."""
    metadata: dict[int, ColumnMetadata] = field(default_factory=dict)
    radices: dict[int, int] = field(default_factory=dict)
    """By column label, the base of its digits, if the source states one other than 10."""
    separator_rows: list[int] = field(default_factory=list)
    """The labels of the rows that follow a blank line."""
    read_text: Callable[[list[int]], pd.DataFrame] | None = None
    """Returns the text of all rows of these columns."""

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> ParsedTable:
        names: dict[int, Hashable] = dict(enumerate(frame.columns.tolist()))
        return cls(frame.set_axis(list(names), axis=1).reset_index(drop=True), names)

    def get_text(self, label: int) -> pd.Series:
        column = self.frame[label]
        if not cells.has_numeric_dtype(column):
            return column
        if self.read_text is None:
            return column.map(format_cell, na_action="ignore").astype(object)
        return self.read_text([label])[label].loc[column.index]

    def convert_column(
        self, label: int, name: str, options: ReadOptions
    ) -> tuple[pd.Series, ColumnMetadata]:
        """Return the column `label` as numbers or categories."""
        declared = self.metadata.get(label, {})
        notation = declared.get("notation")
        radix = 16 if notation == "hex" else self.radices.get(label)
        column = self.get_text(label) if notation or radix else self.frame[label]
        column = column.rename(name).reset_index(drop=True)
        if options.missing:
            column = conversion.mask_missing_values(column, options.missing, self.decimal or ".")
        if notation == "text":
            return conversion.to_categorical(column), declared
        if radix:
            column, metadata = conversion.convert_radix(column, radix)
            return column, metadata | {"notation": "radix"} | declared
        if cells.has_numeric_dtype(column):
            return column, declared
        converted, metadata = conversion.convert_column(column, self.decimal)
        if self.is_decimal_inferred and self.decimal == "," and converted.dtype.kind == "f":
            metadata |= conversion.list_grouped_values(column)
        return converted, metadata | declared

    def find_recording_starts(self) -> list[int]:
        """Return the positions at which blank lines separate recordings, not just rows."""
        row_count = len(self.frame)
        starts = np.setdiff1d(self.frame.index.searchsorted(self.separator_rows), [0, row_count])
        lengths = np.diff(starts, prepend=0, append=row_count)
        # In one column, irregular blank lines are empty cells.
        is_irregular = self.frame.shape[1] == 1 and 2 * lengths.min() < np.median(lengths)
        return [] if is_irregular or np.median(lengths) < _MIN_RECORDING_ROWS else starts.tolist()
