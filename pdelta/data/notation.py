"""How a model's training table was written, so that later tables are read in the same way."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pdelta.data import cells
from pdelta.data.conversion import convert_radix, mask_missing_values
from pdelta.data.labels import list_written_cells
from pdelta.data.metadata import format_cell, get_column_metadata, get_metadata, set_metadata


@dataclass(frozen=True)
class Notation:
    hex_columns: tuple[str, ...] = ()
    """The columns that were declared to be hexadecimal."""
    percent_columns: tuple[str, ...] | None = ()
    """The columns that were written in %. None means unknown, and 90% is then always 0.9."""
    missing: tuple[str, ...] = ()
    """The declared markers of missing values."""
    has_recordings: bool = False
    """Whether the signal had recordings. Without a group column, blank lines separate them."""

    @classmethod
    def from_table(cls, table: pd.DataFrame, has_recordings: bool) -> Self:
        metadata = get_metadata(table)
        columns = metadata.get("columns", {})
        hex_columns, percent_columns = (
            tuple(name for name in columns if columns[name].get("notation") in notations)
            for notations in (("hex",), ("percent", "some percent"))
        )
        return cls(hex_columns, percent_columns, tuple(metadata.get("missing", ())), has_recordings)

    def convert_in_place(self, table: pd.DataFrame, magnitudes: Mapping[str, float]) -> None:
        """Convert the columns of an aligned table that are written in another notation.

        `magnitudes` has the largest absolute value of the model's range for each numeric column.
        """
        metadata = get_metadata(table)
        columns = dict(metadata.get("columns", {}))
        if self.missing:
            for name in table.columns.tolist():
                table[name] = mask_missing_values(table[name], self.missing, ".")
        for name in magnitudes.keys() & self.hex_columns & set(table.columns):
            column = table[name]
            is_written = metadata.get("is_text_file") or not cells.has_numeric_dtype(column)
            if is_written and get_column_metadata(column).get("notation") not in ("hex", "radix"):
                codes, _, written = list_written_cells(column)
                texts = pd.Series(np.array([*written, None], object)[codes], table.index, name=name)
                table[name], columns[name] = convert_radix(texts, 16)[0], {"notation": "hex"}
        for name in magnitudes.keys() & columns.keys() & set(table.columns):
            # A model without a recorded notation learned late commas as thousands separators.
            grouped = columns[name].get("grouped_values")
            if grouped and self.percent_columns is None and magnitudes[name] >= 1000:
                column = table[name]
                table[name], columns[name] = column.map(format_cell).map(grouped).fillna(column), {}
        for name in _find_percent_candidates(table, magnitudes):
            values, is_percent = _parse_percentages(table[name])
            if is_percent.any():
                if self._is_in_percentage_points(name, magnitudes[name]):
                    values, columns[name] = np.where(is_percent, 100 * values, values), {}
                table[name] = values
        if columns:
            set_metadata(table, metadata | {"columns": columns})

    def _is_in_percentage_points(self, name: str, magnitude: float) -> bool:
        is_bare = self.percent_columns is not None and name not in self.percent_columns
        return is_bare and magnitude > cells.MAX_FRACTION

    def describe_percentages(
        self, table: pd.DataFrame, magnitudes: Mapping[str, float]
    ) -> list[str]:
        """Return a note on each column that was converted by a notation that is unknown."""
        return [
            f"90% in {name!r} is read as 0.9, although the model's range extends to "
            f"{magnitudes[name]:.3g}: remove the % signs if it was trained without them"
            for name in _find_percent_candidates(table, magnitudes)
            if self.percent_columns is None
            and magnitudes[name] > cells.MAX_FRACTION
            and _parse_percentages(table[name])[1].any()
        ]


def _find_percent_candidates(table: pd.DataFrame, names: Collection[str]) -> list[str]:
    """Return the `names` that are text or have metadata; the others are plain numbers."""
    described = get_metadata(table).get("columns", {})
    return [
        name
        for name, dtype in zip(table.columns.tolist(), table.dtypes.tolist(), strict=True)
        if name in names and (name in described or dtype.kind not in "iuf")
    ]


def _parse_percentages(column: pd.Series) -> tuple[NDArray, NDArray]:
    """Return the values, with 90% as 0.9, and the mask of the cells that are written in %."""
    metadata = get_column_metadata(column)
    is_uniform = metadata.get("notation") == "percent"
    if cells.has_numeric_dtype(column) and (is_uniform or "spellings" not in metadata):
        return cells.to_numbers(column), np.full(len(column), is_uniform)
    codes, _, written = list_written_cells(column)
    is_percent = np.array([*("%" in text for text in written), False])[codes]
    if not is_percent.any():
        return np.empty(0), is_percent
    return cells.to_numbers(column, has_fractions=True), is_percent
