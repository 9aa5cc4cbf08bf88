"""Constant tables in block RAM."""

from collections.abc import Sequence

from amaranth import Module, Value
from amaranth.build import Platform

from pdelta.hdl.lib.memories import create_memory
from pdelta.hdl.lib.pipeline import add_delay


def build_rom(
    m: Module,
    platform: Platform | None,
    words: Sequence[int],
    width: int,
    address: Value,
    latency: int,
    name: str,
) -> Value:
    """Return the unsigned `words[address]` after `latency` clocks, which must be at least 1."""
    rom = create_memory(platform, width, len(words), words, {"rom_style": "block"})
    m.submodules[name] = rom
    port = rom.read_port()
    m.d.comb += port.addr.eq(address)
    return add_delay(m, port.data[:width], latency - 1, name)
