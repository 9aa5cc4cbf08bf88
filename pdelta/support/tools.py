"""Runs Yosys, nextpnr and the bitstream packers.

Each tool is the WebAssembly build that pip installed, unless its environment variable (YOSYS,
NEXTPNR_ICE40, NEXTPNR_ECP5, ICEPACK, ECPPACK) names a native one. The WebAssembly builds cannot
reach the system's temporary directory by its absolute path, so every tool gets relative paths
and a working directory.
"""

import functools
import os
import subprocess
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import platformdirs
from filelock import FileLock

from pdelta.support.cache import get_cache_directory, report_write_errors
from pdelta.support.files import is_writable
from pdelta.support.processes import (
    ToolError,
    get_program_stamp,
    require_program,
    run_logged,
    start_process,
)

_PACKER_PACKAGES = {"icepack": "nextpnr-ice40", "ecppack": "nextpnr-ecp5"}
"""The tools that have no YoWASP package of their own, and the tool whose package includes them."""


def _get_package_name(tool: str) -> str:
    return f"yowasp_{_PACKER_PACKAGES.get(tool, tool)}".replace("-", "_")


def _find_native_tool(tool: str) -> str | None:
    variable = tool.upper().replace("-", "_")
    program = os.environ.get(variable)
    return require_program(program, f"correct or unset {variable}") if program else None


def _get_webassembly_cache() -> Path:
    if configured := os.environ.get("YOWASP_CACHE_DIR"):
        return Path(configured).absolute()
    default = platformdirs.user_cache_path("YoWASP", appauthor=False)
    return default if is_writable(default) else get_cache_directory() / "webassembly"


@functools.cache
def _prepare_webassembly_tool(tool: str, cache_directory: Path) -> list[str]:
    """Compile `tool` into `cache_directory` if necessary, and return the command that runs it."""
    statement = f"from {_get_package_name(tool)} import run_{tool.replace('-', '_')} as run"
    command = [sys.executable, "-P", "-c", f"import sys; {statement}; sys.exit(run(sys.argv[1:]))"]
    line, has_crashed = "", False
    # The first run compiles the tool. Two concurrent first runs would corrupt the compiled file.
    with report_write_errors(cache_directory, "YOWASP_CACHE_DIR"):
        cache_directory.mkdir(parents=True, exist_ok=True)
        with (
            FileLock(cache_directory / f"{tool}.lock"),
            start_process(
                [*command, "--help"],
                env=os.environ | {"YOWASP_CACHE_DIR": str(cache_directory)},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            ) as process,
        ):
            for line in process.stderr or ():
                has_crashed |= line.startswith("Traceback")
                if line.startswith("Preparing"):
                    notice = f"Compiling {tool}; this is done once, and can take a minute."
                    print(notice, file=sys.stderr)
    if has_crashed:
        raise ToolError(
            f"{tool} cannot start, with its compiled code in {cache_directory}: {line.strip()}"
        )
    return command


def run_tool(tool: str, arguments: Sequence[str], directory: Path) -> None:
    """Run `tool` in `directory`, with its output in `tool`.log."""
    if native_path := _find_native_tool(tool):
        run_logged(tool, [native_path, *arguments], directory)
    else:
        cache_directory = _get_webassembly_cache()
        command = [*_prepare_webassembly_tool(tool, cache_directory), *arguments]
        environment = os.environ | {"YOWASP_CACHE_DIR": str(cache_directory)}
        run_logged(tool, command, directory, environment)


def get_tool_version(tool: str) -> str:
    """Return a cache key part that changes whenever `tool` does."""
    if native_path := _find_native_tool(tool):
        return get_program_stamp(native_path)
    package = _get_package_name(tool)
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError as error:
        raise ToolError(f"{tool} was not found: pip install {package}") from error


def run_yosys(rtlil: str, script: str, directory: Path) -> None:
    """Run `script` on the design `rtlil`."""
    (directory / "design.il").write_text(rtlil, encoding="utf-8")
    (directory / "design.ys").write_text(f"read_rtlil design.il\n{script}\n", encoding="utf-8")
    run_tool("yosys", ["design.ys"], directory)


def write_verilog(rtlil: str, file_name: str, directory: Path) -> Path:
    """Write Verilog for simulation, in which every initial value is defined.

    In the output of `amaranth.back.verilog`, a partly driven signal can stay X, as the read
    register of a memory is at power-up.
    """
    script = (
        "proc; memory_collect; setundef -zero -params; opt_clean; "
        # Without splitnets, a sign extension is written as a wire that drives itself.
        f"splitnets -driver; opt_clean; write_verilog -noattr {file_name}"
    )
    run_yosys(rtlil, script, directory)
    return directory / file_name
