"""The resources that a replay buffer adds to a learner."""

from pdelta.constraints import Resources
from pdelta.fpga.block_rams import BlockMemory
from pdelta.fpga.families import Backend
from pdelta.golden.base.integers import ceil_log2
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.base.replay_map import ReplayArea


def list_replay_memories(plan: LearnerPlan, *, is_spram: bool = False) -> list[BlockMemory]:
    """Return the buffer's memories in block RAM or, with `is_spram`, those in SPRAM."""
    if (replay_map := plan.memory_map.replay_map) is None:
        return []
    placement = {ReplayArea.TARGETS: False, ReplayArea.INPUTS: plan.folding.replay_spram}
    specs = [replay_map.memories[area] for area, value in placement.items() if value == is_spram]
    return [BlockMemory(width, spec.depth) for spec in specs for width in spec.slice_widths]


def estimate_replay_buffer(plan: LearnerPlan, backend: Backend) -> Resources:
    """The RAM counts are exact, and the LUT count approximate."""
    if (replay_map := plan.memory_map.replay_map) is None:
        return Resources()
    blocks = [memory.map_to_block_rams(backend) for memory in list_replay_memories(plan)]
    sprams = [memory.map_to_sprams() for memory in list_replay_memories(plan, is_spram=True)]
    inputs = replay_map.memories[ReplayArea.INPUTS]
    part_sizes = {
        "fixed": 1,
        "address_bits": ceil_log2(inputs.depth),
        "word_bits": inputs.width + plan.target_bits,
        "groups": replay_map.layout.group_count,
        "bank_mux_bits": sum(mapping.mux_bits for mapping in blocks + sprams),
    }
    luts = sum(backend.replay_lut_weights[name] * size for name, size in part_sizes.items())
    return Resources(
        luts=round(luts),
        brams=sum(mapping.block_count for mapping in blocks),
        sprams=sum(mapping.block_count for mapping in sprams),
    )
