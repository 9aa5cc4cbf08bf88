"""The resources that the IP core adds to its learner."""

from pdelta.constraints import Board, Resources
from pdelta.export.verilog import create_export_platform
from pdelta.fpga.block_rams import BlockMemory
from pdelta.fpga.costs.replay import list_replay_memories
from pdelta.fpga.estimate import load_reference_board
from pdelta.fpga.families import get_backend
from pdelta.fpga.resources import list_block_memories
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.frontend.scaler import Scaling, get_scaler_folding
from pdelta.hdl.persistence.restorer import get_rom_depth

_PORT_LUTS = 260
_RESTORER_LUTS = 200
_LUTS_PER_PRODUCT_BIT = 2.5


def estimate_wrapper_resources(
    plan: LearnerPlan,
    board: Board | None,
    scaling: Scaling | None,
    restorable: bool,
) -> Resources:
    """The block RAM count is exact and includes padding. The LUT count is conservative."""
    backend = get_backend((board or load_reference_board()).chip.family)
    platform = create_export_platform(backend.family if board else None)

    def count_padded_blocks(memory: BlockMemory) -> int:
        width, depth = platform.pad_memory(memory.width, memory.depth)
        return memory._replace(width=width, depth=depth).count_blocks(backend)

    luts = float(_PORT_LUTS)
    block_count = sum(
        count_padded_blocks(memory) - memory.count_blocks(backend)
        for memory in list_block_memories(plan) + list_replay_memories(plan)
    )
    if restorable:
        luts += _RESTORER_LUTS
        rom = BlockMemory(
            plan.parameters.weight_bits, get_rom_depth(plan.memory_map), is_writable=False
        )
        block_count += count_padded_blocks(rom)
    if scaling:
        luts += _estimate_scaler_luts(plan, scaling)
    return Resources(luts=round(luts), brams=block_count)


def _estimate_scaler_luts(plan: LearnerPlan, scaling: Scaling) -> float:
    lane_count, steps_per_beat = get_scaler_folding(plan)
    code_bits, gain_bits = scaling.code.width, scaling.gain_bits
    input_bits, step_count = plan.parameters.input_bits, plan.beats * steps_per_beat
    # A constant gain needs a partial product only for each set bit.
    partial_products = gain_bits / 2 if step_count == 1 else gain_bits
    arithmetic = _LUTS_PER_PRODUCT_BIT * code_bits * partial_products + 4 * (code_bits + gain_bits)
    coefficient_tables = (step_count - 1) / 8 * (code_bits + 2 * gain_bits + 2 * input_bits)
    channel_mux = code_bits * (min(step_count, scaling.channels) - 1)
    registers = plan.inputs_per_beat * input_bits + scaling.latency * (plan.target_bits + 16)
    return lane_count * (arithmetic + coefficient_tables + channel_mux) + registers
