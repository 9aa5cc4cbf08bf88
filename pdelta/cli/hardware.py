"""The `verify`, `estimate`, `build`, `boards` and `demo` commands."""

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING

from pdelta.cli.arguments import (
    Commands,
    add_command,
    add_data_arguments,
    add_force_argument,
    check_output_path,
    read_data,
)
from pdelta.cli.output import (
    SI_PREFIXES,
    create_progress_printer,
    format_rate,
    format_rates,
    print_notes,
    print_result,
)
from pdelta.support.outputs import FileKind

if TYPE_CHECKING:
    from pdelta.constraints import Board
    from pdelta.fpga.build import Build
    from pdelta.fpga.planner import Estimate, Limits
    from pdelta.hdl.replay.sample_memory import SampleMemory
    from pdelta.model import Model
    from pdelta.verification import Verification


def register_commands(commands: Commands) -> None:
    parser = add_command(commands, "verify", run_verify)
    add = parser.add_argument
    add("model", metavar="MODEL")
    add_data_arguments(parser)
    add(
        "--simulator",
        choices=("cxxrtl", "icarus", "verilator"),
        help="default: cxxrtl, or icarus for a netlist",
    )
    add("--netlist", action="store_true", help="simulate the synthesised iCE40 cells, not the RTL")
    add("--samples", type=int, help="simulate this many samples, repeating the rows as necessary")
    add(
        "--stalls",
        type=float,
        default=0.0,
        metavar="PROBABILITY",
        help="stall both streams at random",
    )
    add("--vcd", metavar="FILE", help="write a waveform")
    add_force_argument(parser)
    add("--build", metavar="DIR", help="verify the folding of the build in this directory")
    add_design_options(parser, board_required=False)

    parser = add_command(commands, "estimate", run_estimate)
    parser.add_argument("model", metavar="MODEL")
    add_design_options(parser, board_required=True)
    _add_memory_arguments(parser)

    parser = add_command(commands, "build", run_build)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("-o", "--output", required=True, metavar="DIR")
    parser.add_argument("--baud", type=int, help="the serial link's baud rate; default: 1000000")
    add_force_argument(parser)
    add_design_options(parser, board_required=True)
    _add_memory_arguments(parser)

    add_command(commands, "boards", run_boards)

    parser = add_command(commands, "demo", run_demo)
    add_force_argument(parser)
    add = parser.add_argument
    add("--board", default="icebreaker", help="default: %(default)s")
    add("-o", "--output", default="build/demo", metavar="DIR", help="default: %(default)s")


def add_design_options(parser: argparse.ArgumentParser, *, board_required: bool) -> None:
    """Add the options that select a folding, which `parse_design_options` reads."""
    group = parser.add_argument_group("design constraints (default: the fastest design that fits)")
    add = group.add_argument
    add("--board", required=board_required, help="a name from `pdelta boards`, or a board file")
    add(
        "--rate",
        type=_parse_rate,
        help="the smallest design for this many labelled samples/s with their replay, such as 2M",
    )
    add("--luts", type=int, metavar="N", help="use at most N LUTs")
    add("--dsps", type=int, metavar="N", help="use at most N DSP blocks")
    add("--brams", type=int, metavar="N", help="use at most N block RAMs")
    add("--sprams", type=int, metavar="N", help="use at most N SPRAM blocks, which start empty")
    add(
        "--leave",
        type=float,
        default=0.0,
        metavar="FRACTION",
        help="leave this fraction of the chip unused",
    )
    add("--clock", type=float, metavar="MHZ", help="run at this clock frequency, or just below")


def parse_design_options(arguments: argparse.Namespace) -> tuple[Board | None, Limits]:
    from pdelta.constraints import load_board

    board = None if arguments.board is None else load_board(arguments.board)
    return board, _parse_limits(arguments)


def _parse_limits(arguments: argparse.Namespace) -> Limits:
    from pdelta.fpga.planner import Limits

    return Limits(
        rate=arguments.rate,
        luts=arguments.luts,
        dsps=arguments.dsps,
        brams=arguments.brams,
        sprams=arguments.sprams,
        leave=arguments.leave,
        clock_mhz=arguments.clock,
    )


def _add_memory_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that `_create_sample_memory` reads."""
    add = parser.add_argument_group("full-speed training from on-chip memory").add_argument
    add("--sample-memory", metavar="ROWS", type=int, help="add a memory for `run --samples`")
    add(
        "--self-test",
        metavar="DATA",
        help="embed this table: the board learns it at power-up, and shows pass or fail",
    )


def _create_sample_memory(arguments: argparse.Namespace, model: Model) -> SampleMemory | None:
    from pdelta.hdl.replay.sample_memory import SampleMemory

    row_count = arguments.sample_memory
    if arguments.self_test is None:
        return None if row_count is None else SampleMemory(row_count)

    from pdelta.data.table import read_table
    from pdelta.host.examples import create_self_test

    table = read_table(arguments.self_test, tell=lambda note: print_notes(arguments, [note]))
    test, test_score = create_self_test(model, table)
    note = f"a pass means that in {test.samples:,} samples the board has reached {test_score}"
    print_notes(arguments, [note])
    return SampleMemory(len(test.targets) if row_count is None else row_count, test)


def _parse_rate(text: str) -> float:
    scale = (SI_PREFIXES | {"K": 1e3}).get(text[-1:])
    try:
        return float(text[:-1]) * scale if scale else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"must be a number with an optional k, M or G, not {text!r}"
        ) from None


def describe_speed(design: Estimate) -> str:
    """Return the lines of a report on the design's replay and rates."""
    rates = format_rates(design.incoming_samples_per_second, design.training_samples_per_second)
    return (
        f"replay     {design.replay}\n"
        f"speed      {rates} at {design.clock_mhz:.4g} MHz\n"
        f"           {design.plan.cycles_per_sample:g} cycles per training sample, "
        f"{format_rate(design.updates_per_second)} weight updates/s"
    )


def _describe_design(design: Estimate, board: Board) -> str:
    from pdelta.constraints.devices import RESOURCE_LABELS

    plan, fields, capacity = design.plan, design.to_dict(), asdict(board.chip.capacity)
    utilisation = ", ".join(
        f"{fields[name]:,} of {capacity[name]:,} {label}"
        for name, label in RESOURCE_LABELS.items()
        if name != "sprams" or fields[name]
    )
    return f"folding    {plan}\nresources  {utilisation}\n{describe_speed(design)}"


def _describe_build(result: Build) -> str:
    return (
        f"{_describe_design(result.design, result.board)}\n"
        f"timing     closed, with a limit of {result.fmax_mhz:.1f} MHz\n"
        f"bitstream  {result.bitstream}"
    )


def _describe_verification(report: Verification) -> str:
    text = f"{report.samples:,} samples, {report.cycles:,} cycles, {report.mismatches:,} mismatches"
    return text + (f"\nthe first is at {report.first_mismatch}" if report.first_mismatch else "")


def _describe_verified_design(report: Verification) -> str:
    from pdelta.fpga.replay import ReplaySize

    text = f"replay     {ReplaySize(report.replay, report.replay_depth, report.class_memory)}"
    if report.incoming_samples_per_second:
        rates = format_rates(report.incoming_samples_per_second, report.training_samples_per_second)
        text += f"\nspeed      {rates} at {report.clock_mhz:.4g} MHz"
    return text


def run_verify(arguments: argparse.Namespace) -> int:
    """Simulate a model's circuit learning from a table, and compare it with the golden model."""
    from pdelta.model import Model
    from pdelta.verification import verify

    board, limits = parse_design_options(arguments)
    check_output_path(
        arguments, arguments.vcd, FileKind.WAVEFORM, [arguments.model, arguments.data]
    )
    report = verify(
        Model.load(arguments.model),
        read_data(arguments),
        board=board,
        limits=limits,
        build=arguments.build,
        simulator=arguments.simulator,
        netlist=arguments.netlist,
        samples=arguments.samples,
        stalls=arguments.stalls,
        vcd=arguments.vcd,
        progress=True,
        tell=lambda note: print_notes(arguments, [note]),
    )
    text = f"{_describe_verification(report)}\n{_describe_verified_design(report)}"
    print_result(arguments, asdict(report), text)
    return int(report.mismatches > 0)


def run_estimate(arguments: argparse.Namespace) -> None:
    """Estimate whether a model fits a board, and its folding, resources and speed."""
    from pdelta.constraints import load_board
    from pdelta.fpga.planner import choose
    from pdelta.model import Model

    board, limits = load_board(arguments.board), _parse_limits(arguments)
    model = Model.load(arguments.model)
    memory, ramps = _create_sample_memory(arguments, model), model.encoding.ramp_count
    design = choose(model.parameters, board, limits, memory=memory, ramps=ramps)
    print_notes(arguments, design.notes if design.fits else ())
    text = design.refusal or (
        f"it fits {arguments.board}, by estimate\n{_describe_design(design, board)}"
    )
    print_result(arguments, {**design.to_dict(), "refusal": design.refusal or None}, text)


def run_build(arguments: argparse.Namespace) -> None:
    """Build a board's bitstream from a model."""
    from pdelta.constraints import load_board
    from pdelta.fpga.build import build
    from pdelta.hdl.serial.protocol import DEFAULT_BAUD
    from pdelta.model import Model

    board, limits = load_board(arguments.board), _parse_limits(arguments)
    model = Model.load(arguments.model)
    result = build(
        model,
        board,
        arguments.output,
        limits,
        baud=DEFAULT_BAUD if arguments.baud is None else arguments.baud,
        memory=_create_sample_memory(arguments, model),
        progress=create_progress_printer(arguments),
        force=arguments.force,
    )
    print_notes(arguments, result.design.notes)
    print_result(arguments, result.to_dict(), _describe_build(result))


def run_boards(arguments: argparse.Namespace) -> None:
    """List the boards."""
    from pdelta.constraints import list_board_names, load_board

    boards = [load_board(name) for name in list_board_names()]
    records = [
        {"name": board.name, "title": board.title, "device": board.device, "note": board.note}
        | asdict(board.chip.capacity)
        for board in boards
    ]
    lines = [
        f"{board.name:15} {board.title:20} {board.device:13} {board.chip.capacity}"
        + (f"\n{'':15} {board.note}" if board.note else "")
        for board in boards
    ]
    print_result(arguments, {"boards": records}, "\n".join(lines))


def run_demo(arguments: argparse.Namespace) -> int:
    """Train, verify and build a learner on a data set bundled with scikit-learn."""
    from pdelta.cli.demo import build_demo

    progress = create_progress_printer(arguments)
    result = build_demo(arguments.output, arguments.board, progress, force=arguments.force)
    fields = {**result.test_score.to_dict(), **asdict(result.verification)}
    lines = [
        f"test       {result.test_score}",
        f"verified   {_describe_verification(result.verification)}",
    ]
    if result.build:
        print_notes(arguments, result.build.design.notes)
        fields |= result.build.to_dict()
        lines.append(_describe_build(result.build))
    print_result(arguments, fields, "\n".join(lines))
    return int(result.build is None)
