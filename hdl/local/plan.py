"""The sizes and pipeline stages of a multi-layer learner's circuit.

A layer makes one *pass* per sample. Its *units* are physical neurons, which are time-multiplexed
between *groups* of logical neurons, and each clock of a group takes one *chunk* of inputs. Values
travel between layers in *beats*. A pass never stalls once it has started, so its timing is fixed.
"""

import math
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, lru_cache
from typing import Self

from numpy.typing import NDArray

from pdelta.golden.base.integers import ceil_div, ceil_log2
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.local.parameters import SLOPE_FRACTION, LocalParameters
from pdelta.hdl.base.plan import LearnerFolding, LearnerPlan, list_unit_counts
from pdelta.hdl.lib.grids import build_index_grid, build_weight_grid
from pdelta.hdl.lib.multiplier import get_lut_multiplier_latency
from pdelta.hdl.local.memory_map import FOLDING_LAYOUT, LocalMap

MIN_GROUP_CLOCKS = 4
"""The time to read a word from memory, modify it, and write it back."""
START_CLOCKS = 2
"""From the moment that a pass's last precondition holds to its start."""
PASS_COUNTER_CLOCKS = 2
"""From the start of a `PassCounter` to its stage 0."""
STEP_CLOCKS = 3
"""From a gradient to its step."""


class MultiplierRole(IntEnum):
    """What a multiplier computes. DSP blocks are allocated in this order, widest product first."""

    BACKWARD = 0
    """Gradient × weight."""
    DELTA = 1
    """Step × pending input."""
    DOT = 2
    """Weight × new input."""
    GRADIENT = 3
    """Error × slope."""


@dataclass(frozen=True, kw_only=True)
class LocalFolding(LearnerFolding):
    """The parallelism of a multi-layer learner. `lanes` is also the number of values per beat."""

    clocks: int | None = None
    """The maximum length of a pass; each layer gets the fewest units that meet it. None means one
    unit per neuron.
    """

    @classmethod
    def create_narrow(cls, parameters: LearnerParameters, lanes: int) -> Self:
        return cls(lanes=math.isqrt(lanes), clocks=MIN_GROUP_CLOCKS * parameters.weights)

    @classmethod
    def from_register(cls, word: int, pipelined: bool) -> Self:
        fields = FOLDING_LAYOUT.from_bits(word)
        return cls(lanes=fields.lanes, clocks=fields.clocks or None, dsps=0)


@dataclass(frozen=True)
class LayerShape:
    """The sizes that follow from a layer's dimensions and its number of units."""

    neurons: int
    inputs: int
    """Including the constant input."""
    max_lanes: int
    units: int

    @cached_property
    def lanes(self) -> int:
        return min(self.max_lanes, self.inputs)

    @cached_property
    def chunk_count(self) -> int:
        return ceil_div(self.inputs, self.lanes)

    @cached_property
    def input_width(self) -> int:
        """Values per beat from the previous layer. The constant input is not transferred."""
        return min(self.max_lanes, self.inputs - 1)

    @cached_property
    def input_beat_count(self) -> int:
        return ceil_div(self.inputs - 1, self.input_width)

    @cached_property
    def output_width(self) -> int:
        """Values per beat to or from the next layer."""
        return min(self.max_lanes, self.neurons)

    @cached_property
    def output_beat_count(self) -> int:
        return ceil_div(self.neurons, self.output_width)

    @cached_property
    def last_beat_width(self) -> int:
        """The number of lanes that carry a neuron in the last output beat."""
        return self.neurons - (self.output_beat_count - 1) * self.output_width

    @cached_property
    def group_count(self) -> int:
        return ceil_div(self.neurons, self.units)

    @cached_property
    def beats_per_group(self) -> int:
        return ceil_div(self.units, self.output_width)

    @cached_property
    def last_group_beat_count(self) -> int:
        return self.output_beat_count - (self.group_count - 1) * self.beats_per_group

    @cached_property
    def group_clocks(self) -> int:
        return max(self.chunk_count, self.beats_per_group, MIN_GROUP_CLOCKS)

    @cached_property
    def pass_clocks(self) -> int:
        return self.group_count * self.group_clocks

    @cached_property
    def slot_count(self) -> int:
        """The depth of each unit's weight memory."""
        return self.group_count * self.chunk_count

    @property
    def weight_grid(self) -> NDArray:
        """The index into the layer's flattened weights of each [slot, unit, lane], or −1."""
        neuron_grid = build_index_grid(self.neurons, self.units)
        input_grid = build_index_grid(self.inputs, self.lanes)
        return build_weight_grid(neuron_grid, input_grid, self.inputs)

    def count_multipliers(self, role: MultiplierRole, is_first_layer: bool) -> int:
        if role == MultiplierRole.GRADIENT:
            return self.output_width
        if role == MultiplierRole.BACKWARD and is_first_layer:
            return 0
        return self.units * self.input_width


@lru_cache(maxsize=256)
def list_layer_shapes(neurons: int, inputs: int, lanes: int) -> list[LayerShape]:
    """Return, for each number of groups, the fewest units that fill their beats; smallest first."""
    beat_counts = list_unit_counts(ceil_div(neurons, lanes))
    unit_counts = [min(neurons, beat_count * lanes) for beat_count in beat_counts]
    return [LayerShape(neurons, inputs, lanes, unit_count) for unit_count in unit_counts]


@dataclass(frozen=True)
class LayerPlan:
    """A layer's timing. Stages count from a chunk's issue, and clocks from the pass's start."""

    parameters: LocalParameters
    folding: LocalFolding
    index: int
    shape: LayerShape
    dsps: tuple[int, ...]
    """The number of DSP blocks for each `MultiplierRole`."""
    read_latency: int

    @property
    def delay(self) -> int:
        return self.parameters.delays[self.index]

    @property
    def initial_desired_count(self) -> int:
        """The pending samples whose desired outputs have arrived when the network is idle."""
        return self.parameters.desired_counts[self.index]

    @property
    def row_count(self) -> int:
        """The rows of each ring buffer of pending samples."""
        return 1 << ceil_log2(self.delay)

    def get_operand_bits(self, role: MultiplierRole) -> tuple[int, int]:
        """Return both operand widths. In LUTs, there is a partial product per bit of the second."""
        parameters = self.parameters
        step_bits = max(4, parameters.gradient_bits + parameters.step_exponent)
        return {
            MultiplierRole.BACKWARD: (parameters.gradient_bits, parameters.product_bits),
            MultiplierRole.DELTA: (step_bits, parameters.input_bits),
            MultiplierRole.DOT: (parameters.product_bits, parameters.input_bits),
            MultiplierRole.GRADIENT: (parameters.gradient_bits, SLOPE_FRACTION + 1),
        }[role]

    def count_lut_multipliers(self, role: MultiplierRole) -> int:
        return self.shape.count_multipliers(role, self.index == 0) - self.dsps[role]

    def get_product_latency(self, role: MultiplierRole) -> int:
        """Return the latency to which all of the layer's multipliers of `role` are aligned."""
        bits = self.get_operand_bits(role)[1]
        lut_latency = get_lut_multiplier_latency(bits, self.folding.lut_ram)
        return max(2, lut_latency if self.count_lut_multipliers(role) else 0)

    @cached_property
    def pending_stage(self) -> int:
        """The oldest pending sample's inputs and the steps are valid."""
        return self.read_latency + 1

    @cached_property
    def weight_stage(self) -> int:
        """The weights, their deltas, the new inputs and the gradients are valid."""
        return self.pending_stage + self.get_product_latency(MultiplierRole.DELTA) + 1

    @cached_property
    def buffer_stage(self) -> int:
        """The new inputs are requested from the sample buffer."""
        return self.weight_stage - self.pending_stage

    @cached_property
    def dot_stage(self) -> int:
        tree_latency = ceil_log2(self.shape.lanes)
        return self.weight_stage + self.get_product_latency(MultiplierRole.DOT) + tree_latency + 1

    @cached_property
    def error_sum_stage(self) -> int:
        """The units' errors for a chunk are summed. They leave the layer two clocks later."""
        tree_latency = ceil_log2(self.shape.units)
        return self.weight_stage + self.get_product_latency(MultiplierRole.BACKWARD) + tree_latency

    @cached_property
    def gradient_lead_clocks(self) -> int:
        """The time by which a group's gradient computation precedes its weights."""
        product_latency = self.get_product_latency(MultiplierRole.GRADIENT)
        return product_latency + 1 + STEP_CLOCKS + self.shape.beats_per_group

    def get_issue_clock(self, group: int, chunk: int) -> int:
        first_clock = self.gradient_lead_clocks + PASS_COUNTER_CLOCKS
        return first_clock + group * self.shape.group_clocks + chunk

    @cached_property
    def output_stage(self) -> int:
        """A group's first output beat is valid; counted from the group's last chunk."""
        return self.dot_stage + self.read_latency + 3

    @cached_property
    def _last_issue_clock(self) -> int:
        return self.get_issue_clock(self.shape.group_count - 1, self.shape.chunk_count - 1)

    @cached_property
    def forward_clocks(self) -> int:
        """The time until the last output beat."""
        return self._last_issue_clock + self.output_stage + self.shape.last_group_beat_count - 1

    @cached_property
    def backward_clocks(self) -> int:
        """The time until the last beat of the previous layer's desired outputs."""
        group, chunk = self.shape.group_count - 1, self.shape.input_beat_count - 1
        return self.get_issue_clock(group, chunk) + self.error_sum_stage + 2

    @cached_property
    def release_clocks(self) -> int:
        """The time until the sample's entry in the sample buffer is free."""
        return self._last_issue_clock + self.buffer_stage


@dataclass(frozen=True)
class LocalPlan(LearnerPlan):
    """The sizes and latencies that follow from a multi-layer learner's parameters and folding."""

    parameters: LocalParameters
    folding: LocalFolding

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_folding_field("lanes", self.folding.lanes, 1)
        if self.folding.clocks is not None:
            min_clocks = max(shapes[-1].pass_clocks for shapes in self._candidate_shapes)
            self._check_folding_field("clocks", self.folding.clocks, min_clocks)

    @staticmethod
    def _check_folding_field(name: str, value: int, minimum: int) -> None:
        maximum = (1 << FOLDING_LAYOUT[name].width) - 1
        if not minimum <= value <= maximum:
            raise ValueError(
                f"the folding's {name} must be from {minimum} to {maximum}, not {value}"
            )

    def __str__(self) -> str:
        layers = ", ".join(f"{shape.units} of {shape.neurons}" for shape in self.shapes)
        lanes = self.folding.lanes
        return f"{layers} neurons, {lanes} input{'s' * (lanes > 1)} at a time"

    @cached_property
    def _candidate_shapes(self) -> list[list[LayerShape]]:
        return [list_layer_shapes(*shape, self.folding.lanes) for shape in self.parameters.shapes]

    @cached_property
    def shapes(self) -> list[LayerShape]:
        max_clocks = self.folding.clocks or 0
        return [
            next((shape for shape in candidates if shape.pass_clocks <= max_clocks), candidates[-1])
            for candidates in self._candidate_shapes
        ]

    @cached_property
    def multiplier_count(self) -> int:
        return sum(
            shape.count_multipliers(role, index == 0)
            for index, shape in enumerate(self.shapes)
            for role in MultiplierRole
        )

    @cached_property
    def layers(self) -> list[LayerPlan]:
        remaining_dsps, dsps = self.dsps, [list[int]() for _ in self.shapes]
        for role in MultiplierRole:
            for index, shape in enumerate(self.shapes):
                dsps[index].append(min(remaining_dsps, shape.count_multipliers(role, index == 0)))
                remaining_dsps -= dsps[index][-1]
        read_latency = self.block_ram_latency
        return [
            LayerPlan(self.parameters, self.folding, index, shape, tuple(dsps[index]), read_latency)
            for index, shape in enumerate(self.shapes)
        ]

    @cached_property
    def memory_map(self) -> LocalMap:
        return LocalMap(self)

    @cached_property
    def weight_lane_count(self) -> int:
        return sum(shape.units * shape.lanes for shape in self.shapes)

    @cached_property
    def pass_clocks(self) -> int:
        return max(shape.pass_clocks for shape in self.shapes)

    @cached_property
    def buffer_depths(self) -> list[int]:
        """The samples that each layer can buffer: enough that no buffer limits the throughput."""
        depths, fill_clocks = list[int](), 1
        for layer in self.layers:
            round_trip = fill_clocks + layer.release_clocks + 2 * START_CLOCKS
            depths.append(1 << ceil_log2(ceil_div(round_trip, self.pass_clocks) + (not depths)))
            fill_clocks = layer.forward_clocks
        return depths

    @cached_property
    def credits(self) -> list[int]:
        """Complete samples that may wait for each layer. The first reserves a partial one's row."""
        return [self.buffer_depths[0] - 1, *self.buffer_depths[1:]]

    @cached_property
    def prediction_clocks(self) -> int:
        """From the last layer's last output beat until the prediction is valid."""
        return ceil_log2(self.shapes[-1].output_width) + 1

    @cached_property
    def feedback_clocks(self) -> list[int]:
        """For each layer, the time to its last desired output from the start of the next layer's
        pass or, for the last layer, of its own.
        """
        last = self.layers[-1]
        last_clocks = last.forward_clocks + self.prediction_clocks + last.shape.output_beat_count
        return [*(layer.backward_clocks for layer in self.layers[1:]), last_clocks + 1]

    @cached_property
    def finish_clocks(self) -> int:
        """From the start of the last layer's pass until the sample has left every pipeline."""
        hidden = (layer.backward_clocks - layer.forward_clocks for layer in self.layers[1:-1])
        return max(*self.feedback_clocks[-2:], *hidden, 0) + 1

    @cached_property
    def latency(self) -> int:
        forward_clocks = sum(START_CLOCKS + layer.forward_clocks for layer in self.layers)
        return 1 + forward_clocks + self.prediction_clocks + 1

    @cached_property
    def round_trip_clocks(self) -> list[int]:
        """From each layer's start to its earliest start that can use the feedback of that pass."""
        to_next_layer = [START_CLOCKS + layer.forward_clocks for layer in self.layers[:-1]]
        pairs = zip([*to_next_layer, 0], self.feedback_clocks, strict=True)
        return [forward + feedback + START_CLOCKS for forward, feedback in pairs]

    @cached_property
    def update_clocks(self) -> int:
        return self.latency + self.finish_clocks

    @cached_property
    def settle_clocks(self) -> int:
        return self.block_ram_latency + ceil_log2(self.weight_lane_count) // 2 + 12

    @cached_property
    def max_samples_in_flight(self) -> int:
        """The samples between the input and their predictions. Replayed ones take no output
        credit, so only the layers' buffers and the last layer's pipeline bound them.
        """
        if not self.parameters.replay:
            return self.max_outstanding
        last_layer = self.layers[-1]
        tail_clocks = last_layer.forward_clocks + self.prediction_clocks
        return sum(self.credits) + ceil_div(tail_clocks, last_layer.shape.pass_clocks) + 2

    @cached_property
    def cycles_per_sample(self) -> float:
        round_trips = zip(self.round_trip_clocks, self.layers, strict=True)
        intervals = (clocks / layer.initial_desired_count for clocks, layer in round_trips)
        return max(self.passes_per_step * self.pass_clocks, *intervals)
