"""Synthesis of a bare component, without a board's pins or PLL, by the script of `pdelta build`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from amaranth import Elaboratable, Signal
from amaranth.back import rtlil

from pdelta.constraints import Resources
from pdelta.fpga.families import get_backend
from pdelta.fpga.flow import synthesis_script
from pdelta.support.cache import get_or_build
from pdelta.support.tools import get_tool_version, run_tool, run_yosys


class Implementation(NamedTuple):
    resources: Resources
    fmax_mhz: float
    """0 if the design was only packed."""


def implement_component(
    family: str,
    component: Elaboratable,
    nextpnr_options: str,
    ports: Sequence[Signal] | None = None,
) -> Implementation:
    """Synthesise `component` and run nextpnr on it. The result is cached."""
    design = rtlil.convert(component, ports=ports, emit_src=False)
    preparation, options = synthesis_script(family, "top")
    script = f"{preparation}\nsynth_{family} {options} -top top -json top.json"
    nextpnr = f"nextpnr-{family}"
    arguments = f"{nextpnr_options} --json top.json --report report.json --timing-allow-fail"

    def run_tools(directory: Path) -> None:
        run_yosys(design, script, directory)
        run_tool(nextpnr, arguments.split(), directory)

    key = [design, script, arguments, get_tool_version("yosys"), get_tool_version(nextpnr)]
    directory = get_or_build("component", key, run_tools)
    clocks = json.loads((directory / "report.json").read_text()).get("fmax", {}).values()
    fmax_mhz = min((clock["achieved"] for clock in clocks), default=0)
    return Implementation(get_backend(family).read_utilisation(directory), fmax_mhz)
