"""Universal approximation (Corollary 2.2): the error of a parallel perceptron against its size.

Polynomials approximate a continuous function arbitrarily well. In the plane, one of degree m is
a sum of m + 1 polynomials that each vary along one direction. Each of those is close to a staircase
of equal steps, and a step is a perceptron. Run this file to print the errors of the fixed-point
models and to draw approximation.png.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.polynomial.chebyshev import chebvander
from numpy.typing import NDArray

from pdelta import Model, Parameters

type Function = Callable[[NDArray, NDArray], NDArray]

FUNCTIONS: dict[str, Function] = {
    "x·y": lambda x, y: x * y,
    "max(x, y)": np.maximum,
    "2·exp(−3(x² + y²)) − 1": lambda x, y: 2 * np.exp(-3 * (x * x + y * y)) - 1,
}
SIZES = (15, 31, 63, 127, 255, 511, 1023)
DEGREES = (2, 4, 6, 8, 12, 16)
GRID = np.stack(np.meshgrid(*[np.linspace(-1, 1, 41)] * 2), axis=-1).reshape(-1, 2)
PROJECTIONS = np.linspace(-1, 1, 4001)


def fit_ridge_functions(function: Function, degree: int) -> tuple[NDArray, NDArray]:
    """Return directions u, and each one's ridge function sampled at u·z = `PROJECTIONS`."""
    angles = np.pi * (0.25 + np.arange(degree + 1) / (degree + 1))
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    directions /= abs(directions).sum(axis=1, keepdims=True)
    terms = chebvander(GRID @ directions.T, degree).reshape(len(GRID), -1)
    # Truncating small singular values avoids large ridge functions that cancel.
    coefficients = np.linalg.lstsq(terms, function(*GRID.T), rcond=0.01)[0]
    return directions, coefficients.reshape(degree + 1, -1) @ chebvander(PROJECTIONS, degree).T


def build_staircase_model(directions: NDArray, ridges: NDArray, max_cores: int) -> Model | None:
    """Return the model with the finest steps that has at most `max_cores` cores, or None."""
    for resolution in range(
        min(max_cores, int(2.5 * max_cores / abs(np.diff(ridges)).sum())), 0, -1
    ):
        levels = np.rint(ridges * resolution / 2).astype(int)  # A core changes the vote by 2.
        steps, offset = np.diff(levels), levels[:, [0, -1]].sum()
        if resolution <= (cores := abs(steps).sum() + abs(offset)) <= max_cores:
            break
    else:
        return None
    ridge_index, step_index = np.nonzero(steps)
    planes = np.column_stack(
        [directions[ridge_index], (PROJECTIONS[step_index] + PROJECTIONS[step_index + 1]) / 2]
    )
    counts = np.append(steps[ridge_index, step_index], offset)
    planes = np.vstack([planes / np.linalg.norm(planes, axis=1, keepdims=True), [0, 0, -1]])
    weights = np.repeat(planes * np.sign(counts)[:, None], abs(counts).astype(int), axis=0)
    parameters = Parameters(
        features=2, classes=0, cores=cores, resolution=resolution, input_bits=12
    )
    return Model.from_weights(parameters, weights)


def compute_errors(model: Model, function: Function, points: NDArray) -> NDArray:
    return abs(model.predict(points) - function(*points.T))


def construct_models(function: Function, sizes: Sequence[int]) -> Iterator[Model]:
    """Yield, for each size, the model whose degree minimises the maximum error on the grid."""
    fits = [fit_ridge_functions(function, degree) for degree in DEGREES]
    for max_cores in sizes:
        models = filter(None, (build_staircase_model(*fit, max_cores) for fit in fits))
        yield min(models, key=lambda model: compute_errors(model, function, GRID).max())


def main(plot_path: str | Path = "approximation.png") -> dict[str, tuple[list[int], list[float]]]:
    """Return, for each function, the core counts and the maximum errors at random points."""
    points, results = np.random.default_rng(0).uniform(-1, 1, (50_000, 2)), {}
    figure = Figure(figsize=(7, 5), layout="constrained")
    axes = figure.subplots()
    for name, function in FUNCTIONS.items():
        models = list(construct_models(function, SIZES))
        sizes = [len(model.state.weights) for model in models]
        max_errors = [compute_errors(model, function, points).max() for model in models]
        results[name] = sizes, max_errors
        axes.loglog(sizes, max_errors, "o-", label=name)
        print(
            name,
            *(f"{size}: {error:.3f}" for size, error in zip(sizes, max_errors, strict=True)),
            sep="   ",
        )
    axes.set(title="Universal approximation", xlabel="perceptrons, n", ylabel="maximum error")
    axes.legend()
    figure.savefig(plot_path, dpi=120)
    return results


if __name__ == "__main__":
    main()
