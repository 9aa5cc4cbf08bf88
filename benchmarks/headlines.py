"""Verify and build the headline designs; write their tables and plot in docs/.

    python benchmarks/headlines.py

A headline is a model file in benchmarks/headlines with the board and limits given below. A
missing model file is trained on generated data first. A cold run takes about a quarter of an hour.
"""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import pandas as pd
from figures import PAGE, publish_figures, publish_table
from sklearn.datasets import make_classification
from synthesis import implement_component

import pdelta
from pdelta.fpga.build import Build, build
from pdelta.fpga.costs.perceptron import NARROW_WIDTHS
from pdelta.fpga.planner import Limits
from pdelta.golden.state import State
from pdelta.hdl import Folding, Learner
from pdelta.verification import verify

MODEL_DIRECTORY = Path(__file__).with_suffix("")
WIDTHS = {name: NARROW_WIDTHS[name] for name in ("input_bits", "weight_bits", "product_bits")}
# Updates per second and LUTs on ECP5-85F of open learners; docs/benchmarks.md names them.
PEERS = {"backpropagation": (1.22e9, 14_018), "LMS filter": (0.81e9, 3_067), "ODIN": (1e7, 13_667)}


class Headline(NamedTuple):
    cores: int
    inputs: int
    settings: Mapping[str, int]
    board: str
    limits: Limits = Limits()

    def format_options(self) -> str:
        """Return the options of `pdelta build` that give this design."""
        values = {"board": self.board, "luts": self.limits.luts, "clock": self.limits.clock_mhz}
        return " ".join(f"--{name} {value}" for name, value in values.items() if value)


class Measurement(NamedTuple):
    """A routed design, and the timing of its verification run."""

    model: pdelta.Model
    built: Build
    cycles_per_sample: float
    latency_ns: float

    @property
    def updates_per_second(self) -> float:
        samples_per_second = self.built.design.clock_mhz * 1e6 / self.cycles_per_sample
        return samples_per_second * self.model.parameters.weights


HEADLINES = {
    "ecp5-fastest": Headline(
        15, 16, WIDTHS | {"delay": 20}, "ulx3s-85f", Limits(luts=45000, clock_mhz=93.75)
    ),
    "ecp5-3x16-narrow": Headline(
        3, 16, WIDTHS | {"counter_bits": 16}, "ulx3s-85f", Limits(clock_mhz=125)
    ),
    "ecp5-3x16": Headline(3, 16, {}, "ulx3s-85f", Limits(clock_mhz=110)),
    "up5k-fastest": Headline(3, 16, WIDTHS | {"counter_bits": 16}, "icebreaker"),
    "up5k-4000": Headline(63, 64, {}, "icebreaker"),
    "icestick": Headline(3, 10, NARROW_WIDTHS, "icestick"),
}


def generate_table(feature_count: int) -> pd.DataFrame:
    inputs, classes = make_classification(2000, feature_count, n_informative=6, random_state=0)
    return pd.DataFrame(inputs).add_prefix("x").assign(target=classes)


def count_learner_luts(result: Measurement) -> int:
    """Return the LUTs of the learner alone on ECP5, packed out of context as the peers were."""
    parameters, state = result.model.parameters, result.model.state
    folding = result.built.design.plan.folding
    assert isinstance(parameters, pdelta.Parameters) and isinstance(state, State)
    assert isinstance(folding, Folding)
    learner = Learner(parameters, state, folding)
    return implement_component("ecp5", learner, "--85k --out-of-context --pack-only").resources.luts


def measure_design(
    name: str, model: pdelta.Model, table: pd.DataFrame, board: str, limits: Limits | None = None
) -> Measurement:
    """Build `model` into build/`name`, and verify its circuit on `table`."""

    def report_progress(step: str) -> None:
        print(f"{name}: {step}", file=sys.stderr, flush=True)

    built = build(model, board, Path("build", name), limits, progress=report_progress)
    report = verify(model, table, folding=built.design.plan.folding, samples=20_000)
    if report.mismatches:
        raise ValueError(f"{name} differs from the golden model: {report.first_mismatch}")
    assert report.cycles_per_sample is not None and report.latency is not None
    latency_ns = report.latency * 1e3 / built.design.clock_mhz
    result = Measurement(model, built, report.cycles_per_sample, latency_ns)
    report_progress(f"{result.updates_per_second / 1e6:,.0f} M updates/s")
    return result


def measure_headline(name: str) -> Measurement:
    cores, inputs, settings, board, limits = HEADLINES[name]
    table, path = generate_table(inputs - 1), MODEL_DIRECTORY / f"{name}.json"
    if not path.exists():
        training = pdelta.train(table, cores=cores, ramps=0, replay=0, progress=True, **settings)
        training.model.save(path)
    return measure_design(name, pdelta.Model.load(path), table, board, limits)


def format_cells(name: str, result: Measurement) -> tuple[str | int, ...]:
    headline, parameters, design = HEADLINES[name], result.model.parameters, result.built.design
    return (
        name,
        f"`{headline.format_options()}`",
        f"{headline.cores}×{headline.inputs}",
        f"{parameters.input_bits}/{parameters.weight_bits}/{parameters.product_bits}",
        f"{design.clock_mhz:.1f} ({result.built.fmax_mhz:.1f})",
        f"{result.cycles_per_sample:g}",
        f"{result.updates_per_second / 1e6:,.0f}",
        f"{design.resources.luts:,}",
        design.resources.dsps,
        design.resources.brams,
    )


def plot_throughput(results: dict[str, Measurement]) -> None:
    figure, axes = plt.subplots(figsize=(7, 4.2), layout="constrained")
    ecp5: dict[str, tuple[float, int]] = {}
    ice40: dict[str, tuple[float, int]] = {}
    for name, result in results.items():
        group = ecp5 if HEADLINES[name].board == "ulx3s-85f" else ice40
        group[name] = result.updates_per_second, result.built.design.resources.luts
    groups = {
        "pdelta on ECP5-85F": ecp5,
        "pdelta on iCE40": ice40,
        "other open learners on ECP5-85F": PEERS,
    }
    for (label, points), marker in zip(groups.items(), "osx", strict=True):
        updates, luts = zip(*points.values(), strict=True)
        axes.scatter(luts, updates, marker=marker, label=label)
        for name, position in zip(points, zip(luts, updates, strict=True), strict=True):
            is_label_left = name in ("ecp5-3x16-narrow", "LMS filter")
            offset, alignment = ((-6, -3), "right") if is_label_left else ((6, -3), "left")
            axes.annotate(name, position, offset, textcoords="offset points", ha=alignment, size=8)
    axes.set(xscale="log", yscale="log", xlim=(900, 70_000))
    axes.set(xlabel="LUTs", ylabel="weight updates per second")
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left")
    with plt.rc_context({"svg.fonttype": "none", "svg.hashsalt": "pdelta"}):
        figure.savefig(PAGE.with_name("throughput.svg"), metadata={"Date": None})


def main() -> None:
    results = {name: measure_headline(name) for name in HEADLINES}
    header = "model", "build options", "size", "bits", "MHz (limit)", "cycles per sample"
    rows = [format_cells(name, result) for name, result in results.items()]
    publish_table("headlines", (*header, "M updates/s", "LUTs", "DSPs", "RAMs"), rows)
    plot_throughput(results)
    narrow = results["ecp5-3x16-narrow"]
    learner_luts = count_learner_luts(narrow)
    efficiency = narrow.updates_per_second / learner_luts / 1e6
    figures = {
        "ecp5-3x16-narrow, ns from sample to prediction": narrow.latency_ns,
        "ecp5-3x16-narrow, LUTs of the learner alone": learner_luts,
        "ecp5-3x16-narrow, G updates/s per 1000 of those LUTs": efficiency,
    }
    publish_figures("headline figures", figures)


if __name__ == "__main__":
    main()
