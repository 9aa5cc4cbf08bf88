"""The bus addresses of a checkpoint, in the compact form that the header and the reference list."""

import math
from typing import NamedTuple

from pdelta.hdl.base.bus_map import BusMap


class AddressBlock(NamedTuple):
    """A register or a memory."""

    name: str
    base: int
    extents: tuple[int, ...] = (1, 1, 1, 1)
    """The number of parts, cores, rows and indices."""
    index_stride: int = 0

    @property
    def is_register(self) -> bool:
        return not self.index_stride

    @property
    def word_count(self) -> int:
        return math.prod(self.extents)


def list_checkpoint_blocks(bus_map: BusMap) -> list[AddressBlock]:
    blocks = [
        AddressBlock(register.name, register.value)
        for register, spec in bus_map.registers.items()
        if spec.access == "rw"
    ]
    index_stride = 1 << bus_map.layout["index"].offset
    for region, extents in bus_map.extents.items():
        base = bus_map.get_address(region, 0, 0, 0)
        blocks.append(AddressBlock(bus_map.get_region_name(region), base, extents, index_stride))
    if replay_map := bus_map.replay_map:
        layout = replay_map.address_layout
        for area, spec in replay_map.memories.items():
            base = bus_map.get_replay_address() + (area << layout["area"].offset)
            extents, stride = (len(spec.slice_widths), 1, 1, spec.depth), 1 << layout["word"].offset
            blocks.append(AddressBlock(f"replay {area.name.lower()}", base, extents, stride))
    return blocks
