"""Scores of predictions, together with those of the baselines."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pdelta.data.table import TableLike
from pdelta.encoding import Target
from pdelta.golden.base.tasks import Task
from pdelta.model.dataset import Dataset
from pdelta.model.model import Model


@dataclass(frozen=True)
class Score:
    """A task's metric on some rows: accuracy or R²."""

    task_type: type[Task]
    score: float
    baseline: float
    """The score of the best constant prediction: the majority class or the mean of these rows."""
    balanced: float | None
    """In classification, the mean of the per-class accuracies."""
    actual: NDArray = field(repr=False, compare=False)
    """The target values: class indices or numbers."""
    predicted: NDArray = field(repr=False, compare=False)
    """The predicted values."""
    previous: float | None = None
    """For a signal, the score of the persistence baseline: the latest target known at each row."""

    @classmethod
    def compute(cls, target: Target, actual: NDArray, predicted: NDArray) -> Self:
        task_type = target.task_type
        return cls(
            task_type,
            task_type.compute_score(actual, predicted),
            task_type.compute_baseline(actual),
            task_type.compute_balanced_score(actual, predicted),
            actual,
            predicted,
        )

    def with_previous(self, previous_values: NDArray) -> Self:
        """Add the score of predicting `previous_values`; the best constant replaces their NaNs."""
        constant = self.task_type.find_best_constant(self.actual)
        predicted = np.where(np.isnan(previous_values), constant, previous_values)
        return replace(self, previous=self.task_type.compute_score(self.actual, predicted))

    @property
    def metric(self) -> str:
        """Either "accuracy" or "r2"."""
        return self.task_type.metric

    def to_dict(self) -> dict[str, str | float]:
        names = ("metric", "score", "baseline", "balanced", "previous")
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def format_value(self, value: float) -> str:
        """Format a value of this metric, such as a baseline or a standard error."""
        return format(value, self.task_type.score_format)

    @property
    def brief(self) -> str:
        return f"{self.task_type.metric_label} {self.format_value(self.score)}"

    def __str__(self) -> str:
        task_type = self.task_type
        baselines = f"{task_type.baseline_label}: {self.format_value(self.baseline)}"
        if self.previous is not None:
            baselines += f", {task_type.previous_label}: {self.format_value(self.previous)}"
        text = f"{self.brief} ({baselines})"
        if self.balanced is not None:
            text += f", balanced {task_type.metric_label} {self.format_value(self.balanced)}"
        return text


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores predictions for any rows of one table, with the baselines that apply to it."""

    target: Target
    target_values: NDArray
    """One per row of the table; NaN for an unlabelled row."""
    recordings: NDArray | None = None
    horizon: int | None = None
    """If not None, the rows are in time order and each score has a persistence baseline."""

    @classmethod
    def from_dataset(cls, dataset: Dataset, *, is_ordered: bool) -> Self:
        """`is_ordered` adds the persistence baseline."""
        target, values = dataset.encoding.target, dataset.target_values
        if not is_ordered:
            return cls(target, values)
        return cls(target, values, dataset.recordings, dataset.parameters.horizon)

    def score(self, rows: NDArray, predicted: NDArray) -> Score:
        """Score the `predicted` values of `rows`, which are a mask or indices."""
        result = Score.compute(self.target, self.target_values[rows], predicted)
        return result if self.horizon is None else result.with_previous(self.previous_values[rows])

    @cached_property
    def previous_values(self) -> NDArray:
        """For each row, the latest target at least max(1, `horizon`) rows back in its recording."""
        values = pd.Series(self.target_values)
        keys = np.zeros(len(values), int) if self.recordings is None else self.recordings
        return values.groupby(keys).ffill().groupby(keys).shift(self.horizon or 1).to_numpy()


def score(model: Model, table: TableLike | Dataset, rows: NDArray | None = None) -> Score:
    """Score the frozen model on the labelled rows. An unknown class counts as an error.

    `rows` is a mask of the rows to score; the other rows only fill the taps.
    """
    dataset = model.build_dataset(table)
    is_scored = np.isfinite(dataset.target_values)
    if rows is not None:
        is_scored = is_scored & rows
    if not is_scored.any():
        raise ValueError("no row has a target")
    scorer = Scorer.from_dataset(dataset, is_ordered=model.parameters.front_end.is_sequential)
    return scorer.score(is_scored, model.predict_values(dataset.inputs[is_scored]))
