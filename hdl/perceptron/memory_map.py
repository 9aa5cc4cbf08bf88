"""The registers and memories of a parallel perceptron: their addresses and their contents."""

from collections.abc import Mapping
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from amaranth import signed, unsigned
from amaranth.lib import data
from numpy.typing import NDArray

from pdelta.golden.base.integers import ceil_div, ceil_log2
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.base.state import LearnerState
from pdelta.golden.parameters import SCALE_SHIFTS, Parameters
from pdelta.golden.rules import StepTable
from pdelta.golden.state import State
from pdelta.hdl.base.bus_map import (
    BUS_BITS,
    BusMap,
    MemoryImage,
    Register,
    RegisterKind,
    RegisterSpec,
)
from pdelta.hdl.base.identity import compute_design_checksum
from pdelta.hdl.lib.grids import check_index, gather, scatter
from pdelta.hdl.lib.register_memory import MemorySpec

if TYPE_CHECKING:
    from pdelta.hdl.perceptron.plan import Plan

FOLDING_LAYOUT = data.StructLayout({"lanes": 13, "cores": 10, "committees": 9})
SCALE_FIELDS = (unsigned(1), unsigned(1), unsigned(ceil_log2(len(SCALE_SHIFTS))))
"""Whether the weights are scaled, whether they shrink, and the index into `SCALE_SHIFTS`."""


class Region(IntEnum):
    REGISTERS = 0
    WEIGHTS = 1
    SCALES = 2
    SQUARES = 3
    PENDING_FLAGS = 4
    PENDING_INPUTS = 5
    PENDING_BROADCASTS = 6


REGION_LAYOUT = data.FlexibleLayout(
    3,
    {
        # Set in the three PENDING regions.
        "is_pending": data.Field(1, 2),
        # Distinguishes PENDING_INPUTS from the other two PENDING regions.
        "is_inputs": data.Field(1, 0),
    },
)
"""Bits of a `Region` that select read data without a decoder."""


def flatten_step_table(table: StepTable) -> list[float]:
    """Return the steps, indexed by the decision flags and, above them, the broadcast."""
    return [step for rows in table for row in rows for step in row]


class MemoryMap(BusMap):
    """The bus map of a parallel perceptron."""

    plan: Plan

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan, State.get_scalar_limits(plan.parameters))
        self.row_bits = ceil_log2(plan.parameters.delay)
        self.lane_bits = ceil_log2(plan.folding.lanes)

    @classmethod
    def compute_identity(cls, parameters: LearnerParameters) -> int:
        """The step table replaces the fields that select a rule, and the margin is a register."""
        assert isinstance(parameters, Parameters)
        excluded_fields = ["rule", "steps", "margin_step", "margin"]
        if not parameters.recovery:
            excluded_fields.append("recovery")
        steps = flatten_step_table(parameters.step_table)
        return compute_design_checksum(parameters, excluded_fields, steps)

    @cached_property
    def sweep_layout(self) -> data.StructLayout:
        """The SWEEP register. In the idle part of a sweep, `chunk` exceeds the last chunk."""
        weight_count = self.plan.parameters.sweep_period * self.plan.parameters.sweep_weights
        chunk_count = ceil_div(weight_count, self.plan.folding.lanes)
        return data.StructLayout({"lane": self.lane_bits, "chunk": ceil_log2(chunk_count)})

    def _declare_learner_registers(self) -> dict[Register, RegisterSpec]:
        return {
            Register.FOLDING: RegisterSpec(
                RegisterKind.CONSTANT,
                BUS_BITS,
                "The folding's lanes (bits 12:0), cores (22:13) and committees (31:23).",
            ),
            Register.MARGIN: self._declare_scalar(
                RegisterKind.SETTING,
                "margin",
                f"The margin, times 2^{self.plan.parameters.dot_fraction}.",
            ),
            Register.SWEEP: RegisterSpec(
                RegisterKind.STATE,
                self.sweep_layout.size,
                "The renormaliser's next weight: its lane, then its chunk.",
            ),
            Register.OLDEST: RegisterSpec(
                RegisterKind.STATUS, self.row_bits, "The row of the oldest pending update."
            ),
        }

    def _encode_learner_registers(self, state: LearnerState) -> dict[Register, int]:
        assert isinstance(state, State)
        folding = self.plan.folding
        sizes = {name: getattr(folding, name) for name in FOLDING_LAYOUT.members}
        weight_index = state.sweep_position * self.plan.parameters.sweep_weights
        chunk, lane = divmod(weight_index, folding.lanes)
        return {
            Register.FOLDING: FOLDING_LAYOUT.const(sizes).as_bits(),
            Register.SWEEP: self.sweep_layout.const({"lane": lane, "chunk": chunk}).as_bits(),
        }

    @cached_property
    def memories(self) -> dict[int, MemorySpec]:
        plan, parameters, folding = self.plan, self.plan.parameters, self.plan.folding
        core_count, row_count = plan.physical_core_count, 1 << self.row_bits
        input_shape = signed(parameters.input_bits)
        # For each correction: whether it applies to this chunk, its lane, and that lane's input.
        lane_input = input_shape if folding.lanes > 1 else unsigned(0)
        selection = (unsigned(1), unsigned(self.lane_bits), lane_input)
        return {
            Region.WEIGHTS: MemorySpec(
                (signed(parameters.weight_bits),) * folding.lanes, plan.slot_count, core_count
            ),
            Region.SCALES: MemorySpec(SCALE_FIELDS, plan.group_count, core_count),
            Region.SQUARES: MemorySpec(
                (signed(plan.norm_error_bits),), plan.group_count, core_count
            ),
            Region.PENDING_FLAGS: MemorySpec(
                (unsigned(2), *(signed(plan.correction_bits),) * parameters.sweep_weights),
                row_count * plan.group_count,
                core_count,
            ),
            Region.PENDING_INPUTS: MemorySpec(
                (input_shape,) * folding.lanes + selection * parameters.sweep_weights,
                row_count * plan.chunk_count,
            ),
            Region.PENDING_BROADCASTS: MemorySpec(
                (unsigned(2),) * folding.committees, row_count * plan.committee_group_count
            ),
        }

    @cached_property
    def sample_buffer(self) -> MemorySpec:
        """The memory for arriving samples of several beats. It is not on the bus."""
        plan = self.plan
        fields = (signed(plan.parameters.input_bits),) * plan.features_per_beat
        return MemorySpec(fields, plan.sample_buffer_count * plan.chunk_count)

    def get_region_name(self, region: int) -> str:
        return Region(region).name

    def is_weight_region(self, region: int) -> bool:
        return region == Region.WEIGHTS

    def is_pending_region(self, region: int) -> bool:
        return region >= Region.PENDING_FLAGS

    def get_weight_address[T: (int, NDArray)](self, core_index: T, input_index: T) -> T:
        """Return the address of `state.weights[core_index, input_index]`."""
        plan, parameters, folding = self.plan, self.plan.parameters, self.plan.folding
        check_index("core_index", core_index, parameters.total_cores)
        check_index("input_index", input_index, parameters.inputs)
        committee, member = core_index // parameters.cores, core_index % parameters.cores
        group = committee // folding.committees * plan.core_group_count + member // folding.cores
        physical_core = committee % folding.committees * folding.cores + member % folding.cores
        word = group * plan.chunk_count + input_index // folding.lanes
        return self.get_address(Region.WEIGHTS, physical_core, word, input_index % folding.lanes)

    def get_weight_addresses(self) -> list[int]:
        cores, inputs = np.indices(self.plan.parameters.weight_shape)
        return self.get_weight_address(cores, inputs).ravel().tolist()

    def to_memory_image(self, state: LearnerState, oldest_row: int = 0) -> MemoryImage:
        assert isinstance(state, State)
        plan, parameters, core_grid = self.plan, self.plan.parameters, self.plan.core_grid.T
        age_by_row = np.full(1 << self.row_bits, -1)
        age_by_row[: parameters.delay] = np.roll(np.arange(parameters.delay), oldest_row)

        def arrange_rows(by_age: NDArray) -> NDArray:
            """Convert [age, copy, index, field] to [copy, index and row, field]."""
            by_row = np.moveaxis(scatter(by_age, age_by_row), 0, 2)
            return by_row.reshape(len(by_row), -1, by_row.shape[-1])

        flags = np.dstack([state.pending_marks, state.pending_corrections]).swapaxes(0, 1)
        broadcasts = np.moveaxis(scatter(state.pending_broadcasts.T, plan.committee_grid), -1, 0)
        shifts = np.maximum(abs(state.scales) - SCALE_SHIFTS[0], 0)
        norm_errors = state.squares.astype(np.int64) - (1 << 2 * parameters.square_fraction)
        return {
            Region.WEIGHTS: scatter(state.weights.ravel(), plan.weight_grid).swapaxes(0, 1),
            Region.SCALES: scatter(np.c_[state.scales != 0, state.scales < 0, shifts], core_grid),
            Region.SQUARES: scatter(norm_errors[:, None], core_grid),
            Region.PENDING_FLAGS: arrange_rows(np.moveaxis(scatter(flags, core_grid), 2, 0)),
            Region.PENDING_INPUTS: arrange_rows(self._encode_pending_inputs(state)[:, None]),
            Region.PENDING_BROADCASTS: arrange_rows(broadcasts[:, None]),
        }

    def _encode_pending_inputs(self, state: State) -> NDArray:
        """Return the words of PENDING_INPUTS as [age, chunk, field]."""
        plan, correction_count = self.plan, self.plan.parameters.sweep_weights
        inputs = np.moveaxis(scatter(state.pending_inputs.T, plan.input_grid), -1, 0)
        fields = [inputs]
        for index in range(correction_count):
            weight_indices = state.pending_positions * correction_count + index
            chunks, lanes = np.divmod(weight_indices[:, None], plan.folding.lanes)
            hits, lanes = np.broadcast_arrays(chunks == np.arange(plan.chunk_count), lanes)
            selected = np.take_along_axis(inputs, lanes[..., None], axis=2)
            fields.append(np.dstack([hits, lanes, selected]))
        return np.dstack(fields)

    def from_memory_image(
        self, values: Mapping[str, int | NDArray], image: MemoryImage, words: Mapping[int, int]
    ) -> State:
        plan, parameters, core_grid = self.plan, self.plan.parameters, self.plan.core_grid.T
        row_by_age = (np.arange(parameters.delay) + words[Register.OLDEST]) % parameters.delay

        def arrange_ages(region: Region) -> NDArray:
            """Return a pending region as [copy, index, age, field]."""
            copy_count, _, field_count = image[region].shape
            by_row = image[region].reshape(copy_count, -1, 1 << self.row_bits, field_count)
            return by_row[:, :, row_by_age]

        flags = gather(arrange_ages(Region.PENDING_FLAGS), core_grid).swapaxes(0, 1)
        chunks = arrange_ages(Region.PENDING_INPUTS)[0, ..., : plan.folding.lanes].swapaxes(1, 2)
        inputs = gather(chunks, plan.input_grid).T
        broadcasts = arrange_ages(Region.PENDING_BROADCASTS)[0].swapaxes(1, 2)
        is_active, shrinks, shifts = gather(image[Region.SCALES], core_grid).T
        norm_errors = gather(image[Region.SQUARES], core_grid)[:, 0]
        chunk, lane = divmod(words[Register.SWEEP], 1 << self.lane_bits)
        sweep_position = (chunk * plan.folding.lanes + lane) // parameters.sweep_weights
        # Each sample advanced the sweep by one, except those of a flush, whose constant input is 0.
        advances = np.cumsum(inputs[::-1, -1] != 0)[::-1]
        decoded = {
            "sweep_position": sweep_position,
            "scales": is_active * (1 - 2 * shrinks) * (shifts + SCALE_SHIFTS[0]),
            "squares": norm_errors + (1 << 2 * parameters.square_fraction),
            "pending_inputs": inputs,
            "pending_marks": flags[..., 0],
            "pending_corrections": flags[..., 1:],
            "pending_broadcasts": gather(broadcasts, plan.committee_grid).T,
            "pending_positions": (sweep_position - advances) % parameters.sweep_period,
        }
        return State.from_dict(parameters, {**values, **decoded})
