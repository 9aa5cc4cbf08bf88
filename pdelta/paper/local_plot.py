"""The error curves of Figures 3 and 4 of Vlachos's paper, with every seed shown."""

import numpy as np
from matplotlib.figure import Figure

from pdelta.paper.local import CONVERGENCE_R2, EXPERIMENTS, ExperimentResults
from pdelta.support.files import PathLike
from pdelta.training.plots import save_figure

_MIN_PLOTTED_ERROR = 1e-6
"""XOR's error falls to floating-point precision, which would compress the rest of the plot."""


def plot_error_curves(path: PathLike, results: ExperimentResults) -> None:
    figure = Figure(figsize=(11, 4.8), layout="constrained")
    for axes, (name, experiment) in zip(
        figure.subplots(1, len(EXPERIMENTS)), EXPERIMENTS.items(), strict=True
    ):
        for index, network in enumerate(experiment.networks):
            runs = results.runs[name][network]
            errors = runs.errors.clip(_MIN_PLOTTED_ERROR)
            label = f"{network}: {runs.converged.sum()} of {len(results.seeds)} converge"
            axes.semilogy(runs.samples, errors, f"C{index}", alpha=0.2, linewidth=0.7)
            axes.semilogy(runs.samples, np.median(errors, axis=1), f"C{index}", lw=2.5, label=label)
        limit = (1 - CONVERGENCE_R2) * runs.variance
        axes.axhline(limit, color="grey", linestyle="--", label=f"R² = {CONVERGENCE_R2}")
        axes.set(xlabel="training samples", ylabel="mean squared error")
        axes.set_title(f"{experiment.title}: each seed, and the median")
        axes.legend(loc="best")
    save_figure(figure, path)
