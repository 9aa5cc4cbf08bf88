"""The candidates of the multi-layer learner: a random start, and a linear one."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pdelta.golden.local.parameters import LocalParameters
from pdelta.training.presets.base import Candidate
from pdelta.training.presets.linear import LinearClassifier, compensate_truncation

_MAX_SCALE_ROWS = 2000
"""The sample size for estimating the magnitude of the inputs."""
_MAX_INITIAL_WEIGHT = 3.5
_LOGIT_GAIN = 0.3
"""The argument of tanh per logit, where `_MAX_INITIAL_WEIGHT` allows."""
_MIN_GAP = 1e-9


@dataclass(frozen=True)
class LocalCandidate(Candidate[LocalParameters]):
    initial_spread: float

    @property
    def start_count(self) -> int:
        """Small networks are the most prone to local minima, and the cheapest to restart."""
        return self._count_affordable_starts(6e8, 8)

    def _initialise(
        self, inputs: NDArray, targets: NDArray, rng: np.random.Generator
    ) -> tuple[LocalParameters, NDArray]:
        """Draw random directions, scaled for dot products near `initial_spread`, then near 1."""
        parameters, spread = self.parameters, self.initial_spread
        sample = inputs[:: len(inputs) // _MAX_SCALE_ROWS + 1] / 2**parameters.input_fraction
        first_norm = min(spread / math.sqrt(max(np.mean(sample**2), 0.02)), _MAX_INITIAL_WEIGHT)
        scales = [(first_norm, 0.8 * spread), *[(1.0, 0.4)] * len(parameters.layers)]
        scales[-1] = 0.5, 0.0
        layers = []
        for shape, (norm, threshold_scale) in zip(parameters.shapes, scales, strict=True):
            weights = rng.normal(size=shape)
            weights[:, :-1] *= norm / np.linalg.norm(weights[:, :-1], axis=1, keepdims=True)
            weights[:, -1] *= threshold_scale
            layers.append(weights.ravel())
        return parameters, np.concatenate(layers)


def count_linear_neurons(class_count: int) -> int:
    """Return the number of pairs of classes."""
    return math.comb(class_count, 2)


@dataclass(frozen=True)
class LinearLocalCandidate(Candidate[LocalParameters]):
    """Starts as a linear classifier, with no hidden layer or one of `count_linear_neurons` or more.

    A hidden neuron compares the logits of two classes, and an output sums its class's comparisons.
    Any further hidden neurons start at random, with no effect on the outputs.
    """

    uses_targets = True

    def _initialise(
        self, inputs: NDArray, targets: NDArray, rng: np.random.Generator
    ) -> tuple[LocalParameters, NDArray]:
        parameters = self.parameters
        classifier = LinearClassifier.fit(parameters, inputs, targets)
        if parameters.layers:
            # One gain for all neurons preserves the classes; a gain for each trains better.
            gain_axis = None if self.is_fine_tuned else 1
            hidden, output = _build_pairwise_layers(
                classifier, parameters.layers[0], gain_axis, rng
            )
        else:
            hidden, output = (
                np.empty(0),
                _scale_weights(classifier.centre_weights()[0], _LOGIT_GAIN),
            )
        weights = np.append(hidden, output[-parameters.outputs :])
        return parameters, compensate_truncation(parameters, weights)


def _build_pairwise_layers(
    classifier: LinearClassifier, neuron_count: int, gain_axis: int | None, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """Return the hidden layer's weights, and those of one output per class."""
    class_count, input_count = classifier.weights.shape
    first, second = np.tril_indices(class_count, -1)
    pairs, class_weights = np.arange(len(first)), classifier.weights
    hidden = rng.normal(size=(neuron_count, input_count)) / math.sqrt(input_count)
    hidden[pairs] = _scale_weights(
        class_weights[first] - class_weights[second], _LOGIT_GAIN, gain_axis
    )
    output = np.zeros((class_count, neuron_count + 1))
    output[first, pairs], output[second, pairs] = 1, -1
    # On average, the two highest outputs then have arguments of ±½.
    sums = np.tanh(classifier.inputs @ hidden.T) @ output[:, :-1].T
    runner_up, winner = np.sort(sums, axis=1)[:, -2:].mean(axis=0)
    output[:, -1] = (winner + runner_up) / 2
    return hidden, _scale_weights(output, 1 / max(winner - runner_up, _MIN_GAP))


def _scale_weights(weights: NDArray, gain: float, axis: int | None = None) -> NDArray:
    """Multiply by `gain`, or by less where a weight along `axis` would exceed the maximum."""
    magnitudes = abs(weights).max(axis=axis, keepdims=True)
    return weights / np.maximum(1 / gain, magnitudes / _MAX_INITIAL_WEIGHT)
