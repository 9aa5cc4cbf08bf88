"""The `analog`, `characterise` and `cosimulate` commands."""

import argparse
import sys
from typing import TYPE_CHECKING

from pdelta.cli.arguments import (
    Commands,
    add_command,
    add_data_arguments,
    add_force_argument,
    add_parallel_arguments,
    check_output_path,
    check_plot_path,
    read_data,
)
from pdelta.cli.output import print_notes, print_result
from pdelta.support.outputs import FileKind

if TYPE_CHECKING:
    from pdelta.analog.batch import Batch
    from pdelta.analog.sweep import Sweep
    from pdelta.hdl.analog.process import Process


def register_commands(commands: Commands) -> None:
    parser = add_command(commands, "analog", run_analog)
    add = parser.add_argument
    add("model", metavar="MODEL", help="its settings are used, not its weights")
    add_data_arguments(parser)
    add("--imperfections", metavar="FILE", help="from characterise; default: the sky130 design")
    add(
        "--mismatch",
        metavar="SIGMA",
        type=float,
        help="the standard deviation of the gains, and twice that of the offsets, on a chip that "
        "is otherwise ideal or as in --imperfections",
    )
    add("--chips", metavar="N", type=int, default=20, help="default: 20")
    add("--folds", metavar="K", type=int, default=5, help="default: 5")
    add("--yield-at", metavar="SCORE", type=float, help="a fraction; default: ideal minus 0.02")
    add("--sweep", metavar="NAME", nargs="*", help="sweep these imperfections, or all, one by one")
    add("--plot", metavar="FILE", help="plot the sweep: png, svg or pdf")
    add("--seed", metavar="S", type=int, default=0, help="default: 0")
    add_force_argument(parser)
    add_parallel_arguments(parser, "chips")

    parser = add_command(commands, "characterise", run_characterise)
    add = parser.add_argument
    add("-o", "--output", metavar="FILE", required=True, help="for analog --imperfections")
    add("--copies", metavar="N", type=int, default=48, help="instances of each cell; default: 48")
    add("--seed", metavar="S", type=int, default=0, help="default: 0")
    add_force_argument(parser)
    add_circuit_arguments(parser)

    parser = add_command(commands, "cosimulate", run_cosimulate)
    add = parser.add_argument
    add("model", metavar="MODEL", help="the cores start from its weights")
    add_data_arguments(parser)
    add("--samples", metavar="N", type=int, default=40, help="training samples; default: 40")
    add(
        "--answers",
        dest="prediction_count",
        metavar="N",
        type=int,
        default=20,
        help="rows to predict after training; default: 20",
    )
    add("--chip", metavar="S", type=int, default=0, help="the seed of the mismatch; default: 0")
    add("--nominal", action="store_true", help="simulate without mismatch")
    add_circuit_arguments(parser)


def add_circuit_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the analog circuit").add_argument
    add("--design", metavar="FILE", help="JSON: devices, sizes, supply, temperature, corner, ...")
    add("--pdk", metavar="PATH", help="a sky130 directory or a SPICE library; default: PDELTA_PDK")


def _load_process(arguments: argparse.Namespace) -> Process:
    from pdelta.analog.files import read_design
    from pdelta.analog.pdk import find_process

    return find_process(read_design(arguments.design), arguments.pdk)


def _describe_batch(batch: Batch) -> list[str]:
    lines = [f"ideal        {batch.ideal}"]
    for name, scores in (("transferred", batch.transferred), ("on chip", batch.on_chip)):
        mean, low, high, threshold = map(
            batch.ideal.format_value, (scores.mean(), scores.min(), scores.max(), batch.yield_at)
        )
        lines.append(
            f"{name:13}{mean} ({low} to {high}); "
            f"{batch.compute_yield(scores):.0%} of {len(scores)} chips reach {threshold}"
        )
    if (seconds := batch.retention_seconds) is None:
        return [*lines, "retention    unlimited, since there is no leakage"]
    if seconds == 0:
        duration = f"less than {min(batch.retention):g} s"
    else:
        duration = f"{'at least ' * (seconds == max(batch.retention))}{seconds:g} s"
    return [*lines, f"retention    {duration} within one point, once learning stops"]


def _describe_sweep(result: Sweep) -> list[str]:
    lines = ["", f"{'imperfection':20}{'now':>9}   learning on the chip stays within one point"]
    for name, curve in result.curves.items():
        if curve.tolerated is None:
            tolerance = f"not even at {curve.levels[0]:g}"
        else:
            tolerance = f"{'down' if name == 'rail' else 'up'} to {curve.tolerated:g}"
            tolerance += ", the end of the sweep" * (curve.tolerated == curve.levels[-1])
        lines.append(f"{name:20}{curve.present:9g}   {tolerance}")
    return lines


def run_analog(arguments: argparse.Namespace) -> None:
    """Simulate a batch of imperfect analog chips that learn from a table."""
    from pdelta.analog import batch, sweep
    from pdelta.analog.files import choose_imperfections
    from pdelta.model import Model
    from pdelta.support.parallel import use_cluster

    check_plot_path(
        arguments, arguments.plot, [arguments.model, arguments.data, arguments.imperfections]
    )
    imperfections = choose_imperfections(arguments.imperfections, arguments.mismatch)
    names = sweep.resolve_sweep_names(imperfections, arguments.sweep)
    model, table = Model.load(arguments.model), read_data(arguments)
    with use_cluster(arguments.scheduler):
        result = batch.simulate_chips(
            model,
            table,
            imperfections,
            chips=arguments.chips,
            folds=arguments.folds,
            yield_at=arguments.yield_at,
            seed=arguments.seed,
            n_jobs=arguments.jobs,
            progress=True,
        )
        print_notes(arguments, result.notes)
        fields, lines = result.to_dict(), _describe_batch(result)
        if arguments.sweep is not None or arguments.plot:
            sweep_result = sweep.sweep_batch(result, names, n_jobs=arguments.jobs, progress=True)
            fields["sweep"] = sweep_result.to_dict()
            lines += _describe_sweep(sweep_result)
    print_result(arguments, fields, "\n".join(lines))
    if arguments.plot:
        from pdelta.analog.sweep_plot import plot_sweep

        plot_sweep(sweep_result, arguments.plot)


def run_characterise(arguments: argparse.Namespace) -> None:
    """Measure the analog circuit's imperfections in ngspice, under mismatch."""
    from pdelta.analog.files import imperfections_to_dict, write_imperfections
    from pdelta.sim import ngspice_characterise

    inputs = [arguments.design, arguments.pdk]
    check_output_path(arguments, arguments.output, FileKind.IMPERFECTIONS, inputs)
    process = _load_process(arguments)
    imperfections = ngspice_characterise.characterise(
        process, arguments.copies, arguments.seed, lambda step: print(step, file=sys.stderr)
    )
    write_imperfections(imperfections, arguments.output)
    fields = imperfections_to_dict(imperfections)
    lines = [f"{name:20}{value:g}" for name, value in fields.items()]
    print_result(arguments, fields, "\n".join([*lines, f"wrote {arguments.output}"]))


def run_cosimulate(arguments: argparse.Namespace) -> None:
    """Train the analog cores in ngspice, in a closed loop with the digital vote block."""
    from pdelta.analog import circuit
    from pdelta.model import Model

    result = circuit.cosimulate(
        Model.load(arguments.model),
        read_data(arguments),
        _load_process(arguments),
        samples=arguments.samples,
        answers=arguments.prediction_count,
        chip=None if arguments.nominal else arguments.chip,
        progress=True,
    )
    print_notes(arguments, result.notes)
    text = (
        f"learned   {result.training_sample_count} samples "
        f"of {result.seconds_per_sample * 1e6:.2f} µs\n"
        f"predicted {result.test_sample_count} rows of the same table: {result.score}\n"
        f"energy    {result.supply_joules_per_sample * 1e12:.1f} pJ per sample from the supply, "
        f"and {result.source_joules_per_sample * 1e12:.1f} pJ from the other sources\n"
        f"ideal     {circuit.IDEAL_SOURCES}; the vote block's energy is not counted"
    )
    print_result(arguments, result.to_dict(), text)
