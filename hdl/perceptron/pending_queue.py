"""The inputs of the pending updates, stored once for all cores."""

from collections.abc import Sequence
from itertools import batched

from amaranth import Cat, Module, Mux, Value, signed
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from numpy.typing import NDArray

from pdelta.hdl.base.bus_map import BUS_BITS
from pdelta.hdl.base.interfaces import get_access_signature
from pdelta.hdl.lib.overflow import OverflowSignals
from pdelta.hdl.lib.pipeline import add_register, build_mux_tree
from pdelta.hdl.lib.register_memory import RegisterMemory, connect_bus_port
from pdelta.hdl.perceptron.memory_map import Region
from pdelta.hdl.perceptron.plan import Plan
from pdelta.hdl.perceptron.slot import SlotPipeline, get_slot_signature


def get_delta_signature(plan: Plan) -> wiring.Signature:
    """Return the weight deltas η · step · z of the oldest pending update, for each step size.

    `hits` is a lane mask for each correction, at the dequeue stage. `selected` holds the deltas of
    those lanes one stage later, and `lanes` the deltas of all lanes two stages later.
    """
    lane_count, correction_count = plan.folding.lanes, plan.parameters.sweep_weights
    deltas = Out(signed(plan.delta_bits)).array(len(plan.step_sizes))
    return wiring.Signature(
        {
            "lanes": deltas.array(lane_count),
            "selected": deltas.array(correction_count),
            "hits": Out(lane_count).array(correction_count),
        }
    )


def scale_input(value: Value, step_size: int, exponent: int, halvings: Value) -> Value:
    """Return ⌊2 · step_size · value · 2^(exponent − halvings)⌋ by shifts and adds, with no DSP."""
    bits = range(step_size.bit_length())
    first, *others = (value.shift_left(bit) for bit in bits if step_size >> bit & 1)
    return sum(others, first).shift_left(exponent + 1) >> halvings


class PendingQueue(wiring.Component):
    """Delays each training sample's inputs by `delay` samples, and scales them into weight deltas.

    Parameters:
        plan: The sizes and stages.
        init: The power-up contents of PENDING_INPUTS.

    Ports:
        slot: The sequencer's control signals, at stage 0.
        inputs: A chunk of the new sample, at the weight stage.
        halvings: The HALVINGS register.
        deltas: The oldest pending update, at the stages that `get_delta_signature` gives.
        access, read_data: Bus access to PENDING_INPUTS.

    Attributes:
        overflows: The signal "weight", for the deltas.
    """

    def __init__(self, plan: Plan, init: NDArray) -> None:
        self._plan = plan
        spec = plan.memory_map.memories[Region.PENDING_INPUTS]
        self._memory = RegisterMemory(
            plan.folding, spec, plan.dequeue_stage, init, has_bus_port=True
        )
        self.overflows = OverflowSignals()
        super().__init__(
            {
                "slot": In(get_slot_signature(plan)),
                "inputs": In(signed(plan.parameters.input_bits)).array(plan.folding.lanes),
                "halvings": In(plan.parameters.halvings_bits),
                "deltas": Out(get_delta_signature(plan)),
                "access": In(get_access_signature(plan)),
                "read_data": Out(BUS_BITS),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.memory = self._memory
        pipeline, access = SlotPipeline(m, self._plan, self.slot), self.access
        self._enqueue(m, pipeline)
        self._dequeue(m, pipeline)
        is_addressed = access.region == Region.PENDING_INPUTS
        write_enable = add_register(m, access.write & is_addressed, "bus_write")
        word = connect_bus_port(m, self._memory, write_enable, access.part, access.data)
        m.d.comb += self.read_data.eq(pipeline.add_delay(word, 1, "read_data"))
        return m

    def _enqueue(self, m: Module, pipeline: SlotPipeline) -> None:
        """Overwrite the oldest sample with the new one, once the last group has read it."""
        plan, memory, stage = self._plan, self._memory, self._plan.select_stage
        stage_count = stage - plan.weight_stage
        fields = [pipeline.add_delay(value, stage_count, "input") for value in self.inputs]
        for index in range(plan.parameters.sweep_weights):
            lane, name = pipeline.get_lane(index), f"selected_input{index}"
            selected = build_mux_tree(m, self.inputs, lane[plan.weight_stage], name)
            fields += [pipeline.get_hit(index)[stage], lane[stage], add_register(m, selected, name)]
        enable = self.slot.update & self.slot.last_core_group & self.slot.last_committee_group
        m.d.comb += [
            memory.write_address.eq(Cat(pipeline.row[stage], pipeline.chunk[stage])),
            memory.write_enable.eq(pipeline.build_write_enable(enable, stage, "enqueue")),
            *(port.eq(field) for port, field in zip(memory.write_data, fields, strict=True)),
        ]

    def _dequeue(self, m: Module, pipeline: SlotPipeline) -> None:
        plan, stage, lane_count = self._plan, self._plan.dequeue_stage, self._plan.folding.lanes
        m.d.comb += self._memory.read_address.eq(Cat(self.slot.row, self.slot.chunk))
        halvings = pipeline.add_delay(self.halvings, stage, "halvings")

        def drive_deltas(ports: Sequence[Value], value: Value, stage_count: int, name: str) -> None:
            for step_size, port in zip(plan.step_sizes, ports, strict=True):
                delta = scale_input(value, step_size, plan.parameters.step_exponent, halvings)
                delta = self.overflows.add_checked_register(m, "weight", delta, name, port.shape())
                m.d.comb += port.eq(pipeline.add_delay(delta, stage_count, name))

        inputs = self._memory.read_data[:lane_count]
        for lane, value in enumerate(inputs):
            drive_deltas(self.deltas.lanes[lane], value, 1, f"delta{lane}")
        selections = batched(self._memory.read_data[lane_count:], 3, strict=True)
        for index, (hit, hit_lane, value) in enumerate(selections):
            value = value if lane_count > 1 else inputs[0]
            drive_deltas(self.deltas.selected[index], value, 0, f"selected_delta{index}")
            hit &= pipeline.update[stage]
            if plan.writes_by_adding and index < plan.correction_stride:
                hit |= pipeline.write[stage] & ~pipeline.update[stage]
                hit_lane = Mux(pipeline.update[stage], hit_lane, pipeline.get_lane(0)[stage])
            mask = Cat(hit & (hit_lane == lane) for lane in range(lane_count))
            m.d.comb += self.deltas.hits[index].eq(mask)
