"""Arguments that several commands share: their definitions, and the code that reads them."""

import argparse
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from pdelta.cli.output import print_notes
from pdelta.support.outputs import FileKind, check_outputs

if TYPE_CHECKING:
    import pandas as pd

type Commands = argparse._SubParsersAction[argparse.ArgumentParser]
type Handler = Callable[[argparse.Namespace], int | None]
"""Runs a command and returns its exit status, where None means 0."""


def add_command(commands: Commands, name: str, handler: Handler) -> argparse.ArgumentParser:
    """Add a command whose help text is the docstring of `handler`."""
    parser = commands.add_parser(name, help=handler.__doc__, description=handler.__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(handler=handler)
    return parser


def add_set_argument(parser: argparse.ArgumentParser, help_text: str) -> None:
    parser.add_argument("--set", metavar="NAME=VALUE", action="extend", nargs="+", help=help_text)


def add_force_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--force", action="store_true", help="replace an input, or a file that pdelta did not write"
    )


def get_single_column(arguments: argparse.Namespace, name: str) -> str | None:
    """Return the value of an option with the action "append" that must not be repeated.

    If the last value won, the other columns would silently become inputs.
    """
    columns = vars(arguments)[name] or [None]
    if len(columns) > 1:
        raise ValueError(
            f"--{name} takes one column, but was given for {', '.join(map(repr, columns))}: "
            "choose one, and exclude any other with --ignore"
        )
    return columns[0]


def add_parallel_arguments(parser: argparse._ActionsContainer, job_noun: str) -> None:
    add = parser.add_argument
    add("--jobs", metavar="N", type=int, default=-1, help="threads; default: one per processor")
    add("--scheduler", metavar="ADDRESS", help=f"distribute the {job_noun} over this Dask cluster")


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the DATA argument and the format options, which `read_data` reads."""
    parser.add_argument(
        "data", metavar="DATA", help="a table: delimited text, ARFF, xlsx or npz; - for stdin"
    )
    add = parser.add_argument_group("table format (default: detected from the file)").add_argument
    add("--header", action=argparse.BooleanOptionalAction, help="whether there is a header row")
    add("--separator", metavar="CHARACTER", help=r"the cell delimiter; \t for a tab")
    add("--decimal", choices=".,", metavar="MARK", help="the decimal mark: a point or a comma")
    add("--encoding", metavar="NAME", help="the text encoding, such as cp1250")
    add("--sheet", metavar="NAME", help="the sheet to read from a workbook")
    add("--pad", action="store_true", help="pad short rows with missing values")
    add("--keep-blank-rows", action="store_true", help="read blank rows as missing values")
    for flag, metavar, help_text in (
        ("--text", "COLUMN", "read this column as categories, exactly as written"),
        ("--hex", "COLUMN", "read this column as hexadecimal integers"),
        ("--missing", "TEXT", "a further marker of a missing value"),
    ):
        add(flag, metavar=metavar, action="append", default=[], help=f"{help_text}; repeatable")


def read_data(arguments: argparse.Namespace) -> pd.DataFrame:
    from pdelta.data.table import read_table

    return read_table(
        arguments.data,
        header=arguments.header,
        separator="\t" if arguments.separator == r"\t" else arguments.separator,
        decimal=arguments.decimal,
        encoding=arguments.encoding,
        sheet=arguments.sheet,
        pad=arguments.pad,
        keep_blank_rows=arguments.keep_blank_rows,
        text=arguments.text,
        hex=arguments.hex,
        missing=arguments.missing,
        progress=True,
        tell=lambda note: print_notes(arguments, [note]),
    )


def check_output_path(
    arguments: argparse.Namespace,
    path: str | None,
    kind: FileKind,
    inputs: Iterable[str | None] = (),
) -> None:
    """Before any work is done, reject a `path` that is unwritable or needs `--force`."""
    if path is not None:
        check_outputs([path], kind, force=arguments.force, inputs=inputs)


def check_plot_path(
    arguments: argparse.Namespace, path: str | None, inputs: Iterable[str | None] = ()
) -> None:
    """Like `check_output_path`, and also reject an unknown image format."""
    if path is not None:
        from pdelta.training.plots import get_plot_format

        get_plot_format(path)
        check_output_path(arguments, path, FileKind.PLOT, inputs)
