"""An 8N1 UART. The receiver and the transmitter expose each data bit, for a bit-serial CRC."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out


def decrement_or_load(count: Value, load: Value, load_value: Value) -> Value:
    """Return a down counter's next value, in the form that takes one iCE40 cell per bit."""
    return Mux(load, load_value, count + (~load).replicate(len(count)))


def _add_bit_timer(m: Module, period: int, hold: Value | int = 0) -> tuple[Value, Value]:
    """Return strobes for the middle and the end of each `period` clocks since `hold` fell."""
    count = Signal(range(period), reset_less=True)
    middle = Signal(reset_less=True)
    end = Signal(init=1)
    restart = hold | end
    # An up counter first has all the set bits of a constant when it equals that constant.
    m.d.sync += [
        count.eq(Mux(restart, 0, count + 1)),
        middle.eq((count == period // 2 - 2) & (hold == 0)),
        end.eq((count & period - 2 == period - 2) & ~restart),
    ]
    return middle, end


def _add_bit_counter(m: Module, enable: Value) -> Value:
    """Count modulo 8 without a carry chain, which takes an extra cell. Return `count == 7`."""
    count = Signal(3)
    with m.If(enable):
        m.d.sync += count.eq(count ^ Cat(1, count[0], count[:2].all()))
    return count.all()


class UartReceiver(wiring.Component):
    """Deserialises bytes, sampling each bit in its middle.

    Parameters:
        clocks_per_bit: The bit period, at least 4.

    Ports:
        pin: In. The asynchronous line level.
        byte: Out. The shift register; it holds the received byte during `byte_valid`.
        bit_valid: Out. A strobe: the top bit of `byte` is a new data bit.
        byte_valid: Out. A strobe in the stop bit.

    Latency: each strobe is about 3 clocks after the middle of its bit on `pin`.
    """

    def __init__(self, clocks_per_bit: int) -> None:
        self._period = clocks_per_bit
        super().__init__(
            {"pin": In(1, init=1), "byte": Out(8), "bit_valid": Out(1), "byte_valid": Out(1)}
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        level, is_idle, shift = Signal(init=1), Signal(), Signal()
        m.submodules.synchroniser = FFSynchronizer(self.pin, level, init=1)
        tick, _ = _add_bit_timer(m, self._period, is_idle)
        is_last_bit = _add_bit_counter(m, shift)

        with m.FSM() as fsm:
            with m.State("IDLE"):
                m.d.comb += is_idle.eq(1)
                with m.If(~level):
                    m.next = "START"
            with m.State("START"):
                with m.If(tick & level):  # A glitch, not a start bit.
                    m.next = "IDLE"
                with m.Elif(tick):
                    m.next = "DATA"
            with m.State("DATA"):
                m.d.comb += shift.eq(tick)
                with m.If(tick & is_last_bit):
                    m.next = "STOP"
            with m.State("STOP"), m.If(tick):
                m.next = "IDLE"

        byte = Signal(8, reset_less=True)
        with m.If(shift):
            m.d.sync += byte.eq(Cat(byte[1:], level))
        m.d.sync += [self.bit_valid.eq(shift), self.byte_valid.eq(tick & fsm.ongoing("STOP"))]
        m.d.comb += self.byte.eq(byte)
        return m


class UartTransmitter(wiring.Component):
    """Serialises bytes. The parent supplies each data bit's level, so it can substitute a CRC.

    Parameters:
        clocks_per_bit: The bit period, at least 4.

    Ports:
        pin: Out. The line level.
        byte, start: In. `start` loads `byte` while `ready` is high.
        ready: Out. High from the start of the stop bit until the next `start`.
        bit: Out. The next data bit of the loaded byte.
        level: In. The level to transmit for `bit`.
        shift: Out. A strobe on the clock that samples `level`.

    Latency: the start bit begins at the next boundary of a free-running bit period.
    """

    def __init__(self, clocks_per_bit: int) -> None:
        self._period = clocks_per_bit
        super().__init__(
            {
                "pin": Out(1, init=1),
                "byte": In(8),
                "start": In(1),
                "ready": Out(1),
                "bit": Out(1),
                "level": In(1),
                "shift": Out(1),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        _, tick = _add_bit_timer(m, self._period)
        is_last_bit = _add_bit_counter(m, self.shift)

        with m.FSM():
            with m.State("IDLE"):
                m.d.comb += self.ready.eq(1)
                with m.If(self.start):
                    m.next = "START"
            with m.State("START"), m.If(tick):
                m.d.sync += self.pin.eq(0)
                m.next = "DATA"
            with m.State("DATA"), m.If(tick):
                m.d.comb += self.shift.eq(1)
                m.d.sync += self.pin.eq(self.level)
                with m.If(is_last_bit):
                    m.next = "STOP"
            with m.State("STOP"), m.If(tick):
                m.d.sync += self.pin.eq(1)
                m.next = "IDLE"

        byte = Signal(8, reset_less=True)
        with m.If(self.ready | self.shift):
            m.d.sync += byte.eq(Mux(self.ready, self.byte, byte[1:]))
        m.d.comb += self.bit.eq(byte[0])
        return m
