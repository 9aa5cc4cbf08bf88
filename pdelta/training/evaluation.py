"""Cross-validation of the entire training procedure: scaling and search see no test row."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pdelta.data.table import TableLike
from pdelta.encoding import Target
from pdelta.model.scoring import Score
from pdelta.model.shuffle import Shuffle
from pdelta.support.parallel import run_jobs
from pdelta.training.fitting import Curve, fit_problem
from pdelta.training.problem import Problem, build_problem
from pdelta.training.settings import Settings
from pdelta.training.splits import Split


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`."""

    target: Target
    overall: Score
    """On all held-out rows, each predicted by a frozen model that was not trained on it."""
    folds: tuple[Score, ...]
    curves: tuple[Curve, ...]
    notes: tuple[str, ...]
    held_out: str
    """The split method: "held-out rows", "later stretches" or "held-out recordings"."""

    @property
    def standard_error(self) -> float:
        scores = [fold.score for fold in self.folds]
        return float(np.std(scores, ddof=1) / math.sqrt(len(scores)))


def evaluate(
    table: TableLike,
    target: str | int | None = None,
    *,
    folds: int = 5,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
    **settings: object,
) -> Evaluation:
    """Cross-validate `train` with these arguments.

    A table is split into stratified, shuffled folds, and a signal by time or by recording.
    """
    problem, notes = build_problem(table, target, Settings.from_dict(settings))
    row_count = problem.labelled_count
    if not 2 <= folds <= row_count:
        raise ValueError(f"folds must be from 2 to the {row_count:,} rows, not {folds}")
    splits, method = problem.create_splits(folds, Shuffle(seed).seed)
    if len(splits) < 2:
        raise ValueError(f"{row_count:,} rows are too few to evaluate this many taps in time order")
    if len(splits) < folds:
        notes.append(f"the table allows only {len(splits)} folds of {method}")
    if untrained := [label for split in splits for label in problem.find_untrained_classes(split)]:
        notes.append(f"a fold tests the class {untrained[0]!r}, which its training rows lack")
    jobs = [(problem, split, seed) for split in splits]
    results = run_jobs(_run_fold, jobs, n_jobs, "folds" if progress else None)
    predicted, curves = zip(*results, strict=True)
    rows = [np.flatnonzero(split.validation) for split in splits]
    overall = problem.scorer.score(np.concatenate(rows), np.concatenate(predicted))
    fold_scores = tuple(map(problem.scorer.score, rows, predicted, strict=True))
    notes += problem.profile.format_notes()
    return Evaluation(problem.target, overall, fold_scores, curves, tuple(notes), method)


def _run_fold(problem: Problem, split: Split, seed: int) -> tuple[NDArray, Curve]:
    """Return the predicted values of the validation rows, and the learning curve."""
    result = fit_problem(problem.select_rows(split.train), seed=seed, n_jobs=1)
    model, rows = result.model, np.flatnonzero(split.validation)
    inputs = problem.encode_rows(model.parameters, model.encoding, rows)
    return model.predict_values(inputs), result.curve
