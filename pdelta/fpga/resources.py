"""Resource estimates of a plan, without synthesis.

DSP block and block RAM counts are exact. The LUT count is a weighted sum of the sizes of the
circuit's parts; `benchmarks/estimates.py --calibrate` fits the weights to synthesised designs.
"""

from pdelta.constraints import Resources
from pdelta.fpga.block_rams import BlockMemory
from pdelta.fpga.costs.registry import get_front_end_cost, get_learner_cost
from pdelta.fpga.costs.replay import estimate_replay_buffer
from pdelta.fpga.families import Backend
from pdelta.golden.base.integers import ceil_div
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.lib.register_memory import get_ram_style
from pdelta.hdl.serial.protocol import MAX_RESULT_BYTES, WINDOW_FRAMES, RecordFormat

_LUT_RAM_WIDTH, _LUT_RAM_DEPTH = 4, 16


def list_block_memories(plan: LearnerPlan) -> list[BlockMemory]:
    """Return the learner's memories and ROMs that are mapped to block RAM."""
    cost = get_learner_cost(plan.parameters)
    return cost.list_roms(plan) + [
        BlockMemory(width, spec.depth, spec.copies)
        for spec in cost.list_memories(plan)
        if get_ram_style(plan.folding, spec.depth) == "block"
        for width in spec.slice_widths
    ]


def compute_part_sizes(plan: LearnerPlan, link: bool) -> dict[str, float]:
    """Return the sizes that `Backend.lut_weights` multiplies. `link` includes the serial link."""
    cost = get_learner_cost(plan.parameters)
    part_sizes: dict[str, float] = {
        "fixed": 1,
        "link": link,
        "link_bits": link * plan.inputs_per_beat * plan.parameters.input_bits,
        "counter_bits": plan.parameters.counter_bits,
        "lut_rams": 0,
        "bank_mux_bits": 0,
        "flip_flop_bits": 0,
    }
    for spec in cost.list_memories(plan):
        style, word_bits = get_ram_style(plan.folding, spec.depth), spec.copies * spec.width
        if style == "distributed":
            bank_count = ceil_div(spec.depth, _LUT_RAM_DEPTH)
            rams_per_bank = sum(ceil_div(width, _LUT_RAM_WIDTH) for width in spec.slice_widths)
            part_sizes["lut_rams"] += spec.copies * bank_count * rams_per_bank
            part_sizes["bank_mux_bits"] += word_bits * (bank_count - 1)
        elif style == "logic" and spec.depth > 1:
            part_sizes["flip_flop_bits"] += word_bits * spec.depth
    return part_sizes | cost.compute_part_sizes(plan)


def estimate_resources(plan: LearnerPlan, backend: Backend, *, link: bool) -> Resources:
    """Estimate the learner, its front end and its replay buffer; with `link`, also the link."""
    return estimate_learner(plan, backend, link=link) + estimate_replay_buffer(plan, backend)


def estimate_learner(plan: LearnerPlan, backend: Backend, *, link: bool) -> Resources:
    """As `estimate_resources`, without the replay buffer, whose size changes nothing else."""
    part_sizes = compute_part_sizes(plan, link)
    weights = backend.lut_weights[get_learner_cost(plan.parameters).name]
    luts = sum(weight * part_sizes[name] for name, weight in weights.items())
    luts += get_front_end_cost(plan.parameters.front_end).estimate_luts(plan, backend)
    memories = list_block_memories(plan)
    if link:
        memories.append(BlockMemory(8, 2 * RecordFormat(plan).buffer_bytes))
        memories.append(BlockMemory(8, WINDOW_FRAMES * MAX_RESULT_BYTES))
    block_count = sum(memory.count_blocks(backend) for memory in memories)
    return Resources(round(luts), plan.dsps, block_count)
