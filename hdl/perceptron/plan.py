"""The sizes and pipeline stages of a parallel perceptron's circuit.

A sample takes one *pass* over the weights. Each clock of a pass is a *slot*: one *chunk* of inputs
for one *group* of cores. The pipeline never stalls, so every operation has a fixed *stage*: the
number of clocks since its slot was issued.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pdelta.golden.base.integers import ceil_div, ceil_log2
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.parameters import SCALE_SHIFTS, Parameters
from pdelta.golden.rules import STEP_FRACTION
from pdelta.hdl.base.plan import LearnerFolding, LearnerPlan
from pdelta.hdl.lib.grids import build_index_grid, build_weight_grid
from pdelta.hdl.lib.multiplier import get_lut_multiplier_latency
from pdelta.hdl.lib.pipeline import get_mux_tree_latency
from pdelta.hdl.perceptron.memory_map import FOLDING_LAYOUT, MemoryMap, flatten_step_table

POPCOUNT_RADIX = 4
"""Sign bits per population count in the first level of the vote, which is one LUT deep."""


def encode_step_size(step: float) -> int:
    """Return the fixed-point code of the magnitude of an entry in the rule's step table."""
    return int(abs(step) * 2**STEP_FRACTION)


@dataclass(frozen=True, kw_only=True)
class Folding(LearnerFolding):
    """The parallelism of a parallel perceptron. It changes speed and area, never a result."""

    cores: int = 1
    """Physical cores per committee."""
    committees: int = 1
    """Committees that work in parallel."""
    pipelined: bool = True
    """If false, each slot is issued once the previous one has passed every stage. That is about
    fifteen times slower, but values stay stable and need no pipeline registers."""
    spread: bool = False
    """Whether each signal to or from a core has an extra register for routing delay, so that cores
    can be placed anywhere on a large device. The cores' stages then lag by one clock."""

    @classmethod
    def parallel(cls, parameters: Parameters) -> Self:
        """Return the folding that takes one sample per clock, with the weights in registers."""
        return cls(
            lanes=parameters.inputs, cores=parameters.cores, committees=parameters.committees
        )

    @classmethod
    def create_narrow(cls, parameters: LearnerParameters, lanes: int) -> Self:
        committee_count = parameters.task.output_count if parameters.decision_directed else 1
        return cls(lanes=lanes, committees=committee_count)

    @classmethod
    def from_register(cls, word: int, pipelined: bool) -> Self:
        sizes = {name: FOLDING_LAYOUT.from_bits(word)[name] for name in FOLDING_LAYOUT.members}
        return cls(**sizes, pipelined=pipelined, spread=pipelined, dsps=0, block_depth=2)


@dataclass(frozen=True)
class Plan(LearnerPlan):
    """The sizes and stages that follow from a parallel perceptron's parameters and folding."""

    parameters: Parameters
    folding: Folding

    def __post_init__(self) -> None:
        super().__post_init__()
        parameters, folding = self.parameters, self.folding
        for name, value, maximum in (
            ("lanes", folding.lanes, parameters.inputs),
            ("cores", folding.cores, parameters.cores),
            ("committees", folding.committees, parameters.committees),
        ):
            if not 1 <= value <= maximum:
                raise ValueError(f"the folding's {name} must be from 1 to {maximum}, not {value}")
        if folding.spread and not folding.pipelined:
            raise ValueError("the folding's spread=True requires pipelined=True")
        if parameters.decision_directed and folding.committees < parameters.committees:
            raise ValueError(
                "decision_directed requires all committees in parallel: the folding's committees "
                f"must be {parameters.committees}, not {folding.committees}"
            )

    def __str__(self) -> str:
        return (
            f"{self.physical_core_count} of {self.parameters.total_cores} cores, "
            f"{self.folding.lanes} of {self.parameters.inputs} inputs at a time"
            f"{'' if self.folding.pipelined else ', not pipelined'}"
        )

    @cached_property
    def memory_map(self) -> MemoryMap:
        return MemoryMap(self)

    # Sizes

    @cached_property
    def physical_core_count(self) -> int:
        return self.folding.cores * self.folding.committees

    @cached_property
    def chunk_count(self) -> int:
        return ceil_div(self.parameters.inputs, self.folding.lanes)

    @cached_property
    def core_group_count(self) -> int:
        return ceil_div(self.parameters.cores, self.folding.cores)

    @cached_property
    def committee_group_count(self) -> int:
        return ceil_div(self.parameters.committees, self.folding.committees)

    @cached_property
    def group_count(self) -> int:
        return self.core_group_count * self.committee_group_count

    @cached_property
    def slot_count(self) -> int:
        return self.group_count * self.chunk_count

    @cached_property
    def sample_buffer_count(self) -> int:
        """Enough buffers that an arriving sample never overwrites one that a pass still reads."""
        return 2 if self.chunk_count > 2 else 4

    @cached_property
    def multipliers_per_core(self) -> int:
        """A lane that carries only the constant input needs no multiplier."""
        return self.features_per_beat

    @cached_property
    def multiplier_count(self) -> int:
        return self.physical_core_count * self.multipliers_per_core

    @cached_property
    def weight_lane_count(self) -> int:
        return self.physical_core_count * self.folding.lanes

    def count_core_dsps(self, core_index: int) -> int:
        """Return a physical core's DSP blocks, which are distributed round-robin."""
        return len(range(core_index, self.dsps, self.physical_core_count))

    @cached_property
    def correction_stride(self) -> int:
        """The renormaliser's r-th correction applies only to lanes congruent to r modulo this."""
        return math.gcd(self.folding.lanes, self.parameters.sweep_weights)

    @cached_property
    def writes_by_adding(self) -> bool:
        """Adding saves a multiplexer per lane. For a single lane the multiplexer is smaller."""
        return self.folding.lanes > 1

    @cached_property
    def step_sizes(self) -> list[int]:
        """The codes of the rule's distinct non-zero step magnitudes."""
        steps = flatten_step_table(self.parameters.step_table)
        return sorted(set(map(encode_step_size, steps)) - {0}) or [1]

    @cached_property
    def delta_bits(self) -> int:
        """The width of a weight delta η · step · z, with one rounding bit below a weight's LSB."""
        product_bits = self.parameters.input_bits + ceil_log2(self.step_sizes[-1])
        return max(2, product_bits + self.parameters.step_exponent + 1)

    @cached_property
    def correction_bits(self) -> int:
        return self.parameters.weight_bits - SCALE_SHIFTS[0] + 1

    @cached_property
    def norm_error_bits(self) -> int:
        """The width of a core's sum of squared weights minus one."""
        return 2 * self.parameters.square_fraction + 3 + ceil_log2(self.parameters.inputs)

    # Logical indices of the hardware units, with −1 for padding

    @property
    def input_grid(self) -> NDArray:
        """The input index of each [chunk, lane]."""
        return build_index_grid(self.parameters.inputs, self.folding.lanes)

    @property
    def committee_grid(self) -> NDArray:
        """The committee index of each [committee group, physical committee]."""
        return build_index_grid(self.parameters.committees, self.folding.committees)

    @property
    def core_grid(self) -> NDArray:
        """The logical core index of each [group, physical core]."""
        committees = self.committee_grid[:, None, :, None]
        members = build_index_grid(self.parameters.cores, self.folding.cores)[None, :, None, :]
        is_padding = (committees < 0) | (members < 0)
        cores = np.where(is_padding, -1, committees * self.parameters.cores + members)
        return cores.reshape(self.group_count, self.physical_core_count)

    @property
    def weight_grid(self) -> NDArray:
        """The index into the flattened weight matrix of each [slot, physical core, lane]."""
        return build_weight_grid(self.core_grid, self.input_grid, self.parameters.inputs)

    # Stages

    @cached_property
    def dequeue_stage(self) -> int:
        """The oldest pending update has been read from memory."""
        row_count = 1 << ceil_log2(self.parameters.delay)
        max_depth = max(self.slot_count, row_count * max(self.group_count, self.chunk_count))
        return self.block_ram_latency if max_depth >= self.folding.block_depth else 1

    @cached_property
    def weight_stage(self) -> int:
        """The weights, the new sample's inputs and the oldest update's addends are all valid."""
        return self.dequeue_stage + 3

    def get_read_latency(self, depth: int) -> int:
        """Return the latency of a memory that each pass writes back before the next reads it."""
        return 0 if depth == 1 else min(self.dequeue_stage, self.slot_count - 1)

    @cached_property
    def write_stage(self) -> int:
        """The weights are written back. If the pass is long enough, the sum is registered first."""
        has_register = self.slot_count > self.dequeue_stage + 1 or not self.folding.pipelined
        return self.weight_stage + has_register

    @cached_property
    def product_stage(self) -> int:
        """The products of weights and inputs are valid."""
        latency = 2 + self.folding.spread
        if self.dsps < self.multiplier_count:
            bits, lut_ram = self.parameters.input_bits, self.folding.lut_ram
            latency = max(latency, get_lut_multiplier_latency(bits, lut_ram))
        return self.weight_stage + latency

    @cached_property
    def dot_stage(self) -> int:
        """The dot product is valid. This and later stages count from a group's last chunk."""
        return self.product_stage + ceil_log2(self.folding.lanes) + (self.chunk_count > 1)

    @cached_property
    def select_stage(self) -> int:
        """The renormaliser has selected the weights that it scales."""
        return self.weight_stage + get_mux_tree_latency(self.folding.lanes)

    @cached_property
    def square_stage(self) -> int:
        """The sum of the scaled weights' squares is valid."""
        tree_latency = ceil_log2(self.parameters.sweep_weights)
        return self.select_stage + 4 + self.block_ram_latency + tree_latency

    @cached_property
    def scale_stage(self) -> int:
        """The next sweep's scale is written."""
        return self.square_stage + 2

    @cached_property
    def enqueue_stage(self) -> int:
        """A core writes its decision flags and corrections into the new pending update."""
        return max(self.dot_stage + 1, self.select_stage + 2)

    @cached_property
    def count_stage(self) -> int:
        """The number of a committee's positive cores is valid."""
        level_count = 1 + ceil_log2(ceil_div(self.folding.cores, POPCOUNT_RADIX))
        return self.dot_stage + 2 * self.folding.spread + level_count + (self.core_group_count > 1)

    @cached_property
    def compare_stage(self) -> int:
        """The target is valid. In a decision-directed learner it may be the prediction."""
        return self.prediction_stage + 1 if self.parameters.decision_directed else self.count_stage

    @cached_property
    def broadcast_stage(self) -> int:
        return self.compare_stage + 2

    @cached_property
    def prediction_stage(self) -> int:
        return self.count_stage + ceil_log2(self.folding.committees) + 1

    @cached_property
    def retire_stage(self) -> int:
        """After this stage of a pass's last slot, the pass `delay` samples later may start."""
        scale_read_stage = self.select_stage - self.get_read_latency(self.group_count)
        scale_loop = self.scale_stage - scale_read_stage
        return max(self.broadcast_stage, self.enqueue_stage, self.select_stage, scale_loop)

    @cached_property
    def last_stage(self) -> int:
        return max(
            self.scale_stage + self.folding.spread, self.broadcast_stage, self.prediction_stage
        )

    def get_commit_stage(self, stage: int) -> int:
        """Return the stage at which a result of `stage` is written to memory.

        Without pipeline registers, a slot's operands must not change before its last stage.
        """
        return stage if self.folding.pipelined else self.last_stage

    # Intervals

    @cached_property
    def slot_clocks(self) -> int:
        """The interval between two slots of a pass."""
        return 1 if self.folding.pipelined else self.last_stage + 1

    @cached_property
    def pass_clocks(self) -> int:
        return self.slot_count * self.slot_clocks

    @cached_property
    def settle_clocks(self) -> int:
        """Long enough for a slot to pass every stage, and for read data to return from any core."""
        read_latency = get_mux_tree_latency(self.physical_core_count) + 5 + self.folding.spread
        return self.last_stage + read_latency

    @cached_property
    def latency(self) -> int:
        return (self.slot_count - 1) * self.slot_clocks + self.prediction_stage + 2

    @cached_property
    def max_outstanding(self) -> int:
        return super().max_outstanding if self.folding.pipelined else 1

    @cached_property
    def update_clocks(self) -> int:
        """The minimum interval between the starts of two passes that are `delay` samples apart."""
        return self.pass_clocks + self.retire_stage * self.folding.pipelined

    @cached_property
    def cycles_per_sample(self) -> float:
        if not self.folding.pipelined:  # A pass waits until the previous prediction is accepted.
            return self.passes_per_step * max(self.pass_clocks, self.latency + 2)
        update_interval = self.update_clocks / self.parameters.delay
        return self.passes_per_step * max(self.pass_clocks, update_interval)
