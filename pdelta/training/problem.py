"""The learning problem that a table and the settings define: rows, target and row order."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pdelta.data import times
from pdelta.data.names import format_names
from pdelta.data.table import TableLike, as_table, find_column
from pdelta.encoding import Encoding, Label, Target, index_recordings
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.base.tasks import Regression
from pdelta.model.dataset import Dataset, drop_unlabelled_rows
from pdelta.model.scoring import Scorer
from pdelta.model.shuffle import Shuffle
from pdelta.support.messages import Message, Option, join_messages
from pdelta.training import splits
from pdelta.training.column_notes import describe_columns
from pdelta.training.columns import describe_classes, has_recordings
from pdelta.training.preparation import TableProfile, infer_target
from pdelta.training.settings import Settings
from pdelta.training.target_column import check_default_target, select_target_column


@dataclass(frozen=True)
class Problem:
    """A training table before an encoding is chosen."""

    table: pd.DataFrame
    """Only a signal keeps its unlabelled rows, which fill the taps."""
    target: Target
    settings: Settings
    """Its `group` and `ignore` are resolved to column names."""
    time_columns: tuple[str, ...] = ()
    """The timestamp columns of a signal."""
    is_streaming: bool = False
    """Whether the rows are only the first batch of a stream."""

    @cached_property
    def target_values(self) -> NDArray:
        return self.target.parse_values(self.table[self.target.column])

    @cached_property
    def is_labelled(self) -> NDArray:
        return ~np.isnan(self.target_values)

    @property
    def labelled_count(self) -> int:
        return int(np.count_nonzero(self.is_labelled))

    @cached_property
    def recordings(self) -> NDArray | None:
        return _index_recordings(self.table, self.settings)

    @cached_property
    def profile(self) -> TableProfile:
        return TableProfile(
            self.table, self.target, self.settings, self.time_columns, self.is_streaming
        )

    @cached_property
    def scorer(self) -> Scorer:
        horizon = self.settings.signal.horizon if self.settings.is_ordered else None
        return Scorer(self.target, self.target_values, self.recordings, horizon)

    def encode_rows(
        self, parameters: LearnerParameters, encoding: Encoding, rows: NDArray
    ) -> NDArray:
        """Return the input codes of the sorted, distinct row indices `rows`."""
        if len(rows) == len(self.table):
            return Dataset(parameters, encoding, self.table).inputs
        if parameters.front_end.is_sequential:  # The other rows are their history.
            return Dataset(parameters, encoding, self.table).inputs[rows]
        return Dataset(parameters, encoding, self.table.iloc[rows]).inputs

    def create_splits(
        self, fold_count: int, seed: int, max_segments: int | None = None
    ) -> tuple[list[splits.Split], str]:
        return splits.create_splits(
            self.target_values,
            self.recordings,
            self.settings.front_end if self.settings.is_ordered else None,
            fold_count,
            seed,
            has_classes=bool(self.target.classes),
            max_segments=max_segments,
        )

    def find_untrained_classes(self, split: splits.Split) -> list[Label]:
        """Return the classes of the validation rows that are absent from the training rows."""
        if not self.target.classes:
            return []
        indices = splits.find_untrained_classes(self.target_values, split)
        return [self.target.classes[int(index)] for index in indices]

    def describe_unrepeated_classes(self) -> list[str]:
        """Return a note on the classes of a signal that no independent rows can validate."""
        if not (self.target.classes and self.settings.is_ordered):
            return []
        values = self.target_values[self.is_labelled]
        if self.recordings is not None and np.ptp(self.recordings[self.is_labelled]):
            unit, groups = "recording", self.recordings[self.is_labelled]
        else:
            unit, groups = "run of rows", np.cumsum(np.diff(values, prepend=-1) != 0)
        counts = splits.count_class_recordings(values, groups)
        labels = [self.target.class_names[int(index)] for index in counts.index[counts == 1]]
        if not labels:
            return []
        return [
            f"classes in only one {unit}: {format_names(labels)}; they are validated on later "
            "rows of the same, which overestimates the score"
        ]

    def create_shuffle(self, seed: int) -> Shuffle:
        return Shuffle(seed, balance=float(self.settings.balance) if self.target.classes else 0.0)

    def select_rows(self, rows: NDArray) -> Self:
        """Return the problem on the mask `rows`. Only the class list depends on other rows."""
        table, target = self.table[rows], self.target
        if target.task_type is Regression:
            target = infer_target(table[target.column].dropna(), Regression.name)
        return replace(self, table=table, target=target)


def build_problem(
    data: TableLike, target_column: str | int | None, settings: Settings
) -> tuple[Problem, list[str]]:
    """Return the problem, and notes on what was inferred."""
    table = as_table(data)
    group = None if settings.group is None else find_column(table, settings.group)
    ignore = tuple(find_column(table, column) for column in settings.ignore)
    settings = replace(settings, group=group, ignore=ignore)
    recordings, time_columns = _index_recordings(table, settings), []
    other_columns = [name for name in table.columns if name != group]
    if settings.is_signal:
        time_columns = times.find_time_columns(table, other_columns, recordings)
    if settings.signal.horizon >= len(table) > 0:
        raise ValueError(
            f"horizon must be less than the table's {len(table)} rows, "
            f"not {settings.signal.horizon}"
        )
    target_name, notes = select_target_column(table, target_column, settings), list[str]()
    if target_column is None:
        notes += check_default_target(table, target_name, settings, time_columns)

    labelled_table, skip_notes = drop_unlabelled_rows(table, target_name)
    try:
        target = infer_target(labelled_table[target_name], settings.task)
    except ValueError as error:  # A note on the default target may explain the error.
        raise ValueError(join_messages("; ", [Message(t"{error}"), *notes])) from error
    if settings.is_signal:
        time_columns = [name for name in time_columns if name != target_name]
        notes += times.check_time_order(table, time_columns, recordings)
        if group is None and recordings is not None:
            notes.append(f"the file separates its rows into {recordings.max() + 1:,} recordings")
        elif group is None:
            features = table.drop(columns=[target_name, *time_columns], errors="ignore")
            notes += _suggest_group(features)
    else:
        table = labelled_table
        notes += skip_notes
    notes += describe_classes(target, table[target_name], settings)

    problem = Problem(table, target, settings, tuple(time_columns))
    notes += problem.describe_unrepeated_classes()
    profile = problem.profile
    notes += describe_columns(table, profile.get_encoding(0))
    if profile.has_inputs or (profile.excludes_only_constants and not settings.is_signal):
        return problem, notes
    forecast_note = Message(
        t"forecasting {target_name!r} one step ahead from its own past; "
        t"{Option('horizon')} sets how far"
    )
    return _convert_to_forecast(problem), [*notes, forecast_note]


def _index_recordings(table: pd.DataFrame, settings: Settings) -> NDArray | None:
    return index_recordings(table, settings.group, has_recordings(table, settings))


def _suggest_group(table: pd.DataFrame) -> list[str]:
    """Return a note if a categorical column appears to identify recordings."""
    for name, column in table.select_dtypes("category").items():
        segment_count = 1 + np.count_nonzero(np.diff(column.cat.codes))
        if 2 < segment_count == column.nunique() < len(column) / 2:
            return [
                Message(
                    t"each value of {name!r} is one contiguous segment of rows; "
                    t"if these are recordings, add {Option('group')}"
                )
            ]
    return []


def _convert_to_forecast(problem: Problem) -> Problem:
    """Give a signal without inputs a horizon of 1, so that its own past is the input."""
    settings, name = problem.settings, problem.target.column
    overrides = settings.overrides
    if settings.is_signal and not settings.signal.decision_delay and "horizon" not in overrides:
        return replace(problem, settings=replace(settings, overrides=overrides | {"horizon": 1}))
    if name in settings.ignore:
        raise ValueError(
            Message(t"there is no column to learn from: {Option('ignore')} excludes them all")
        )
    remedy = (
        Message(t"{Option('horizon', 1)} without {Option('decision_delay')}")
        if settings.is_signal
        else Message(t"{Option('taps')}, as in {Option('taps', 12)}")
    )
    raise ValueError(
        Message(
            t"there is no column to learn from other than {name!r}; "
            t"to forecast it from its own past, use {remedy}"
        )
    )
