"""A core's dot product: a multiplier per lane, in a DSP block or in LUTs, and an adder tree."""

from collections.abc import Sequence

from amaranth import Module, Mux, Value, signed

from pdelta.hdl.lib.multiplier import build_multiplier
from pdelta.hdl.lib.overflow import OverflowSignals
from pdelta.hdl.lib.pipeline import add_register, build_accumulator, build_adder_tree
from pdelta.hdl.perceptron.plan import Plan
from pdelta.hdl.perceptron.slot import SlotPipeline


def build_dot_product(
    m: Module,
    plan: Plan,
    pipeline: SlotPipeline,
    overflows: OverflowSignals,
    weights: Sequence[Value],
    inputs: Sequence[Value],
    dsp_count: int,
) -> Value:
    """Return, at the dot stage, the dot product of `weights` and `inputs` of the weight stage."""
    parameters, products = plan.parameters, []
    for lane, (weight, value) in enumerate(zip(weights, inputs, strict=True)):
        truncated, name = weight[-parameters.product_bits :].as_signed(), f"product{lane}"
        if lane == plan.multipliers_per_core:  # The constant input is −1, or 0 in a flush.
            negated = add_register(m, Mux(value[-1], -truncated, 0), name)
            product, latency = negated.shift_left(parameters.input_fraction), 1
        else:
            # Devices with LUT RAM have enough flip-flops to register the operands.
            product, latency = build_multiplier(
                m, truncated, value, lane < dsp_count, plan.folding.lut_ram, name
            )
        remaining_stages = plan.product_stage - plan.weight_stage - latency
        products.append(pipeline.add_delay(product, remaining_stages, name))
    chunk_sum = build_adder_tree(m, products, "sum")
    if plan.chunk_count == 1:
        return chunk_sum
    stage = plan.dot_stage - 1
    restart, enable = pipeline.first_chunk[stage], pipeline.build_strobe(1, stage, "sum_valid")
    dot = build_accumulator(m, chunk_sum, restart, enable, signed(parameters.dot_bits), "dot")
    overflows.check_accumulator("dot", dot, chunk_sum, restart, enable)
    return dot
