"""The two experiments of Vlachos's paper: the maximum of three numbers, and XOR (docs/paper.md)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdelta.golden.base.tasks import Regression
from pdelta.golden.local.floating import Backpropagation, FloatNetwork, random_weights
from pdelta.support.parallel import create_progress_bar

LEARNING_RATE = 2.0**-5
CONVERGENCE_R2 = 0.9
"""A run has converged if it ends with at least this R². All four XOR outputs are then correct."""
MAX_REPETITIONS = 1000
MAX_SAMPLES = 1_000_000
_TARGET_AMPLITUDE = 0.8
"""Targets of 0 and 1 are mapped to ∓ this value, since tanh never reaches ±1."""
_CURVE_POINTS = 40

type Rows = tuple[NDArray, NDArray]


class Network(NamedTuple):
    rule: str
    """"linear", "half", or "global" for backpropagation."""
    sizes: tuple[int, ...]

    def __str__(self) -> str:
        """Return the network's name in the paper."""
        prefix = {"global": "G(", "linear": "L(LC,", "half": "L(1/2,"}[self.rule]
        return f"{prefix}{','.join(map(str, self.sizes))})"


class Experiment(NamedTuple):
    title: str
    generate_rows: Callable[[np.random.Generator, int], Rows]
    samples: int
    networks: tuple[Network, ...]


def _generate_maximum_rows(rng: np.random.Generator, count: int) -> Rows:
    inputs = rng.random((count, 3))
    return inputs, inputs.max(axis=1)


def _generate_xor_rows(_rng: np.random.Generator, _count: int) -> Rows:
    return np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])


EXPERIMENTS = {
    "maximum": Experiment(
        "Maximum of three",
        _generate_maximum_rows,
        40_000,
        (
            Network("global", (3, 6, 1)),
            Network("linear", (3, 4, 2, 1)),
            Network("linear", (3, 2, 3, 2, 1)),
        ),
    ),
    "xor": Experiment(
        "XOR",
        _generate_xor_rows,
        4_000,
        (
            Network("global", (2, 4, 1)),
            Network("half", (2, 2, 2, 1)),
            Network("linear", (2, 2, 2, 1)),
        ),
    ),
}


@dataclass(frozen=True)
class Runs:
    """One network, trained from each seed."""

    samples: NDArray
    """Training samples seen at each point of the curves."""
    errors: NDArray
    """By point and seed: the mean squared error on the test rows, for outputs from 0 to 1."""
    scores: NDArray
    """By point and seed: R² on the test rows."""
    variance: float
    """The variance of the test targets, which is the error of predicting their mean."""

    @property
    def r2(self) -> NDArray:
        """The final R² of each seed."""
        return self.scores[-1]

    @property
    def converged(self) -> NDArray:
        return self.r2 >= CONVERGENCE_R2

    @property
    def samples_to_converge(self) -> int | None:
        """The median, over the runs that converge, of the first point that meets the criterion."""
        if not self.converged.any():
            return None
        has_converged = self.scores[:, self.converged] >= CONVERGENCE_R2
        return int(np.median(self.samples[has_converged.argmax(axis=0)]))


def train_network(
    experiment: Experiment, network: Network, seeds: range, samples: int | None = None
) -> Runs:
    """Train all seeds as one batch. A seed determines the initial weights and the row order."""
    rng = np.random.default_rng(0)
    (inputs, targets), (test_inputs, test_targets) = (
        experiment.generate_rows(rng, 10_000),
        experiment.generate_rows(rng, 1000),
    )
    generators = [np.random.default_rng([1, seed]) for seed in seeds]
    initial_weights = [random_weights(network.sizes, rng) for rng in generators]
    weights = [np.stack(layer) for layer in zip(*initial_weights, strict=True)]
    learner = (
        Backpropagation(weights)
        if network.rule == "global"
        else FloatNetwork(weights, network.rule)
    )
    sample_count = experiment.samples if samples is None else samples
    points = np.unique(np.linspace(0, sample_count, _CURVE_POINTS + 1, dtype=int))
    errors, scores = [], []
    for count in np.diff(points, prepend=0):
        order = np.column_stack([rng.integers(len(inputs), size=count) for rng in generators])
        learner.train(
            2 * inputs - 1, _TARGET_AMPLITUDE * (2 * targets - 1), order, rate=LEARNING_RATE
        )
        predictions = (learner.predict(2 * test_inputs - 1)[..., 0] / _TARGET_AMPLITUDE + 1) / 2
        errors.append(((predictions - test_targets[:, None]) ** 2).mean(axis=0))
        scores.append([Regression.compute_score(test_targets, column) for column in predictions.T])
    return Runs(points, np.array(errors), np.array(scores), float(test_targets.var()))


@dataclass(frozen=True)
class ExperimentResults:
    runs: dict[str, dict[Network, Runs]]
    """By experiment: the paper's networks, and backpropagation on each of their shapes."""
    seeds: range

    def _get_comparisons(self, experiment: str) -> list[tuple[Network, Runs, Runs]]:
        """Return each of the paper's networks, its runs, and its backpropagation baseline."""
        runs = self.runs[experiment]
        return [
            (n, runs[n], runs[n._replace(rule="global")]) for n in EXPERIMENTS[experiment].networks
        ]

    def to_dict(self) -> dict[str, object]:
        """Return the JSON report: metrics by experiment and network name, and the settings."""
        return {
            experiment: {
                str(network): {
                    "converged": float(runs.converged.mean()),
                    "converged_by_backpropagation": float(baseline.converged.mean()),
                    "samples_to_converge": runs.samples_to_converge,
                    "r2": runs.r2.tolist(),
                    "samples": runs.samples.tolist(),
                    "median_error": np.median(runs.errors, axis=1).tolist(),
                }
                for network, runs, baseline in self._get_comparisons(experiment)
            }
            for experiment in self.runs
        } | {
            "seeds": len(self.seeds),
            "criterion_r2": CONVERGENCE_R2,
            "learning_rate": LEARNING_RATE,
        }

    def __str__(self) -> str:
        def format_converged(runs: Runs) -> str:
            return f"{runs.converged.sum()} of {len(self.seeds)}"

        format_row = "{:18}{:>11}{:>15}{:>11}{:>7}{:>7}{:>13}".format
        lines = [f"A run has converged if it ends with R² ≥ {CONVERGENCE_R2}."]
        for experiment in self.runs:
            headers = "converged", "after samples", "median R²", "worst", "best", "by backprop"
            lines += ["", format_row(EXPERIMENTS[experiment].title, *headers)]
            for network, runs, baseline in self._get_comparisons(experiment):
                sample_count = runs.samples_to_converge
                quantiles = (f"{r2:.3f}" for r2 in np.quantile(runs.r2, [0.5, 0, 1]))
                samples_text = "-" if sample_count is None else f"{sample_count:,}"
                lines.append(
                    format_row(
                        str(network),
                        format_converged(runs),
                        samples_text,
                        *quantiles,
                        format_converged(baseline),
                    )
                )
        return "\n".join(lines)


def reproduce(
    *, repetitions: int = 20, seed: int = 0, samples: int | None = None, progress: bool = False
) -> ExperimentResults:
    """Train every network from `repetitions` seeds. `samples` overrides the default count."""
    for name, value, low, high in (
        ("repetitions", repetitions, 1, MAX_REPETITIONS),
        ("seed", seed, 0, 2**32 - 1),
        ("samples", 1 if samples is None else samples, 1, MAX_SAMPLES),
    ):
        if not low <= value <= high:
            raise ValueError(f"{name} must be from {low} to {high}, not {value}")
    jobs = dict.fromkeys(
        (name, variant)
        for name, experiment in EXPERIMENTS.items()
        for network in experiment.networks
        for variant in (network, network._replace(rule="global"))
    )
    result = ExperimentResults({name: {} for name in EXPERIMENTS}, range(seed, seed + repetitions))
    with create_progress_bar("local rule" if progress else None, len(jobs), "network") as bar:
        for name, network in jobs:
            result.runs[name][network] = train_network(
                EXPERIMENTS[name], network, result.seeds, samples
            )
            bar.update()
    return result
