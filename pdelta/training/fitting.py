"""Training a new model on a table, and resuming the training of an existing one."""

import copy
import math
import operator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdelta.data.table import TableLike
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.base.tasks import Regression
from pdelta.golden.replay.contents import resize_replay
from pdelta.model import Model
from pdelta.model.scoring import Score, score
from pdelta.model.shuffle import Shuffle
from pdelta.support.messages import Message, Option
from pdelta.support.parallel import create_progress_bar
from pdelta.training.class_memory import initialise_class_memory
from pdelta.training.field import select_field_settings
from pdelta.training.model_settings import check_repeated_settings
from pdelta.training.problem import Problem, build_problem
from pdelta.training.search import select_candidate
from pdelta.training.settings import Settings, parse_settings

_CURVE_POINTS = 40
_MAX_STARTS_AFTER_DIVERGENCE = 3
_MIN_STREAMING_STAGE_SAMPLES = 4096
_REPLAY_SETTINGS = ("replay", "replay_depth", "class_memory")


class Curve(NamedTuple):
    """A learning curve: the score of the predictions before each update, by segment."""

    samples: NDArray
    """The cumulative number of training samples at the end of each segment."""
    scores: NDArray


@dataclass(frozen=True)
class Training:
    """The result of `train` or `resume`."""

    model: Model
    training: Score
    """On the training rows."""
    validation: Score | None
    """Of the same settings on the search's validation rows, so it has a small selection bias."""
    curve: Curve
    notes: tuple[str, ...]
    """Notes on how the table was interpreted, and on a poor result."""
    held_out: str | None = None
    """The rows of `validation`: "held-out rows", "later stretches" or "held-out recordings"."""


class _Run(NamedTuple):
    """The result of training from one set of initial weights."""

    model: Model
    curve: Curve
    score: Score


def train(
    table: TableLike,
    target: str | int | None = None,
    *,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
    **settings: object,
) -> Training:
    """Select a learner, and train it on the labelled rows of `table`.

    `target` is a column name or a number from 1; the default is the last column. `settings` are
    listed in docs/training.md.
    """
    problem, notes = build_problem(table, target, Settings.from_dict(settings))
    result = fit_problem(problem, seed=seed, n_jobs=n_jobs, progress=progress)
    return replace(result, notes=(*notes, *result.notes))


def fit_problem(
    problem: Problem, *, seed: int = 0, n_jobs: int | None = None, progress: bool = False
) -> Training:
    """Select a learner and train it. For a streaming problem, it is returned untrained."""
    seed, settings = Shuffle(operator.index(seed)).seed, problem.settings
    selection = select_candidate(problem, seed, n_jobs, progress)
    candidate, validation, held_out, _ = select_field_settings(problem, selection, seed)
    if problem.is_streaming and not settings.samples and "stage_samples" not in settings.overrides:
        stage_samples = max(candidate.parameters.stage_samples, _MIN_STREAMING_STAGE_SAMPLES)
        candidate = candidate.with_stage_samples(stage_samples)
    parameters, rows = candidate.parameters, np.flatnonzero(problem.is_labelled)
    inputs = problem.encode_rows(parameters, candidate.encoding, rows)
    targets = candidate.encoding.target.encode(parameters, problem.target_values[rows])
    samples = parameters.schedule_samples if settings.samples is None else settings.samples

    def run_from_start(start_index: int) -> _Run:
        model = candidate.create_model(inputs, targets, problem.create_shuffle(seed), start_index)
        curve = _train_model(
            model, inputs, targets, 0 if problem.is_streaming else samples, progress
        )
        return _Run(model, curve, problem.scorer.score(rows, model.predict_values(inputs)))

    runs = [run_from_start(0)]
    while settings.samples is None and not problem.is_streaming:
        best_score = max(run.score.score for run in runs)
        has_diverged = validation is not None and _has_diverged(best_score, validation.score)
        start_count = max(candidate.start_count, _MAX_STARTS_AFTER_DIVERGENCE * has_diverged)
        if best_score == 1 or len(runs) >= start_count:
            break
        runs.append(run_from_start(len(runs)))
    model, curve, training = max(runs, key=lambda run: run.score.score)
    if candidate.is_fine_tuned:  # Its schedule ran below the lifelong rate from the start.
        model.state.halvings = model.state.floor_halvings
    initialise_class_memory(model, inputs, targets)

    notes = problem.profile.format_notes()
    if not samples:
        return Training(model, training, None, curve, tuple(notes))
    notes += _compare_with_baselines(validation or training, parameters, problem.target.column)
    return Training(model, training, validation, curve, tuple(notes), held_out)


def _has_diverged(training_score: float, validation_score: float) -> bool:
    """Return whether the training error clearly exceeds the search's validation error.

    From some initial weights, every row leaves the margins of the cores, and updates stop.
    """
    return 1 - training_score > 1.2 * (1 - validation_score) + 0.002


def _compare_with_baselines(
    result: Score, parameters: LearnerParameters, target_column: str
) -> list[str]:
    """Return a note for each baseline that the model does not beat."""
    notes = []
    if result.score <= result.baseline:
        notes.append("the model does no better than a constant prediction")
    elif parameters.horizon and result.previous is not None and result.score <= result.previous:
        notes.append("the forecast does no better than repeating the latest known value")
    is_filter = parameters.front_end.is_sequential and not parameters.horizon
    if is_filter and result.task_type is Regression and (result.previous or 0) > result.score:
        notes.append(
            Message(
                t"{target_column!r} is predicted from the other columns, but its own previous "
                t"value scores higher: for a forecast, add {Option('horizon', 1)}"
            )
        )
    return notes


def resume(
    model: Model,
    table: TableLike,
    samples: int | None = None,
    *,
    target: str | int | None = None,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool = False,
    **settings: object,
) -> Training:
    """Continue training a copy of `model`: by default to the end of its schedule, or for one stage.

    Every argument of `train` may be repeated with the model's own value; `n_jobs` has no effect.
    Only `samples`, `decision_directed` and the settings of replay may differ.
    """
    Settings(samples=samples)
    model = copy.deepcopy(model)
    _, overrides = parse_settings(settings)
    if (decision_directed := overrides.get("decision_directed")) is not None:
        model.parameters = replace(model.parameters, decision_directed=decision_directed)
    had_class_memory = bool(model.parameters.replay and model.parameters.class_memory)
    if changes := {name: overrides[name] for name in _REPLAY_SETTINGS if name in overrides}:
        model.parameters, model.state = resize_replay(model.parameters, model.state, **changes)
    dataset = model.build_dataset(table).select_training_rows()
    check_repeated_settings(model, dataset, settings, target, seed)
    targets, inputs = dataset.targets[dataset.is_labelled], dataset.inputs[dataset.is_labelled]
    if samples is None:
        samples = model.default_resume_samples
    curve = _train_model(model, inputs, targets, samples, progress)
    if model.parameters.decision_directed or not had_class_memory:
        initialise_class_memory(model, inputs, targets)
    return Training(model, score(model, dataset), None, curve, dataset.notes)


def _train_model(
    model: Model, inputs: NDArray, targets: NDArray, samples: int, progress: bool
) -> Curve:
    """Train `model` in place on `samples` draws from these codes."""
    segment_samples = max(1, min(math.ceil(samples / _CURVE_POINTS), model.max_batch_samples))
    # Each call of the learner copies the entire table, so a batch spans several segments.
    batch_samples = segment_samples * max(1, model.max_batch_samples // segment_samples)
    initial_samples, segment_ends, segment_scores = model.shuffle.drawn, [], []
    with create_progress_bar("training" if progress else None, samples, "sample") as bar:
        for offset in range(0, samples, batch_samples):
            rows, predictions = model.learn(inputs, targets, min(batch_samples, samples - offset))
            sample_scores = model.parameters.task.score_samples(predictions, targets[rows])
            for start in range(0, len(rows), segment_samples):
                end = min(start + segment_samples, len(rows))
                segment_ends.append(initial_samples + offset + end)
                segment_scores.append(sample_scores[start:end].mean())
            bar.update(len(rows))
    return Curve(np.array(segment_ends, int), np.array(segment_scores))
