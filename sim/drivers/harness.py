"""The interface between a design and a simulator driver.

On each clock a driver applies a row of input words, and records a row of output words just before
the rising edge. It needs no other knowledge of the design.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from amaranth import Cat, ClockDomain, Elaboratable, Fragment, Module, Signal, Value
from amaranth.back import rtlil as rtlil_backend
from amaranth.build import Platform

from pdelta.hdl.lib.simulation import SimulationPlatform
from pdelta.support.tools import write_verilog

WORD_BITS = 32


@dataclass(frozen=True)
class Harness:
    """A design with its input and output columns. A last input column resets the `sync` domain."""

    design: Elaboratable
    inputs: Mapping[str, Value]
    outputs: Mapping[str, Value]

    @property
    def input_count(self) -> int:
        return len(self.inputs) + 1

    def create_platform(self) -> Platform | SimulationPlatform:
        """Return the platform for which `design` is elaborated."""
        return SimulationPlatform()

    def to_rtlil(self, *, packed: bool) -> str:
        """Return the module `harness`, with the ports `clk`, i0, i1, … and o0, o1, ….

        With `packed`, the words are concatenated into `stimulus` and `observed` instead. Signed
        outputs are sign-extended to `WORD_BITS`.
        """
        m = Module()
        m.domains.sync = domain = ClockDomain()
        m.submodules.dut = Fragment.get(self.design, self.create_platform())
        inputs = [Signal(WORD_BITS, name=f"i{i}") for i in range(self.input_count)]
        outputs = [Signal(WORD_BITS, name=f"o{i}") for i in range(len(self.outputs))]
        connections = zip(
            [*self.inputs.values(), domain.rst, *outputs],
            [*inputs, *self.outputs.values()],
            strict=True,
        )
        m.d.comb += [target.eq(source) for target, source in connections]
        ports = inputs + outputs
        if packed:
            stimulus = Signal(WORD_BITS * len(inputs))
            observed = Signal(WORD_BITS * len(outputs))
            m.d.comb += [Cat(inputs).eq(stimulus), observed.eq(Cat(outputs))]
            ports = [stimulus, observed]
        return rtlil_backend.convert(m, name="harness", ports=[domain.clk, *ports], emit_src=False)

    def write_sources(self, rtlil: str, directory: Path) -> list[Path]:
        """Convert the result of `to_rtlil` to Verilog files in `directory`, and return them."""
        return [write_verilog(rtlil, "harness.v", directory)]
