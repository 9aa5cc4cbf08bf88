"""The register file, whose logic and ports follow from the registers that a learner declares."""

from collections.abc import Callable

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from pdelta.golden.base.state import LearnerState
from pdelta.hdl.base.bus_map import (
    BUS_BITS,
    REGISTER_INDEX_BITS,
    BusMap,
    Register,
    RegisterKind,
)
from pdelta.hdl.lib.pipeline import add_register, build_mux

REGISTER_BUS = wiring.Signature(
    {
        "index": Out(REGISTER_INDEX_BITS),
        "write_request": Out(1),
        "write_data": Out(BUS_BITS),
        "read_data": In(BUS_BITS),
    }
)
"""From the initiator's side. `write_data` is sampled one clock after `write_request`."""


def get_update_signature(bits: int) -> wiring.Signature:
    """Return the port through which a learner writes a register of the kind STATE."""
    return wiring.Signature({"enable": Out(1), "data": Out(bits)})


class RegisterFile(wiring.Component):
    """Stores a learner's registers. No reset affects them.

    Parameters:
        bus_map: Declares the registers.
        state: Provides the power-up values.

    Ports, where a register's member has its name in lower case:
        bus: Reads and writes by the controller. A write takes priority over `updates` and `events`.
        values: The value of each SETTING and STATE register.
        updates: The write port of each STATE register.
        status: The signal that each STATUS register shows.
        events: The increment strobe of each COUNTER.
        commands: The write strobe of each COMMAND.

    Latency:
        `bus.read_data` is combinational. An update takes one clock; an event or a write takes two.
    """

    def __init__(self, bus_map: BusMap, state: LearnerState) -> None:
        self._specs, self._initial_values = bus_map.registers, bus_map.encode_registers(state)

        def group_ports(
            create_member: Callable[[int], wiring.Member], *kinds: RegisterKind
        ) -> wiring.Signature:
            return wiring.Signature(
                {
                    register.name.lower(): create_member(spec.bits)
                    for register, spec in self._specs.items()
                    if spec.kind in kinds
                }
            )

        super().__init__(
            {
                "bus": In(REGISTER_BUS),
                "values": Out(group_ports(Out, RegisterKind.SETTING, RegisterKind.STATE)),
                "updates": In(
                    group_ports(lambda bits: Out(get_update_signature(bits)), RegisterKind.STATE)
                ),
                "status": In(group_ports(Out, RegisterKind.STATUS)),
                "events": In(group_ports(lambda _: Out(1), RegisterKind.COUNTER)),
                "commands": Out(group_ports(lambda _: Out(1), RegisterKind.COMMAND)),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        words = [
            self._build_register(m, register) if register in self._specs else Const(0, 0)
            for register in Register
        ]
        m.d.comb += self.bus.read_data.eq(build_mux(words, self.bus.index))
        return m

    def _build_register(self, m: Module, register: Register) -> Value:
        """Build the logic of one register, and return the value that the bus reads."""
        spec, name = self._specs[register], register.name.lower()
        if spec.kind is RegisterKind.CONSTANT:
            return Const(self._initial_values[register], spec.bits)
        if spec.kind is RegisterKind.STATUS:
            return getattr(self.status, name)
        is_addressed = self.bus.index == register
        write_enable = add_register(m, self.bus.write_request & is_addressed, f"write_{name}")
        if spec.kind is RegisterKind.COMMAND:
            m.d.comb += getattr(self.commands, name).eq(write_enable)
            return Const(0, 0)

        value = Signal(spec.bits, name=name, init=self._initial_values[register], reset_less=True)
        if spec.kind is RegisterKind.COUNTER:
            return self._build_counter(m, value, write_enable, name)
        if spec.kind is RegisterKind.STATE:
            update = getattr(self.updates, name)
            with m.If(update.enable):
                m.d.sync += value.eq(update.data)
        with m.If(write_enable):
            m.d.sync += value.eq(self.bus.write_data)
        m.d.comb += getattr(self.values, name).eq(value)
        return value

    def _build_counter(self, m: Module, count: Signal, write_enable: Value, name: str) -> Value:
        """Count events in `count`, and return it, or its maximum once it has overflowed."""
        has_overflowed = Signal(name=f"{name}_overflowed", reset_less=True)
        increment = add_register(m, getattr(self.events, name), f"{name}_event")
        # Adding `write_enable` changes only a sum that is unused, and lets one iCE40 logic cell
        # hold both the adder and the multiplexer of a bit.
        total = Cat(Const(1), count) + Cat(increment, write_enable.replicate(len(count)))
        next_count, carry = total[1:], total[-1]
        m.d.sync += [
            count.eq(Mux(write_enable, self.bus.write_data, next_count)),
            has_overflowed.eq(~write_enable & (has_overflowed | carry)),
        ]
        return count | has_overflowed.replicate(len(count))
