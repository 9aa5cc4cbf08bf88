"""The design space and the cost model of the multi-layer learner."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from pdelta.constraints import Resources
from pdelta.fpga.block_rams import BlockMemory
from pdelta.fpga.costs.base import LearnerCost, Reduction
from pdelta.fpga.families import Backend
from pdelta.golden.base.integers import ceil_log2
from pdelta.golden.local.parameters import LocalParameters
from pdelta.hdl.lib.register_memory import MemorySpec
from pdelta.hdl.local.layer import get_partial_sum_spec
from pdelta.hdl.local.memory_map import LayerMemory, get_region
from pdelta.hdl.local.output_stage import get_target_spec
from pdelta.hdl.local.plan import LocalFolding, LocalPlan, MultiplierRole, list_layer_shapes
from pdelta.hdl.local.storage import get_buffer_specs
from pdelta.support.messages import Option

_LANE_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16)
_MIN_DEEP_WIDTH = 8


class LocalCost(LearnerCost[LocalParameters, LocalPlan]):
    name = "local"

    def generate_plans(
        self, parameters: LocalParameters, backend: Backend, budget: Resources
    ) -> Iterator[LocalPlan]:
        has_lut_ram = backend.family.has_lut_ram
        max_lanes = max(map(max, parameters.shapes))
        for lanes in (lanes for lanes in _LANE_COUNTS if lanes <= max_lanes):
            shapes_by_layer = [list_layer_shapes(*shape, lanes) for shape in parameters.shapes]
            min_clocks = max(shapes[-1].pass_clocks for shapes in shapes_by_layer)
            clock_counts = {shape.pass_clocks for shapes in shapes_by_layer for shape in shapes}
            for clocks in sorted((c for c in clock_counts if c >= min_clocks), reverse=True):
                folding = LocalFolding(
                    lanes=lanes, clocks=clocks, dsps=budget.dsps, lut_ram=has_lut_ram
                )
                # A lower bound: each lane has adders for its weight and for its products.
                min_luts = (
                    LocalPlan(parameters, folding).weight_lane_count * parameters.weight_bits * 4
                )
                is_smallest = (lanes, clocks) == (1, max(clock_counts))
                if min_luts > budget.luts and not is_smallest:
                    break
                for block_depth in (33, 129) if has_lut_ram else (3, 5, 9, 17, 33, 65):
                    yield LocalPlan(parameters, replace(folding, block_depth=block_depth))

    def generate_reductions(self, parameters: LocalParameters) -> Iterator[list[Reduction]]:
        """Limit the width of the hidden layers. Drop a layer rather than make them very narrow."""
        for layer_count in range(len(parameters.layers), 0, -1):
            kept_layers = parameters.layers[:layer_count]
            delays = parameters.delays[-layer_count - 1 :]
            min_width = _MIN_DEEP_WIDTH if layer_count > 1 else 1
            series = []
            for width in range(min(min_width, max(kept_layers)), max(kept_layers) + 1):
                layers = tuple(min(neurons, width) for neurons in kept_layers)
                options = [Option("layers", layers), Option("delays", delays)]
                series.append(Reduction(replace(parameters, layers=layers, delays=delays), options))
            yield series

    def list_memories(self, plan: LocalPlan) -> list[MemorySpec]:
        specs, mapped_specs = [get_target_spec(plan)], plan.memory_map.memories
        for layer, buffer_depth in zip(plan.layers, plan.buffer_depths, strict=True):
            weights, *ring_buffers = (
                mapped_specs[get_region(layer.index, kind)] for kind in LayerMemory
            )
            # Each lane has a weight memory of its own.
            copies = weights.copies * layer.shape.lanes
            specs.append(MemorySpec(weights.fields[:1], weights.depth, copies))
            specs += [*ring_buffers, *get_buffer_specs(layer, buffer_depth)]
            if layer.index > 0 and layer.shape.group_count > 1:
                specs.append(get_partial_sum_spec(layer))
        return specs

    def list_roms(self, plan: LocalPlan) -> list[BlockMemory]:
        """Return the tables of tanh."""
        width, depth = plan.parameters.input_bits, len(plan.parameters.activations)
        copies = sum(shape.output_width for shape in plan.shapes)
        return [BlockMemory(width, depth, copies, is_writable=False)]

    def compute_part_sizes(self, plan: LocalPlan) -> dict[str, float]:
        parameters, part_sizes = plan.parameters, Counter[str]()
        for layer in plan.layers:
            shape, dot_bits = layer.shape, parameters.dot_bits(layer.shape.inputs)
            lane_count = shape.units * shape.lanes
            backward_width = shape.input_width if layer.index > 0 else 0
            error_term_bits = parameters.gradient_bits + parameters.product_bits
            counter_ranges = (
                shape.slot_count,
                shape.input_beat_count,
                shape.output_beat_count,
                layer.row_count,
            )
            part_sizes.update(
                layers=1,
                weight_bits=lane_count * parameters.weight_bits,
                dot_bits=lane_count * dot_bits,
                unit_bits=shape.units * dot_bits,
                error_bits=backward_width * shape.units * error_term_bits,
                desired_bits=backward_width * parameters.error_sum_bits(shape.neurons),
                beat_bits=shape.output_width * parameters.error_bits,
                input_bits=shape.lanes * parameters.input_bits,
                address_bits=sum(map(ceil_log2, counter_ranges)),
                lut_product_bits=sum(
                    layer.count_lut_multipliers(use) * math.prod(layer.get_operand_bits(use))
                    for use in MultiplierRole
                ),
            )
        queue_bits = plan.max_outstanding * (parameters.input_bits + plan.target_bits)
        return {**part_sizes, "queue_bits": queue_bits}
