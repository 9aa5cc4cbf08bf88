"""What the circuits need to know about an FPGA family."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from amaranth import Module, Signal, Value
from amaranth.build import Platform
from amaranth.lib import io

from pdelta.hdl.technology.pll import PllLimits, PllSetting


class BlockRamMode(NamedTuple):
    """One aspect ratio of a block RAM."""

    width: int
    depth: int
    write_granularity: int
    """The number of bits that share a write enable."""


class Family(ABC):
    """The primitives of an FPGA family. `registry` holds one instance of each subclass."""

    name: ClassVar[str]
    """As in `Device.family`."""
    platform_class: ClassVar[type[Platform]]
    """The base class of the family's Amaranth platforms."""
    has_lut_ram: ClassVar[bool]
    block_ram_modes: ClassVar[tuple[BlockRamMode, ...]]
    pll_limits: ClassVar[PllLimits]
    reset_microseconds: ClassVar[float] = 0
    """The time after configuration for which a design must not read its block RAMs."""

    def find_pll_setting(self, input_mhz: float, max_mhz: float) -> PllSetting:
        """Return the setting with the highest output frequency that is at most `max_mhz`."""
        return self.pll_limits.find_setting(input_mhz, max_mhz)

    @abstractmethod
    def add_pll(
        self,
        m: Module,
        setting: PllSetting,
        port: io.SingleEndedPort,
        clock: Signal,
        *,
        is_pll_pad: bool,
    ) -> Value:
        """Drive `clock` from the pin `port` through a PLL, and return its lock output.

        `is_pll_pad` says that `port` is the PLL's dedicated pad.
        """

    def add_leds(
        self, m: Module, device: str, leds: Sequence[tuple[io.SingleEndedPort, Value]]
    ) -> None:
        """Light the LED on each one-bit port of the chip `device` while its value is high."""
        for index, (port, is_on) in enumerate(leds):
            m.submodules[f"led{index}"] = buffer = io.Buffer("o", port)
            m.d.comb += buffer.o.eq(is_on)

    def create_multiplier(self, a: Value, b: Value, product: Signal) -> Module | None:
        """Return a DSP block that drives `product` with signed `a` × `b` after two clocks, or None
        if synthesis is to infer the block.
        """
        return None

    def pad_memory(self, width: int, depth: int) -> tuple[int, int]:
        """Return the width and depth at which a memory keeps its initial values in any flow."""
        return width, depth
