"""The resources that a sample memory adds to a board design."""

from pdelta.constraints import Resources
from pdelta.fpga.block_rams import BlockMemory
from pdelta.fpga.families import Backend
from pdelta.golden.base.integers import ceil_log2
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.replay.row_store import get_memory_shapes
from pdelta.hdl.replay.sample_memory import SampleMemory


def estimate_sample_memory(
    plan: LearnerPlan, backend: Backend, memory: SampleMemory | None
) -> Resources:
    """The block RAM count is exact, and the LUT count approximate."""
    if memory is None:
        return Resources()
    shapes = get_memory_shapes(plan, memory.rows)
    block_count = sum(BlockMemory(width, depth).count_blocks(backend) for width, depth in shapes)
    part_sizes = {
        "fixed": 1,
        "address_bits": ceil_log2(memory.rows),
        "row_bits": sum(width for width, _ in shapes),
        "block_rams": block_count,
        "self_test": memory.self_test is not None,
    }
    luts = sum(backend.sample_memory_lut_weights[name] * size for name, size in part_sizes.items())
    return Resources(luts=round(luts), brams=block_count)
