"""The bus target of a learner."""

from amaranth import Cat, Const, Module, Mux, ResetSignal, Signal, Value
from amaranth.build import Platform
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from pdelta.hdl.base.bus_map import BUS_BITS, REGISTER_INDEX_BITS
from pdelta.hdl.base.interfaces import get_access_signature, get_bus_signature
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.base.registers import REGISTER_BUS
from pdelta.hdl.lib.pipeline import Counter, add_register


class Controller(wiring.Component):
    """Executes bus accesses, and requests the passes of a flush.

    An access blocks new samples and waits for the pipeline to drain, so it always takes effect
    between two samples. After a reset, an accepted access is executed but not acknowledged.

    Parameters:
        plan: Provides the bus map and `settle_clocks`.

    Ports:
        bus: The Wishbone target.
        registers: To the register file.
        address, access, read_data: To and from the learner's memories.
        write_weight: If `plan.writes_by_adding`, the strobe to add `access.data` to a weight.
        hold: An access is in progress, and no sample may start.
        busy: The learner is processing a sample.
        flush_command: The strobe of a write to FLUSH.
        flush_valid, flush_started: The request for a flush pass, and the strobe that one starts.

    Latency:
        Once the learner is idle, a read takes about `plan.settle_clocks` and a write twice that.
    """

    def __init__(self, plan: LearnerPlan) -> None:
        self._plan = plan
        super().__init__(
            {
                "bus": In(get_bus_signature(plan)),
                "registers": Out(REGISTER_BUS),
                "address": Out(plan.memory_map.layout),
                "access": Out(get_access_signature(plan)),
                "read_data": In(BUS_BITS),
                "write_weight": Out(1),
                "hold": Out(1),
                "busy": In(1),
                "flush_command": In(1),
                "flush_valid": Out(1),
                "flush_started": In(1),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        plan, bus = self._plan, self.bus
        address = Signal(self.address.shape(), reset_less=True)
        data_register = Signal(BUS_BITS, reset_less=True)
        hold = Signal(reset_less=True)
        is_write = Signal(reset_less=True)
        has_executed = Signal(reset_less=True)
        is_ack_pending = Signal()  # The only state that a reset clears.
        execute = Signal(reset_less=True)
        write_enable = Signal(reset_less=True)
        done = Signal(reset_less=True)

        # The timer runs before an access is executed, and again after a write.
        timer = Signal(range(-1, plan.settle_clocks), reset_less=True)
        has_settled = timer[-1]
        is_settling = hold & ~self.busy & ~self.flush_valid & ~execute & ~write_enable
        m.d.sync += [
            timer.eq(Mux(is_settling & ~has_settled, timer - 1, plan.settle_clocks - 1)),
            execute.eq(has_settled & ~has_executed),
            write_enable.eq(execute & is_write),
            done.eq(execute & ~is_write | has_settled & has_executed),
        ]

        is_additive = self._decode_additive_region(m, address)
        word = self._build_read_path(m, address, data_register, is_write)
        accept = ~hold & bus.cyc & bus.stb
        with m.If(accept):
            m.d.sync += [
                address.eq(bus.adr),
                is_write.eq(bus.we),
                hold.eq(~ResetSignal(allow_reset_less=True)),
                is_ack_pending.eq(1),
                has_executed.eq(0),
            ]
        with m.If(accept | execute & (~is_write | is_additive)):
            m.d.sync += data_register.eq(Mux(hold, word, bus.dat_w[: plan.memory_map.write_bits]))
        with m.If(execute):
            m.d.sync += has_executed.eq(1)
        with m.If(done):
            m.d.sync += hold.eq(0)

        is_register = add_register(m, address.as_value()[REGISTER_INDEX_BITS:] == 0, "is_register")
        m.d.comb += [
            bus.ack.eq(done & is_ack_pending),
            bus.dat_r.eq(data_register),
            self.registers.index.eq(address.as_value()[:REGISTER_INDEX_BITS]),
            self.registers.write_request.eq(execute & is_write & is_register),
            self.registers.write_data.eq(data_register),
            self.address.eq(address),
            self.access.region.eq(address.region),
            self.access.part.eq(address.part),
            self.access.data.eq(data_register),
            self.access.write.eq(write_enable),
            self.write_weight.eq(add_register(m, execute & is_write & is_additive, "add_weight")),
            self.hold.eq(hold),
        ]
        self._request_flush_passes(m)
        return m

    def _decode_additive_region(self, m: Module, address: data.View) -> Value:
        """Return whether `address` is that of a weight which is written by addition."""
        bus_map = self._plan.memory_map
        if not self._plan.writes_by_adding:
            return Const(0)
        regions = filter(bus_map.is_weight_region, bus_map.memories)
        is_weight = Cat(address.region == region for region in regions).any()
        return add_register(m, is_weight, "is_weight_region")

    def _build_read_path(
        self, m: Module, address: data.View, write_data: Value, is_write: Value
    ) -> Value:
        """Return the word at `address` or, in a write by addition, the difference to add."""
        is_register_region = add_register(m, address.region == 0, "is_register_region")
        register_word = self._add_timing_register(m, self.registers.read_data, "register_word")
        memory_word = self._add_timing_register(m, self.read_data, "memory_word")
        word = Mux(is_register_region, register_word, memory_word)
        if self._plan.writes_by_adding:
            bits = self._plan.parameters.weight_bits
            difference = write_data[:bits].as_signed() - memory_word[:bits].as_signed()
            word = Cat(Mux(is_write, difference, word)[: bits + 1], word[bits + 1 :])
        return self._add_timing_register(m, word, "word")

    def _add_timing_register(self, m: Module, value: Value, name: str) -> Value:
        """Add a register that only shortens a path. An unpipelined design omits it to save area."""
        return add_register(m, value, name) if self._plan.folding.pipelined else value

    def _request_flush_passes(self, m: Module) -> None:
        """Hold `flush_valid` from a `flush_command` until one pass per pending update started."""
        is_flushing = Signal(reset_less=True)
        passes = Counter(m, self._plan.parameters.max_delay, self.flush_started, "flush_pass")
        starts_last_pass = self.flush_started & passes.last
        m.d.sync += is_flushing.eq(self.flush_command | is_flushing & ~starts_last_pass)
        m.d.comb += self.flush_valid.eq(is_flushing)
