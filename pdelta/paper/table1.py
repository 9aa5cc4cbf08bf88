"""Table 1 of the paper: repeated cross-validation on its eight data sets."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from pdelta.paper import datasets, published
from pdelta.paper.estimators import PaperClassifier
from pdelta.paper.method import Method
from pdelta.support.files import PathLike
from pdelta.support.parallel import run_jobs
from pdelta.training.estimators import PDeltaClassifier

MAX_REPETITIONS = 1000


class Classifier(Protocol):
    def fit(self, inputs: NDArray, targets: NDArray, /) -> Self: ...
    def predict(self, inputs: NDArray, /) -> NDArray: ...


def _create_mlp(seed: int) -> Classifier:
    network = MLPClassifier((3,), "logistic", solver="lbfgs", alpha=0.1, random_state=seed)
    return make_pipeline(MinMaxScaler((-1, 1)), network)


def _create_tree(seed: int) -> Classifier:
    return DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2, random_state=seed)


def _create_svm(_: int) -> Classifier:
    return make_pipeline(MinMaxScaler(), SVC(kernel="poly", degree=2, gamma=1))


COLUMNS: dict[str, Callable[[int], Classifier]] = {
    "paper_mode": partial(PaperClassifier, Method()),
    "literal": partial(PaperClassifier, Method(update="sum", scaling="none", keep="last")),
    "madaline": partial(PaperClassifier, Method(rule="madaline", update="online")),
    "mlp": _create_mlp,
    "tree": _create_tree,
    "svm": _create_svm,
    "default": lambda _: PDeltaClassifier(),
    "summed": partial(PaperClassifier, Method(update="sum", keep="last")),
    "averaged": partial(PaperClassifier, Method(update="mean")),
    "online": partial(PaperClassifier, Method(update="online")),
    "last": partial(PaperClassifier, Method(keep="last")),
    "implicit": partial(PaperClassifier, Method(normalisation="implicit")),
    "automatic": partial(PaperClassifier, Method(schedule="adaptive", automatic_margin=True)),
    "option1": partial(PaperClassifier, Method(rule="option1")),
    "option2": partial(PaperClassifier, Method(rule="option2")),
}
"""Per column of the table: a function that creates an estimator from a seed."""
DEFAULT_COLUMNS = tuple(COLUMNS)[:7]


@dataclass(frozen=True)
class Table1:
    accuracies: dict[str, dict[str, NDArray]]
    """By column and data set: the validation accuracy of each repetition."""
    baselines: dict[str, float]
    """The frequency of each data set's majority class."""
    folds: int
    repetitions: int

    def _get_scores_with_mean(self, column: str) -> dict[str, NDArray]:
        scores = self.accuracies[column]
        return scores | {"mean": np.mean(list(scores.values()), axis=0)}

    def _compute_standard_error(self, scores: NDArray) -> float | None:
        return float(scores.std(ddof=1) / self.repetitions**0.5) if self.repetitions > 1 else None

    def to_dict(self) -> dict[str, object]:
        """Return the JSON report: accuracies by column and data set, and summary statistics."""

        def summarise(statistic: Callable[[NDArray], float | None]) -> dict[str, object]:
            return {c: {n: statistic(s) for n, s in v.items()} for c, v in self.accuracies.items()}

        return summarise(lambda scores: float(scores.mean())) | {
            "means": {
                c: float(self._get_scores_with_mean(c)["mean"].mean()) for c in self.accuracies
            },
            "standard_errors": summarise(self._compute_standard_error),
            "baseline": self.baselines,
            "published": published.ACCURACIES,
            "published_standard_errors": published.STANDARD_ERRORS,
            "folds": self.folds,
            "repetitions": self.repetitions,
        }

    def __str__(self) -> str:
        names = list(self.baselines)

        def format_row(title: str, statistics: Iterable[tuple[float, float | None]]) -> str:
            cells = (
                f"{100 * value:6.2f}" + (" " * 5 if error is None else f"±{100 * error:4.2f}")
                for value, error in statistics
            )
            return f"{title:11}{' '.join(cells)}".rstrip()

        def format_reference_row(
            title: str, values: dict[str, float], errors: dict[str, float]
        ) -> str:
            mean = float(np.mean([values[name] for name in names]))
            return format_row(title, [*((values[n], errors.get(n)) for n in names), (mean, None)])

        lines = [
            f"Accuracy in percent ± standard error, {self.repetitions} × {self.folds}-fold "
            "cross-validation",
            f"{'':11}{''.join(f'{name:>6}      ' for name in [*names, 'mean'])}".rstrip(),
        ]
        for column in self.accuracies:
            scores = self._get_scores_with_mean(column).values()
            lines.append(
                format_row(column, ((s.mean(), self._compute_standard_error(s)) for s in scores))
            )
            if column in published.ACCURACIES:
                statistics = published.ACCURACIES[column], published.STANDARD_ERRORS[column]
                lines.append(format_reference_row(" published", *statistics))
        return "\n".join([*lines, format_reference_row("majority", self.baselines, {})])


def reproduce(
    data_directory: PathLike | None = None,
    *,
    columns: Sequence[str] = DEFAULT_COLUMNS,
    sets: Sequence[str] = datasets.NAMES,
    repetitions: int = 10,
    folds: int = 10,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Table1:
    """Score all `columns` on the same stratified folds. By default, download the sets."""
    for kind, requested, choices in (
        ("column", columns, COLUMNS),
        ("data set", sets, datasets.NAMES),
    ):
        if unknown := [name for name in requested or [""] if name not in choices]:
            raise ValueError(f"there is no {kind} {unknown[0]!r}; choose from {', '.join(choices)}")
    if not 1 <= repetitions <= MAX_REPETITIONS:
        raise ValueError(f"repetitions must be from 1 to {MAX_REPETITIONS}, not {repetitions}")
    if not 0 <= seed < 2**32:
        raise ValueError(f"seed must be from 0 to {2**32 - 1}, not {seed}")
    data = {name: datasets.load_dataset(name, data_directory) for name in sets}
    columns = list(dict.fromkeys(columns))

    jobs = []
    for name, (inputs, targets) in data.items():
        if not 2 <= folds <= (max_folds := np.bincount(targets).min()):
            raise ValueError(f"folds must be from 2 to {max_folds} for {name}, not {folds}")
        splitter = RepeatedStratifiedKFold(n_splits=folds, n_repeats=repetitions, random_state=seed)
        for split_index, (_, validation_rows) in enumerate(splitter.split(inputs, targets)):
            jobs.append((columns, inputs, targets, validation_rows, seed + split_index))
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore", ConvergenceWarning)  # The MLP has a fixed iteration limit.
        counts = run_jobs(_count_correct, jobs, n_jobs, "Table 1" if progress else None)

    correct_counts = np.reshape(counts, (len(data), repetitions, folds, len(columns))).sum(axis=2)
    accuracies = {
        column: {
            name: correct_counts[i, :, j] / len(data[name].targets) for i, name in enumerate(data)
        }
        for j, column in enumerate(columns)
    }
    baselines = {name: float(np.bincount(y).max() / len(y)) for name, (_, y) in data.items()}
    return Table1(accuracies, baselines, folds, repetitions)


def _count_correct(
    columns: list[str], inputs: NDArray, targets: NDArray, validation_rows: NDArray, seed: int
) -> list[int]:
    training = np.delete(inputs, validation_rows, axis=0), np.delete(targets, validation_rows)
    fitted = (COLUMNS[column](seed % 2**32).fit(*training) for column in columns)
    return [
        int((model.predict(inputs[validation_rows]) == targets[validation_rows]).sum())
        for model in fitted
    ]
