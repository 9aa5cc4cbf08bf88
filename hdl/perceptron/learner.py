"""The top level of a parallel perceptron: physical cores around one vote block."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import wiring

from pdelta.golden.parameters import Parameters
from pdelta.golden.state import State
from pdelta.hdl.base.ports import LearnerPorts
from pdelta.hdl.frontend.registry import create_front_end
from pdelta.hdl.lib.pipeline import (
    ShiftRegister,
    add_delay,
    add_register,
    add_replica,
    build_mux_tree,
    build_sticky_flag,
)
from pdelta.hdl.perceptron.core import Core
from pdelta.hdl.perceptron.input_buffer import InputBuffer
from pdelta.hdl.perceptron.memory_map import REGION_LAYOUT, Region
from pdelta.hdl.perceptron.pending_queue import PendingQueue
from pdelta.hdl.perceptron.plan import Folding, Plan
from pdelta.hdl.perceptron.sequencer import Sequencer
from pdelta.hdl.perceptron.slot import SlotPipeline
from pdelta.hdl.perceptron.vote import Vote
from pdelta.hdl.replay.buffer import create_replay_buffer


def _list_signals(port: wiring.PureInterface) -> list[Value]:
    return [signal for _, _, signal in port.signature.flatten(port)]


class Learner(LearnerPorts):
    """A parallel perceptron that predicts each sample and learns from those marked `learn`.

    Parameters:
        parameters: The model's parameters.
        state: The power-up state, from which learning continues.
        folding: The parallelism. By default the learner takes one sample per clock.

    The ports `samples`, `predictions` and `bus`, and the latency, are those of `LearnerPorts`.
    """

    plan: Plan

    def __init__(
        self, parameters: Parameters, state: State, folding: Folding | None = None
    ) -> None:
        plan = Plan(parameters, folding or Folding.parallel(parameters))
        state = State.from_dict(parameters, vars(state))
        image = plan.memory_map.to_memory_image(state)
        super().__init__(plan, state, create_front_end(plan), create_replay_buffer(plan, state))
        self._input_buffer = InputBuffer(plan)
        self.pending_queue = PendingQueue(plan, image[Region.PENDING_INPUTS][0])
        self.sequencer = Sequencer(plan)
        self.cores = [Core(plan, index, image) for index in range(plan.physical_core_count)]
        self.vote = Vote(plan, image[Region.PENDING_BROADCASTS][0])

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.sequencer = self.sequencer
        m.submodules.input_buffer = self._input_buffer
        m.submodules.pending_queue = self.pending_queue
        m.submodules.vote = self.vote
        for index, core in enumerate(self.cores):
            m.submodules[f"core{index}"] = core
            self._connect_core(m, index, core)
        self._connect_datapath(m)
        self._connect_flow_control(m)
        self._connect_registers(m, self.sequencer.sample_trained)
        self._connect_memories(m)
        self._connect_counters(m)
        return m

    def _connect_datapath(self, m: Module) -> None:
        input_buffer, queue, sequencer = self._input_buffer, self.pending_queue, self.sequencer
        registers = self._registers
        wiring.connect(m, sequencer.slot, input_buffer.slot, queue.slot, self.vote.slot)
        wiring.connect(m, sequencer.sweep_update, registers.updates.sweep)
        m.d.comb += [
            Cat(queue.inputs).eq(Cat(input_buffer.inputs)),
            queue.halvings.eq(registers.values.halvings),
            self.vote.target.eq(input_buffer.target),
            self.vote.tolerance.eq(registers.values.tolerance),
            sequencer.sweep.eq(registers.values.sweep),
            sequencer.stage.eq(registers.values.stage),
            registers.status.oldest.eq(sequencer.oldest_row),
        ]

    def _connect_core(self, m: Module, index: int, core: Core) -> None:
        committee, member = divmod(index, self.plan.folding.cores)
        connections = [
            *zip(core.inputs, self._input_buffer.inputs, strict=True),
            (core.broadcast, self.vote.broadcasts[committee]),
            (self.vote.positive[committee][member], core.positive),
            (core.margin, self._registers.values.margin),
        ]
        for sink, source in (
            (core.slot, self.sequencer.slot),
            (core.deltas, self.pending_queue.deltas),
            (core.access, self._controller.access),
        ):
            connections += zip(_list_signals(sink), _list_signals(source), strict=True)
        for number, (sink, source) in enumerate(connections):
            if self.plan.folding.spread:
                source = add_replica(m, source, f"core{index}_route{number}")
            m.d.comb += sink.eq(source)

    def _connect_flow_control(self, m: Module) -> None:
        plan, input_buffer = self.plan, self._input_buffer
        sequencer, controller = self.sequencer, self._controller
        # A flush or a replay has no prediction, and a reset cancels those in the pipeline.
        has_prediction = Signal()
        with m.If(sequencer.ending):
            m.d.sync += has_prediction.eq(input_buffer.start & ~self._is_replaying)
        valid, name = has_prediction & sequencer.slot.last_slot, "prediction_valid"
        if plan.folding.pipelined:
            valid = ShiftRegister(m, valid, name, reset_less=False)[plan.prediction_stage]
        else:
            pipeline = SlotPipeline(m, plan, sequencer.slot)
            valid = pipeline.build_strobe(valid, plan.prediction_stage, name)
        is_allowed = self._connect_streams(
            m, input_buffer.samples, input_buffer.start, valid, self.vote.prediction
        )
        m.d.comb += [
            input_buffer.can_start.eq(sequencer.ready & is_allowed),
            input_buffer.restart.eq(self._drops_partial_sample()),
            controller.flush_started.eq(sequencer.ready & controller.flush_valid),
            sequencer.start.eq(input_buffer.start | controller.flush_started),
            sequencer.learn.eq(input_buffer.samples.payload.learn),
            sequencer.flush.eq(controller.flush_valid),
        ]

    def _connect_memories(self, m: Module) -> None:
        """Route bus accesses to the memories, and select their read data."""
        controller, address = self._controller, self._controller.address
        wiring.connect(m, controller.access, self.pending_queue.access, self.vote.access)
        for index, core in enumerate(self.cores):
            m.d.comb += core.selected.eq(add_register(m, address.core == index, f"selected{index}"))

        route_clocks = self.plan.folding.spread
        words = [add_delay(m, core.read_data, route_clocks, "read_data") for core in self.cores]
        core_index = add_delay(m, address.core, route_clocks, "core_index")
        core_word = build_mux_tree(m, words, core_index, "read_data")
        if len(self.cores) > 1:
            core_word = add_register(m, core_word, "core_word")
        is_inputs = REGION_LAYOUT(address.region).is_inputs
        shared_word = Mux(is_inputs, self.pending_queue.read_data, self.vote.read_data)
        is_shared = add_register(m, address.region >= Region.PENDING_INPUTS, "is_shared_region")
        self._connect_read_data(m, Mux(is_shared, shared_word, core_word), self.sequencer.slot.busy)
        m.d.comb += [
            self.sequencer.address.eq(address),
            self.sequencer.write_weight.eq(controller.write_weight),
        ]

    def _connect_counters(self, m: Module) -> None:
        plan, slot, events = self.plan, self.sequencer.slot, self._registers.events
        pipeline, route_clocks = SlotPipeline(m, plan, slot), plan.folding.spread
        # A pass counts as one saturation, however many of its weights saturate.
        flags = add_delay(m, Cat(core.saturated for core in self.cores), route_clocks, "saturated")
        slot_saturated = add_register(m, flags.any(), "slot_saturated")
        stage = plan.write_stage + 3 + 2 * route_clocks
        ends_pass = pipeline.build_strobe(slot.last_slot, stage, "ends_pass")
        pass_saturated = build_sticky_flag(m, slot_saturated, ends_pass, "pass_saturated")
        m.d.comb += [
            events.samples.eq(pipeline.build_strobe(slot.learn & slot.last_slot, 0, "trained")),
            events.errors.eq(self.vote.mispredicted),
            events.saturations.eq(pass_saturated & ends_pass),
        ]
