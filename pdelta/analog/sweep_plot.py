"""Plots a sweep, with a panel per imperfection."""

import numpy as np
from matplotlib.figure import Figure

from pdelta.analog.sweep import Sweep
from pdelta.golden.base.integers import ceil_div
from pdelta.support.files import PathLike
from pdelta.training.plots import save_figure


def plot_sweep(result: Sweep, path: PathLike) -> None:
    column_count = min(5, len(result.curves))
    row_count = ceil_div(len(result.curves), column_count)
    figure = Figure(figsize=(max(7, 3 * column_count), 2.4 * row_count + 0.8), layout="constrained")
    for index, (name, curve) in enumerate(result.curves.items()):
        axes = figure.add_subplot(
            row_count, column_count, index + 1, sharey=figure.axes[0] if index else None
        )
        axes.semilogx(curve.levels, curve.on_chip, "o-", markersize=3, label="learned on the chip")
        axes.semilogx(curve.levels, curve.transferred, "s--", markersize=3, label="transferred")
        axes.axhline(result.ideal.score, color="grey", linestyle=":", label="ideal")
        axes.axvline(curve.tolerated or np.nan, color="C2", label="tolerated")
        axes.set_title(f"{name} (now {curve.present:g})", fontsize=10)
        if index % column_count == 0:
            axes.set_ylabel(result.ideal.task_type.metric_label)
    first_axes = figure.axes[0]
    first_axes.set_ylim(bottom=max(first_axes.get_ylim()[0], -0.5))
    figure.legend(*first_axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    save_figure(figure, path)
