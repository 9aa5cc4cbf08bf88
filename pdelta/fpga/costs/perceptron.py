"""The design space and the cost model of the parallel perceptron."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from pdelta.constraints import Resources
from pdelta.fpga.block_rams import BlockMemory
from pdelta.fpga.costs.base import LearnerCost, Reduction
from pdelta.fpga.families import Backend
from pdelta.golden.base.integers import ceil_log2
from pdelta.golden.parameters import Parameters
from pdelta.hdl.base.plan import list_unit_counts
from pdelta.hdl.lib.register_memory import MemorySpec
from pdelta.hdl.perceptron.plan import Folding, Plan
from pdelta.support.messages import Option

NARROW_WIDTHS = {
    "input_bits": 4,
    "weight_bits": 13,
    "product_bits": 7,
    "counter_bits": 8,
    "delay": 4,
}
"""The smallest word widths and delay that cost little accuracy (docs/benchmarks.md)."""
_MAX_COMPACT_LANES = 72
"""Up to this many lanes, all cores are placed close together."""
_CORE_OVERHEAD_LANES = 4
"""The area of a core's own logic, in lanes."""


class PerceptronCost(LearnerCost[Parameters, Plan]):
    name = "perceptron"

    def generate_plans(
        self, parameters: Parameters, backend: Backend, budget: Resources
    ) -> Iterator[Plan]:
        has_lut_ram = backend.family.has_lut_ram
        committee_counts = list_unit_counts(parameters.committees)
        if parameters.decision_directed:  # The decision needs the votes of all committees at once.
            committee_counts = [parameters.committees]
        shapes = product(
            list_unit_counts(parameters.inputs),
            list_unit_counts(parameters.cores),
            committee_counts,
        )
        for lanes, cores, committees in shapes:
            core_count = cores * committees
            # Lower bounds: each lane has a weight adder, and each core a ROM of squares.
            min_luts = lanes * core_count * parameters.weight_bits * 2
            is_smallest = (lanes, cores, committees) == (1, 1, committee_counts[0])
            if not is_smallest and (min_luts > budget.luts + 64 or core_count > budget.brams):
                continue
            is_compact = core_count * (lanes + _CORE_OVERHEAD_LANES) <= _MAX_COMPACT_LANES
            for block_depth in (33, 129) if has_lut_ram else (3, 9, 17, 33, 65):
                folding = Folding(
                    lanes=lanes,
                    cores=cores,
                    committees=committees,
                    dsps=budget.dsps,
                    lut_ram=has_lut_ram,
                    block_depth=block_depth,
                    spread=backend.has_long_routes and core_count > 1 and not is_compact,
                )
                yield Plan(parameters, folding)
                if is_smallest:
                    yield Plan(parameters, replace(folding, pipelined=False))

    def generate_reductions(self, parameters: Parameters) -> Iterator[list[Reduction]]:
        """Use fewer cores. If even one does not fit, also use narrower words."""
        yield _list_core_reductions(parameters, [])
        widths = {
            name: min(value, getattr(parameters, name)) for name, value in NARROW_WIDTHS.items()
        }
        narrowed = replace(
            parameters,
            input_bits=widths["input_bits"],
            weight_bits=widths["weight_bits"],
            product_bits=widths["product_bits"],
            counter_bits=widths["counter_bits"],
            delay=widths["delay"],
        )
        options = [
            Option(name, value)
            for name, value in widths.items()
            if value < getattr(parameters, name) and name != "delay"
        ]
        yield _list_core_reductions(narrowed, options)

    def list_memories(self, plan: Plan) -> list[MemorySpec]:
        memory_map = plan.memory_map
        input_buffers = [memory_map.sample_buffer] if plan.feature_beat_count > 1 else []
        return [*memory_map.memories.values(), *input_buffers]

    def list_roms(self, plan: Plan) -> list[BlockMemory]:
        """Return the renormaliser's tables of squares."""
        fraction_bits = plan.parameters.square_fraction
        copies = plan.physical_core_count * plan.parameters.sweep_weights
        return [BlockMemory(2 * fraction_bits + 1, 2 << fraction_bits, copies, is_writable=False)]

    def compute_part_sizes(self, plan: Plan) -> dict[str, float]:
        memory_map, parameters, folding = plan.memory_map, plan.parameters, plan.folding
        weight_bits, input_bits = parameters.weight_bits, parameters.input_bits
        core_count, sweep_weights = plan.physical_core_count, parameters.sweep_weights
        lane_count, step_sizes = core_count * folding.lanes, plan.step_sizes
        sweep_mux_inputs = (sweep_weights - 1) + (sweep_weights // plan.correction_stride - 1)
        step_scaler_count = folding.lanes + sweep_weights * (folding.lanes > 1)
        step_scaler_stages = len(step_sizes) * parameters.halvings_bits + sum(
            size.bit_count() - 1 for size in step_sizes
        )
        control_bits = ceil_log2(plan.group_count) + memory_map.row_bits + plan.target_bits + 6
        pipeline_bits = (
            plan.last_stage * control_bits
            + folding.lanes * (input_bits + plan.delta_bits)
            + core_count * sweep_weights * weight_bits * 4
        )
        word_bits = sum(spec.copies * spec.width for spec in memory_map.memories.values())
        delta_count = lane_count + core_count * sweep_weights
        lut_multiplier_count = plan.multiplier_count - plan.dsps
        return {
            "lanes": lane_count,
            "weight_bits": lane_count * weight_bits,
            "sweep_mux_bits": (lane_count - core_count) * weight_bits * sweep_mux_inputs,
            "delta_mux_bits": delta_count * plan.delta_bits * (len(step_sizes) - 1),
            "tree_bits": (lane_count - core_count) * (parameters.product_bits + input_bits),
            "lut_product_bits": lut_multiplier_count * parameters.product_bits * input_bits,
            "step_scaling_bits": step_scaler_count * plan.delta_bits * step_scaler_stages,
            "cores": core_count,
            "dot_bits": core_count * parameters.dot_bits * (2 + (plan.chunk_count > 1)),
            "renormaliser_bits": core_count * sweep_weights * weight_bits,
            "vote_bits": folding.committees * (parameters.cores.bit_length() + plan.target_bits),
            "address_bits": _count_address_bits(plan),
            "pipeline_bits": folding.pipelined * pipeline_bits,
            "bus_bits": word_bits - lane_count * weight_bits,
        }


def _count_address_bits(plan: Plan) -> int:
    """Return the width of the learner's own addresses, which stands for that of its counters."""
    if plan.parameters.replay:
        plan = replace(plan, parameters=replace(plan.parameters, replay=0))
    return plan.memory_map.layout.size


def _list_core_reductions(parameters: Parameters, options: list[Option]) -> list[Reduction]:
    return [
        Reduction(
            replace(parameters, cores=cores, resolution=min(cores, parameters.resolution)),
            [Option("cores", cores), *options, Option("delay", parameters.delay)],
        )
        for cores in range(1, parameters.cores + 1)
    ]
