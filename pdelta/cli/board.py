"""The `load` and `run` commands, which use a real or virtual board."""

import argparse
import shlex
import sys
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from pdelta.cli.arguments import (
    Commands,
    add_command,
    add_data_arguments,
    add_force_argument,
    add_set_argument,
    check_output_path,
    read_data,
)
from pdelta.cli.messages import format_options
from pdelta.cli.output import format_count, format_rates, print_notes, print_result
from pdelta.support.outputs import FileKind

if TYPE_CHECKING:
    from pdelta.host.resumption import ResumePoint
    from pdelta.host.running import RunResult


def register_commands(commands: Commands) -> None:
    parser = add_command(commands, "load", run_load)
    parser.add_argument("build_directory", metavar="DIR", help="the output directory of build")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--flash", action="store_const", const=True, help="write the flash, to survive power-off")
    add(
        "--sram",
        action="store_const",
        const=False,
        dest="flash",
        help="the default; must be explicit for an iCE40 board that you have rewired for it",
    )
    parser.add_argument(
        "--loader-options",
        metavar="'OPTIONS'",
        default="",
        help="extra arguments for openFPGALoader, as in --loader-options='--freq 1M'",
    )

    parser = add_command(commands, "run", run_on_board)
    parser.set_defaults(get_default=parser.get_default)
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model of the design that is on the board")
    add_data_arguments(parser)
    add("--port", metavar="DEVICE|sim", required=True, help="a serial port, or a virtual board")
    add_mode = parser.add_mutually_exclusive_group().add_argument
    add_mode("--learn", action="store_true", help="learn from each row after predicting it")
    add_mode(
        "--samples",
        metavar="N",
        type=int,
        help="first upload DATA to the sample memory, and learn from N shuffled samples of it",
    )
    add("-o", "--output", metavar="MODEL", help="save the chip's state periodically and at the end")
    add_force_argument(parser)
    add("--skip", metavar="ROWS", type=int, default=0, help="skip the first ROWS rows")
    add(
        "--keep-state",
        action=argparse.BooleanOptionalAction,
        help="start from the chip's state, or discard it for the model's; "
        "default: keep it if it descends from MODEL",
    )
    add_set_argument(parser, "change margin, tolerance, learning_rate, rate_floor or replay")
    add("--baud", metavar="RATE", type=int, help="the baud rate of the build; default: 1000000")
    add("--timeout", metavar="SECONDS", type=float, default=2.0, help="for a reply; default: 2")


def run_load(arguments: argparse.Namespace) -> None:
    """Program a board with a bitstream, through openFPGALoader."""
    from pdelta.fpga.record import read_build_record
    from pdelta.host.programmer import program_board

    program_board(arguments.build_directory, arguments.flash, shlex.split(arguments.loader_options))
    record, memory = (
        read_build_record(arguments.build_directory),
        "flash" if arguments.flash else "SRAM",
    )
    board, baud = record["board"], record["baud"]
    fields = {"board": board, "bitstream": record["bitstream"], "baud": baud, "memory": memory}
    print_result(arguments, fields, f"loaded the {memory} of {board}; its link runs at {baud} baud")


def run_on_board(arguments: argparse.Namespace) -> None:
    """Predict each row of a table on a board, and optionally learn from it."""
    from pdelta.cli.predictions import PredictionPrinter
    from pdelta.hdl.serial.protocol import DEFAULT_BAUD
    from pdelta.host.running import run_table
    from pdelta.model import Model
    from pdelta.training.settings import Keywords, parse_setting

    check_output_path(arguments, arguments.output, FileKind.MODEL, [arguments.data])
    settings: Keywords = dict(map(parse_setting, arguments.set or ()))
    model = Model.load(arguments.model)
    printer = PredictionPrinter(arguments, model, outlives_reader=arguments.learn)
    try:
        result = run_table(
            model,
            read_data(arguments),
            arguments.port,
            learn=arguments.learn,
            samples=arguments.samples,
            skip=arguments.skip,
            output=arguments.output,
            settings=settings,
            keep_state=arguments.keep_state,
            baud=DEFAULT_BAUD if arguments.baud is None else arguments.baud,
            timeout=arguments.timeout,
            progress=True,
            write_predictions=printer.print_batch,
            tell=lambda note: print_notes(arguments, [note]),
            format_command=partial(_format_resume_command, arguments),
        )
    except BaseException:
        if printer.row_count:
            with suppress(OSError):
                printer.finish({"rows": printer.row_count, "interrupted": True})
        raise
    if not arguments.json:
        print(_describe_run(result, (1 << model.parameters.counter_bits) - 1), file=sys.stderr)
    printer.finish(result.to_dict())


def _format_resume_command(arguments: argparse.Namespace, point: ResumePoint) -> str:
    values = dict(vars(arguments))
    paths = [str(point.model_path or values["model"]), values["data"]]
    for name in ("model", "data", "keep_state", "samples", "skip"):
        del values[name]
    values |= {"keep_state": point.keep_state, "samples": point.samples, "skip": point.skip}
    if not point.repeats_settings:
        del values["set"]
    changed = {name: item for name, item in values.items() if item != arguments.get_default(name)}
    return " ".join([shlex.join(["pdelta", "run", *paths]), *format_options(changed, arguments)])


def _describe_run(result: RunResult, max_count: int) -> str:
    counters = result.counters._asdict().items()
    counts = ", ".join(f"{format_count(count, max_count)} {name}" for name, count in counters)
    duration = f"; training took {result.clocks:,} clocks" if result.clocks else ""
    return (
        f"the chip has counted {counts}{duration}\n"
        f"speed   {format_rates(result.incoming_rate, result.training_rate)}, over the link\n"
        f"replay  {result.replay}"
    )
