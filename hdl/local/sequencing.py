"""Counters and delays that generate the control signals of a layer's pass."""

from amaranth import Module, Signal, Value
from amaranth.hdl import ValueLike

from pdelta.hdl.lib.pipeline import (
    Counter,
    ShiftRegister,
    add_capture_register,
    add_delay,
    add_register,
)
from pdelta.hdl.local.plan import LayerShape


def delay_stable_value[T: ValueLike](
    m: Module, strobe: Value, value: T, clocks: int, period: int, name: str
) -> tuple[Value, T]:
    """Delay `strobe` and `value` by `clocks`.

    `value` must be stable for `period` clocks after `strobe`, so one register per period suffices.
    """
    for elapsed in range(0, clocks, period):
        strobe = add_delay(m, strobe, min(period, clocks - elapsed), f"{name}_strobe{elapsed}")
        value = add_capture_register(m, strobe, value, f"{name}{elapsed}")
    return strobe, value


class PassCounter:
    """Counts through the clocks of each `group` of a pass, from the clock after `start`."""

    def __init__(self, m: Module, shape: LayerShape, start: Value, name: str) -> None:
        self._m, self._shape, self._name = m, shape, name
        self._busy = busy = Signal(name=f"{name}_busy", reset_less=True)
        self._clock = Counter(m, shape.group_clocks, busy, f"{name}_clock")
        self.group = Counter(m, shape.group_count, self._clock.last, f"{name}_group")
        m.d.sync += busy.eq(start | busy & ~(self._clock.last & self.group.last))

    def is_at(self, clock: int) -> Value:
        return self._clock.value == clock if clock else self._clock.first & self._busy

    def is_before(self, clock: int) -> Value:
        return self._busy & (self._clock.value < clock)

    def has_output_beat(self) -> Value:
        in_every_group = self.is_before(self._shape.last_group_beat_count)
        return in_every_group | self.is_before(self._shape.beats_per_group) & ~self.group.last

    def is_last_output_beat(self) -> Value:
        return self.is_at(self._shape.last_group_beat_count - 1) & self.group.last

    def add_flag(self, flag: Value, name: str) -> ShiftRegister:
        """Return `flag` at each pipeline stage. Stage 0 is one clock after the counter."""
        name = f"{self._name}_{name}"
        return ShiftRegister(self._m, add_register(self._m, flag, name), name)
