"""The `export` command, which writes an IP core or an analog netlist."""

import argparse

from pdelta.cli.analog import add_circuit_arguments
from pdelta.cli.arguments import Commands, add_command, add_force_argument
from pdelta.cli.hardware import add_design_options, describe_speed, parse_design_options
from pdelta.cli.output import print_notes, print_result

_ANALOG_ARGUMENTS = {
    "handler",
    "json",
    "force",
    "model",
    "output",
    "name",
    "analog",
    "design",
    "pdk",
}


def register_commands(commands: Commands) -> None:
    parser = add_command(commands, "export", run_export)
    add = parser.add_argument
    add("model", metavar="MODEL")
    add("-o", "--output", required=True, metavar="DIR")
    add("--name", help="the name of the module and its files; default: pdelta_learner")
    add("--raw", action="store_true", help="accept ADC codes, and scale them in the core")
    add("--adc-bits", type=int, metavar="N", help="with --raw; default: 16")
    add("--adc-unsigned", action="store_true", help="with --raw; default: signed")
    add("--no-restore", action="store_true", help="omit the restore port and its ROM")
    add("--analog", action="store_true", help="write a SPICE netlist, testbench and vote block")
    add_force_argument(parser)
    add_design_options(parser, board_required=False)
    add_circuit_arguments(parser)


def run_export(arguments: argparse.Namespace) -> None:
    """Write a model as a Verilog IP core, with a C header, a register map and a testbench."""
    if arguments.analog:
        _export_analog(arguments)
    else:
        _export_ip_core(arguments)


def _export_ip_core(arguments: argparse.Namespace) -> None:
    if arguments.design or arguments.pdk:
        raise ValueError("--design and --pdk need --analog")
    if not arguments.raw and (arguments.adc_bits is not None or arguments.adc_unsigned):
        raise ValueError("--adc-bits and --adc-unsigned need --raw")
    from pdelta.export.adc import Adc
    from pdelta.export.directory import DEFAULT_NAME, export
    from pdelta.model import Model

    adc_bits = Adc.bits if arguments.adc_bits is None else arguments.adc_bits
    adc = Adc(adc_bits, not arguments.adc_unsigned)
    board, limits = parse_design_options(arguments)
    result = export(
        Model.load(arguments.model),
        arguments.output,
        name=DEFAULT_NAME if arguments.name is None else arguments.name,
        board=board,
        limits=limits,
        raw=adc if arguments.raw else None,
        restorable=not arguments.no_restore,
        force=arguments.force,
    )
    print_notes(arguments, result.notes)
    design = result.design
    text = (
        f"module     {result.name}\n"
        f"sample     {result.sample}\n"
        f"{describe_speed(design)}\n"
        f"resources  {design.resources}, by estimate{'' if board else ' for an ECP5'}\n"
        f"files      {arguments.output}: {', '.join(path.name for path in result.files)}"
    )
    print_result(arguments, result.to_dict(), text)


def _export_analog(arguments: argparse.Namespace) -> None:
    from pdelta.analog import circuit
    from pdelta.analog.files import read_design
    from pdelta.model import Model

    for name, value in vars(arguments).items():
        if value and name not in _ANALOG_ARGUMENTS:
            raise ValueError(f"--{name.replace('_', '-')} is for an FPGA, not for --analog")
    result = circuit.export_analog(
        Model.load(arguments.model),
        arguments.output,
        name=circuit.DEFAULT_NAME if arguments.name is None else arguments.name,
        design=read_design(arguments.design),
        pdk=arguments.pdk,
        force=arguments.force,
    )
    print_notes(arguments, result.notes)
    text = (
        f"vote   {result.vote_clocks} clocks from the signs and the target to the broadcast\n"
        f"files  {arguments.output}: {', '.join(path.name for path in result.files)}"
    )
    print_result(arguments, result.to_dict(), text)
