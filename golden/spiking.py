"""A parallel perceptron made of leaky integrate-and-fire neurons: section 4 of the p-delta paper.

Time is divided into intervals. A neuron votes +1 if it fires during one, so the vote is the pool's
firing fraction. Each neuron then looks up the hardware's step table by the broadcast, by whether it
fired, and by whether its synaptic drive α·z was inside the margin. This is a floating-point model,
with no hardware implementation.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pdelta.golden.base.tasks import Regression
from pdelta.golden.base.validation import check_finite, check_shape, require_finite_matrix
from pdelta.golden.floating import compute_error_sign, compute_learning_rate, squash
from pdelta.golden.parameters import Parameters
from pdelta.golden.rules import Broadcast

_BROADCASTS = {-1: Broadcast.UP, 0: Broadcast.NEUTRAL, 1: Broadcast.DOWN}


@dataclass(frozen=True, kw_only=True)
class Neuron:
    """τ·dv/dt = −v + background + gain · α·z + noise. At v ≥ 1 it fires, and v resets to 0.

    Times are in milliseconds, and one step of the simulation is 1 ms.
    """

    membrane_time: float = 20.0
    """τ."""
    synapse_time: float = 3.0
    """z follows the pool's inputs with this time constant."""
    refractory: int = 2
    interval: int = 20
    """The time over which spikes form one vote."""
    gain: float = 4.0
    noise: float = 0.05
    """The standard deviation of v in a neuron that does not fire."""

    def __post_init__(self) -> None:
        for name in ("membrane_time", "synapse_time", "gain"):
            if not 0 < getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be a positive number, not {getattr(self, name)}")
        if not 0 <= self.noise < math.inf:
            raise ValueError(f"noise must be a non-negative number, not {self.noise}")
        times = self.refractory, self.interval
        if not all(isinstance(time, int) for time in times) or not 0 <= times[0] < times[1]:
            raise ValueError(
                f"refractory and interval must be integers with 0 ≤ refractory < interval, "
                f"not {times}"
            )

    @property
    def background(self) -> float:
        """The current that fires a neuron in every other interval, so that α·z = 0 is undecided."""
        return -1 / math.expm1((self.refractory - 2 * self.interval) / self.membrane_time)


class SpikingPool:
    """A pool of spiking neurons. `parameters` must describe a regression with ρ = n.

    `weights` has one row per neuron, with the threshold last, and is copied. As in the paper, each
    update is applied immediately and followed by α ← α/‖α‖. Membranes and synapses are not reset
    between intervals or calls.
    """

    def __init__(
        self,
        parameters: Parameters,
        weights: ArrayLike,
        neuron: Neuron | None = None,
        seed: int = 0,
    ) -> None:
        p = self.parameters = parameters
        if not isinstance(p.task, Regression) or p.resolution != p.cores:
            raise ValueError(
                f"a firing fraction needs classes = 0 and resolution = cores = {p.cores}, "
                f"not {p.classes} and {p.resolution}"
            )
        self.weights = np.array(weights, dtype=float)
        check_shape("weights", self.weights, p.weight_shape)
        check_finite("weights", self.weights)
        self.neuron = neuron or Neuron()
        self.samples = 0
        """The number of training intervals so far."""
        self._random = np.random.default_rng(seed)
        self.potentials = self._random.random(p.cores)
        self._refractory_ends = np.zeros(p.cores, int)
        self._synapses = np.zeros(p.features)
        self._steps = np.array(p.step_table)

    def run(self, inputs: ArrayLike, targets: ArrayLike | None = None) -> NDArray:
        """Simulate one millisecond per row of `inputs`. Return the spikes by time and neuron.

        If `targets` gives a firing fraction per interval, the pool trains after each interval.
        """
        p, length = self.parameters, self.neuron.interval
        rows = require_finite_matrix("inputs", inputs, p.features)
        if len(rows) % length:
            raise ValueError(f"inputs must have a multiple of {length} rows, not {len(rows)}")
        intervals = rows.reshape(-1, length, p.features)
        fractions = None if targets is None else np.asarray(targets, dtype=float)
        if fractions is not None and not (
            fractions.shape == (len(intervals),) and ((fractions >= 0) & (fractions <= 1)).all()
        ):
            raise ValueError(f"targets must be {len(intervals)} fractions from 0 to 1")
        spikes = np.empty((len(intervals), length, p.cores), bool)
        for index, interval in enumerate(intervals):
            z = self._filter_inputs(interval)
            spikes[index] = self._integrate_membranes(z @ self.weights.T)
            if fractions is not None:
                self._update_weights(z.mean(axis=0), spikes[index].any(axis=0), fractions[index])
        return spikes.reshape(-1, p.cores)

    def fractions(self, spikes: NDArray) -> NDArray:
        """Return the fraction of neurons that fired in each interval of the result of `run`."""
        return spikes.reshape(-1, self.neuron.interval, spikes.shape[1]).any(axis=1).mean(axis=1)

    def _filter_inputs(self, inputs: NDArray) -> NDArray:
        """Return z for each millisecond: the synaptic currents and the constant −1."""
        z = np.full((len(inputs), self.parameters.inputs), -1.0)
        decay = math.exp(-1 / self.neuron.synapse_time)
        for t, increment in enumerate((1 - decay) * inputs):
            z[t, :-1] = self._synapses = decay * self._synapses + increment
        return z

    def _integrate_membranes(self, drives: NDArray) -> NDArray:
        """Return the spikes, integrating exactly with a constant current in each millisecond."""
        neuron, spikes = self.neuron, np.empty(drives.shape, bool)
        decay = math.exp(-1 / neuron.membrane_time)
        noise = self._random.normal(0, neuron.noise * math.sqrt(1 - decay**2), drives.shape)
        for t, charge in enumerate(
            (1 - decay) * (neuron.background + neuron.gain * drives) + noise
        ):
            self.potentials = (decay * self.potentials + charge) * (self._refractory_ends <= t)
            fired = spikes[t] = self.potentials >= 1
            self.potentials[fired], self._refractory_ends[fired] = 0, t + 1 + neuron.refractory
        self._refractory_ends -= len(drives)
        return spikes

    def _update_weights(self, z: NDArray, fired: NDArray, target: float) -> None:
        p = self.parameters
        output = squash(2 * int(fired.sum()) - p.cores, p.resolution, False)
        broadcast = _BROADCASTS[compute_error_sign(output, 2 * target - 1, p.tolerance)]
        is_inside_margin = abs(self.weights @ z) < p.margin
        steps = self._steps[broadcast, fired.astype(int), is_inside_margin.astype(int)]
        self.weights += compute_learning_rate(p, self.samples) * np.outer(steps, z)
        norms = np.linalg.norm(self.weights, axis=1, keepdims=True)
        self.weights /= np.where(norms, norms, 1)
        self.samples += 1
