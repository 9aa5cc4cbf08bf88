"""Program a board with openFPGALoader."""

import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from pdelta.fpga.record import BuildRecord, read_build_record
from pdelta.support.files import PathLike
from pdelta.support.messages import Message, Option
from pdelta.support.processes import ToolError, require_program, start_process

_DFU_PROGRAMMERS = ("orangeCrab", "icebreaker-bitsy", "fomu", "ulx3s_dfu")
"""Their boot loaders write the flash, whichever memory openFPGALoader is asked for."""
_NO_CABLE = "unable to open ftdi device"
_FAILURE = re.compile(rf"\b(fail|fails|failed|error)\b|{_NO_CABLE}", re.IGNORECASE)
"""It exits with 0 after a failed DFU download or flash write, and if an iCE40 does not start."""
_WARNING = re.compile(r"^\t|-> skip|Fail to release interface|Loopback failed")
"""Lines of a successful run: verbose register dumps, and USB devices that it has no use for."""
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")


def program_board(
    build_directory: PathLike, flash: bool | None = None, loader_options: Sequence[str] = ()
) -> None:
    """Write a build's bitstream to the board. openFPGALoader's output goes to stderr.

    `flash` is True for the flash; None for the SRAM, on a board that supports it as sold; and False
    for the SRAM of a board that has been rewired for it.
    """
    record = read_build_record(build_directory)
    bitstream = Path(build_directory, Path(record["bitstream"]).name).absolute()
    if not bitstream.is_file():
        raise ValueError(f"{bitstream} is missing: rebuild it")
    _check_programmer(record, flash, loader_options)
    program = require_program(
        os.environ.get("OPENFPGALOADER") or "openFPGALoader",
        "install it (apt install openfpgaloader, or brew install openfpgaloader), or set "
        "OPENFPGALOADER to its path",
    )
    board_options = ["--board", record["programmer"]] if record["programmer"] else []
    memory_option = "--write-flash" if flash else "--write-sram"
    for cable_options in _list_cable_options(record, loader_options):
        command = [program, *board_options, *cable_options, memory_option, *loader_options]
        failures = _run_loader(command, bitstream)
        if not failures:
            return
        if not any(_NO_CABLE in line for line in failures):
            break
    advice = "check that the board is connected, and that you have permission to use its USB device"
    if record["programmer"] == "orangeCrab":
        advice = f"hold the OrangeCrab's button while you plug it in, and {advice}"
    raise ToolError(f"openFPGALoader failed (see its output above): {advice}")


def _list_cable_options(record: BuildRecord, loader_options: Sequence[str]) -> list[list[str]]:
    """Return the options of each cable to try in turn, unless the user has selected one."""
    if any(
        option.startswith(("-c", "--cable=")) or option == "--cable" for option in loader_options
    ):
        return [[]]
    cables = [record.get("cable", ""), *record.get("fallback_cable", "").split()]
    return [["--cable", cable] if cable else [] for cable in cables]


def _run_loader(command: list[str], bitstream: Path) -> list[str]:
    """Copy the loader's output to stderr, and return its failures, including its exit status."""
    failures = []
    with start_process(
        [*command, str(bitstream)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as loader:
        for line in loader.stdout or ():
            sys.stderr.write(line)
            text = _COLOUR_CODE.sub("", line).replace(str(bitstream), "")
            if _FAILURE.search(text) and not _WARNING.search(text):
                failures.append(text)
    return [*failures, f"exit status {loader.returncode}"] if loader.returncode else failures


def _check_programmer(
    record: BuildRecord, flash: bool | None, loader_options: Sequence[str]
) -> None:
    """Raise ValueError unless the board has a programmer that can write the requested memory."""
    board, programmer = record["board"], record["programmer"]
    if not programmer and not loader_options:
        raise ValueError(
            Message(
                t"the board {board} names no programmer: set one in its file, or specify the "
                t"cable, as in {Option('loader_options', '--cable ft2232')}"
            )
        )
    flash_only = Message(
        t"can be programmed only through its flash: add {Option('flash', True)} to overwrite that"
    )
    if not flash and programmer in _DFU_PROGRAMMERS:
        raise ValueError(Message(t"{board} {flash_only}"))
    if flash is None and record.get("wired_to_flash"):
        raise ValueError(
            Message(
                t"{board} as sold {flash_only}, or {Option('flash', False)} if you have rewired it"
            )
        )
