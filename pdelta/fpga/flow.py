"""Runs Yosys, nextpnr and the packer with the platform's commands, and caches each step."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from pdelta.constraints import Board, Resources
from pdelta.fpga.families import get_backend
from pdelta.fpga.families.base import SynthesisScript
from pdelta.fpga.platforms import create_platform
from pdelta.fpga.top import BoardTop
from pdelta.hdl.serial.learner import SerialLearner
from pdelta.hdl.technology.pll import PllSetting
from pdelta.support.cache import get_or_build
from pdelta.support.tools import get_tool_version, run_tool

PREPARATION = (
    "proc; memory_collect; "
    # Amaranth cannot mark a read during a write as don't-care, and Yosys would add a bypass.
    "setparam -set RD_COLLISION_X_MASK 1'1 t:$mem_v2 a:no_rw_check %i r:RD_CLK_ENABLE=1'1 %i; "
    # Amaranth puts an attribute on a flip-flop's output wire, but `keep` must be on the cell.
    "opt_clean; setattr -set keep 1 a:replica %a %ci1 t:$dff %i"
)
"""The Yosys commands that precede synthesis for every family."""
_SYNTHESIS_LOG = "synthesis.log"
_CACHE_SOURCES = (Path(__file__),)
"""The keys hold the tools' inputs and commands, so an edit elsewhere need not repeat routing."""


def synthesis_script(family: str, top: str, device: str = "") -> SynthesisScript:
    """Return the Yosys commands before the final `synth_` command, and that command's options.

    Without a `device`, they suit the family's slowest.
    """
    commands, options = get_backend(family).create_synthesis_script(top, device)
    return SynthesisScript(f"{PREPARATION}; {commands}" if commands else PREPARATION, options)


def list_log_names(board: Board) -> list[str]:
    """Return the file names of `RoutingResult.logs`."""
    return [_SYNTHESIS_LOG, *(f"{tool}.log" for tool in get_backend(board.chip.family).tools)]


@dataclass(frozen=True)
class RoutingResult:
    fmax_mhz: float
    resources: Resources
    bitstream: Path
    logs: list[Path]


class Netlist:
    """A synthesised top level. The constructor runs Yosys, unless the result is cached."""

    def __init__(self, board: Board, pll: PllSetting, design: SerialLearner) -> None:
        self._backend = get_backend(board.chip.family)
        commands, options = synthesis_script(board.chip.family, "top", board.device)
        build_plan = create_platform(board).prepare(
            BoardTop(board, pll, design),
            emit_src=False,
            script_after_read=commands,
            synth_opts=options,
        )
        files = build_plan.files
        tool_commands = json.loads(files["build_top.json"])["commands"]
        # After Yosys, nextpnr and the packer, a board may list a command for its own programmer.
        _, self._nextpnr_command, self._packer_command = tool_commands[:3]
        self._sources = {name: text for name, text in files.items() if name.startswith("top.")}

        def synthesise(directory: Path) -> None:
            for name, text in self._sources.items():
                (directory / name).write_text(text, encoding="utf-8")
            run_tool("yosys", ["-q", "-l", _SYNTHESIS_LOG, "top.ys"], directory)

        key = [*self._sources.values(), get_tool_version("yosys")]
        self._directory = get_or_build("synthesis", key, synthesise, sources=_CACHE_SOURCES)

    def pack(self) -> Resources:
        """Return the resources of the packed design, without placing it."""
        directory = self._run_commands("packing", [self._create_nextpnr_command("--pack-only")])
        return self._backend.read_utilisation(directory)

    def route(self, seed: int, placer: str) -> RoutingResult:
        """Place, route and write a bitstream, which is valid only if `fmax_mhz` meets the clock."""
        options = ["--placer", placer, "--seed", str(seed), "--timing-allow-fail"]
        options += self._backend.routing_options
        commands = [self._create_nextpnr_command(*options), self._packer_command]
        directory = self._run_commands("routing", commands)
        return RoutingResult(
            self._backend.read_fmax_mhz(directory),
            self._backend.read_utilisation(directory),
            directory / f"top{self._backend.bitstream_suffix}",
            [*self._directory.glob("*.log"), *directory.glob("*.log")],
        )

    def _create_nextpnr_command(self, *options: str) -> list[str]:
        command = [word for word in self._nextpnr_command if word != "--quiet"]
        log_index = command.index("--log")
        del command[log_index : log_index + 2]
        if "--pack-only" in options:
            del command[-2:]  # The output option, which needs a placed design.
        return [*command, *options, "--report", "report.json"]

    def _run_commands(self, namespace: str, commands: list[list[str]]) -> Path:
        """Return the cache entry in which `commands` have run on a copy of the netlist."""
        input_names = (*self._sources, "top.json")
        intermediate_names = [f"top{suffix}" for suffix in self._backend.intermediate_suffixes]

        def run(directory: Path) -> None:
            for name in input_names:
                shutil.copy(self._directory / name, directory)
            for tool, *arguments in commands:
                run_tool(tool, arguments, directory)
            for name in (*input_names, *intermediate_names):
                (directory / name).unlink(missing_ok=True)

        key = [self._directory.name]
        for tool, *arguments in commands:
            key += [tool, get_tool_version(tool), *arguments]
        return get_or_build(namespace, key, run, sources=_CACHE_SOURCES)
