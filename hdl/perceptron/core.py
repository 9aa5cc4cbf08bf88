"""One physical perceptron core."""

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from pdelta.hdl.base.bus_map import BUS_BITS, MemoryImage, Register
from pdelta.hdl.base.interfaces import get_access_signature
from pdelta.hdl.lib.overflow import OverflowSignals
from pdelta.hdl.lib.pipeline import add_register
from pdelta.hdl.lib.register_memory import RegisterMemory, connect_bus_port
from pdelta.hdl.perceptron.dot import build_dot_product
from pdelta.hdl.perceptron.memory_map import REGION_LAYOUT, Region
from pdelta.hdl.perceptron.pending_queue import get_delta_signature
from pdelta.hdl.perceptron.plan import Plan
from pdelta.hdl.perceptron.renormaliser import Renormaliser
from pdelta.hdl.perceptron.slot import SlotPipeline, get_slot_signature
from pdelta.hdl.perceptron.update import build_addends, build_step_lookup, build_weight_adder


def build_margin_comparator(m: Module, dot: Value, margin: Value) -> Value:
    """Return −`margin` < `dot` < `margin`, one clock later."""
    is_negative, bits = dot[-1], len(margin)
    magnitude = dot[:-1] ^ is_negative.replicate(len(dot) - 1)  # |dot|, minus one if negative.
    limit = add_register(m, margin - 1, "max_magnitude", signed(bits + 1))
    # The lowest bits form a carry in, so this is 2 · (limit − magnitude − is_negative).
    complement = Cat(Const(1), ~magnitude[:bits], Const(1)).as_signed()
    slack = Cat(~is_negative, limit).as_signed() + complement
    are_low_bits_inside = add_register(m, ~slack[-1], "low_bits_inside")
    return are_low_bits_inside & ~add_register(m, magnitude[bits:].any(), "has_high_bits")


class Core(wiring.Component):
    """Computes a dot product, and updates and renormalises its own weights.

    It sends `positive` and receives `broadcast`; no other input depends on the target or on
    another core. In a folded learner it is time-multiplexed between logical cores.

    Parameters:
        plan: The sizes and stages.
        index: The index of this physical core.
        image: The power-up contents of the learner's memories.

    Ports:
        slot: The sequencer's control signals, at stage 0.
        inputs: A chunk of the new sample, at the weight stage.
        positive: Whether the dot product is at least zero, at the dot stage.
        deltas, broadcast: The oldest pending update, from the dequeue stage.
        margin: The MARGIN register.
        saturated: A strobe, two clocks after a saturated weight was written.
        access, selected, read_data: Bus access to this core's memories, while it is `selected`.

    Attributes:
        dot, weights: The dot product and the weight memory, which the scoreboard observes.
        overflows: The signals "weight" and, with more than one chunk, "dot".
    """

    def __init__(self, plan: Plan, index: int, image: MemoryImage) -> None:
        parameters, memory_map = plan.parameters, plan.memory_map
        self._plan, self._index = plan, index
        self.renormaliser = Renormaliser(
            plan, image[Region.SCALES][index], image[Region.SQUARES][index]
        )
        self._pending = RegisterMemory(
            plan.folding,
            memory_map.memories[Region.PENDING_FLAGS],
            plan.dequeue_stage,
            image[Region.PENDING_FLAGS][index],
            has_bus_port=True,
        )
        self.weights = RegisterMemory(
            plan.folding,
            memory_map.memories[Region.WEIGHTS],
            plan.get_read_latency(plan.slot_count),
            image[Region.WEIGHTS][index],
            has_bus_port=not plan.writes_by_adding,
        )
        self.dot = Signal(signed(parameters.dot_bits))
        self.overflows = OverflowSignals()
        super().__init__(
            {
                "slot": In(get_slot_signature(plan)),
                "inputs": In(signed(parameters.input_bits)).array(plan.folding.lanes),
                "positive": Out(1),
                "deltas": In(get_delta_signature(plan)),
                "broadcast": In(2),
                "margin": In(memory_map.registers[Register.MARGIN].bits),
                "saturated": Out(1),
                "access": In(get_access_signature(plan)),
                "selected": In(1),
                "read_data": Out(BUS_BITS),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.weights, m.submodules.pending = self.weights, self._pending
        m.submodules.renormaliser = renormaliser = self.renormaliser
        plan, weights = self._plan, self.weights.read_data
        pipeline = SlotPipeline(m, plan, self.slot)
        wiring.connect(m, wiring.flipped(self.slot), renormaliser.slot)
        m.d.comb += Cat(renormaliser.weights).eq(Cat(weights))

        dsp_count = plan.count_core_dsps(self._index)
        dot = build_dot_product(m, plan, pipeline, self.overflows, weights, self.inputs, dsp_count)
        is_active = pipeline.add_delay(self._is_active(), plan.dot_stage, "active")
        m.d.comb += [self.dot.eq(dot), self.positive.eq(~self.dot[-1] & is_active)]
        self._enqueue_update(m, pipeline)
        self._apply_update(m, pipeline)
        self._connect_bus(m)
        return m

    def _is_active(self) -> Value:
        """Return whether the slot has a logical core for this one. The last groups may not."""
        plan = self._plan
        committee, member = divmod(self._index, plan.folding.cores)
        last_member = (plan.core_group_count - 1) * plan.folding.cores + member
        last_committee = (plan.committee_group_count - 1) * plan.folding.committees + committee
        is_active: Value = Const(1)
        if last_member >= plan.parameters.cores:
            is_active &= ~self.slot.last_core_group
        if last_committee >= plan.parameters.committees:
            is_active &= ~self.slot.last_committee_group
        return is_active

    def _enqueue_update(self, m: Module, pipeline: SlotPipeline) -> None:
        """Store the new sample's decision flags and corrections."""
        plan, pending, stage = self._plan, self._pending, self._plan.enqueue_stage
        flags_field, *correction_fields = pending.write_data
        is_inside_margin = build_margin_comparator(m, self.dot, self.margin)
        flags = Cat(is_inside_margin, add_register(m, ~self.dot[-1], "sign"))
        is_complete = self.slot.update & self.slot.last_chunk
        m.d.comb += [
            pending.write_address.eq(Cat(pipeline.row[stage], pipeline.group[stage])),
            pending.write_enable.eq(pipeline.build_write_enable(is_complete, stage, "enqueue")),
            flags_field.eq(pipeline.add_delay(flags, stage - plan.dot_stage - 1, "decision_flags")),
        ]
        stage_count = stage - plan.select_stage - 2
        for field, value in zip(correction_fields, self.renormaliser.corrections, strict=True):
            m.d.comb += field.eq(pipeline.add_delay(value, stage_count, "correction"))

    def _apply_update(self, m: Module, pipeline: SlotPipeline) -> None:
        """Add the oldest pending update to the weights."""
        plan, memory, stage = self._plan, self.weights, self._plan.dequeue_stage
        decision_flags, *corrections = self._pending.read_data
        enable = pipeline.add_delay(self.slot.update & self._is_active(), stage, "apply")
        step = build_step_lookup(m, plan, pipeline, decision_flags, self.broadcast, enable)
        if plan.writes_by_adding:  # The bus's difference replaces a correction.
            difference = self.access.data[: plan.parameters.weight_bits + 1].as_signed()
            difference = Mux(self.selected, difference, 0)
            for index in range(plan.correction_stride):
                corrections[index] = Mux(pipeline.update[stage], corrections[index], difference)
        addends = build_addends(m, plan, pipeline, self.overflows, step, corrections, self.deltas)

        saturation_flags = []
        for lane, (weight, addend) in enumerate(zip(memory.read_data, addends, strict=True)):
            new_weight, is_saturated = build_weight_adder(
                m, plan, self.overflows, weight, addend, f"weight_sum{lane}"
            )
            m.d.comb += memory.write_data[lane].eq(new_weight)
            saturation_flags.append(add_register(m, is_saturated, f"saturated{lane}"))
        write_enable = pipeline.build_write_enable(self.slot.write, plan.write_stage, "write_back")
        was_written = pipeline.build_strobe(self.slot.write, plan.write_stage + 1, "write_back")
        has_saturated = Cat(saturation_flags).any() & was_written
        read_stage = plan.weight_stage - plan.get_read_latency(plan.slot_count)
        m.d.comb += [
            self._pending.read_address.eq(Cat(self.slot.row, self.slot.group)),
            memory.read_address.eq(pipeline.word[read_stage]),
            memory.write_address.eq(pipeline.word[plan.write_stage]),
            # Registers need no enable, because their addends are zero outside an update.
            memory.write_enable.eq(write_enable if plan.pass_clocks > 1 else 1),
            self.saturated.eq(add_register(m, has_saturated, "saturated")),
        ]

    def _connect_bus(self, m: Module) -> None:
        access, renormaliser = self.access, self.renormaliser
        write = access.write & self.selected

        def connect_memory(memory: RegisterMemory, region: Region) -> Value:
            name = f"write_{region.name.lower()}"
            write_enable = add_register(m, write & (access.region == region), name)
            return connect_bus_port(m, memory, write_enable, access.part, access.data)

        pending_word = connect_memory(self._pending, Region.PENDING_FLAGS)
        if not self._plan.writes_by_adding:
            connect_memory(self.weights, Region.WEIGHTS)
        word = Mux(REGION_LAYOUT(access.region).is_pending, pending_word, renormaliser.read_data)
        m.d.comb += [
            renormaliser.access.region.eq(access.region),
            renormaliser.access.part.eq(access.part),
            renormaliser.access.data.eq(access.data),
            renormaliser.access.write.eq(write),
            self.read_data.eq(add_register(m, word, "read_data")),
        ]
