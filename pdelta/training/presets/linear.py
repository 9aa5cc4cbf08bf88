"""A linear classifier, from whose hyperplanes a learner can start (docs/training.md)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pdelta.golden.base.parameters import LearnerParameters

_MAX_ROWS = 20_000
_MAX_ITERATIONS = 250
_LOGIT_TOLERANCE = 0.002
"""The fit ends when an iteration changes the logits by less than this, as a root mean square."""
_FULL_PENALTY_FEATURES = 16
"""Fewer inputs overfit less, and get a proportionally smaller penalty."""
_THRESHOLD_PENALTY = 1e-3
"""Keeps the threshold of a class without rows finite."""


def append_constant_input(parameters: LearnerParameters, inputs: NDArray) -> NDArray:
    """Return the real values z of the input codes `inputs`, with the constant −1 last."""
    return np.column_stack([inputs / 2**parameters.input_fraction, np.full(len(inputs), -1.0)])


def compensate_truncation(parameters: LearnerParameters, weights: NDArray) -> NDArray:
    """Add the mean of the bits below `product_bits`, whose loss biases a sum of similar inputs."""
    truncated_bits = parameters.weight_bits - parameters.product_bits
    return weights + (2**truncated_bits - 1) / 2 ** (parameters.weight_fraction + 1)


@dataclass(frozen=True)
class LinearClassifier:
    """A multinomial logistic regression, with the rows that it was fitted to."""

    weights: NDArray
    """One row per class, with the threshold last. Its product with z is the class's logit."""
    inputs: NDArray
    """z for each row."""

    @classmethod
    def fit(cls, parameters: LearnerParameters, inputs: NDArray, targets: NDArray) -> Self:
        """Minimise the log loss plus the squared weights of standardised inputs, halved.

        This is Nesterov's method under Böhning's bound on the Hessian, so that correlated inputs
        do not slow it. It needs only numpy: importing an optimiser takes longer than the fit.
        """
        rows = np.random.default_rng(0).permutation(len(targets))[:_MAX_ROWS]
        z = append_constant_input(parameters, inputs[rows])
        indicators = np.arange(parameters.classes)[:, None] == targets[rows]
        variance = max(z[:, :-1].var(axis=0).mean(), _THRESHOLD_PENALTY)
        penalty = variance * min(1, parameters.features / _FULL_PENALTY_FEATURES)
        penalties = np.append(np.full(parameters.features, penalty), _THRESHOLD_PENALTY)
        gram = z.T @ z
        preconditioner = np.linalg.inv(gram / 2 + np.diag(penalties))
        weights = lookahead = np.zeros((parameters.classes, parameters.inputs))
        for iteration in range(_MAX_ITERATIONS):
            gradient = (_compute_softmax(lookahead @ z.T) - indicators) @ z + penalties * lookahead
            change = lookahead - gradient @ preconditioner - weights
            weights = weights + change
            lookahead = weights + change * iteration / (iteration + 3)
            if np.sum(change @ gram * change) < indicators.size * _LOGIT_TOLERANCE**2:
                break
        return cls(weights, z)

    @cached_property
    def _logits(self) -> NDArray:
        return self.weights @ self.inputs.T

    def rank_competitors(self) -> NDArray:
        """Return the other classes for each class, by decreasing overlap with it."""
        probabilities = _compute_softmax(self._logits)
        overlaps = probabilities @ probabilities.T
        np.fill_diagonal(overlaps, -1)
        return np.argsort(-overlaps, axis=1, kind="stable")[:, :-1]

    def centre_weights(self) -> tuple[NDArray, NDArray]:
        """Return equivalent weights whose logits are near 0 where two classes meet.

        Also return the logits at which they meet, for the half of the rows nearest to a boundary.
        """
        second, first = np.sort(self._logits, axis=0)[-2:]
        levels, gaps = (first + second) / 2, first - second
        common = np.linalg.lstsq(self.inputs, levels, rcond=1e-6)[0]
        return self.weights - common, (levels - self.inputs @ common)[gaps <= np.median(gaps)]


def _compute_softmax(logits: NDArray) -> NDArray:
    """`logits` has one row per class."""
    exponentials = np.exp(logits - logits.max(axis=0))
    return exponentials / exponentials.sum(axis=0)
