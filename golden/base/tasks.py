"""What a learner predicts. A task owns the layout of targets and predictions, and the metric."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from pdelta.golden.base.integers import ceil_log2


class Task(ABC):
    """Instance members describe integer codes. The static methods score decoded values."""

    name: ClassVar[str]
    """The value of the `task` setting."""
    metric: ClassVar[str]
    """The name of the score in JSON reports."""
    metric_label: ClassVar[str]
    """The name of the score in text."""
    score_format: ClassVar[str]
    """The format specification of a score in text."""
    baseline_label: ClassVar[str]
    """Describes the best constant predictor."""
    previous_label: ClassVar[str]
    """Describes the predictor that repeats the previous target."""

    @property
    @abstractmethod
    def output_count(self) -> int:
        """The number of committees or output neurons."""

    @property
    @abstractmethod
    def targets(self) -> range:
        """The valid target codes."""

    @property
    @abstractmethod
    def predictions(self) -> range:
        """The possible prediction codes."""

    @property
    def is_signed(self) -> bool:
        """Whether target and prediction codes are two's complement."""
        return self.targets.start < 0

    @property
    def target_bits(self) -> int:
        return ceil_log2(self.targets.stop) + self.is_signed

    @property
    def group_shift(self) -> int:
        """Replay groups the target codes by their offset from the lowest, shifted by this."""
        return 0

    @property
    @abstractmethod
    def group_count(self) -> int:
        """The number of groups for which replay keeps a class memory."""

    def get_groups(self, targets: NDArray) -> NDArray:
        """Return the replay group of each target code."""
        return targets - self.targets.start >> self.group_shift

    @abstractmethod
    def score_samples(self, predictions: NDArray, targets: NDArray) -> NDArray:
        """Return a score for each pair of codes, whose mean is the metric."""

    @staticmethod
    @abstractmethod
    def score_values(actual: NDArray, predicted: NDArray) -> NDArray:
        """Return a score for each pair of values, whose mean is the metric."""

    @classmethod
    def compute_score(cls, actual: NDArray, predicted: NDArray) -> float:
        """Return the metric."""
        return float(cls.score_values(actual, predicted).mean())

    @staticmethod
    @abstractmethod
    def find_best_constant(actual: NDArray) -> float:
        """Return the constant prediction with the highest score."""

    @staticmethod
    @abstractmethod
    def compute_baseline(actual: NDArray) -> float:
        """Return the score of the best constant prediction."""

    @staticmethod
    @abstractmethod
    def compute_balanced_score(actual: NDArray, predicted: NDArray) -> float | None:
        """Return the mean per-class recall, or `None` if the task has no classes."""


@dataclass(frozen=True)
class Classification(Task):
    """Targets and predictions are class indices."""

    name = "classification"
    metric = "accuracy"
    metric_label = "accuracy"
    score_format = ".1%"
    baseline_label = "always the commonest class"
    previous_label = "the previous label"

    class_count: int
    decision_directed: bool = False
    """Whether the target `class_count` is valid, and selects the learner's own prediction."""

    @property
    def output_count(self) -> int:
        """Two classes share one output."""
        return self.class_count if self.class_count > 2 else 1

    @property
    def targets(self) -> range:
        return range(self.class_count + self.decision_directed)

    @property
    def predictions(self) -> range:
        return range(self.class_count)

    @property
    def group_count(self) -> int:
        return self.class_count

    def score_samples(self, predictions: NDArray, targets: NDArray) -> NDArray:
        return predictions == targets

    @staticmethod
    def score_values(actual: NDArray, predicted: NDArray) -> NDArray:
        return predicted == actual

    @staticmethod
    def find_best_constant(actual: NDArray) -> float:
        classes, counts = np.unique(actual, return_counts=True)
        return float(classes[counts.argmax()])

    @staticmethod
    def compute_baseline(actual: NDArray) -> float:
        return float(np.unique(actual, return_counts=True)[1].max() / len(actual))

    @staticmethod
    def compute_balanced_score(actual: NDArray, predicted: NDArray) -> float:
        _, class_indices, counts = np.unique(actual, return_inverse=True, return_counts=True)
        return float(np.mean(np.bincount(class_indices, predicted == actual) / counts))


@dataclass(frozen=True)
class Regression(Task):
    """Targets and predictions are fixed-point numbers."""

    name = "regression"
    metric = "r2"
    metric_label = "R²"
    score_format = ".3f"
    baseline_label = "always the mean"
    previous_label = "persistence"

    full_target: int
    """The target code of +1."""
    full_prediction: int
    """The prediction code of +1."""
    max_prediction: int
    """The largest magnitude of a prediction code."""

    @property
    def output_count(self) -> int:
        return 1

    @property
    def targets(self) -> range:
        return range(-self.full_target, self.full_target + 1)

    @property
    def predictions(self) -> range:
        return range(-self.max_prediction, self.max_prediction + 1)

    @property
    def group_shift(self) -> int:
        """It cuts the targets into five to eight ranges."""
        return max(0, ceil_log2(len(self.targets)) - 3)

    @property
    def group_count(self) -> int:
        return (len(self.targets) - 1 >> self.group_shift) + 1

    def score_samples(self, predictions: NDArray, targets: NDArray) -> NDArray:
        # Constant targets have no variance; that of a uniform distribution replaces it.
        variance = np.var(targets) or self.full_target**2 / 3
        errors = predictions * (self.full_target / self.full_prediction) - targets
        return 1 - errors**2 / variance

    @staticmethod
    def score_values(actual: NDArray, predicted: NDArray) -> NDArray:
        """Return the terms of R², or zeros if `actual` is constant."""
        scale = abs(actual - actual.mean()).max() or 1.0  # Keeps the squares finite.
        errors, variance = ((predicted - actual) / scale) ** 2, np.var(actual / scale)
        return 1 - errors / variance if variance else np.zeros(len(actual))

    @staticmethod
    def find_best_constant(actual: NDArray) -> float:
        return float(actual.mean())

    @staticmethod
    def compute_baseline(actual: NDArray) -> float:
        return 0.0

    @staticmethod
    def compute_balanced_score(actual: NDArray, predicted: NDArray) -> None:
        return None
