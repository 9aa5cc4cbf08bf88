"""A signed multiplier in a DSP block."""

from amaranth import Elaboratable, Module, Signal, Value, signed
from amaranth.build import Platform

from pdelta.hdl.lib.pipeline import add_replica
from pdelta.hdl.technology.registry import find_family

DSP_LATENCY = 2


class DspMultiplier(Elaboratable):
    """A signed multiplier in one DSP block, instantiated by the platform's family or inferred.

    DSP blocks are far from the weights and from each other, so each registers both operands.

    Parameters: `a` and `b`, the signed operands.
    Ports: `product` (out), at full width.
    Latency: `DSP_LATENCY` clocks.
    """

    def __init__(self, a: Value, b: Value) -> None:
        self._a, self._b = a, b
        # Without `keep`, `synth_ice40 -dsp` of Yosys 0.71 and 0.72 can move this register into two
        # DSP blocks, and drop one of them.
        self.product = Signal(signed(len(a) + len(b)), reset_less=True, attrs={"keep": 1})

    def elaborate(self, platform: Platform | None) -> Module:
        family = find_family(platform)
        m = family.create_multiplier(self._a, self._b, self.product) if family else None
        if m is None:
            m = Module()
            m.d.sync += self.product.eq(add_replica(m, self._a, "a") * add_replica(m, self._b, "b"))
        return m
