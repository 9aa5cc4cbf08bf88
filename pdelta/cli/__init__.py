"""The command line. It parses and prints; each command is one call of the Python API.

Each command imports the API inside its handler, so that `--help` starts quickly.
"""

import argparse
import gc
import io
import sys
from collections.abc import Sequence

from pdelta.cli import analog, board, export, hardware, learning, reproduce
from pdelta.cli.process import run_command, run_program


def console() -> None:
    """The entry point of the `pdelta` program."""
    gc.set_threshold(200_000)  # Collections during the imports would take a third of the run time.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    run_program(main)


class _VersionAction(argparse.Action):
    """Unlike argparse's version action, this imports `importlib.metadata` only when it is used."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from importlib import metadata

        print(f"pdelta {metadata.version('pdelta')}")
        parser.exit()


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pdelta", description="Turn a table into FPGA hardware that keeps learning."
    )
    parser.add_argument(
        "--version", action=_VersionAction, nargs=0, help="show the version and exit"
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (learning, hardware, board, export, analog, reproduce):
        module.register_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command in this process, and return its exit status."""
    return run_command(make_parser().parse_args(argv))
