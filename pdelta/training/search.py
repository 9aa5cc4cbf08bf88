"""The hyperparameter search: it compares candidates on validation splits of the training rows."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pdelta.model import Model
from pdelta.model.scoring import Score
from pdelta.model.shuffle import Shuffle
from pdelta.support.parallel import create_progress_bar, run_jobs
from pdelta.training import splits
from pdelta.training.criteria import Validation, get_criterion
from pdelta.training.presets.base import MIN_SEARCH_ROWS, Candidate
from pdelta.training.presets.registry import create_candidates
from pdelta.training.problem import Problem

_FOLD_COUNT = 5
_MAX_ROWS = 20_000
_MIN_CLASS_ROWS = 2 * _FOLD_COUNT
"""Subsampling keeps this many rows of a rare class."""
_SIGNAL_VALIDATION_ROWS = 8000
"""Adjacent rows of a signal are correlated, so it needs more validation rows than a table."""
_MAX_SEGMENTS = 3
"""Earlier segments have too few training rows to represent training on the entire signal."""
_TIE_STANDARD_ERRORS = 0.5
"""A smaller model wins unless its loss exceeds the lowest by this many standard errors."""
_NOISY_ACCURACY = 0.9
_FINE_TUNED_STANDARD_ERRORS = 1.5
"""The tolerance for a fine-tuned linear start, with many classes and below `_NOISY_ACCURACY`.
There, the other candidates vary between runs so much that the best of them often leads by chance.
"""


class Selection(NamedTuple):
    candidate: Candidate
    score: Score | None = None
    """On the validation rows, if there were any."""
    held_out: str | None = None
    """The split method; see `splits`."""
    alternatives: tuple[Selection, ...] = ()
    """The other candidates that were validated."""


class _Fold(NamedTuple):
    train_rows: NDArray
    validation_rows: NDArray
    scaling_problem: Problem
    """The problem whose profile provides the fold's encodings."""


class _Trial(NamedTuple):
    """One candidate on one fold."""

    candidate: Candidate
    train_inputs: NDArray
    train_values: NDArray
    validation_inputs: NDArray


def select_candidate(problem: Problem, seed: int, n_jobs: int | None, progress: bool) -> Selection:
    """Return the candidate of the lowest `rank` whose validation loss ties with the lowest."""
    row_count, settings = problem.labelled_count, problem.settings
    candidates = create_candidates(problem)
    if row_count < MIN_SEARCH_ROWS or (settings.samples == 0 and len(candidates) == 1):
        return Selection(candidates[0])
    create_folds = _create_ordered_folds if settings.is_ordered else _create_shuffled_folds
    folds, method = create_folds(problem, seed)
    if not folds:
        return Selection(candidates[0])
    rows = np.concatenate([fold.validation_rows for fold in folds])
    builder, shuffle = _TrialBuilder(problem, folds), problem.create_shuffle(seed)

    label = "validating" if progress else None
    results = [_run_trials(builder.build_trials(candidates[0]), shuffle, label)]
    if len(candidates) > 1 and problem.scorer.score(rows, results[0].predicted).score < 1:
        jobs = [(builder.build_trials(candidate), shuffle) for candidate in candidates[1:]]
        results += run_jobs(_run_trials, jobs, n_jobs, "choosing settings" if progress else None)

    criterion, actual = get_criterion(problem.target), problem.target_values[rows]
    losses = [criterion.compute_losses(actual, result) for result in results]
    scores = [problem.scorer.score(rows, result.predicted) for result in results]
    is_noisy = len(problem.target.classes) > 2 and max(s.score for s in scores) < _NOISY_ACCURACY
    best = _find_best_index(candidates, losses, prefers_fine_tuned=is_noisy)
    selections = [
        Selection(candidate, score, method)
        for candidate, score in zip(candidates, scores, strict=False)
    ]
    return selections.pop(best)._replace(alternatives=tuple(selections))


def _find_best_index(
    candidates: list[Candidate], losses: list[NDArray], prefers_fine_tuned: bool
) -> int:
    """Return a candidate's index, from paired differences of the per-row `losses`."""
    excess = np.array(losses) - min(losses, key=np.mean)
    means, standard_errors = excess.mean(axis=1), excess.std(axis=1) / math.sqrt(excess.shape[1])
    if prefers_fine_tuned:
        for index in np.flatnonzero(means <= _FINE_TUNED_STANDARD_ERRORS * standard_errors):
            if candidates[index].is_fine_tuned:
                return int(index)
    return min(
        np.flatnonzero(means <= _TIE_STANDARD_ERRORS * standard_errors).tolist(),
        key=lambda index: (candidates[index].rank, means[index]),
    )


def _create_shuffled_folds(problem: Problem, seed: int) -> tuple[list[_Fold], str]:
    rows = _subsample_rows(problem, problem.is_labelled, seed)
    has_classes = bool(problem.target.classes)
    all_splits = splits.split_shuffled(problem.target_values[rows], _FOLD_COUNT, seed, has_classes)
    folds = [_Fold(rows[split.train], rows[split.validation], problem) for split in all_splits]
    required_rows = get_criterion(problem.target).validation_rows
    indices = _select_folds(problem, [fold.validation_rows for fold in folds], required_rows)
    return [folds[index] for index in indices], splits.SHUFFLED


def _create_ordered_folds(problem: Problem, seed: int) -> tuple[list[_Fold], str]:
    """Hold out the last segments or some recordings. Each fold is scaled by its training rows."""
    all_splits, method = problem.create_splits(_choose_fold_count(problem), seed, _MAX_SEGMENTS)
    all_splits.reverse()
    validation_rows = [_subsample_rows(problem, split.validation, seed) for split in all_splits]
    folds = []
    for index in _select_folds(problem, validation_rows, _SIGNAL_VALIDATION_ROWS):
        is_train = all_splits[index].train
        train_rows = _subsample_rows(problem, is_train & problem.is_labelled, seed)
        folds.append(_Fold(train_rows, validation_rows[index], problem.select_rows(is_train)))
    return folds[::-1], method


def _choose_fold_count(problem: Problem) -> int:
    """With few recordings per class, return their number, so that each fold has every class."""
    if not problem.target.classes or problem.recordings is None:
        return _FOLD_COUNT
    counts = splits.count_class_recordings(problem.target_values, problem.recordings)
    counts = counts[counts > 1]
    return min(_FOLD_COUNT, int(counts.median())) if len(counts) else _FOLD_COUNT


def _select_folds(problem: Problem, fold_rows: list[NDArray], required_rows: int) -> list[int]:
    """Return the first folds that validate `required_rows`, and any that add a class."""
    indices, row_count, covered_classes = [], 0, set[float]()
    for index, rows in enumerate(fold_rows):
        classes = set(np.unique(problem.target_values[rows])) if problem.target.classes else set()
        if row_count < required_rows or classes - covered_classes:
            indices.append(index)
            row_count += len(rows)
            covered_classes |= classes
    return indices


def _subsample_rows(problem: Problem, mask: NDArray, seed: int) -> NDArray:
    """Return a stratified sample of about `_MAX_ROWS` of the rows of `mask`, with every class."""
    rows = np.flatnonzero(mask)
    if len(rows) <= _MAX_ROWS:
        return rows
    values = problem.target_values[rows]
    folds = splits.assign_folds(values, math.ceil(len(rows) / _MAX_ROWS), seed)
    is_selected = folds == 0
    if problem.target.classes:
        ranks = pd.Series(folds).groupby(values).rank(method="first").to_numpy()
        is_selected |= ranks <= _MIN_CLASS_ROWS
    return rows[is_selected]


class _TrialBuilder:
    """Builds the trials of candidates, and encodes the rows only once per encoding."""

    def __init__(self, problem: Problem, folds: list[_Fold]) -> None:
        self._problem, self._folds = problem, folds
        self._encoded: dict[int, tuple[NDArray, NDArray]] = {}
        """By the identity of an encoding: sorted row indices, and their input codes."""

    def build_trials(self, candidate: Candidate) -> list[_Trial]:
        return [self._build_trial(candidate, fold) for fold in self._folds]

    def _build_trial(self, candidate: Candidate, fold: _Fold) -> _Trial:
        problem = self._problem
        encoding = fold.scaling_problem.profile.get_encoding(candidate.ramps)
        candidate = candidate.with_encoding(encoding)
        if id(encoding) not in self._encoded:
            rows = np.union1d(fold.train_rows, fold.validation_rows)
            self._encoded[id(encoding)] = (
                rows,
                problem.encode_rows(candidate.parameters, encoding, rows),
            )
        rows, inputs = self._encoded[id(encoding)]
        # A trial has fewer rows, and keeps the number of epochs rather than of samples.
        stage_samples = candidate.parameters.stage_samples
        row_count = len(fold.train_rows) + len(fold.validation_rows)
        row_fraction = row_count / problem.labelled_count * (1 - 1 / _FOLD_COUNT)
        sample_fraction = min(1, max(row_fraction, 1000 / stage_samples))
        return _Trial(
            candidate.with_stage_samples(math.ceil(stage_samples * sample_fraction)),
            inputs[np.searchsorted(rows, fold.train_rows)],
            problem.target_values[fold.train_rows],
            inputs[np.searchsorted(rows, fold.validation_rows)],
        )


def _run_trials(trials: list[_Trial], shuffle: Shuffle, label: str | None = None) -> Validation:
    """Train each trial, and return the concatenated outputs for their validation rows."""
    predicted, votes = [], []
    sample_count = sum(
        trial.candidate.trial_start_count * trial.candidate.parameters.schedule_samples
        for trial in trials
    )
    with create_progress_bar(label, sample_count, "sample") as bar:
        for fold_index, trial in enumerate(trials):
            model = _train_trial(trial, shuffle, fold_index, bar.update)
            inputs = trial.validation_inputs
            trace = model.learner.stream(inputs, np.zeros(len(inputs), int), learn=False)
            predicted.append(model.decode_values(trace.predictions))
            votes.append(trace.votes / model.parameters.full_vote)
    return Validation(np.concatenate(predicted), np.concatenate(votes))


def _train_trial(
    trial: _Trial, shuffle: Shuffle, fold_index: int, report_samples: Callable[[int], object]
) -> Model:
    """Train the candidate for its schedule from each start, and return the best model."""
    candidate, inputs, values, _ = trial
    target, sample_count = candidate.encoding.target, candidate.parameters.schedule_samples
    targets, models = target.encode(candidate.parameters, values), []
    for start in range(1, candidate.trial_start_count + 1):
        model = candidate.create_model(inputs, targets, shuffle, 100 * start + fold_index)
        for offset in range(0, sample_count, model.max_batch_samples):
            batch_samples = min(model.max_batch_samples, sample_count - offset)
            model.learn(inputs, targets, batch_samples)
            report_samples(batch_samples)
        models.append(model)
    if len(models) == 1:
        return models[0]
    compute_score = target.task_type.compute_score
    return max(models, key=lambda model: compute_score(values, model.predict_values(inputs)))
