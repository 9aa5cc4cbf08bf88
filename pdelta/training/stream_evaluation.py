"""Prequential evaluation: train on the first rows, then predict each row before learning it."""

import copy
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from pdelta.data.names import format_names
from pdelta.data.table import TableLike
from pdelta.encoding import Target
from pdelta.golden.base.validation import require_integer
from pdelta.golden.frontend.registry import create_golden_front_end
from pdelta.model import Dataset, Model
from pdelta.model.scoring import Score, Scorer
from pdelta.training.fitting import fit_problem
from pdelta.training.problem import Problem, build_problem
from pdelta.training.settings import Settings
from pdelta.training.splits import Split

_WARMUP_DIVISOR = 10
_MIN_WARMUP_ROWS, _MAX_DEFAULT_WARMUP_ROWS = 2, 2000


@dataclass(frozen=True)
class StreamEvaluation:
    """The result of `evaluate_stream`."""

    model: Model
    """As it was after the warm-up."""
    warmup: int
    """The number of labelled rows that trained `model`."""
    online: Score
    """On the later labelled rows, each predicted before it was learned."""
    frozen: Score
    """Of `model` on the same rows."""
    previous_values: NDArray = field(repr=False, compare=False)
    """For each of these rows, the latest target that was known at the time of its prediction."""
    notes: tuple[str, ...]

    @property
    def target(self) -> Target:
        return self.model.encoding.target

    def to_dict(self) -> dict[str, str | float]:
        counts = {"warmup": self.warmup, "rows": len(self.online.actual)}
        return self.online.to_dict() | {"frozen": self.frozen.score} | counts

    def __str__(self) -> str:
        online, task_type = self.online, self.online.task_type
        scores = {
            "learning online": online.score,
            "frozen model": self.frozen.score,
            task_type.previous_label: online.previous,
            task_type.baseline_label: online.baseline,
        }
        width = max(map(len, scores))
        heading = (
            f"trained on the first {self.warmup:,} rows; {task_type.metric_label} on the other "
            f"{len(online.actual):,}, each predicted before it is learned:"
        )
        lines = [
            f"  {label:{width}}  {online.format_value(score):>6}"
            for label, score in scores.items()
            if score is not None
        ]
        return "\n".join([heading, *lines])


def evaluate_stream(
    table: TableLike,
    target: str | int | None = None,
    *,
    warmup: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
    **settings: object,
) -> StreamEvaluation:
    """Run `train` on the first `warmup` labelled rows, and stream the others as the chip would.

    By default the warm-up is the first tenth, and at most 2,000 rows. Only the task and the list of
    classes depend on later rows.
    """
    problem, notes = build_problem(table, target, Settings.from_dict(settings))
    warmup = _resolve_warmup(warmup, problem.labelled_count)
    is_warmup = np.cumsum(problem.is_labelled) - problem.is_labelled < warmup
    is_streamed = problem.is_labelled & ~is_warmup
    split = Split(is_warmup, is_streamed)
    if untrained := [str(label) for label in problem.find_untrained_classes(split)]:
        notes.append(f"classes that first occur after the warm-up: {format_names(untrained)}")
    training = fit_problem(
        problem.select_rows(is_warmup), seed=seed, n_jobs=n_jobs, progress=progress
    )
    model = training.model
    dataset = Dataset(model.parameters, model.encoding, problem.table, problem.recordings)
    horizon = model.parameters.horizon
    scorer = Scorer(problem.target, problem.target_values, problem.recordings, horizon)
    online_values = _predict_online(copy.deepcopy(model), dataset, problem, is_streamed)
    return StreamEvaluation(
        model,
        warmup,
        scorer.score(is_streamed, online_values),
        scorer.score(is_streamed, model.predict_values(dataset.inputs[is_streamed])),
        scorer.previous_values[is_streamed],
        (*notes, *training.notes, *dataset.notes),
    )


def _resolve_warmup(warmup: int | None, row_count: int) -> int:
    if row_count <= _MIN_WARMUP_ROWS:
        raise ValueError(f"{row_count} labelled rows are too few for a warm-up and a stream")
    if warmup is None:
        return max(_MIN_WARMUP_ROWS, min(row_count // _WARMUP_DIVISOR, _MAX_DEFAULT_WARMUP_ROWS))
    return require_integer("warmup", warmup, _MIN_WARMUP_ROWS, row_count - 1)


def _predict_online(
    model: Model, dataset: Dataset, problem: Problem, is_streamed: NDArray
) -> NDArray:
    """Return the predicted values of the rows `is_streamed`, from which `model` learns in place.

    The front end orders the passes, so a forecast uses no target that is later than its taps.
    """
    front_end = create_golden_front_end(model.parameters.front_end)
    steps, prediction_indices, _ = front_end.schedule_steps(
        dataset.encoded.channels, problem.recordings, dataset.targets, is_streamed
    )
    samples = front_end.process_steps(steps)
    predictions = model.learner.stream(samples.inputs, samples.targets, samples.learn).predictions
    return model.decode_values(predictions[samples.is_reported][prediction_indices[is_streamed]])
