"""Runs shuffled epochs from a sample memory, between the link and the learner."""

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from pdelta.golden.base.integers import ceil_log2
from pdelta.golden.epochs import POLYNOMIAL
from pdelta.hdl.base.bus_map import BUS_BITS
from pdelta.hdl.base.interfaces import get_learner_signature
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.lib.pipeline import add_register
from pdelta.hdl.replay.row_store import RowStore
from pdelta.hdl.replay.sample_memory import (
    MAX_RUN_SAMPLES,
    MEMORY_STATUS,
    MemoryRegister,
    SampleMemory,
    require_unordered_rows,
)
from pdelta.hdl.replay.shuffler import LATENCY, Shuffler


class Trainer(wiring.Component):
    """The sample memory's controller. It stalls the host's samples during a run.

    Parameters:
        plan: The learner's plan.
        memory: The capacity and the optional self-test.

    Ports:
        host: In. The learner's ports, as the link drives them.
        selects_sample_memory: In. Routes a bus access to a `MemoryRegister`.
        learner: Out. Drives the learner.
        status: Out. The STATUS register.

    Latency: adds 1 clock to each of the host's streams, and none to the learner's bus.
    """

    def __init__(self, plan: LearnerPlan, memory: SampleMemory) -> None:
        require_unordered_rows(plan.parameters)
        self._plan, self._memory = plan, memory
        ports = get_learner_signature(plan)
        super().__init__(
            {
                "host": In(ports),
                "selects_sample_memory": In(1),
                "learner": Out(ports),
                "status": Out(MEMORY_STATUS),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        plan, test, host, learner = self._plan, self._memory.self_test, self.host, self.learner
        m.submodules.rows = rows = RowStore(plan, self._memory)
        initial_last_row, key, position = (
            (len(test.targets) - 1, test.key, test.position) if test else (0, 0, 0)
        )
        m.submodules.shuffler = shuffler = Shuffler(len(rows.row), initial_last_row, key, position)
        wiring.connect(m, wiring.flipped(host.samples), rows.host)
        wiring.connect(m, rows.samples, wiring.flipped(learner.samples))

        # The link has one sample outstanding and is ready for its prediction: no backpressure.
        prediction_valid = add_register(m, learner.predictions.valid, "prediction_valid")
        prediction = add_register(m, learner.predictions.payload, "prediction")
        m.d.comb += [
            learner.predictions.ready.eq(1),
            host.predictions.valid.eq(prediction_valid & ~self.status.busy),
            host.predictions.payload.eq(prediction),
        ]

        clock_count, busy, write_data = Signal(BUS_BITS), Signal(), host.bus.dat_w
        write_strobes = self._decode_bus(m, clock_count)
        last_row = Signal(len(rows.row), init=initial_last_row)
        # The samples still to issue, minus one, so that the sign bit ends the run.
        remaining = Signal(range(-1, MAX_RUN_SAMPLES), init=test.samples - 1 if test else -1)
        has_remaining = ~remaining[-1]
        outstanding = Signal(range(LATENCY + plan.block_ram_latency + plan.max_outstanding + 8))
        issued = add_register(m, shuffler.accepted, "issued")
        m.d.sync += [
            busy.eq(has_remaining | issued | (outstanding != 0)),
            outstanding.eq(outstanding + issued - (prediction_valid & busy)),
            clock_count.eq(clock_count + busy),
        ]
        with m.If(shuffler.accepted):
            m.d.sync += remaining.eq(remaining - 1)
        with m.If(write_strobes[MemoryRegister.RUN]):
            m.d.sync += [remaining.eq(write_data), clock_count.eq(0)]
        with m.If(write_strobes[MemoryRegister.LAST_ROW]):
            m.d.sync += last_row.eq(write_data)
        with m.If(write_strobes[MemoryRegister.RECORD]):
            m.d.sync += rows.recording.eq(write_data[0])
        m.d.comb += [
            shuffler.last_row.eq(last_row),
            shuffler.write_data.eq(write_data),
            shuffler.write_key.eq(write_strobes[MemoryRegister.KEY]),
            shuffler.write_position.eq(write_strobes[MemoryRegister.POSITION]),
            shuffler.idle.eq(~busy),
            shuffler.request.eq(busy & has_remaining),
            shuffler.advance.eq(rows.advance),
            rows.row.eq(shuffler.row),
            rows.valid.eq(shuffler.valid),
            rows.running.eq(busy),
            self.status.busy.eq(busy),
            self.status.capacity.eq(self._memory.rows),
        ]
        if test:
            self._add_self_test(m, prediction_valid, prediction, test.signature)
        return m

    def _decode_bus(self, m: Module, clock_count: Value) -> dict[MemoryRegister, Value]:
        """Forward the learner's accesses and serve the others. Return the write strobes."""
        host, learner = self.host.bus, self.learner.bus
        index, ack = host.adr[: ceil_log2(len(MemoryRegister))], Signal()
        request = host.cyc & host.stb & self.selects_sample_memory & ~ack
        m.d.sync += ack.eq(request)
        m.d.comb += [
            learner.cyc.eq(host.cyc),
            learner.stb.eq(host.stb & ~self.selects_sample_memory),
            learner.we.eq(host.we),
            learner.adr.eq(host.adr),
            learner.dat_w.eq(host.dat_w),
            host.ack.eq(learner.ack | ack),
            host.dat_r.eq(Mux(ack, Mux(index[0], clock_count, self.status), learner.dat_r)),
        ]
        return {
            register: add_register(
                m, request & host.we & (index == register), f"write_{register.name.lower()}"
            )
            for register in MemoryRegister
        }

    def _add_self_test(self, m: Module, valid: Value, prediction: Value, expected: int) -> None:
        """Latch whether the first run's predictions have the `expected` signature."""
        status, signature = self.status, Signal(BUS_BITS)
        with m.If(valid):
            feedback = Mux(signature[0], Const(POLYNOMIAL), 0)
            m.d.sync += signature.eq(signature[1:] ^ feedback ^ prediction)
        matches = add_register(m, signature == expected, "signature_matches")
        with m.FSM(name="self_test"):
            with m.State("WAITING"), m.If(status.busy):
                m.next = "RUNNING"
            with m.State("RUNNING"), m.If(~status.busy):
                with m.If(matches):
                    m.next = "PASSED"
                with m.Else():
                    m.next = "FAILED"
            with m.State("PASSED"):
                m.d.comb += status.passed.eq(1)
            with m.State("FAILED"):
                m.d.comb += status.failed.eq(1)
