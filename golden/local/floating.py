"""Vlachos's local rule in floating point, and backpropagation as its baseline.

It shares no arithmetic with the fixed-point model, so that each checks the other.

Every neuron is g = tanh. A layer's weights have the shape (neurons, inputs + 1): the last input is
the constant −1. With G = 2(y − ŷ)·g′, a layer updates by Δw = −η·G·x and computes δx = −Gᵀw.
The previous layer's desired output is x + δx under the rule "linear", and x + δx/2 under "half".
The 1/2 rule is thus interpreted as one halving per layer, which equals backpropagation. The linear
case doubles the gradient at each layer towards the input.

Weights may have leading batch axes, which hold independent networks. Every result then has the same
axes after its sample axis.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pdelta.golden.base.validation import check_codes, check_finite, require_finite_matrix

ERROR_FRACTIONS = {"linear": 1.0, "half": 0.5}
"""The fraction of δx that each rule adds to the previous layer's desired output."""

type Seed = int | np.random.Generator


def random_weights(sizes: Sequence[int], seed: Seed = 0) -> list[NDArray]:
    """Return uniform weights of variance 1/(inputs + 1). `sizes` starts with the input count."""
    if len(sizes) < 2 or min(sizes) < 1:
        raise ValueError(f"sizes must be two or more positive numbers, not {tuple(sizes)}")
    rng = np.random.default_rng(seed)
    return [rng.uniform(-1, 1, (n, k + 1)) * np.sqrt(3 / (k + 1)) for k, n in pairwise(sizes)]


def _append_constant(x: NDArray) -> NDArray:
    z = np.empty((*x.shape[:-1], x.shape[-1] + 1))
    z[..., :-1], z[..., -1] = x, -1.0
    return z


def _compute_outputs(weights: NDArray, z: NDArray) -> NDArray:
    return np.tanh((weights @ z[..., None])[..., 0])


def _copy_weights(weights: ArrayLike) -> NDArray:
    matrix = np.array(weights, dtype=float)
    if matrix.ndim < 2 or matrix.shape[-1] < 2 or not matrix.size:
        raise ValueError(f"weights must have the shape (neurons, inputs + 1), not {matrix.shape}")
    check_finite("weights", matrix)
    return matrix


def _check_layer_shapes(weights: Sequence[NDArray]) -> None:
    shapes = [matrix.shape for matrix in weights]
    if not shapes or any(a[:-2] != b[:-2] or a[-2] + 1 != b[-1] for a, b in pairwise(shapes)):
        raise ValueError(
            f"each layer needs one weight per neuron of the previous layer, plus a threshold, "
            f"not the shapes {shapes}"
        )


class FloatLayer:
    """A layer that has no access to its neighbours' weights.

    It applies a sample's update after the forward pass of `delay` later samples. It then computes
    the previous layer's desired output for that sample, from the weights before the update.
    """

    def __init__(self, weights: ArrayLike, rule: str = "linear", delay: int = 0) -> None:
        if rule not in ERROR_FRACTIONS:
            raise ValueError(f"rule must be 'linear' or 'half', not {rule!r}")
        if delay < 0 or delay != int(delay):
            raise ValueError(f"delay must be a non-negative integer, not {delay}")
        self.weights, self.rule, self.delay = _copy_weights(weights), rule, delay
        self._pending_samples: deque[tuple[NDArray, NDArray, float]] = deque()
        self._desired: deque[NDArray] = deque()

    @property
    def pending_count(self) -> int:
        """The number of samples whose update has not been applied."""
        return len(self._pending_samples)

    def forward(self, inputs: NDArray, rate: float) -> NDArray:
        """Return the output for a training sample, and enqueue its update with `rate`."""
        z = _append_constant(inputs)
        y = _compute_outputs(self.weights, z)
        self._pending_samples.append((z, y, rate))
        return y

    def enqueue_desired(self, output: NDArray) -> None:
        """Enqueue the desired output of the oldest sample that has none."""
        self._desired.append(output)

    def apply_update(self, *, early: bool = False) -> NDArray | None:
        """Apply the oldest update if its delay has elapsed, or if `early` is set.

        Return the previous layer's desired output, or `None` if no update was applied.
        """
        if not self._desired or len(self._pending_samples) <= (0 if early else self.delay):
            return None
        z, y, rate = self._pending_samples.popleft()
        g = 2 * (y - self._desired.popleft()) * (1 - y * y)
        desired = z - ERROR_FRACTIONS[self.rule] * (g[..., None, :] @ self.weights)[..., 0, :]
        self.weights -= (rate * g)[..., None] * z[..., None, :]
        return desired[..., :-1]


class _Network(ABC):
    @property
    @abstractmethod
    def weights(self) -> list[NDArray]:
        """One matrix per layer, starting at the input."""

    @abstractmethod
    def train_sample(self, inputs: NDArray, desired: NDArray, rate: float) -> NDArray:
        """Train on one sample. Return the output before the update."""

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of inputs, then of neurons in each layer."""
        return (self.weights[0].shape[-1] - 1, *(matrix.shape[-2] for matrix in self.weights))

    def predict(self, inputs: ArrayLike) -> NDArray:
        """Return the outputs for each row. Pending updates are not applied."""
        x = require_finite_matrix("inputs", inputs, self.sizes[0])
        x = np.expand_dims(x, tuple(range(1, self.weights[0].ndim - 1)))
        for matrix in self.weights:
            x = _compute_outputs(matrix, _append_constant(x))
        return x

    def train(
        self,
        inputs: ArrayLike,
        desired: ArrayLike,
        order: ArrayLike | None = None,
        *,
        rate: ArrayLike,
    ) -> NDArray:
        """Train on the rows in `order` (default: all). Return the output before each update.

        `rate` is η: one number, or one per sample, which a delayed update keeps. For a batch of
        networks, `order` may have one column per network.
        """
        x, targets = (
            require_finite_matrix("inputs", inputs, self.sizes[0]),
            np.asarray(desired, dtype=float),
        )
        targets = require_finite_matrix(
            "desired", targets[:, None] if targets.ndim == 1 else targets, self.sizes[-1]
        )
        if len(targets) != len(x):
            raise ValueError(f"{len(x)} rows need {len(x)} desired outputs, not {len(targets)}")
        rows = np.arange(len(x)) if order is None else np.asarray(order)
        if not rows.ndim:
            raise ValueError(f"order must be an array of row indices, not {order!r}")
        check_codes("order", rows, range(len(x)))
        rates = np.asarray(rate, dtype=float)
        if rates.shape not in ((), (len(rows),)) or not (np.isfinite(rates) & (rates >= 0)).all():
            raise ValueError(f"rate must be 1 or {len(rows)} non-negative numbers, not {rates}")
        outputs = np.empty((len(rows), *self.weights[-1].shape[:-1]))
        for t, eta in enumerate(np.broadcast_to(rates, len(rows)).tolist()):
            outputs[t] = self.train_sample(x[rows[t]], targets[rows[t]], eta)
        return outputs


class FloatNetwork(_Network):
    """A sequence of `FloatLayer`s. `weights` are copied.

    Without `delays` each update is applied immediately, as in the paper. With D₁ > … > D_M ≥ 1,
    layer m applies the update of sample t after the forward pass of sample t + D_m, as the hardware
    does. Every change of topology first applies the pending updates. Layer indices start at 0.
    """

    def __init__(
        self,
        weights: Sequence[ArrayLike],
        rule: str = "linear",
        delays: Sequence[int] | None = None,
    ) -> None:
        if delays is not None and (
            len(delays) != len(weights) or any(a <= b for a, b in pairwise([*delays, 0]))
        ):
            raise ValueError(
                f"delays must be {len(weights)} positive integers that strictly decrease towards "
                f"the output, not {tuple(delays)}"
            )
        self.layers = [
            FloatLayer(matrix, rule, 0 if delays is None else delays[m])
            for m, matrix in enumerate(weights)
        ]
        _check_layer_shapes(self.weights)

    @property
    def weights(self) -> list[NDArray]:
        return [layer.weights for layer in self.layers]

    def train_sample(self, inputs: NDArray, desired: NDArray, rate: float) -> NDArray:
        for layer in self.layers:
            inputs = layer.forward(inputs, rate)
        self.layers[-1].enqueue_desired(desired)
        self._apply_updates(early=False)
        return inputs

    def flush(self) -> None:
        """Apply every pending update."""
        while self.layers[0].pending_count:
            self._apply_updates(early=True)

    def _apply_updates(self, *, early: bool) -> None:
        desired = None
        for layer in reversed(self.layers):
            if desired is not None:
                layer.enqueue_desired(desired)
            desired = layer.apply_update(early=early)

    def add_neuron(self, layer: int, seed: Seed = 0) -> None:
        """Add a random neuron to a hidden layer. Its weights in the next layer start at 0."""
        hidden_layer, next_layer = self._prepare_topology_change(layer)
        (row,) = random_weights((self.sizes[layer], 1), seed)[0]
        hidden_layer.weights = np.insert(
            hidden_layer.weights, hidden_layer.weights.shape[-2], row, axis=-2
        )
        next_layer.weights = np.insert(next_layer.weights, -1, 0.0, axis=-1)

    def remove_neuron(self, layer: int, neuron: int) -> None:
        """Remove a neuron from a hidden layer."""
        hidden_layer, next_layer = self._prepare_topology_change(layer)
        count = self.sizes[layer + 1]
        if count == 1 or neuron not in range(count):
            raise ValueError(f"cannot remove neuron {neuron} of the {count} in layer {layer}")
        hidden_layer.weights = np.delete(hidden_layer.weights, neuron, axis=-2)
        next_layer.weights = np.delete(next_layer.weights, neuron, axis=-1)

    def add_layer(self, below: int) -> None:
        """Insert a layer before the layer `below`. It starts as x → tanh x, near the identity."""
        if below not in range(len(self.layers)):
            raise ValueError(
                f"below must be a layer index from 0 to {len(self.layers) - 1}, not {below}"
            )
        self.flush()
        next_layer, width = self.layers[below], self.sizes[below]
        identity = np.zeros((*next_layer.weights.shape[:-2], 1, 1)) + np.eye(width, width + 1)
        self.layers.insert(below, FloatLayer(identity, next_layer.rule))
        if next_layer.delay:
            for m in range(below, -1, -1):
                self.layers[m].delay = max(self.layers[m].delay, self.layers[m + 1].delay + 1)

    def remove_layer(self, layer: int) -> None:
        """Remove a hidden layer. The next layer absorbs its weights, taking tanh x as x."""
        hidden_layer, next_layer = self._prepare_topology_change(layer)
        merged = next_layer.weights[..., :-1] @ hidden_layer.weights
        merged[..., -1] += next_layer.weights[..., -1]
        next_layer.weights = merged
        del self.layers[layer]

    def _prepare_topology_change(self, layer: int) -> tuple[FloatLayer, FloatLayer]:
        if layer not in range(len(self.layers) - 1):
            raise ValueError(f"layer {layer} is not a hidden layer of {self.sizes}")
        self.flush()
        return self.layers[layer], self.layers[layer + 1]


class Backpropagation(_Network):
    """The baseline: gradient descent on Σ(y − ŷ)², computed through the whole network."""

    def __init__(self, weights: Sequence[ArrayLike]) -> None:
        self._weights = [_copy_weights(matrix) for matrix in weights]
        _check_layer_shapes(self._weights)

    @property
    def weights(self) -> list[NDArray]:
        return self._weights

    def train_sample(self, inputs: NDArray, desired: NDArray, rate: float) -> NDArray:
        tape, output = [], inputs
        for matrix in self._weights:
            z = _append_constant(output)
            output = _compute_outputs(matrix, z)
            tape.append((matrix, z, output))
        output_gradient = 2 * (output - desired)
        for matrix, z, y in reversed(tape):
            dot_gradient = output_gradient * (1 - y * y)
            output_gradient = (dot_gradient[..., None, :] @ matrix)[..., 0, :-1]
            matrix -= (rate * dot_gradient)[..., None] * z[..., None, :]
        return output
