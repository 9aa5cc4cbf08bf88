"""Format the library's notes and errors with command-line flags in place of Python keywords."""

import argparse
import shlex
from collections.abc import Mapping

from pdelta.support.messages import Option, get_parts

SETTING_FLAGS = (
    *("ignore", "task", "rule", "cores", "layers"),
    *("taps", "horizon", "decision_delay", "group", "decision_directed"),
)
"""The training settings that have a flag of their own, besides `--set`."""

_FLAG_BY_KEYWORD = {
    "clock_mhz": "--clock",
    "data_directory": "--data",
    "n_jobs": "--jobs",
    "output": "-o",
}
_NEGATED_FLAG_BY_KEYWORD = {"flash": "--sram", "restorable": "--no-restore"}


def format_message(message: str | BaseException, arguments: argparse.Namespace) -> str:
    """Return the text of a note or an error, for the command that `arguments` belongs to."""
    return "".join(
        _format_option(part, arguments) if isinstance(part, Option) else part
        for part in get_parts(message)
    )


def format_options(values: Mapping[str, object], arguments: argparse.Namespace) -> list[str]:
    """Return the shell words for the options in `values`. A list repeats its option."""
    return [
        _format_option(Option(name, item), arguments)
        for name, value in values.items()
        for item in (value if isinstance(value, list) else [value])
    ]


def _format_option(option: Option, arguments: argparse.Namespace) -> str:
    name, value = option.name, option.value
    if _requires_set(name, arguments):
        return f"--set {name}" if value is None else f"--set {name}={_format_value(value)}"
    flag = _FLAG_BY_KEYWORD.get(name, f"--{name.replace('_', '-')}")
    match value:
        case None | True:
            return flag
        case False:
            return _NEGATED_FLAG_BY_KEYWORD.get(name, f"--no-{flag.removeprefix('--')}")
        case str() if value.startswith("-"):  # argparse would take a separate value for a flag.
            return f"{flag}={_format_value(value)}"
        case list() | tuple() if name == "ignore":
            return " ".join([flag, *map(_format_value, value)])
    return f"{flag} {_format_value(value)}"


def _requires_set(name: str, arguments: argparse.Namespace) -> bool:
    """The result depends on the command: `run` has `--samples`, `train` has `--set samples`."""
    if name in arguments or name in SETTING_FLAGS:
        return False
    from pdelta.training.settings import NAMES

    return name in NAMES


def _format_value(value: object) -> str:
    match value:
        case bool():
            return str(value).lower()
        case list() | tuple():
            return ",".join(map(_format_value, value))
    return shlex.quote(str(value))
