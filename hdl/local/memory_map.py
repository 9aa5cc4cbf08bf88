"""The registers and memories of a multi-layer learner: their addresses and their contents."""

from collections.abc import Mapping
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from amaranth import signed
from amaranth.lib import data
from numpy.typing import NDArray

from pdelta.golden.base.state import LearnerState
from pdelta.golden.local.state import LocalState, get_layer_shapes
from pdelta.hdl.base.bus_map import (
    BUS_BITS,
    BusMap,
    MemoryImage,
    Register,
    RegisterKind,
    RegisterSpec,
)
from pdelta.hdl.lib.grids import build_index_grid, check_index, scatter
from pdelta.hdl.lib.register_memory import MemorySpec

if TYPE_CHECKING:
    from pdelta.hdl.local.plan import LocalPlan

FOLDING_LAYOUT = data.StructLayout({"lanes": 8, "clocks": 24})


class LayerMemory(IntEnum):
    """The memories of a layer. Each holds the layer's part of the state's array of that name."""

    WEIGHTS = 0
    PENDING_INPUTS = 1
    PENDING_OUTPUTS = 2
    PENDING_DESIRED = 3


PENDING_MEMORIES = tuple(memory for memory in LayerMemory if memory != LayerMemory.WEIGHTS)


def get_region(layer_index: int, memory: LayerMemory) -> int:
    return 1 + layer_index * len(LayerMemory) + memory


class LocalMap(BusMap):
    """The bus map of a multi-layer learner.

    The index of a pending word has its age in the low bits, from 0 for the oldest, and its beat
    above them. Each ring buffer converts the age to a row, so there is no OLDEST register.
    """

    plan: LocalPlan

    def __init__(self, plan: LocalPlan) -> None:
        super().__init__(plan, LocalState.get_scalar_limits(plan.parameters))

    def _declare_learner_registers(self) -> dict[Register, RegisterSpec]:
        description = "The folding's lanes (bits 7:0) and clocks (31:8; 0 for a unit per neuron)."
        return {Register.FOLDING: RegisterSpec(RegisterKind.CONSTANT, BUS_BITS, description)}

    def _encode_learner_registers(self, state: LearnerState) -> dict[Register, int]:
        folding = self.plan.folding
        word = FOLDING_LAYOUT.const({"lanes": folding.lanes, "clocks": folding.clocks or 0})
        return {Register.FOLDING: word.as_bits()}

    @cached_property
    def memories(self) -> dict[int, MemorySpec]:
        parameters, specs = self.plan.parameters, list[MemorySpec]()
        weight, value = signed(parameters.weight_bits), signed(parameters.input_bits)
        for layer in self.plan.layers:
            shape = layer.shape
            output_depth = layer.row_count * shape.output_beat_count
            specs += [
                MemorySpec((weight,) * shape.lanes, shape.slot_count, shape.units),
                MemorySpec((value,) * shape.input_width, layer.row_count * shape.input_beat_count),
                MemorySpec((value,) * shape.output_width, output_depth),
                MemorySpec((signed(parameters.error_bits),) * shape.output_width, output_depth),
            ]
        return dict(enumerate(specs, 1))

    def get_region_name(self, region: int) -> str:
        layer_index, memory = divmod(region - 1, len(LayerMemory))
        return f"LAYER{layer_index}_{LayerMemory(memory).name}"

    def is_weight_region(self, region: int) -> bool:
        return region > 0 and (region - 1) % len(LayerMemory) == LayerMemory.WEIGHTS

    def get_weight_address[T: (int, NDArray)](
        self, layer_index: int, neuron_index: T, input_index: T
    ) -> T:
        """Return the address of element [neuron_index, input_index] of a layer's weight matrix."""
        shape = self.plan.shapes[layer_index]
        check_index(f"neuron_index in layer {layer_index}", neuron_index, shape.neurons)
        check_index(f"input_index in layer {layer_index}", input_index, shape.inputs)
        word = neuron_index // shape.units * shape.chunk_count + input_index // shape.lanes
        region = get_region(layer_index, LayerMemory.WEIGHTS)
        return self.get_address(region, neuron_index % shape.units, word, input_index % shape.lanes)

    def get_weight_addresses(self) -> list[int]:
        addresses = []
        for layer_index, shape in enumerate(self.plan.parameters.shapes):
            neurons, inputs = np.indices(shape)
            addresses += self.get_weight_address(layer_index, neurons, inputs).ravel().tolist()
        return addresses

    def to_memory_image(self, state: LearnerState, oldest_row: int = 0) -> MemoryImage:
        assert isinstance(state, LocalState)
        image = {}
        for memory in LayerMemory:
            arrays = state.by_layer(self.plan.parameters, memory.name.lower())
            for layer, array in zip(self.plan.layers, arrays, strict=True):
                region = get_region(layer.index, memory)
                if memory == LayerMemory.WEIGHTS:
                    image[region] = scatter(array.ravel(), layer.shape.weight_grid).swapaxes(0, 1)
                    continue
                width = len(self.memories[region].fields)
                rows = scatter(array, build_index_grid(len(array), layer.row_count)[0])
                by_beat = scatter(rows.T, build_index_grid(array.shape[1], width))
                image[region] = by_beat.swapaxes(1, 2).reshape(1, -1, width)
        return image

    def from_memory_image(
        self, values: Mapping[str, int | NDArray], image: MemoryImage, words: Mapping[int, int]
    ) -> LocalState:
        decoded, array_shapes = {}, get_layer_shapes(self.plan.parameters)
        for memory in PENDING_MEMORIES:
            name, arrays = memory.name.lower(), []
            for layer in self.plan.layers:
                age_count, value_count = array_shapes[name][layer.index]
                (contents,) = image[get_region(layer.index, memory)]
                rows = contents.reshape(-1, layer.row_count, contents.shape[1]).swapaxes(0, 1)
                arrays.append(rows.reshape(layer.row_count, -1)[:age_count, :value_count].ravel())
            decoded[name] = np.concatenate(arrays)
        return LocalState.from_dict(self.plan.parameters, {**values, **decoded})
