"""Scores, yield and retention of a batch of chips in the behavioural model."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from pdelta.analog.cross_validation import CrossValidation
from pdelta.analog.dataset import AnalogDataset
from pdelta.analog.files import imperfections_to_dict, read_imperfections
from pdelta.data.table import TableLike
from pdelta.golden.analog.imperfections import Imperfections
from pdelta.model import Model
from pdelta.model.scoring import Score
from pdelta.support.parallel import run_jobs

_SCORE_TOLERANCE = 0.01
"""The loss of score that retention and sweeps tolerate."""
_DEFAULT_YIELD_LOSS = 0.02
_RETENTION_FRACTIONS = np.geomspace(1e-3, 1, 10)
"""Fractions of the leakage time constant, beyond which the model is not valid."""


@dataclass(frozen=True)
class Batch:
    """Validation scores. The arrays have an entry per chip."""

    imperfections: Imperfections
    cross_validation: CrossValidation = field(repr=False, compare=False)
    transferred: NDArray
    """With the ideal learner's weights loaded."""
    on_chip: NDArray
    """After training on the chip, from the ideal learner's initial weights and samples."""
    yield_at: float
    retention: dict[float, float]
    """The mean score, by seconds since the end of training."""
    notes: tuple[str, ...]

    @property
    def ideal(self) -> Score:
        return self.cross_validation.ideal

    def compute_yield(self, scores: NDArray) -> float:
        """Return the fraction of `scores` that reach `yield_at`."""
        return float(np.mean(scores >= self.yield_at - 1e-12))

    @property
    def retention_seconds(self) -> float | None:
        """The last time at which the mean score is within tolerance; None without leakage."""
        if not self.retention:
            return None
        times, scores = list(self.retention), list(self.retention.values())
        return find_tolerated_level(times, scores, self.on_chip.mean())

    def to_dict(self) -> dict[str, object]:
        return {
            "metric": self.ideal.metric,
            "baseline": self.ideal.baseline,
            "ideal": self.ideal.score,
            "transferred": float(self.transferred.mean()),
            "on_chip": float(self.on_chip.mean()),
            "chips": len(self.on_chip),
            "yield_at": self.yield_at,
            "yield": self.compute_yield(self.on_chip),
            "transferred_yield": self.compute_yield(self.transferred),
            "retention_seconds": self.retention_seconds,
            "retention": [{"seconds": t, "score": score} for t, score in self.retention.items()],
            "transferred_scores": self.transferred.tolist(),
            "on_chip_scores": self.on_chip.tolist(),
            "imperfections": imperfections_to_dict(self.imperfections),
            "notes": self.notes,
        }


def find_tolerated_level(
    levels: Sequence[float], scores: Sequence[float], reference: float
) -> float:
    """Return the last level before a score falls out of tolerance below `reference`, or 0."""
    is_tolerated = np.logical_and.accumulate(np.array(scores) >= reference - _SCORE_TOLERANCE)
    return float([0, *levels][is_tolerated.sum()])


def check_chip_count(chips: int) -> None:
    if chips < 1:
        raise ValueError(f"chips must be at least 1, not {chips}")


def simulate_chips(
    model: Model,
    table: TableLike,
    imperfections: Imperfections | None = None,
    *,
    chips: int = 20,
    folds: int = 5,
    yield_at: float | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Batch:
    """Cross-validate the model's settings on each chip, by default of the sky130 design.

    The model's weights are not used, since any row of `table` may have been in its training set.
    """
    check_chip_count(chips)
    if yield_at is not None and not -np.inf < yield_at <= 1:
        raise ValueError(f"the yield's score must be a fraction, such as 0.95, not {yield_at}")
    imperfections = imperfections or read_imperfections()
    dataset = AnalogDataset(model, table)
    validation = CrossValidation(dataset, folds, seed, n_jobs, progress)
    leakage = imperfections.leak_rate + imperfections.leak_drift
    times = [float(f"{time:.2g}") for time in _RETENTION_FRACTIONS / leakage] if leakage else []
    jobs = [(imperfections, chip_index, times) for chip_index in range(chips)]
    results = run_jobs(validation.evaluate_chip, jobs, n_jobs, "chips" if progress else None)
    transferred, on_chip, retention = map(np.array, zip(*results, strict=True))
    return Batch(
        imperfections=imperfections,
        cross_validation=validation,
        transferred=transferred,
        on_chip=on_chip,
        yield_at=validation.ideal.score - _DEFAULT_YIELD_LOSS if yield_at is None else yield_at,
        retention=dict(zip(times, retention.mean(axis=0).tolist(), strict=True)),
        notes=dataset.notes,
    )
