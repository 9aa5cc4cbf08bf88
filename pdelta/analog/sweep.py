"""Sensitivity sweeps: one imperfection varies while the others are constant."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pdelta.analog.batch import Batch, check_chip_count, find_tolerated_level
from pdelta.analog.cross_validation import CrossValidation
from pdelta.analog.dataset import AnalogDataset
from pdelta.analog.files import read_imperfections
from pdelta.data.table import TableLike
from pdelta.golden.analog.imperfections import Imperfections
from pdelta.model import Model
from pdelta.model.scoring import Score
from pdelta.support.parallel import run_jobs

_LEVEL_COUNT = 7
_RANGES = {
    "gain_mismatch": (0.03, 3),
    "weight_offset": (0.02, 2),
    "input_offset": (0.02, 2),
    "product_offset": (0.02, 2),
    "weight_compression": (0.5, 50),
    "input_compression": (0.5, 50),
    "sum_droop": (0.01, 1),
    "comparator_offset": (0.03, 3),
    "margin_offset": (0.02, 2),
    "comparator_noise": (0.01, 1),
    "least_step": (0.005, 0.5),
    "step_decay": (0.1, 10),
    "step_mismatch": (0.03, 3),
    "step_asymmetry": (0.01, 1),
    "injection": (1e-4, 1e-2),
    "bit_error_rate": (3e-4, 0.3),
    "grow_mismatch": (0.03, 3),
    "grow_offset": (0.03, 3),
    "square_offset": (0.03, 3),
    "leak_rate": (10, 1e4),
    "leak_drift": (1, 1e3),
    "rail": (1, 0.03),
}
"""The mildest and the most severe level of each imperfection."""
_NORMALISER_NAMES = ("grow_mismatch", "grow_offset", "square_offset")


class SweepCurve(NamedTuple):
    """The mean scores over the chips, at each level of one imperfection."""

    levels: list[float]
    transferred: list[float]
    on_chip: list[float]
    present: float
    """The level in the unmodified chip."""
    tolerated: float | None
    """The last level before `on_chip` loses one point; None if the first level loses it."""


@dataclass(frozen=True)
class Sweep:
    ideal: Score
    on_chip: float
    """The mean score of the unmodified chips."""
    curves: dict[str, SweepCurve]

    def to_dict(self) -> dict[str, object]:
        return {
            name: curve._asdict() | {"present": None if np.isinf(curve.present) else curve.present}
            for name, curve in self.curves.items()
        }


def resolve_sweep_names(imperfections: Imperfections, names: Sequence[str] | None) -> list[str]:
    """Validate `names`. The default is all that apply: exact normalisation has no mismatch."""
    valid = [name for name in _RANGES if imperfections.grow_step or name not in _NORMALISER_NAMES]
    for name in names or ():
        if name not in valid:
            raise ValueError(f"cannot sweep {name!r}; choose from {', '.join(valid)}")
    return list(dict.fromkeys(names or valid))


def sweep(
    model: Model,
    table: TableLike,
    imperfections: Imperfections | None = None,
    names: Sequence[str] | None = None,
    *,
    chips: int = 20,
    folds: int = 5,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Sweep:
    """Run the chips, folds and samples of `simulate_chips` at seven levels of each of `names`."""
    check_chip_count(chips)
    imperfections = imperfections or read_imperfections()
    names = resolve_sweep_names(imperfections, names)
    validation = CrossValidation(AnalogDataset(model, table), folds, seed, n_jobs, progress)
    return _run_sweep(validation, imperfections, names, chips, n_jobs, progress)


def sweep_batch(
    batch: Batch,
    names: Sequence[str] | None = None,
    *,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Sweep:
    """Like `sweep`, for the chips of `batch`. It reuses the batch's trained ideal learner."""
    names, chip_count = resolve_sweep_names(batch.imperfections, names), len(batch.on_chip)
    return _run_sweep(
        batch.cross_validation, batch.imperfections, names, chip_count, n_jobs, progress
    )


def _run_sweep(
    validation: CrossValidation,
    base: Imperfections,
    names: Sequence[str],
    chip_count: int,
    n_jobs: int | None,
    progress: bool,
) -> Sweep:
    levels = {
        name: [float(f"{level:.2g}") for level in np.geomspace(*_RANGES[name], _LEVEL_COUNT)]
        for name in names
    }
    variants = [base, *(replace(base, **{name: level}) for name in names for level in levels[name])]
    jobs = [(variant, chip_index, ()) for variant in variants for chip_index in range(chip_count)]
    results = run_jobs(validation.evaluate_chip, jobs, n_jobs, "sweep" if progress else None)
    scores = [(result.transferred, result.on_chip) for result in results]
    means = np.reshape(scores, (len(variants), chip_count, 2)).mean(axis=1)
    curves, reference = {}, float(means[0, 1])
    for name, curve_means in zip(names, means[1:].reshape(-1, _LEVEL_COUNT, 2), strict=True):
        transferred, on_chip = curve_means.T.tolist()
        tolerated = find_tolerated_level(levels[name], on_chip, reference) or None
        present = getattr(base, name)
        curves[name] = SweepCurve(levels[name], transferred, on_chip, present, tolerated)
    return Sweep(validation.ideal, reference, curves)
