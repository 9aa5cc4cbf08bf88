"""Print results on stdout, and notes and progress on stderr."""

import argparse
import json
import sys
import time
from collections.abc import Callable, Iterable, Mapping

from pdelta.cli.messages import format_message
from pdelta.support.messages import Message

SI_PREFIXES = {"k": 1e3, "M": 1e6, "G": 1e9}


def print_result(arguments: argparse.Namespace, fields: Mapping[str, object], text: str) -> None:
    """Print `fields` with `--json`, and `text` without."""
    if arguments.json:
        print(format_json(arguments, fields))
    else:
        print(format_message(text, arguments))


def format_json(arguments: argparse.Namespace, fields: Mapping[str, object]) -> str:
    return json.dumps({key: _format_field(value, arguments) for key, value in fields.items()})


def _format_field(value: object, arguments: argparse.Namespace) -> object:
    """Format each `Message` in a JSON value."""
    match value:
        case Message():
            return format_message(value, arguments)
        case dict():
            return {key: _format_field(item, arguments) for key, item in value.items()}
        # Lists are homogeneous, so the items of a long list of numbers need no visit.
        case [str() | dict() | list() | tuple(), *_]:
            return [_format_field(item, arguments) for item in value]
    return value


def format_count(count: int, max_count: int) -> str:
    """Format the value of a counter that saturates at `max_count`."""
    return f"{'at least ' * (count == max_count)}{count:,}"


def format_rate(rate: float) -> str:
    for prefix, scale in reversed(SI_PREFIXES.items()):
        if rate >= scale:
            return f"{rate / scale:.3g} {prefix}"
    return f"{rate:.3g}"


def format_rates(incoming_rate: float, training_rate: float | None) -> str:
    training = f" and {format_rate(training_rate)} training" if training_rate else ""
    return f"{format_rate(incoming_rate)} incoming{training} samples/s"


def print_notes(arguments: argparse.Namespace, notes: Iterable[str]) -> None:
    for note in notes:
        print(f"note: {format_message(note, arguments)}", file=sys.stderr)


def create_progress_printer(arguments: argparse.Namespace) -> Callable[[str], None]:
    """Return a callback that prints each step with the seconds elapsed since this call."""
    start_time = time.monotonic()

    def print_step(step: str) -> None:
        elapsed_seconds = time.monotonic() - start_time
        print(f"[{elapsed_seconds:4.0f} s] {format_message(step, arguments)}", file=sys.stderr)

    return print_step
