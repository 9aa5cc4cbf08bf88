"""Conversion between a learner's complete state and the words on its bus."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
from amaranth import unsigned

from pdelta.golden.base.state import LearnerState, get_empty_replay_fields
from pdelta.hdl.base.bus_map import BUS_BITS, BusMap, Register
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.lib.packing import pack_fields, unpack_fields

_BUS_WORD = unsigned(BUS_BITS)


def _iterate_memory_words(bus_map: BusMap) -> Iterator[tuple[int, int, int, list[int]]]:
    """Yield (region, copy, word, bus addresses) for each memory word except the weights."""
    for region, (part_count, copy_count, row_count, index_count) in bus_map.extents.items():
        if bus_map.is_weight_region(region):
            continue
        for copy, index, row in np.ndindex(copy_count, index_count, row_count):
            word = index << bus_map.row_bits | row if bus_map.is_pending_region(region) else index
            addresses = [
                bus_map.get_address(region, copy, word, part) for part in range(part_count)
            ]
            yield region, copy, word, addresses


def get_checkpoint_addresses(plan: LearnerPlan) -> list[int]:
    """Return the bus addresses that `decode_checkpoint` needs, apart from replayed rows."""
    bus_map = plan.memory_map
    registers = [int(register) for register in bus_map.registers if register > Register.FLUSH]
    words = [address for *_, addresses in _iterate_memory_words(bus_map) for address in addresses]
    if replay_map := bus_map.replay_map:
        words += replay_map.list_header_addresses()
    return [*registers, *bus_map.get_weight_addresses(), *words]


def get_replay_row_addresses(plan: LearnerPlan, words: Mapping[int, int]) -> list[int]:
    """Return the other addresses that it needs, given the `words` at `get_checkpoint_addresses`."""
    replay_map = plan.memory_map.replay_map
    return replay_map.list_input_addresses(words) if replay_map else []


def read_checkpoint(plan: LearnerPlan, read: Callable[[list[int]], Iterable[int]]) -> LearnerState:
    """Return the state of a learner on whose bus `read` returns the words at given addresses."""
    addresses = get_checkpoint_addresses(plan)
    words = dict(zip(addresses, read(addresses), strict=True))
    if addresses := get_replay_row_addresses(plan, words):
        words.update(zip(addresses, read(addresses), strict=True))
    return decode_checkpoint(plan, words)


def encode_checkpoint(plan: LearnerPlan, state: LearnerState, oldest: int) -> dict[int, int]:
    """Return the writes, by address, that restore `state` when the OLDEST register is `oldest`."""
    bus_map = plan.memory_map
    words = {
        int(register): value
        for register, value in bus_map.encode_registers(state).items()
        if "w" in bus_map.registers[register].access
    }
    weights = state.weights.ravel().astype(np.uint32).tolist()
    words |= zip(bus_map.get_weight_addresses(), weights, strict=True)
    image = bus_map.to_memory_image(state, oldest)
    for region, copy, word, addresses in _iterate_memory_words(bus_map):
        packed = pack_fields(bus_map.memories[region].fields, image[region][copy, word])
        words |= zip(addresses, unpack_fields([_BUS_WORD] * len(addresses), packed), strict=True)
    return words | bus_map.replay_map.encode_state(state) if bus_map.replay_map else words


def decode_checkpoint(plan: LearnerPlan, words: Mapping[int, int]) -> LearnerState:
    """Return the state of a learner whose checkpoint reads as `words`."""
    bus_map = plan.memory_map
    image = {
        region: np.zeros((spec.copies, spec.depth, len(spec.fields)), np.int64)
        for region, spec in bus_map.memories.items()
    }
    for region, copy, word, addresses in _iterate_memory_words(bus_map):
        slices = [words[address] for address in addresses]
        packed = pack_fields([_BUS_WORD] * len(slices), slices)
        image[region][copy, word] = list(unpack_fields(bus_map.memories[region].fields, packed))
    weights = np.array([words[address] for address in bus_map.get_weight_addresses()], np.uint32)
    values = get_empty_replay_fields(plan.parameters) | bus_map.decode_registers(words)
    if bus_map.replay_map:
        values |= bus_map.replay_map.decode_state(words)
    values["weights"] = weights.view(np.int32).reshape(plan.parameters.weight_shape)
    return bus_map.from_memory_image(values, image, words)
