"""The mapping of a table's columns to input codes."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pdelta.data import cells
from pdelta.data.labels import match_labels
from pdelta.data.metadata import index_separated_recordings, rename_columns
from pdelta.data.names import format_names
from pdelta.data.notation import Notation
from pdelta.data.table import TableLike, as_table, has_header, match_names
from pdelta.encoding.inputs import Input, InputTransform
from pdelta.encoding.target import Target
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.base.quantisation import quantise_inputs
from pdelta.golden.frontend.registry import create_golden_front_end

_BLOCK_CELLS = 1 << 16
"""Input values per block of `Encoding.encode`, so that a block fits the processor's cache."""


class EncodedInputs(NamedTuple):
    """The input codes of a table, and the cells that the encoding could not represent."""

    codes: NDArray
    """The learner's features for each row: the front end's output for `channels`."""
    channels: NDArray
    """Each row's own input codes, which are what a chip receives."""
    recordings: NDArray | None
    """The index of each row's recording, or None if the table is one recording."""
    saturated: dict[str, NDArray]
    """By column, the indices of the rows whose value is outside the input range."""
    unseen: dict[str, NDArray]
    """By column, the indices of the rows whose category is absent from the training data."""

    def format_notes(self) -> list[str]:
        """Return one line on the saturated cells and one on the unseen ones, if there are any."""
        notes = []
        for rows_by_column, description in (
            (self.saturated, "values outside the input range, clipped to it"),
            (self.unseen, "categories absent from the training data, treated as missing"),
        ):
            if rows_by_column:
                name, rows = max(rows_by_column.items(), key=lambda item: len(item[1]))
                notes.append(
                    f"{description}: {count_cells(rows_by_column):,}; column {name!r} has "
                    f"{len(rows):,}, the first in row {rows[0] + 1}"
                )
        return notes


def count_cells(rows_by_column: dict[str, NDArray]) -> int:
    return sum(map(len, rows_by_column.values()))


def index_recordings(
    table: pd.DataFrame, group: str | int | None, split_at_blank_lines: bool = False
) -> NDArray | None:
    """Return the index of each row's recording, or None if `table` is one recording.

    `split_at_blank_lines` applies only if `table` has no column `group`.
    """
    if group not in table.columns:
        return index_separated_recordings(table) if split_at_blank_lines else None
    indices = pd.factorize(table[group])[0]
    if (is_missing := indices < 0).any():
        cell = cells.describe_first_cell(table[group], is_missing)
        raise ValueError(f"{cell} names no recording")
    return indices


@dataclass(frozen=True)
class Encoding:
    """The mapping from a table's columns to a learner's inputs and target (docs/model-file.md)."""

    columns: tuple[str, ...]
    """The columns of the training table, in order, including the target and unused ones."""
    inputs: tuple[Input, ...]
    target: Target
    header: bool = True
    """Whether `columns` are names from a header, rather than positions."""
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For each categorical column, the categories of the training data."""
    group: str | None = None
    """The column that identifies each row's recording. A table without it is one recording."""
    units: dict[str, str] = field(default_factory=dict)
    """For each column whose numbers have a unit suffix, that unit, such as "kg"."""
    notation: Notation = field(default_factory=Notation)

    def __post_init__(self) -> None:
        names = set(self.columns)
        if len(names) < len(self.columns) or not all(isinstance(name, str) for name in names):
            raise ValueError(f"columns must be distinct strings, not {self.columns!r}")
        used = {self.target.column, *(item.column for item in self.inputs)}
        if unlisted := used - names:
            raise ValueError(
                f"columns must include the target and all inputs, but lack {sorted(unlisted)}"
            )
        if self.group is not None and self.group not in names - used:
            raise ValueError(
                f"group must be a column that is neither target nor input, not {self.group!r}"
            )
        if not all(name in used and isinstance(unit, str) for name, unit in self.units.items()):
            raise ValueError(
                f"units must map the target or input columns to strings, not {self.units!r}"
            )
        for item in self.inputs:
            if item.category not in (None, *self.categories.get(item.column, ())):
                raise ValueError(f"{item.category!r} is not a category of {item.column!r}")

    @classmethod
    def create_identity(cls, parameters: LearnerParameters) -> Self:
        """Return the encoding of unnamed inputs in [−1, 1), then a class index or a ±1 target."""
        *input_names, target_name = map(str, range(1, parameters.channels + 2))
        target = Target(target_name, tuple(range(parameters.classes)))
        inputs = tuple(map(Input, input_names))
        return cls((*input_names, target_name), inputs, target, header=False)

    @property
    def ramp_count(self) -> int:
        """The largest number of ramps on one column, other than tail ramps."""
        counts = Counter(
            item.column for item in self.inputs if item.kind == "ramp" and not item.is_tail_ramp
        )
        return max(counts.values(), default=0)

    @property
    def reads_target(self) -> bool:
        """Whether the target is also an input channel, which requires a horizon."""
        return self.target.column in self._transform.columns

    def align(self, table: TableLike) -> pd.DataFrame:
        """Return `table` with the model's column names. The target is optional, unless read."""
        return self.align_in_place(as_table(table))

    def align_in_place(self, table: pd.DataFrame) -> pd.DataFrame:
        """As `align`, for a result of `as_table`, whose columns it renames."""
        if self.header and has_header(table):
            self._match_by_name(table)
        else:
            self._match_by_position(table)
        for name, expected_unit in self.units.items():
            unit = name in table.columns and cells.find_column_unit(table[name])
            if unit and unit != expected_unit:
                raise ValueError(
                    f"{name!r} is in {unit}, and the model learned it in {expected_unit}"
                )
        self.notation.convert_in_place(table, self.magnitudes)
        return table

    @cached_property
    def magnitudes(self) -> dict[str, float]:
        """For each numeric column, the largest absolute value in the range of its scaling."""
        scaled: list[Input | Target] = [item for item in self.inputs if item.kind == "number"]
        scaled += [] if self.target.classes else [self.target]
        return {item.column: abs(item.offset) + 1 / abs(item.gain) for item in scaled if item.gain}

    def index_recordings(self, table: pd.DataFrame) -> NDArray | None:
        """Return the index of each row's recording in an aligned table, or None if it is one."""
        return index_recordings(table, self.group, self.notation.has_recordings)

    def _match_by_name(self, table: pd.DataFrame) -> None:
        renames = match_names(list(table.columns), self.columns)
        if any(old != new for old, new in renames.items()):
            rename_columns(table, [renames.get(name, name) for name in table.columns])
        if missing := [name for name in self._transform.columns if name not in table.columns]:
            raise ValueError(f"required input columns are missing: {format_names(missing)}")

    def _match_by_position(self, table: pd.DataFrame) -> None:
        features = [
            name for name in self.columns if name != self.target.column or self.reads_target
        ]
        column_count = table.shape[1]
        if column_count not in (len(features), len(self.columns)):
            with_target = "" if self.reads_target else f"or {len(self.columns)} with the target, "
            raise ValueError(
                f"columns without names are matched by position, so there must be {len(features)}, "
                f"{with_target}not {column_count}"
            )
        names = features if column_count == len(features) else list(self.columns)
        if table.columns.tolist() != names:
            rename_columns(table, names)

    def get_target_column(self, table: pd.DataFrame) -> pd.Series:
        """Return the target column of an aligned table."""
        if self.target.column not in table.columns:
            raise ValueError(f"the target column {self.target.column!r} is missing")
        return table[self.target.column]

    def encode(
        self, parameters: LearnerParameters, table: pd.DataFrame, recordings: NDArray | None = None
    ) -> EncodedInputs:
        """Return the input codes of an aligned table. `recordings` default to those of `group`."""
        transform, (values, unseen) = self._transform, self._parse_columns(table)
        channels = np.empty((len(table), len(self.inputs)), np.int16)
        block_rows = 1 + _BLOCK_CELLS // len(self.inputs)
        for start in range(0, len(table), block_rows):
            block = slice(start, start + block_rows)
            channels[block] = quantise_inputs(
                parameters, transform.clip(transform.scale(values[block]))
            )
        saturated = transform.find_saturated_rows(values)
        if recordings is None and parameters.front_end.is_sequential:
            recordings = self.index_recordings(table)
        codes = create_golden_front_end(parameters.front_end).compute_features(channels, recordings)
        return EncodedInputs(codes, channels, recordings, saturated, unseen)

    def scale(self, table: pd.DataFrame) -> NDArray:
        """Return the inputs of an aligned table as real numbers, before quantisation."""
        values, _ = self._parse_columns(table)
        return self._transform.clip(self._transform.scale(values))

    @cached_property
    def _transform(self) -> InputTransform:
        return InputTransform(self.inputs, self.categories)

    def _parse_columns(self, table: pd.DataFrame) -> tuple[NDArray, dict[str, NDArray]]:
        """Return the input columns as numbers or category indices, and the unseen cells.

        Missing values and unseen categories become NaN.
        """
        names, numeric_names = self._transform.columns, self._transform.numeric_columns
        is_numeric = len(numeric_names) == len(names)
        if is_numeric and all(dtype.kind in "iuf" for dtype in set(table.dtypes)):
            indices = {name: index for index, name in enumerate(table.columns.tolist())}
            return table.to_numpy(float, na_value=np.nan)[:, [indices[name] for name in names]], {}
        values, unseen = np.empty((len(table), len(names)), order="F"), {}
        for name, column in zip(names, values.T, strict=True):
            if name in self.categories:
                column[:], unseen_rows = _parse_categories(table[name], self.categories[name])
                if unseen_rows.size:
                    unseen[name] = unseen_rows
            elif name in numeric_names:
                column[:] = cells.to_numbers(table[name])
            else:
                column[:] = np.where(table[name].isna(), np.nan, 0.0)
        return values, unseen


def _parse_categories(column: pd.Series, categories: tuple[str, ...]) -> tuple[NDArray, NDArray]:
    """Return the category index of each cell or NaN, and the rows with unseen categories."""
    indices = match_labels(column, categories)
    unseen_rows = np.flatnonzero(indices < 0)
    indices[unseen_rows] = np.nan
    return indices, unseen_rows
