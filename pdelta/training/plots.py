"""The plots of training and of a stream's evaluation."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.typing import RcKeyType

from pdelta.encoding import Target
from pdelta.golden.base.integers import ceil_div
from pdelta.golden.base.tasks import Classification, Regression, Task
from pdelta.model.scoring import Score
from pdelta.support.files import PathLike, open_atomically
from pdelta.support.outputs import PLOT_METADATA
from pdelta.training.fitting import Curve
from pdelta.training.stream_evaluation import StreamEvaluation

FORMATS = ("png", "svg", "pdf")
_MAX_POINTS = 5000
_MAX_LABELLED_CLASSES = 30
_MAX_STREAM_SEGMENTS, _MIN_SEGMENT_ROWS = 50, 100
_LITERAL_TEXT: dict[RcKeyType, bool] = {"text.parse_math": False, "text.usetex": False}
"""Column and class names must not be parsed as mathtext."""


def get_plot_format(path: PathLike) -> str:
    """Return the one of `FORMATS` that the suffix of `path` selects."""
    if (suffix := Path(path).suffix[1:].lower()) not in FORMATS:
        raise ValueError(f"a plot's path must end in .png, .svg or .pdf, not {path}")
    return suffix


def save_figure(figure: Figure, path: PathLike) -> None:
    with open_atomically(path) as file:
        figure.savefig(file, format=get_plot_format(path), dpi=120, metadata=PLOT_METADATA)


def save_training_plot(
    path: PathLike, target: Target, curves: Sequence[Curve], score: Score, rows_label: str
) -> None:
    """Write both panels. `rows_label` describes the rows of `score`, for the title."""
    with rc_context(_LITERAL_TEXT):
        figure = Figure(figsize=(11, 4.6), layout="constrained")
        left, right = figure.subplots(1, 2)
        _draw_curves(left, curves, score)
        _ERROR_PANELS[score.task_type](right, target, score)
        right.set_title(f"{target.column[:40]}: {score.brief} on {rows_label}")
        save_figure(figure, path)


def save_stream_plot(path: PathLike, evaluation: StreamEvaluation) -> None:
    """Write the scores of the online learner, the frozen model and both baselines, by segment."""
    online, task_type = evaluation.online, evaluation.online.task_type
    actual, previous = online.actual, evaluation.previous_values
    constant = task_type.find_best_constant(actual)
    curves = {
        "learning online": (online.predicted, "C0-"),
        "frozen model": (evaluation.frozen.predicted, "C3-"),
        task_type.previous_label: (np.where(np.isnan(previous), constant, previous), "C1:"),
        task_type.baseline_label: (np.full(len(actual), constant), "C7--"),
    }
    segment_count = np.clip(len(actual) // _MIN_SEGMENT_ROWS, 1, _MAX_STREAM_SEGMENTS)
    segments = np.array_split(np.arange(len(actual)), segment_count)
    segment_ends = [evaluation.warmup + rows[-1] + 1 for rows in segments]
    with rc_context(_LITERAL_TEXT):
        figure = Figure(figsize=(11, 4.6), layout="constrained")
        axes = figure.subplots()
        for label, (predicted, style) in curves.items():
            row_scores = task_type.score_values(actual, predicted)
            scores = [row_scores[rows].mean() for rows in segments]
            overall = online.format_value(row_scores.mean())
            axes.plot(segment_ends, scores, style, marker=".", label=f"{label}: {overall}")
        title = f"{evaluation.target.column[:40]}: each row is predicted before it is learned"
        axes.set(title=title, xlabel="rows", ylabel=task_type.metric_label)
        axes.set_ylim(bottom=max(axes.get_ylim()[0], -0.5), top=1.01)
        figure.legend(loc="outside lower center", ncols=len(curves))
        save_figure(figure, path)


def _draw_curves(axes: Axes, curves: Sequence[Curve], score: Score) -> None:
    for index, curve in enumerate(curves):
        axes.plot(*curve, color="C0", alpha=0.8, label=None if index else "before each update")
    axes.axhline(score.baseline, color="grey", linestyle="--", label="constant prediction")
    if score.previous is not None:
        axes.axhline(
            score.previous, color="C1", linestyle=":", label=score.task_type.previous_label
        )
    y_label = f"{score.task_type.metric_label} on training rows"
    axes.set(title="Learning curve", xlabel="training samples", ylabel=y_label)
    axes.set_ylim(bottom=max(axes.get_ylim()[0], -0.5), top=1.01)
    axes.legend(loc="center right")


def _draw_confusion_matrix(axes: Axes, target: Target, score: Score) -> None:
    class_count, is_known = len(target.classes), score.actual >= 0
    counts = np.zeros((class_count, class_count), int)
    np.add.at(counts, (score.actual[is_known].astype(int), score.predicted[is_known]), 1)
    fractions = counts / counts.sum(axis=1, keepdims=True).clip(1)
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="predicted", ylabel="true")
    if class_count <= _MAX_LABELLED_CLASSES:
        names = [str(label)[:24] for label in target.classes]
        axes.set_xticks(range(class_count), names, rotation=45, ha="right")
        axes.set_yticks(range(class_count), names)
        style = {"ha": "center", "va": "center", "fontsize": min(10, 90 / class_count)}
        for row, column in np.argwhere(counts):
            colour = "white" if fractions[row, column] > 0.5 else "black"
            axes.text(column, row, str(counts[row, column]), style, color=colour)


def _draw_scatter(axes: Axes, target: Target, score: Score) -> None:
    stride = ceil_div(len(score.actual), _MAX_POINTS)
    axes.scatter(score.actual[::stride], score.predicted[::stride], s=8, alpha=0.5, linewidths=0)
    axes.axline((target.offset, target.offset), slope=1, color="grey", linestyle="--")
    axes.set(xlabel="true", ylabel="predicted")


_ERROR_PANELS: dict[type[Task], Callable[[Axes, Target, Score], None]] = {
    Classification: _draw_confusion_matrix,
    Regression: _draw_scatter,
}
