"""The loss by which the search ranks candidates: one class per task."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdelta.encoding import Target
from pdelta.golden.base.tasks import Classification, Regression, Task


class Validation(NamedTuple):
    """A candidate's outputs for the validation rows."""

    predicted: NDArray
    """Class indices or numbers."""
    votes: NDArray
    """Normalised to [−1, 1]."""


@dataclass(frozen=True)
class Criterion(ABC):
    target: Target

    @property
    @abstractmethod
    def validation_rows(self) -> int:
        """The search adds folds until they have this many validation rows."""

    @abstractmethod
    def compute_losses(self, actual: NDArray, validation: Validation) -> NDArray:
        """Return the loss of each row, given its `actual` target value."""


class _BrierScore(Criterion):
    """The Brier score of a softmax of the votes, at the temperature that minimises it.

    It ranks learners much as their error rates do, but with less variance. With more than two
    classes, one temperature calibrates some candidates' votes poorly, so each error adds 1.
    """

    @property
    def validation_rows(self) -> int:
        return 600

    def compute_losses(self, actual: NDArray, validation: Validation) -> NDArray:
        votes = validation.votes
        if votes.shape[1] == 1:
            votes = np.column_stack([np.zeros(len(votes)), votes])
        logits, losses = votes - votes.max(axis=1, keepdims=True), []
        for inverse_temperature in np.geomspace(1, 64, 13):
            residuals = np.exp(inverse_temperature * logits)
            residuals /= residuals.sum(axis=1, keepdims=True)
            residuals[np.arange(len(actual)), actual.astype(int)] -= 1
            losses.append((residuals**2).sum(axis=1))
        is_error = (validation.predicted != actual) & (votes.shape[1] > 2)
        return min(losses, key=np.mean) + is_error


class _SquaredError(Criterion):
    """The squared error, clipped to the target's range. It needs fewer rows than classification."""

    @property
    def validation_rows(self) -> int:
        """Extreme targets are rare, and dominate the loss."""
        return 2000 if self.target.knots else 300

    def compute_losses(self, actual: NDArray, validation: Validation) -> NDArray:
        target, predicted = self.target, validation.predicted
        losses = ((predicted - actual) * target.gain).clip(-2, 2) ** 2
        if not target.knots:
            return losses
        # The error in codes keeps the ordinary rows in the comparison.
        linear, scaled = replace(target, knots=()), target.scale(actual)
        code_losses = (target.scale(predicted) - scaled) ** 2
        return losses * scaled.var() + code_losses * linear.scale(actual).var()


_CRITERIA: dict[type[Task], type[Criterion]] = {
    Classification: _BrierScore,
    Regression: _SquaredError,
}


def get_criterion(target: Target) -> Criterion:
    return _CRITERIA[target.task_type](target)
