"""What the planner and the flow need to know about an FPGA family."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, NamedTuple

from pdelta.constraints import Board, Resources
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.technology.family import Family


class SynthesisScript(NamedTuple):
    commands: str
    """The Yosys commands before the final `synth_` command."""
    options: str
    """The options of the final `synth_` command."""


class Backend(ABC):
    """The tool settings and the calibrated estimates of an FPGA family."""

    family: ClassVar[Family]

    # Flow

    io_attributes: ClassVar[Mapping[str, str | int]]
    """The constraints of a 3.3 V pin."""
    pull_up_attributes: ClassVar[Mapping[str, str | int]]
    synthesis_options: ClassVar[str] = ""
    routing_options: ClassVar[tuple[str, ...]] = ()
    """The options of nextpnr that `read_fmax_mhz` needs."""
    cell_types: ClassVar[tuple[str, ...]]
    """nextpnr's names for the fields of `Resources` that the family has."""
    tools: ClassVar[tuple[str, ...]]
    """The programs of the flow, each of which leaves a log."""
    bitstream_suffix: ClassVar[str]
    intermediate_suffixes: ClassVar[tuple[str, ...]]
    """The outputs of nextpnr and the packer that are deleted from the cache."""

    def create_synthesis_script(self, top: str, device: str) -> SynthesisScript:
        """Return the family's own synthesis steps for the top-level module `top` on `device`."""
        return SynthesisScript("", self.synthesis_options)

    def select_placer(self, luts: int, *, is_congested: bool) -> str:
        """Return the value of nextpnr's `--placer` for a design of `luts` LUTs."""
        return "heap"

    def read_utilisation(self, directory: Path) -> Resources:
        """Return the used resources from nextpnr's report.json in `directory`."""
        cells = json.loads((directory / "report.json").read_bytes())["utilization"]
        return Resources(*(cells[name]["used"] if name in cells else 0 for name in self.cell_types))

    def read_fmax_mhz(self, directory: Path) -> float:
        """Return the highest clock of the design that nextpnr has routed in `directory`."""
        clocks = json.loads((directory / "report.json").read_bytes())["fmax"].values()
        return min(float(clock["achieved"]) for clock in clocks)

    # Costs

    lut_weights: ClassVar[Mapping[str, Mapping[str, float]]]
    """LUTs per unit of each part size, by `LearnerCost.name`."""
    sample_memory_lut_weights: ClassVar[Mapping[str, float]]
    replay_lut_weights: ClassVar[Mapping[str, float]]
    luts_per_flip_flop: ClassVar[float]
    """The cost of a flip-flop that no logic drives directly."""
    block_ram_cost: ClassVar[int]
    """The cost of a block in Yosys's memory library, in which a multiplexer bit costs 0.5."""

    # Clocks

    routable_fraction: ClassVar[float]
    """The LUT utilisation up to which a design routes at about its estimated clock."""
    has_long_routes: ClassVar[bool]
    """Whether a large design needs `Folding.spread` to reach that clock."""

    @abstractmethod
    def estimate_clock_mhz(self, board: Board, plan: LearnerPlan, luts: int) -> float:
        """Return a clock that similar designs have met with some slack, before PLL rounding."""

    def get_routable_luts(self, board: Board) -> int:
        return int(board.chip.capacity.luts * self.routable_fraction)
