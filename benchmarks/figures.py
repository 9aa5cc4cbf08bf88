"""Shared by the benchmarks: command-line options, timing, and the tables of docs/benchmarks.md.

A benchmark prints figures. It fails only on a wrong result, such as a mismatch with the golden
model.
"""

import argparse
import os
import re
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"


def format_row(cells: Iterable[object]) -> str:
    """Return one row of a Markdown table."""
    return f"| {' | '.join(map(str, cells))} |"


def format_header(header: Sequence[str]) -> str:
    return f"{format_row(header)}\n{format_row(['---'] * len(header))}"


def publish_table(name: str, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Print a table, and write it between `<!-- name -->` and `<!-- end -->` in `PAGE`."""
    table = "\n".join([format_header(header), *map(format_row, rows)])
    print(table)
    text, match_count = re.subn(
        f"(?s)(<!-- {name} -->).*?(<!-- end -->)",
        lambda match: f"{match[1]}\n{table}\n{match[2]}",
        PAGE.read_text(encoding="utf-8"),
    )
    if not match_count:
        raise ValueError(f"{PAGE} has no marker <!-- {name} -->")
    PAGE.write_text(text, encoding="utf-8")


def publish_figures(name: str, figures: dict[str, float]) -> None:
    """Publish a table of descriptions and values."""
    rows = [
        (description, f"{value:,.{0 if value >= 1000 or value == int(value) else 2}f}")
        for description, value in figures.items()
    ]
    publish_table(name, ("figure", "measured"), rows)


def create_parser(docstring: str, parts: Collection[str] = ()) -> argparse.ArgumentParser:
    """Return a parser whose positional arguments select among `parts`, by default all."""
    parser = argparse.ArgumentParser(description=docstring.splitlines()[0])
    if parts:
        parser.add_argument(
            "parts", nargs="*", choices=parts, default=[*parts], help="default: all"
        )
    return parser


def add_data_option(parser: argparse.ArgumentParser, required: bool = True) -> None:
    default = os.environ.get("PDELTA_DATA")
    parser.add_argument(
        "--data",
        type=Path,
        default=default,
        required=required and not default,
        metavar="DIR",
        help="the parent of the data directories uci, more and streams; default: PDELTA_DATA",
    )


def parse_data_directory(docstring: str) -> Path:
    """Parse a command line whose only option is --data."""
    parser = create_parser(docstring)
    add_data_option(parser)
    return parser.parse_args().data


def measure_cpu_seconds[*Arguments](
    function: Callable[[*Arguments], object], *arguments: *Arguments
) -> float:
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start
