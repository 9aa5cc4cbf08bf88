"""A table that is aligned once, and encoded at most once, for a model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pdelta.data import times
from pdelta.data.table import TableLike, as_table, find_column
from pdelta.encoding import EncodedInputs, Encoding, index_recordings
from pdelta.golden.base.parameters import LearnerParameters


@dataclass(frozen=True, eq=False)
class Dataset:
    """The result of `Model.build_dataset`. It does not depend on the model's state.

    Arrays have one entry per row of `table`, and are computed on first use. So a table without a
    target column raises an error only if its target values are read.
    """

    parameters: LearnerParameters
    encoding: Encoding
    table: pd.DataFrame
    """Aligned. Its index holds the row indices of the original table, for error messages."""
    recordings_override: NDArray | None = None
    """Recording indices that replace those of the encoding's `group` column."""
    selection_notes: tuple[str, ...] = ()
    """Notes on the rows that `select_training_rows` dropped."""

    @classmethod
    def from_table(
        cls,
        parameters: LearnerParameters,
        encoding: Encoding,
        table: TableLike,
        group: str | int | None = None,
    ) -> Self:
        """Align `table`. `group` is the column of recordings, if it is not the encoding's."""
        frame, recordings = as_table(table), None
        if group is not None:
            name = find_column(frame, group)
            recordings = index_recordings(frame, name)
            if name not in encoding.columns:
                frame = frame.drop(columns=name)
        return cls(parameters, encoding, encoding.align_in_place(frame), recordings)

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def encoded(self) -> EncodedInputs:
        return self.encoding.encode(self.parameters, self.table, self.recordings_override)

    @property
    def inputs(self) -> NDArray:
        """The learner's input codes."""
        return self.encoded.codes

    @cached_property
    def recordings(self) -> NDArray | None:
        """The index of each row's recording, or None if the table is one recording."""
        if self.recordings_override is not None:
            return self.recordings_override
        return self.encoding.index_recordings(self.table)

    @property
    def is_ordered(self) -> bool:
        """Whether rows depend on each other, so that a validation split must not shuffle them."""
        return self.parameters.front_end.is_sequential or self.recordings is not None

    @property
    def has_target_column(self) -> bool:
        return self.encoding.target.column in self.table.columns

    @cached_property
    def target_values(self) -> NDArray:
        """Class indices or numbers: NaN for a missing value, and −1 for an unknown class."""
        return self.encoding.target.parse_values(self.encoding.get_target_column(self.table))

    @cached_property
    def is_labelled(self) -> NDArray:
        """The mask of the rows that have a target."""
        return ~np.isnan(self.target_values)

    @cached_property
    def targets(self) -> NDArray:
        """Target codes, with 0 for unlabelled rows. An invalid target raises `ValueError`."""
        target, values = self.encoding.target, self.target_values[self.is_labelled]
        target.check_values(values, self.table[target.column][self.is_labelled])
        codes = np.zeros(len(self), np.int32)
        codes[self.is_labelled] = target.encode(self.parameters, values)
        return codes

    def assign_targets(self, targets: TableLike) -> Self:
        """Return a copy whose target column is `targets`."""
        column = as_table(targets)
        if column.shape != (len(self), 1):
            raise ValueError(
                f"{len(self):,} rows need one target each, but targets has shape {column.shape}"
            )
        values = column.iloc[:, 0].set_axis(self.table.index)
        table = self.table.copy(deep=False)
        table[self.encoding.target.column] = values
        return replace(self, table=table)

    def select_training_rows(self) -> Self:
        """Return the rows that training needs. At least one must have a target.

        A sequential front end needs the unlabelled rows too, as history. Otherwise they are
        dropped, with a note.
        """
        column = self.encoding.get_target_column(self.table)
        labelled_table, notes = drop_unlabelled_rows(self.table, str(column.name))
        if self.parameters.front_end.is_sequential or len(labelled_table) == len(self):
            return self
        recordings = self.recordings_override
        return replace(
            self,
            table=labelled_table,
            recordings_override=None if recordings is None else recordings[column.notna()],
            selection_notes=tuple(notes),
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """Notes on dropped rows, saturated values, unseen categories and percentages."""
        return (*self.selection_notes, *self.encoded.format_notes(), *self.notation_notes)

    @property
    def notation_notes(self) -> list[str]:
        return self.encoding.notation.describe_percentages(self.table, self.encoding.magnitudes)

    @property
    def signal_notes(self) -> tuple[str, ...]:
        """For a sequential front end: notes on time order, recordings and missing history."""
        if not self.parameters.front_end.is_sequential:
            return ()
        encoding, table, recordings = self.encoding, self.table, self.recordings
        used = {encoding.group, encoding.target.column, *(item.column for item in encoding.inputs)}
        unused = [name for name in encoding.columns if name in table.columns and name not in used]
        time_columns = times.find_time_columns(table, unused, recordings)
        notes = times.check_time_order(table, time_columns, recordings)
        if encoding.group is not None and recordings is None:
            notes.append(f"there is no column {encoding.group!r}, so all rows are one recording")
        if encoding.reads_target:
            notes += self._check_forecast_history()
        return tuple(notes)

    def _check_forecast_history(self) -> list[str]:
        """Return a note if the newest tap of any forecast is a missing value."""
        name, horizon = self.encoding.target.column, self.parameters.horizon
        keys = np.zeros(len(self)) if self.recordings is None else self.recordings
        is_missing = self.table[name].isna()
        is_affected = is_missing.groupby(keys).shift(horizon, fill_value=False).to_numpy()
        if not is_affected.any():
            return []
        return [
            f"forecasts from a missing value of {name!r}, replaced by the mean: "
            f"{is_affected.sum():,}, the first in row {is_affected.argmax() + 1}; "
            f"the model's horizon is only {horizon}"
        ]


def drop_unlabelled_rows(table: pd.DataFrame, target: str) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows that have a value in the column `target`, and a note on any others."""
    is_missing = table[target].isna().to_numpy()
    if is_missing.all():
        raise ValueError(f"no row has a value for the target {target!r}")
    if not is_missing.any():
        return table, []
    first_row = table.index[is_missing.argmax()] + 1
    note = f"skipped {is_missing.sum():,} rows with no target; the first is row {first_row}"
    return table[~is_missing], [note]
