"""The Lattice iCE40 family."""

import math
from collections.abc import Sequence

from amaranth import ClockSignal, Const, Instance, Module, Signal, Value, signed
from amaranth.hdl import IOValue
from amaranth.lib import io
from amaranth.vendor import SiliconBluePlatform

from pdelta.hdl.technology.family import BlockRamMode, Family
from pdelta.hdl.technology.pll import PllLimits, PllSetting

_FILTER_RANGE_THRESHOLDS_MHZ = (17, 26, 44, 66, 101)
_RGB_PINS = {"iCE40UP5K": {"39": 0, "40": 1, "41": 2, "A5": 0, "B5": 1, "C5": 2}}
"""For each device, the channel of its LED driver on each pin of the SG48 and UWG30 packages."""
_RGB_CURRENT_4_MA = "0b000001"


class Ice40(Family):
    name = "ice40"
    platform_class = SiliconBluePlatform
    has_lut_ram = False
    block_ram_modes = (
        BlockRamMode(16, 256, 1),
        BlockRamMode(8, 512, 8),
        BlockRamMode(4, 1024, 4),
        BlockRamMode(2, 2048, 2),
    )
    pll_limits = PllLimits(
        input_dividers=range(1, 17),
        output_dividers=(2, 4, 8, 16, 32, 64),
        detector_mhz=(10, 133),
        vco_mhz=(533, 1066),
        min_output_mhz=16,
    )
    reset_microseconds = 15  # Block RAMs read 0 for about 3 µs; the margin is Amaranth's.

    def add_pll(
        self,
        m: Module,
        setting: PllSetting,
        port: io.SingleEndedPort,
        clock: Signal,
        *,
        is_pll_pad: bool,
    ) -> Value:
        if is_pll_pad:
            cell, source = "SB_PLL40_PAD", {"i_PACKAGEPIN": port.io}
        else:
            m.submodules.oscillator = buffer = io.Buffer("i", port)
            cell, source = "SB_PLL40_CORE", {"i_REFERENCECLK": buffer.i}
        locked = Signal()
        filter_range = 1 + sum(setting.detector_mhz >= mhz for mhz in _FILTER_RANGE_THRESHOLDS_MHZ)
        m.submodules.pll = Instance(
            cell,
            p_FEEDBACK_PATH="SIMPLE",
            p_DIVR=setting.input_divider - 1,
            p_DIVF=setting.feedback_divider - 1,
            p_DIVQ=setting.output_divider.bit_length() - 1,
            p_FILTER_RANGE=filter_range,
            i_RESETB=1,
            i_BYPASS=0,
            o_PLLOUTGLOBAL=clock,
            o_LOCK=locked,
            **source,
        )
        return locked

    def add_leds(
        self, m: Module, device: str, leds: Sequence[tuple[io.SingleEndedPort, Value]]
    ) -> None:
        """An active-low LED on an RGB pin may have no resistor, so the LED driver sinks 4 mA."""
        channels, plain_leds = _RGB_PINS.get(device, {}), []
        connections: dict[str, Value | IOValue | str] = {}
        for port, is_on in leds:
            channel = channels.get(port.io.metadata[0].name)
            if channel is None or not port.invert[0]:
                plain_leds.append((port, is_on))
                continue
            connections |= {f"i_RGB{channel}PWM": is_on, f"o_RGB{channel}": port.io}
            connections[f"p_RGB{channel}_CURRENT"] = _RGB_CURRENT_4_MA
        super().add_leds(m, device, plain_leds)
        if connections:
            defaults = {f"i_RGB{channel}PWM": Const(0) for channel in channels.values()}
            m.submodules.led_driver = Instance(
                "SB_RGBA_DRV", i_CURREN=Const(1), i_RGBLEDEN=Const(1), **defaults | connections
            )

    def create_multiplier(self, a: Value, b: Value, product: Signal) -> Module:
        """nextpnr times SB_MAC16 as if its ports were registered, so this instance ensures it."""
        m = Module()
        port_a, port_b, port_o = Signal(signed(16)), Signal(signed(16)), Signal(32)
        m.d.comb += [port_a.eq(a), port_b.eq(b), product.eq(port_o)]
        m.submodules.block = Instance(
            "SB_MAC16",
            **dict.fromkeys(("p_A_SIGNED", "p_B_SIGNED", "p_A_REG", "p_B_REG"), Const(1, 1)),
            p_PIPELINE_16x16_MULT_REG2=Const(1, 1),
            p_TOPOUTPUT_SELECT=Const(3, 2),
            p_BOTOUTPUT_SELECT=Const(3, 2),
            **dict.fromkeys(("i_AHOLD", "i_BHOLD", "i_IRSTTOP", "i_IRSTBOT"), Const(0)),
            i_CLK=ClockSignal(),
            i_CE=Const(1),
            i_A=port_a,
            i_B=port_b,
            o_O=port_o,
        )
        return m

    def pad_memory(self, width: int, depth: int) -> tuple[int, int]:
        """Return the smallest shape that leaves no row of a block RAM partly used.

        Yosys 0.71 permutes a block's contents with XOR, so the undefined value of an unused bit
        spreads to the initial values in the same row. Yosys 0.72 does not, but a user's flow may
        have the older version.
        """
        widest = self.block_ram_modes[0]
        if depth <= widest.depth:
            return width + -width % widest.width, depth
        shapes = (
            (width + -width % mode.width, depth + -depth % mode.depth)
            for mode in self.block_ram_modes
        )
        return min(shapes, key=math.prod)
