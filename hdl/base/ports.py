"""The base class of the learners' circuits."""

from abc import ABC, abstractmethod

from amaranth import Const, Module, Mux, ResetSignal, Signal, Value
from amaranth.build import Platform
from amaranth.lib import stream, wiring
from amaranth.lib.fifo import SyncFIFO
from amaranth.lib.wiring import In

from pdelta.golden.base.state import LearnerState
from pdelta.hdl.base.controller import Controller
from pdelta.hdl.base.interfaces import get_learner_signature, get_prediction_layout
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.base.registers import RegisterFile
from pdelta.hdl.base.schedule import build_rate_schedule
from pdelta.hdl.lib.pipeline import add_register, build_credit_counter


class LearnerPorts(wiring.Component, ABC):
    """The ports, front end, output FIFO, controller and registers around a learner's datapath.

    A reset empties both streams: it drops a partly received sample and the predictions not yet
    accepted. It keeps all learned state, and an accepted sample or bus access is still executed.

    Parameters:
        plan: The sizes and latencies.
        state: The power-up state.
        front_end: The circuit of `plan.parameters.front_end`.
        replay_buffer: The `ReplayBuffer` between the front end and the datapath, if any.

    Ports:
        samples: A stream with `plan.beats` transfers per sample.
        predictions: A stream with one transfer per sample, in order.
        bus: Wishbone access to the settings, counters, weights and all other state, at the
            addresses of `plan.memory_map`.
        bypass_replay: Only with a replay buffer. While high, samples are learned without replay.

    Latency:
        `plan.latency` clocks from a sample's last transfer to its prediction.
    """

    def __init__(
        self,
        plan: LearnerPlan,
        state: LearnerState,
        front_end: wiring.Component,
        replay_buffer: wiring.Component | None,
    ) -> None:
        self.plan, self._front_end, self._replay_buffer = plan, front_end, replay_buffer
        self._registers = RegisterFile(plan.memory_map, state)
        self._controller = Controller(plan)
        prediction_layout = get_prediction_layout(plan.parameters)
        self.output_fifo = SyncFIFO(
            width=prediction_layout.size, depth=plan.max_outstanding + (plan.pass_clocks == 1)
        )
        self._is_replaying: Value = Const(0) if replay_buffer is None else replay_buffer.busy
        """The datapath's sample comes from the replay buffer, and has no prediction to output."""
        members = dict(get_learner_signature(plan).flip().members)
        super().__init__(members if replay_buffer is None else members | {"bypass_replay": In(1)})

    @abstractmethod
    def elaborate(self, platform: Platform | None) -> Module:
        """Build the datapath, and call each of the `_connect` methods once."""

    def _connect_registers(self, m: Module, sample_trained: Value) -> None:
        """Connect the bus to the registers. The strobe `sample_trained` advances the schedule."""
        m.submodules.controller = controller = self._controller
        m.submodules.registers = registers = self._registers
        wiring.connect(m, wiring.flipped(self.bus), controller.bus)
        wiring.connect(m, controller.registers, registers.bus)
        m.d.comb += controller.flush_command.eq(registers.commands.flush)
        build_rate_schedule(m, registers, self.plan.parameters.stage_samples, sample_trained)

    def _connect_read_data(self, m: Module, read_data: Value, busy: Value) -> Value:
        """Give the controller the datapath's `read_data` and `busy`, merged with the replay
        buffer's. Return whether either is busy.
        """
        controller, buffer = self._controller, self._replay_buffer
        if buffer is not None:
            region = self.plan.memory_map.replay_region
            is_addressed = add_register(m, controller.address.region == region, "is_replay_region")
            m.d.comb += [
                buffer.count.eq(Mux(self.bypass_replay, 0, self._registers.values.replay)),
                buffer.hold.eq(controller.hold),
                buffer.address.eq(controller.address.as_value()),
                buffer.write.eq(controller.access.write & is_addressed),
                buffer.write_data.eq(controller.access.data),
            ]
            read_data, busy = Mux(is_addressed, buffer.read_data, read_data), busy | buffer.busy
        m.d.comb += [controller.read_data.eq(read_data), controller.busy.eq(busy)]
        return busy

    def _drops_partial_sample(self) -> Value:
        """Return the reset of the datapath's beat counter, which spares a replayed sample."""
        return ResetSignal(allow_reset_less=True) & ~self._is_replaying

    def _connect_streams(
        self,
        m: Module,
        features: stream.Interface,
        start: Value,
        prediction_valid: Value,
        prediction: Value,
    ) -> Value:
        """Drive `features` from the front end, and enqueue each valid `prediction`.

        A datapath cannot stall, so `start` requires a free entry in the output FIFO, and no
        bus access. A replayed sample requires neither. Return whether `start` is allowed.
        """
        m.submodules.front_end = front_end = self._front_end
        m.submodules.output_fifo = fifo = self.output_fifo
        wiring.connect(m, wiring.flipped(self.samples), front_end.steps)
        samples = front_end.samples
        if (buffer := self._replay_buffer) is not None:
            m.submodules.replay_buffer = buffer
            wiring.connect(m, samples, buffer.incoming)
            samples = buffer.samples
        wiring.connect(m, samples, features)
        wiring.connect(m, front_end.step_predictions, wiring.flipped(self.predictions))
        predictions = front_end.sample_predictions
        m.d.comb += [
            fifo.w_en.eq(prediction_valid),
            fifo.w_data.eq(prediction),
            fifo.r_en.eq(predictions.ready),
            predictions.valid.eq(fifo.r_rdy),
            predictions.payload.eq(fifo.r_data),
        ]
        # Counting one clock late keeps the handshake paths short, and may let one more pass start.
        started, dequeued = Signal(), Signal()
        m.d.sync += [
            started.eq(start & ~self._is_replaying),
            dequeued.eq(predictions.valid & predictions.ready),
        ]
        has_credit = build_credit_counter(
            m, self.plan.max_outstanding, started, dequeued, "output_credits", reset_less=False
        )
        return has_credit & ~self._controller.hold | self._is_replaying
