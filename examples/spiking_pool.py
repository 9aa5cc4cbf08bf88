"""A pool of leaky integrate-and-fire neurons learns to make its firing fraction track a target.

The target is a nonlinear function of two slowly varying input currents. The only feedback is a
broadcast of up, down or neutral every 20 ms. Run this file, with an optional seed, to print R² on
new inputs with learning off, and to draw spiking_pool.png.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.linear_model import LinearRegression

from pdelta import Parameters
from pdelta.golden.base.tasks import Regression
from pdelta.golden.spiking import Neuron, SpikingPool

NEURON_COUNT = 200
INTERVAL = Neuron().interval
POOL = Parameters(
    features=2, classes=0, cores=NEURON_COUNT, resolution=NEURON_COUNT, rate_floor=2**-10
)
VARIANTS = {
    "untrained": POOL,
    "pdelta": replace(
        POOL, rule="pdelta", margin=0.1, margin_step=4, tolerance=0.05, learning_rate=2**-8
    ),
    "window": replace(POOL, rule="window", margin=0.2, tolerance=0.02, learning_rate=2**-7),
}


def generate_signals(seconds: int, rng: np.random.Generator) -> tuple[NDArray, NDArray, NDArray]:
    """Return two currents per millisecond, and their means and the target per interval."""
    time = np.arange(seconds * 1000)[:, None, None] / 1000
    frequencies, phases = rng.uniform(0.2, 1.5, (2, 4)), rng.random((2, 4))
    currents = np.tanh(0.7 * np.sin(2 * np.pi * (frequencies * time + phases)).sum(axis=2))
    means = currents.reshape(-1, INTERVAL, 2).mean(axis=1)
    a, b = means.T
    return currents, means, 0.45 + 0.15 * a + 0.25 * a * b


def main(
    plot_path: str | Path = "spiking_pool.png", seconds: int = 80, seed: int = 0
) -> dict[str, float]:
    """Return R² on 10 s of test inputs: untrained, under each rule, and of the best linear fit."""
    rng = np.random.default_rng(seed)
    currents, means, targets = generate_signals(seconds, rng)
    test_currents, test_means, test_targets = generate_signals(10, rng)
    weights = rng.normal(size=(NEURON_COUNT, 3))
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)

    predictions, spikes = {}, {}
    for name, parameters in VARIANTS.items():
        pool = SpikingPool(replace(parameters, stage_samples=len(targets) // 3), weights, seed=seed)
        if name != "untrained":
            pool.run(currents, targets)
        spikes[name] = pool.run(test_currents)
        predictions[name] = pool.fractions(spikes[name])
    predictions["linear fit"] = LinearRegression().fit(means, targets).predict(test_means)
    scores = {
        name: Regression.compute_score(test_targets, predicted)
        for name, predicted in predictions.items()
    }

    figure = Figure(figsize=(11, 6.5), layout="constrained")
    raster, fraction = figure.subplots(2, sharex=True)
    times, neurons = np.nonzero(spikes["pdelta"][:5000])
    raster.scatter(times / 1000, neurons, s=0.4, c="black", linewidths=0)
    raster.set(title="Spikes after learning by the p-delta rule", ylabel="neuron")
    interval_centres = (np.arange(len(test_targets)) + 0.5) * INTERVAL / 1000
    fraction.plot(interval_centres, test_targets, "k", linewidth=2.5, label="target")
    for name, predicted in predictions.items():
        print(f"{name:10}  R² {scores[name]:6.3f}")
        fraction.plot(
            interval_centres, predicted, linewidth=1, label=f"{name}: R² {scores[name]:.2f}"
        )
    fraction.set(xlim=(0, 5), ylim=(0, 1.05), xlabel="seconds", ylabel="firing fraction")
    fraction.legend(ncols=5, loc="upper center")
    figure.savefig(plot_path, dpi=120)
    return scores


if __name__ == "__main__":
    main(seed=int(sys.argv[1]) if sys.argv[1:] else 0)
