"""Online learning tracks a drifting sensor, and remembers a class that has stopped arriving.

Six noisy channels distinguish four gases, one of which is rare. Each gas's signature rotates slowly
into an unrelated one. The learner is the golden model, which is bit-exact with the hardware. Run
this file, with an optional seed, to print the figures, draw drift.png and verify a segment on the
RTL.
"""

import copy
import sys
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from pdelta import Model, train
from pdelta.verification import verify

type Figures = dict[str, dict[str, float]]
"""Results by description and learner."""

CLASS_PRIORS = (0.32, 0.32, 0.32, 0.04)
WITHOUT_RARE_GAS, ONLY_RARE_GAS = (1 / 3, 1 / 3, 1 / 3), (0, 0, 0, 1)
LIFETIME = 1_000_000
DRIFTS = {
    "slow drift": (LIFETIME, 1.0),
    "fast drift": (LIFETIME // 10, 1.0),
    "slow, 1% labelled": (LIFETIME, 0.01),
}
"""The number of samples in which the signatures change completely, and the labelled fraction."""
LEARNERS: dict[str, dict] = {"default": {}, "layers": {"layers": "auto"}, "replay=0": {"replay": 0}}
"""The settings of each online learner."""


class Sensor:
    """Each gas has one signature at age 0, and another at age 1."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.signatures = self.rng.normal(size=(2, len(CLASS_PRIORS), 6))

    def read_samples(
        self,
        count: int,
        age: float,
        final_age: float | None = None,
        priors: Sequence[float] = CLASS_PRIORS,
    ) -> pd.DataFrame:
        """Return labelled readings at `age`, or at ages that rise from it to `final_age`."""
        angle = np.linspace(age, age if final_age is None else final_age, count) * np.pi / 2
        gas = self.rng.choice(len(priors), count, p=priors)
        initial, final = self.signatures[:, gas]
        signal = np.cos(angle)[:, None] * initial + np.sin(angle)[:, None] * final
        readings = signal + self.rng.normal(0, 0.6, signal.shape)
        return pd.DataFrame(readings, columns=list("abcdef")).assign(gas=gas)


def compute_accuracy(model: Model, table: pd.DataFrame) -> float:
    return 100 * np.mean(model.predict(table) == table["gas"])


class Experiments:
    """The online learners, compared with a frozen model and with one retrained at each age."""

    def __init__(self, sensor: Sensor, segment_count: int) -> None:
        self.sensor, self.segment_count = sensor, segment_count
        self.ages = np.linspace(0, 1, segment_count + 1)
        train_tables = [sensor.read_samples(4000, age) for age in self.ages]
        self.test_tables = [sensor.read_samples(20_000, age) for age in self.ages]
        self.initial_models = {
            name: train(train_tables[0], n_jobs=1, **settings).model
            for name, settings in LEARNERS.items()
        }
        models = [self.initial_models["default"]]
        models += [train(table, n_jobs=1).model for table in train_tables[1:]]
        self.retrained = np.array(
            list(map(compute_accuracy, models, self.test_tables, strict=True))
        )
        self.frozen = np.array([compute_accuracy(models[0], table) for table in self.test_tables])

    def train_online(
        self, segments: Sequence[pd.DataFrame], test_tables: Sequence[pd.DataFrame]
    ) -> dict[str, NDArray]:
        """Return each learner's accuracy at the start, and after training on each segment."""
        curves = {}
        for name, model in copy.deepcopy(self.initial_models).items():
            accuracies = [compute_accuracy(model, test_tables[0])]
            for segment, test_table in zip(segments, test_tables[1:], strict=True):
                model.learner.train(model.encode_inputs(segment), model.encode_targets(segment))
                accuracies.append(compute_accuracy(model, test_table))
            curves[name] = np.array(accuracies)
        return curves

    def run_gradual_drift(self, title: str, axes: Axes) -> Figures:
        sample_count, labelled_fraction = DRIFTS[title]
        length = sample_count // self.segment_count
        segments = [self.sensor.read_samples(length, *ages) for ages in pairwise(self.ages)]
        # An unlabelled sample is only predicted, and does not change the state.
        labelled = [rows[self.sensor.rng.random(length) < labelled_fraction] for rows in segments]
        curves = self.train_online(labelled, self.test_tables)
        for name, curve in (curves | {"retrained": self.retrained, "frozen": self.frozen}).items():
            axes.plot(self.ages * sample_count, curve, ".-", label=name)
        axes.set(title=title, ylabel="accuracy, %")
        lags = {name: max(self.retrained - curve) for name, curve in curves.items()}
        return {f"{title}: maximum lag in points": lags}

    def run_abrupt_change(self, axes: Axes) -> Figures:
        ends = np.geomspace(100, LIFETIME // 5, 4 * self.segment_count).astype(int)
        segments = [self.sensor.read_samples(count, 1) for count in np.diff(ends, prepend=0)]
        curves = self.train_online(segments, self.test_tables[-1:] * (len(ends) + 1))
        recovery = {}
        for name, curve in curves.items():
            recovery[name] = min(ends[curve[1:] >= self.retrained[-1] - 3], default=np.inf)
            axes.semilogx(ends, curve[1:], label=name)
        axes.axhline(self.retrained[-1], color="C3", label="retrained")
        axes.set(title="abrupt change", ylabel="accuracy, %")
        return {"abrupt change: samples until within 3 points": recovery}

    def run_forgetting(self, axes: Axes) -> Figures:
        length = LIFETIME // self.segment_count
        segments = [
            self.sensor.read_samples(length, 0, priors=WITHOUT_RARE_GAS)
            for _ in range(self.segment_count)
        ]
        test_table = self.sensor.read_samples(5000, 0, priors=ONLY_RARE_GAS)
        recalls = self.train_online(segments, [test_table] * len(self.ages))
        for name, curve in recalls.items():
            axes.plot(self.ages * LIFETIME, curve, ".-", label=name)
        axes.set(title="no drift, and no rare gas", ylabel="recall of the rare gas, %")
        return {
            f"rare gas recall, {moment}": {name: curve[index] for name, curve in recalls.items()}
            for index, moment in ((0, "before"), (-1, "after a million samples without it"))
        }


def main(
    plot_path: str | Path = "drift.png",
    seed: int = 0,
    segment_count: int = 10,
    rtl_samples: int = 2000,
) -> Figures:
    """Run all experiments, and return the printed figures."""
    sensor = Sensor(seed)
    experiments = Experiments(sensor, segment_count)
    figure = Figure(figsize=(15, 8), layout="constrained")
    panels = figure.subplot_mosaic([[*DRIFTS], ["abrupt", "abrupt", "forgetting"]])
    final_accuracies = {"frozen": experiments.frozen[-1], "retrained": experiments.retrained[-1]}
    results: Figures = {"accuracy at the end": final_accuracies}
    for title in DRIFTS:
        results |= experiments.run_gradual_drift(title, panels[title])
    results |= experiments.run_abrupt_change(panels["abrupt"])
    results |= experiments.run_forgetting(panels["forgetting"])
    if rtl_samples:
        table = sensor.read_samples(rtl_samples, 0, 10 * rtl_samples / LIFETIME)
        report = verify(experiments.initial_models["default"], table)
        results["on the RTL"] = {"samples": report.samples, "mismatches": report.mismatches}

    for title, values in results.items():
        cells = (f"{name}: {round(value, 1) + 0:,g}" for name, value in values.items())
        print(f"{title:52}", ", ".join(cells))
    for axes in panels.values():
        axes.set(xlabel="samples", ylim=(0, 101))
        axes.legend()
    figure.savefig(plot_path, dpi=100)
    return results


if __name__ == "__main__":
    sys.exit(main(seed=int(sys.argv[1]) if sys.argv[1:] else 0)["on the RTL"]["mismatches"] > 0)
