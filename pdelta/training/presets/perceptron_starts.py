"""The candidates of the parallel perceptron: a random start, and a linear one."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pdelta.golden.base.integers import ceil_div
from pdelta.golden.parameters import Parameters
from pdelta.training.presets.base import Candidate
from pdelta.training.presets.linear import LinearClassifier, compensate_truncation

_BINARY_LOGIT_RANGE = 2.0
"""With two classes, the cores' thresholds are evenly spaced within this many logits of 0."""
_LEVEL_CORE_SURPLUS = 3
"""A committee's one-versus-rest cores outnumber its pairwise ones by this many, so that the vote
of a runner-up can reach −ρ.
"""
_MARGIN_LOGITS = 2.0
_MIN_MARGIN, _MAX_MARGIN = 2.0**-7, 0.5
_MIN_NORM = 1e-9


@dataclass(frozen=True)
class PerceptronCandidate(Candidate[Parameters]):
    needs_restarts: bool = False
    """From most starts, a small committee collapses to one hyperplane or stops updating."""

    @property
    def start_count(self) -> int:
        return self._count_affordable_starts(1.5e10, 32) if self.needs_restarts else 1

    @property
    def trial_start_count(self) -> int:
        return ceil_div(self.start_count, 3)

    def _initialise(
        self, inputs: NDArray, targets: NDArray, rng: np.random.Generator
    ) -> tuple[Parameters, NDArray]:
        """Give each hyperplane a random normal, and place it near a random row."""
        parameters, core_count = self.parameters, self.parameters.total_cores
        weights = rng.normal(size=(core_count, parameters.inputs))
        points = inputs[rng.integers(len(inputs), size=core_count)] / 2**parameters.input_fraction
        # The random offset keeps the cores distinct even if all rows are equal.
        weights[:, -1] = (weights[:, :-1] * points).sum(axis=1) + weights[:, -1] / 10
        if parameters.committees > 1:  # One-versus-rest: most rows are negative, like the origin.
            weights *= np.where(weights[:, -1:] < 0, -1, 1)
        return parameters, weights / np.linalg.norm(weights, axis=1, keepdims=True)


def count_linear_cores(class_count: int) -> int:
    """Return the committee size with a pairwise core for each competitor."""
    return max(7, 2 * (class_count - 1) + _LEVEL_CORE_SURPLUS)


@dataclass(frozen=True)
class LinearPerceptronCandidate(Candidate[Parameters]):
    """Starts as a linear classifier. With `count_linear_cores` cores, it predicts the same classes.

    A committee has one core per competitor, which tests whether its class has the higher logit. The
    winner passes all such tests, so votes cannot tie. The other cores compare the class's logit
    with levels that all committees share, which keeps that order, and grades the vote.
    """

    derives_margin: bool = True
    """Whether the margin follows the fit, in place of the one in `parameters`."""

    uses_targets = True

    def _initialise(
        self, inputs: NDArray, targets: NDArray, rng: np.random.Generator
    ) -> tuple[Parameters, NDArray]:
        parameters = self.parameters
        classifier = LinearClassifier.fit(parameters, inputs, targets)
        build_cores = _build_binary_cores if parameters.committees == 1 else _build_multiclass_cores
        weights = build_cores(classifier, parameters.cores)
        norms = np.linalg.norm(weights, axis=1, keepdims=True).clip(_MIN_NORM)
        if self.derives_margin:
            margin = np.clip(_MARGIN_LOGITS / np.median(norms), _MIN_MARGIN, _MAX_MARGIN)
            parameters = replace(parameters, margin=round(float(margin), 3))
        return parameters, compensate_truncation(parameters, weights / norms)


def _build_binary_cores(classifier: LinearClassifier, core_count: int) -> NDArray:
    weights = np.tile(classifier.weights[1] - classifier.weights[0], (core_count, 1))
    spacing = 2 * _BINARY_LOGIT_RANGE / max(1, core_count - 1)
    weights[:, -1] += spacing * (np.arange(core_count) - (core_count - 1) / 2)
    return weights


def _build_multiclass_cores(classifier: LinearClassifier, core_count: int) -> NDArray:
    """A smaller committee has pairwise cores only for its nearest competitors."""
    competitors = classifier.rank_competitors()[:, : max(0, core_count - _LEVEL_CORE_SURPLUS) // 2]
    weights, levels = classifier.centre_weights()
    level_count = core_count - competitors.shape[1]
    level_cores = np.repeat(weights[:, None], level_count, axis=1)
    level_cores[..., -1] += np.quantile(levels, (np.arange(level_count) + 0.5) / level_count)
    cores = np.concatenate([weights[:, None] - weights[competitors], level_cores], axis=1)
    return cores.reshape(-1, weights.shape[1])
