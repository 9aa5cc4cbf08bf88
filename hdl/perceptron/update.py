"""A core's weight update.

Each lane has one adder. Its addend has a rounding bit below the weight's LSB, so that rounding is
a carry in and negation is inversion. The few weights that also receive a correction get the sum of
delta and correction from an adder that all lanes of the core share.
"""

from collections.abc import Sequence
from typing import NamedTuple

from amaranth import Cat, Module, Mux, Value, signed
from amaranth.lib import wiring

from pdelta.hdl.lib.arithmetic import add_rounded, saturate
from pdelta.hdl.lib.overflow import OverflowSignals
from pdelta.hdl.lib.pipeline import add_delay, add_register, build_lookup, build_mux
from pdelta.hdl.perceptron.memory_map import flatten_step_table
from pdelta.hdl.perceptron.plan import Plan, encode_step_size
from pdelta.hdl.perceptron.slot import SlotPipeline


class Step(NamedTuple):
    """An entry of the rule's step table."""

    is_positive: Value
    is_negative: Value
    size_index: Value
    """The index into `Plan.step_sizes`."""


def build_step_lookup(
    m: Module,
    plan: Plan,
    pipeline: SlotPipeline,
    decision_flags: Value,
    broadcast: Value,
    enable: Value,
) -> Step:
    """Return the step one clock after the dequeue stage. It is zero unless `enable` is high."""
    tables, index = [plan.parameters.step_table], Cat(decision_flags, broadcast)
    if plan.parameters.recovery:
        tables.append(plan.parameters.recovery_table)
        index = Cat(index, pipeline.recover[plan.dequeue_stage])
    # The broadcast's fourth code is unused.
    steps = [step for table in tables for step in flatten_step_table(table) + [0.0] * 4]
    size_indices = [plan.step_sizes.index(encode_step_size(step)) if step else 0 for step in steps]
    is_positive = build_lookup([step > 0 for step in steps], index, 1)
    is_negative = build_lookup([step < 0 for step in steps], index, 1)
    size_index = build_lookup(size_indices, index, range(len(plan.step_sizes)))
    return Step(
        add_register(m, enable & is_positive, "step_positive"),
        add_register(m, enable & is_negative, "step_negative"),
        add_register(m, size_index, "step_size"),
    )


def _apply_sign(
    delta: Value, is_positive: Value, is_negative: Value, override: Value | int = 0
) -> Value:
    """Return `delta`, its complement or zero; `override` if both flags are set."""
    return Mux(is_positive, Mux(is_negative, override, delta), Mux(is_negative, ~delta, 0))


def build_addends(
    m: Module,
    plan: Plan,
    pipeline: SlotPipeline,
    overflows: OverflowSignals,
    step: Step,
    corrections: Sequence[Value],
    deltas: wiring.PureInterface,
) -> list[Value]:
    """Return each lane's addend at the weight stage, from `corrections` at the dequeue stage."""
    lane_count, correction_count = plan.folding.lanes, plan.parameters.sweep_weights
    shape = signed(max(plan.parameters.weight_bits, plan.delta_bits) + 2)
    # With one lane and one correction, the shared adder's sum is the addend.
    is_scalar = lane_count == correction_count == 1
    sums = []
    for index, correction in enumerate(corrections):
        if is_scalar:
            correction = Mux(deltas.hits[index], correction, 0)
        correction = add_register(m, correction, f"pending_correction{index}")
        delta = build_mux(deltas.selected[index], step.size_index)
        total = _apply_sign(delta, step.is_positive, step.is_negative) + correction.shift_left(1)
        sums.append(overflows.add_checked_register(m, "weight", total, f"corrected{index}", shape))
    if is_scalar:
        return [pipeline.add_delay(sums[0], 1, "addend0")]

    size_index = add_register(m, step.size_index, "step_size")
    hits = [add_register(m, mask, f"hits{index}") for index, mask in enumerate(deltas.hits)]
    addends, stride = [], plan.correction_stride
    for lane in range(lane_count):
        first, *others = range(lane % stride, correction_count, stride)
        hit, corrected = hits[first][lane], sums[first]
        for index in others:
            hit |= hits[index][lane]
            is_selected = add_register(m, hits[index][lane], f"hit{index}_{lane}")
            corrected = Mux(is_selected, sums[index], corrected)
        # With two control bits per lane, each bit of the addend is one four-input LUT.
        is_positive = add_register(m, step.is_positive | hit, f"positive{lane}")
        is_negative = add_register(m, step.is_negative | hit, f"negative{lane}")
        delta = build_mux(deltas.lanes[lane], size_index)
        addend = _apply_sign(delta, is_positive, is_negative, corrected)
        addends.append(overflows.add_checked_register(m, "weight", addend, f"addend{lane}", shape))
    return addends


def build_weight_adder(
    m: Module, plan: Plan, overflows: OverflowSignals, weight: Value, addend: Value, name: str
) -> tuple[Value, Value]:
    """Return the new weight at the write stage, and whether it saturated."""
    total = add_rounded(weight, addend)
    overflows.check_equal("weight", total, weight + (addend + 1).shift_right(1))
    total = add_delay(m, total, plan.write_stage - plan.weight_stage, name)
    new_weight, is_saturated = saturate(total, len(weight))
    overflows.check_saturation("weight", new_weight, total, weight.shape())
    return new_weight, is_saturated
