"""The number of block RAMs or SPRAMs that a memory occupies."""

from collections.abc import Iterable
from typing import NamedTuple

from pdelta.fpga.families import Backend
from pdelta.fpga.families.ice40 import SPRAM_COST, SPRAM_MODE
from pdelta.golden.base.integers import ceil_div
from pdelta.hdl.technology.family import BlockRamMode


class RamMapping(NamedTuple):
    """The implementation of one memory."""

    block_count: int
    mux_bits: int
    """The size of the logic that selects among its banks."""


class BlockMemory(NamedTuple):
    """Identical memories that are mapped to block RAM."""

    width: int
    depth: int
    copies: int = 1
    is_writable: bool = True

    def count_blocks(self, backend: Backend) -> int:
        return self.copies * self.map_to_block_rams(backend).block_count

    def map_to_block_rams(self, backend: Backend) -> RamMapping:
        return self._select_mapping(backend.family.block_ram_modes, backend.block_ram_cost)

    def map_to_sprams(self) -> RamMapping:
        return self._select_mapping([SPRAM_MODE], SPRAM_COST)

    def _select_mapping(self, modes: Iterable[BlockRamMode], block_cost: int) -> RamMapping:
        """Follow Yosys, which selects the mode with the least cost in blocks and multiplexers."""
        candidates = []
        for mode in modes:
            granularity = mode.write_granularity if self.is_writable else 1
            bank_count = ceil_div(self.depth, mode.depth)
            lane_count = bank_count * ceil_div(self.width, granularity)
            block_count = ceil_div(lane_count, mode.width // granularity)
            write_decoder_bits = bank_count if bank_count > 1 and self.is_writable else 0
            mux_bits = (bank_count - 1) * self.width + write_decoder_bits
            cost = block_count * block_cost + mux_bits / 2
            candidates.append((cost, RamMapping(block_count, mux_bits)))
        return min(candidates)[1]
