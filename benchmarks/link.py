"""The serial link's line utilisation, size and clock, and training from the sample memory.

python benchmarks/link.py [--data DIR] [rate] [size] [training]

DIR, or else PDELTA_DATA, holds uci/breast-w.arff. docs/serial.md explains the figures.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from amaranth import Cat, Module, Signal
from figures import add_data_option, create_parser
from sklearn.model_selection import StratifiedKFold
from synthesis import implement_component

from pdelta.data.table import read_table
from pdelta.fpga.build import build
from pdelta.golden.parameters import Parameters
from pdelta.hdl.perceptron.plan import Folding, Plan
from pdelta.hdl.registry import compute_identity
from pdelta.hdl.replay.sample_memory import SampleMemory
from pdelta.hdl.serial.link import Link
from pdelta.hdl.serial.protocol import DEFAULT_BAUD
from pdelta.hdl.technology.registry import get_family
from pdelta.host.device import Device
from pdelta.host.examples import train_as_chip
from pdelta.model import Model
from pdelta.sim.virtual_board import VirtualBoard
from pdelta.training.fitting import train

HOST_LATENCY_SECONDS = 0.016
PLACEMENT_SEEDS = range(1, 5)
train_small_model = partial(train, cores=3, ramps=0, margin=0.25, resolution=2, stage_samples=2000)
"""Three cores, with the margin, squash and schedule of the smallest default learner."""


def print_figure(description: str, value: float, unit: str = "") -> None:
    print(f"{description:58} {value:9.4g} {unit}", flush=True)


def report_rate() -> None:
    """Report the payload's fraction of the line: one byte per feature, and one for the target."""
    rng = np.random.default_rng(0)
    for features in (1, 2, 9, 60):
        parameters = Parameters(features=features)
        model = Model.from_weights(
            parameters,
            rng.normal(size=(parameters.cores, parameters.inputs)) / parameters.inputs,
        )
        for baud in (DEFAULT_BAUD, 3_000_000):
            row_count = baud // 10 // (features + 1)
            inputs = rng.uniform(-1, 1, (row_count, features))
            board = VirtualBoard(
                parameters, model.state, Folding(), baud=baud, latency=HOST_LATENCY_SECONDS
            )
            with board, Device(model, board) as device:
                start = board.seconds
                device.partial_fit(inputs, (inputs[:, 0] > 0).astype(int))
                utilisation = row_count * (features + 1) * 10 / baud / (board.seconds - start)
            print_figure(
                f"utilisation of {baud:,} baud, {features} features", 100 * utilisation, "%"
            )


def wrap_in_registers(link: Link) -> tuple[Module, list[Signal]]:
    """Return the link with a shift register in place of the learner, and its three pins."""
    m, ports = Module(), link.learner
    m.submodules.link = link
    bus, samples, predictions = ports.bus, ports.samples, ports.predictions
    link_outputs = Cat(
        samples.valid, samples.payload, predictions.ready, bus.cyc, bus.we, bus.adr, bus.dat_w
    )
    link_inputs = Cat(samples.ready, predictions.valid, predictions.payload, bus.ack, bus.dat_r)
    chain, chain_output = Signal(len(link_outputs), reset_less=True), Signal()
    m.d.sync += [
        chain.eq(link_outputs ^ chain << 1),
        link_inputs.eq(chain[-len(link_inputs) :]),
        chain_output.eq(chain[-1]),
    ]
    return m, [link.rx, link.tx, chain_output]


def create_link(family: str, clocks_per_bit: int) -> Link:
    folding = Folding(lut_ram=get_family(family).has_lut_ram)
    return Link(Plan(Parameters(features=9), folding), clocks_per_bit)


def report_size() -> None:
    """Report the link's resources, and its clock limit with the best of several seeds."""
    packing = "--hx8k --package ct256 --pack-only"
    resources = implement_component("ice40", create_link("ice40", 48), packing).resources
    print_figure("the link of a 3×10 learner at one lane: iCE40 logic cells", resources.luts)
    print_figure("its block RAMs", resources.brams)
    for name, family, device, requested_mhz in (
        ("iCE40 UP5K", "ice40", "--up5k --package sg48", 50),
        ("ECP5, speed 6", "ecp5", "--25k --speed 6", 150),
    ):
        limits = []
        for seed in PLACEMENT_SEEDS:
            module, ports = wrap_in_registers(create_link(family, requested_mhz))
            routing = f"{device} --freq {requested_mhz} --seed {seed}"
            limits.append(implement_component(family, module, routing, ports).fmax_mhz)
        print_figure(f"its clock on {name}, best of {len(limits)} seeds", max(limits), "MHz")


def report_training(data_directory: Path) -> None:
    """Route one ULX3S design, and train it from untrained weights on each of ten folds."""
    table = read_table(data_directory / "uci" / "breast-w.arff")
    folds = StratifiedKFold(10, shuffle=True, random_state=0).split(table, table.iloc[:, -1])
    splits = [(table.iloc[train_rows], table.iloc[test_rows]) for train_rows, test_rows in folds]
    models = [train_small_model(train_rows, samples=0).model for train_rows, _ in splits]
    if len({compute_identity(model.parameters) for model in models}) > 1:
        sys.exit("the folds require different designs")
    parameters, memory = models[0].parameters, SampleMemory(len(table))
    with tempfile.TemporaryDirectory() as output_directory:
        design = build(models[0], "ulx3s-85f", output_directory, memory=memory).design
    print(f"{parameters.weights} weights at {design.clock_mhz:.4g} MHz in {design.resources}")

    correct_before, correct_after, max_clocks, matching_folds = 0, 0, 0, 0
    with VirtualBoard(parameters, models[0].state, design.plan.folding, memory=memory) as board:
        for model, (train_rows, test_rows) in zip(models, splits, strict=True):
            actual = test_rows.iloc[:, -1].to_numpy()
            with Device(model, board) as device:
                correct_before += (device.predict(test_rows) == actual).sum()
                device.upload(train_rows)
                max_clocks = max(max_clocks, device.train(parameters.schedule_samples))
                correct_after += (device.predict(test_rows) == actual).sum()
                golden = train_as_chip(model, train_rows, parameters.schedule_samples)
                matching_folds += device.checkpoint().state == golden.state
    print_figure("breast-w: test accuracy before training", 100 * correct_before / len(table), "%")
    print_figure(
        f"after {parameters.schedule_samples:,} samples", 100 * correct_after / len(table), "%"
    )
    print_figure(f"chip time, {max_clocks:,} clocks", max_clocks / design.clock_mhz / 1e3, "ms")
    print_figure("folds that end in the golden model's state", matching_folds)
    if matching_folds != len(splits):
        sys.exit(
            f"{len(splits) - matching_folds} of {len(splits)} folds differ from the golden model"
        )


def main() -> None:
    parser = create_parser(__doc__, ("rate", "size", "training"))
    add_data_option(parser, required=False)
    options = parser.parse_args()
    if "training" in options.parts and not options.data:
        parser.error("the part training requires --data or PDELTA_DATA")
    for part in options.parts:
        match part:
            case "rate":
                report_rate()
            case "size":
                report_size()
            case "training":
                report_training(options.data)


if __name__ == "__main__":
    main()
