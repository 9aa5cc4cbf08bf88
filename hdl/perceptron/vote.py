"""The vote block, which turns the cores' signs into a prediction and the broadcasts."""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from numpy.typing import NDArray

from pdelta.golden.base.integers import ceil_log2
from pdelta.golden.base.tasks import Regression
from pdelta.golden.parameters import TARGET_FRACTION, Parameters
from pdelta.hdl.base.bus_map import BUS_BITS, Register
from pdelta.hdl.base.interfaces import (
    get_access_signature,
    get_prediction_layout,
    get_target_shape,
)
from pdelta.hdl.lib.overflow import OverflowSignals
from pdelta.hdl.lib.pipeline import (
    add_register,
    build_accumulator,
    build_adder_tree,
    build_argmax,
    build_lookup,
)
from pdelta.hdl.lib.register_memory import RegisterMemory, connect_bus_port
from pdelta.hdl.perceptron.memory_map import Region
from pdelta.hdl.perceptron.plan import POPCOUNT_RADIX, Plan
from pdelta.hdl.perceptron.slot import SlotPipeline, get_slot_signature


def squash_vote(parameters: Parameters, positive_count: Value) -> Value:
    """Return a committee's output: `resolution` times the squashing function of its vote."""
    limit, votes = parameters.resolution, range(-parameters.cores, parameters.cores + 1, 2)
    outputs = [max(-limit, min(limit, vote or parameters.threshold_output)) for vote in votes]
    return build_lookup(outputs, positive_count, range(-limit, limit + 1))


def encode_broadcast(output: Value, negated_lower_bound: Value, upper_bound: Value) -> Value:
    """Return two bits: `output` is below the tolerated range, and it is above that range."""
    return Cat((output + negated_lower_bound)[-1], output > upper_bound)


class Vote(wiring.Component):
    """Counts each committee's positive cores, squashes, predicts, and compares with the target.

    It stores each broadcast for `delay` training samples, until its update is applied.

    Parameters:
        plan: The sizes and stages.
        init: The power-up contents of PENDING_BROADCASTS.

    Ports:
        slot, target: The sequencer's control signals and the sample's target, at stage 0.
        positive: The sign bits of each physical committee, at the cores' dot stage.
        tolerance: The TOLERANCE register.
        prediction: Valid at the prediction stage of a pass's last slot.
        mispredicted: A strobe for each training sample with a wrong prediction.
        broadcasts: Those of the oldest pending update, at the dequeue stage.
        access, read_data: Bus access to PENDING_BROADCASTS.

    Attributes:
        pending: The memory of broadcasts, whose writes the scoreboard observes.
        overflows: The signal "count", if there is more than one group of cores.
    """

    def __init__(self, plan: Plan, init: NDArray) -> None:
        folding, memory_map = plan.folding, plan.memory_map
        self._plan, self._is_regression = plan, isinstance(plan.parameters.task, Regression)
        spec = memory_map.memories[Region.PENDING_BROADCASTS]
        self.pending = RegisterMemory(folding, spec, plan.dequeue_stage, init, has_bus_port=True)
        self.overflows = OverflowSignals()
        super().__init__(
            {
                "slot": In(get_slot_signature(plan)),
                "target": In(get_target_shape(plan.parameters)),
                "positive": In(folding.cores).array(folding.committees),
                "tolerance": In(memory_map.registers[Register.TOLERANCE].bits),
                "prediction": Out(get_prediction_layout(plan.parameters)),
                "mispredicted": Out(1),
                "broadcasts": Out(2).array(folding.committees),
                "access": In(get_access_signature(plan)),
                "read_data": Out(BUS_BITS),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.pending = self.pending
        plan, parameters = self._plan, self._plan.parameters
        pipeline = SlotPipeline(m, plan, self.slot)
        counts = [
            self._count_positive_cores(m, pipeline, signs, f"count{index}")
            for index, signs in enumerate(self.positive)
        ]
        outputs = [add_register(m, squash_vote(parameters, count), "output") for count in counts]
        prediction, best_count = self._build_prediction(m, pipeline, counts, outputs)
        m.d.comb += [
            self.prediction.value.eq(prediction),
            self.prediction.vote.eq(best_count.shift_left(1) - parameters.cores),
        ]

        target = pipeline.add_signal(self.target, "target")
        if self._is_regression:
            desired_outputs = [target[plan.compare_stage]] * len(outputs)
            error_stage, is_error = plan.broadcast_stage, self.pending.write_data[0].any()
        else:
            early_class, final_class = target[plan.compare_stage - 1], target[plan.prediction_stage]
            if parameters.decision_directed:
                uses_prediction = final_class == parameters.own_decision
                early_class = final_class = Mux(uses_prediction, prediction, final_class)
            desired_outputs = [
                self._encode_class(m, pipeline, early_class, index) for index in range(len(outputs))
            ]
            error_stage, is_error = plan.prediction_stage, prediction != final_class
        ends_training = self.slot.learn & self.slot.last_slot
        is_error &= pipeline.build_strobe(ends_training, error_stage, "error_valid")
        m.d.comb += self.mispredicted.eq(add_register(m, is_error, "mispredicted"))
        self._queue_broadcasts(m, pipeline, outputs, desired_outputs)
        self._connect_bus(m, pipeline)
        return m

    def _count_positive_cores(
        self, m: Module, pipeline: SlotPipeline, signs: Value, name: str
    ) -> Value:
        """Return the number of a committee's positive cores, at the count stage."""
        plan, partial_counts = self._plan, []
        for low in range(0, len(signs), POPCOUNT_RADIX):
            bits = signs[low : low + POPCOUNT_RADIX]
            popcounts = [value.bit_count() for value in range(1 << len(bits))]
            popcount = build_lookup(popcounts, bits, range(len(bits) + 1))
            partial_counts.append(add_register(m, popcount, f"{name}_{low}"))
        group_count = build_adder_tree(m, partial_counts, name)[: len(signs).bit_length()]
        if plan.core_group_count == 1:
            return group_count
        stage, shape = plan.count_stage - 1, range(plan.parameters.cores + 1)
        restart = pipeline.first_core_group[stage]
        enable = pipeline.build_strobe(self.slot.last_chunk, stage, "signs_valid")
        count = build_accumulator(m, group_count, restart, enable, shape, name)
        self.overflows.check_accumulator("count", count, group_count, restart, enable)
        return count

    def _build_prediction(
        self, m: Module, pipeline: SlotPipeline, counts: Sequence[Value], outputs: Sequence[Value]
    ) -> tuple[Value, Value]:
        """Return the prediction and the winning committee's count, at the prediction stage."""
        plan, parameters = self._plan, self._plan.parameters
        if parameters.committees == 1:
            prediction = outputs[0] if self._is_regression else ~outputs[0][-1]
            return prediction, add_register(m, counts[0], "best_count")

        # The lower index wins a tie, so a committee that only pads the last group never wins.
        entries = [
            (self._get_class_index(pipeline, committee, plan.count_stage), count)
            for committee, count in enumerate(counts)
        ]
        index, count = build_argmax(m, entries, "candidate")
        best_index = Signal(ceil_log2(parameters.classes), reset_less=True)
        best_count = Signal(range(parameters.cores + 1), reset_less=True)
        stage = plan.prediction_stage - 1
        ends_committee = self.slot.last_chunk & self.slot.last_core_group
        is_valid = pipeline.build_strobe(ends_committee, stage, "candidate_valid")
        with m.If(is_valid & (pipeline.first_committee_group[stage] | (count > best_count))):
            m.d.sync += [best_index.eq(index), best_count.eq(count)]
        return best_index, best_count

    def _get_class_index(self, pipeline: SlotPipeline, committee: int, stage: int) -> Value:
        """Return the class that the physical `committee` represents at `stage`."""
        stride = self._plan.folding.committees
        indices = range(committee, self._plan.committee_group_count * stride, stride)
        return build_lookup(indices, pipeline.committee_group[stage], range(indices[-1] + 1))

    def _encode_class(
        self, m: Module, pipeline: SlotPipeline, target: Value, committee: int
    ) -> Value:
        """Return the desired output of `committee` for the class `target`, at the compare stage."""
        parameters, stage = self._plan.parameters, self._plan.compare_stage - 1
        index = 1
        if parameters.committees > 1:
            index = self._get_class_index(pipeline, committee, stage)
        is_target = add_register(m, target == index, "is_target")
        return Mux(is_target, parameters.full_target, -parameters.full_target)

    def _queue_broadcasts(
        self,
        m: Module,
        pipeline: SlotPipeline,
        outputs: Sequence[Value],
        desired_outputs: Sequence[Value],
    ) -> None:
        """Enqueue the new sample's broadcasts, and dequeue those of the oldest."""
        plan, pending, stage = self._plan, self.pending, self._plan.broadcast_stage
        is_complete = self.slot.update & self.slot.last_chunk & self.slot.last_core_group
        m.d.comb += [
            pending.write_address.eq(Cat(pipeline.row[stage], pipeline.committee_group[stage])),
            pending.write_enable.eq(pipeline.build_write_enable(is_complete, stage, "enqueue")),
            pending.read_address.eq(Cat(self.slot.row, self.slot.committee_group)),
        ]
        for index, (output, desired) in enumerate(zip(outputs, desired_outputs, strict=True)):
            # Outputs are integers, so the bounds can be rounded inwards to integers too.
            negated_lower_bound = (self.tolerance - desired).shift_right(TARGET_FRACTION)
            upper_bound = (desired + self.tolerance).shift_right(TARGET_FRACTION)
            broadcast = encode_broadcast(
                pipeline.add_delay(output, plan.compare_stage - plan.count_stage, "output"),
                add_register(m, negated_lower_bound, "negated_lower_bound"),
                add_register(m, upper_bound, "upper_bound"),
            )
            m.d.comb += [
                pending.write_data[index].eq(add_register(m, broadcast, f"broadcast{index}")),
                self.broadcasts[index].eq(pending.read_data[index]),
            ]

    def _connect_bus(self, m: Module, pipeline: SlotPipeline) -> None:
        access = self.access
        is_addressed = access.region == Region.PENDING_BROADCASTS
        write_enable = add_register(m, access.write & is_addressed, "bus_write")
        word = connect_bus_port(m, self.pending, write_enable, access.part, access.data)
        m.d.comb += self.read_data.eq(pipeline.add_delay(word, 1, "read_data"))
