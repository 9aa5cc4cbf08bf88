"""The top level: a design between a board's PLL and its pins."""

import math

from amaranth import ClockDomain, Const, Elaboratable, Module, Signal, Value
from amaranth.build import Platform
from amaranth.lib import cdc, io

from pdelta.constraints import Board
from pdelta.golden.base.integers import ceil_log2
from pdelta.hdl.serial.learner import SerialLearner
from pdelta.hdl.technology.pll import PllSetting
from pdelta.hdl.technology.registry import get_family


class BoardTop(Elaboratable):
    """Clocks a design from the board's PLL, and holds it in reset until the chip is ready.

    Parameters: `board`; `pll`, the setting that makes the `sync` clock; and `design`.
    Ports: none. It requests the clock, the UART, LEDs and `board.high_pins` from the platform.
    Latency: the pins are not registered. Reset ends two clocks after the PLL locks, plus at
        least `Family.reset_microseconds`.
    """

    def __init__(self, board: Board, pll: PllSetting, design: SerialLearner) -> None:
        self._board, self._pll, self._design = board, pll, design

    def elaborate(self, platform: Platform) -> Module:
        m = Module()
        board, design = self._board, self._design
        m.submodules.design = design
        m.domains.sync = sync = ClockDomain()
        oscillator = platform.request(platform.default_clk, dir="-")
        family = get_family(board.chip.family)
        locked = family.add_pll(m, self._pll, oscillator, sync.clk, is_pll_pad=board.pll_pad)
        is_locked = Signal()
        m.submodules.lock = cdc.FFSynchronizer(locked, is_locked)
        reset_clocks = math.ceil(family.reset_microseconds * self._pll.mhz)
        m.d.comb += sync.rst.eq(~build_start_timer(m, is_locked, reset_clocks))

        uart = platform.request("uart", 0, dir="-")
        m.submodules.rx = rx = io.Buffer("i", uart.rx)
        m.submodules.tx = tx = io.Buffer("o", uart.tx)
        m.d.comb += [design.rx.eq(rx.i), tx.o.eq(design.tx)]
        led_values = (*design.leds, Const(0))
        leds = list(zip(_request_leds(platform, board), led_values, strict=False))
        family.add_leds(m, board.device, leds)
        for index in range(len(board.high_pins.split())):
            port = platform.request("high", index, dir="-")
            m.submodules[f"high{index}"] = buffer = io.Buffer("o", port)
            m.d.comb += buffer.o.eq(1)
        return m


def build_start_timer(m: Module, enable: Value, min_clocks: int) -> Value:
    """Return a value that is high once `enable` has been high for at least `min_clocks`."""
    if not min_clocks:
        return enable
    count = Signal(ceil_log2(min_clocks) + 1, name="start_timer", reset_less=True)
    with m.If(~enable):
        m.d.sync += count.eq(0)
    with m.Elif(~count[-1]):
        m.d.sync += count.eq(count + 1)
    return count[-1]


def _request_leds(platform: Platform, board: Board) -> list[io.SingleEndedPort]:
    """Return the pass LED, the fail LED and any that is to stay off.

    They are the board file's, or else green and red ones if the platform names their colours.
    """
    numbered = [[("led", 0), ("led", 1)], [("led", 0)]]
    for names in numbered if board.leds else [[("led_g", 0), ("led_r", 0)], *numbered]:
        if all(name in platform.resources for name in names):
            return [platform.request(*name, dir="-") for name in names]
    if ("rgb_led", 0) in platform.resources:
        rgb = platform.request("rgb_led", 0, dir="-")
        return [rgb.g, rgb.r, rgb.b]
    return []
