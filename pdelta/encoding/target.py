"""The target: conversion between its cells, its values and the learner's codes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pdelta.data import cells
from pdelta.data.labels import match_labels
from pdelta.data.metadata import format_cell
from pdelta.encoding.inputs import check_finite_numbers
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.base.quantisation import quantise_targets
from pdelta.golden.base.tasks import Classification, Regression, Task

Label = str | int | float | bool


@dataclass(frozen=True)
class Target:
    """The predicted column: one of `classes`, or else a number y learned as (y − offset) · gain.

    A target *value* is a class index, or a number in the column's own unit. Scores compare values;
    the learner takes and returns *codes*.
    """

    column: str
    classes: tuple[Label, ...] = ()
    offset: float = 0.0
    gain: float = 1.0
    knots: tuple[tuple[float, float], ...] = ()
    """The inner points of a piecewise-linear map of [−1, 1] onto itself, applied after the gain."""
    spellings: tuple[str, ...] = ()
    """Each class as the training file wrote it, such as "+1"; empty if that is its default text."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", tuple(self.classes))
        object.__setattr__(self, "knots", tuple((float(x), float(y)) for x, y in self.knots))
        if not (np.diff(self.curve) > 0).all():
            raise ValueError(f"knots must increase strictly within (−1, 1), not {self.knots!r}")
        object.__setattr__(self, "spellings", tuple(self.spellings))
        if len(self.spellings) not in (0, len(self.classes)):
            raise ValueError(f"spellings must be empty or one per class, not {self.spellings!r}")
        check_finite_numbers(offset=self.offset, gain=self.gain)
        if self.gain == 0:
            raise ValueError("the target's gain must not be 0")
        for label in self.classes:
            if not isinstance(label, Label):
                raise ValueError(f"classes must be strings, numbers or booleans, not {label!r}")
        if len(set(self.classes)) < len(self.classes):
            raise ValueError(f"classes must be distinct, not {self.classes!r}")

    @property
    def task_type(self) -> type[Task]:
        return Classification if self.classes else Regression

    @property
    def curve(self) -> NDArray:
        """The `knots` with both end points: one row of arguments, and one of results."""
        return np.array([(-1.0, -1.0), *self.knots, (1.0, 1.0)]).T

    def parse_values(self, column: pd.Series) -> NDArray:
        """Return the value of each cell: NaN if it is missing, and −1 for an unknown class."""
        if not self.classes:
            return cells.to_numbers(column)
        return match_labels(column, self.classes)

    @property
    def class_names(self) -> tuple[str, ...]:
        """The text of each class."""
        return self.spellings or tuple(map(format_cell, self.classes))

    def format_labels(self, predictions: NDArray) -> NDArray:
        """Return decoded `predictions`, with each class as the training file wrote it."""
        if not self.spellings:
            return predictions
        return np.array(self.spellings, object)[pd.Index(self.classes).get_indexer(predictions)]

    def check_values(self, values: NDArray, column: pd.Series) -> None:
        """Raise `ValueError` unless each of the `values` of `column` has a code."""
        is_invalid = ~(values >= 0) if self.classes else ~np.isfinite(values)
        if is_invalid.any():
            expected = "one of the model's classes" if self.classes else "a finite number"
            cell = cells.describe_first_cell(column, is_invalid)
            raise ValueError(f"{cell} is not a valid target: it must be {expected}")

    def encode(self, parameters: LearnerParameters, values: NDArray) -> NDArray:
        """Convert target values to codes."""
        if self.classes:
            return values.astype(np.int32)
        return quantise_targets(parameters, self.scale(values))

    def scale(self, values: NDArray) -> NDArray:
        """Convert the values of a regression to [−1, 1], before quantisation."""
        with np.errstate(over="ignore"):
            scaled = (values - self.offset) * self.gain
        return np.interp(scaled, *self.curve) if self.knots else scaled.clip(-1, 1)

    def decode_values(self, parameters: LearnerParameters, codes: NDArray) -> NDArray:
        """Convert prediction codes to values."""
        if self.classes:
            return codes
        if self.knots:
            arguments, results = self.curve
            scaled = np.interp(np.asarray(codes) / parameters.full_prediction, results, arguments)
            return scaled / self.gain + self.offset
        return np.asarray(codes) / (parameters.full_prediction * self.gain) + self.offset

    def decode(self, parameters: LearnerParameters, codes: NDArray) -> NDArray:
        """Convert prediction codes to class labels or numbers."""
        values = self.decode_values(parameters, codes)
        return np.array(self.classes)[values] if self.classes else values
