"""Memories that suit the target family, and keep their initial values in any synthesis flow.

A memory is padded as `Family.pad_memory` requires, unless the platform's `defines_unused_ram`
says that its flow defines the unused bits of block RAMs, as pdelta's does.
"""

from collections.abc import Mapping, Sequence

from amaranth import Cat, Value
from amaranth.build import Platform
from amaranth.lib.memory import Memory, WritePort

from pdelta.hdl.technology.registry import PortablePlatform, find_family


def create_memory(
    platform: Platform | PortablePlatform | None,
    width: int,
    depth: int,
    init: Sequence[int],
    attributes: Mapping[str, str | int],
) -> Memory:
    """Return a memory of at least `width` and `depth`.

    Pass its write data through `pad_write_data`, and use only the low `width` bits of a read.
    """
    target = platform if isinstance(platform, PortablePlatform) else find_family(platform)
    if target and not target.has_lut_ram:
        attributes = {name: value for name, value in attributes.items() if value != "distributed"}
    defines_unused_ram = getattr(platform, "defines_unused_ram", False)
    if target and not defines_unused_ram and "logic" not in attributes.values():
        padded_width, depth = target.pad_memory(width, depth)
        padding_mask = (1 << padded_width) - (1 << width)
        init = [word | padding_mask if word & 1 else word for word in init]
        width = padded_width
    return Memory(shape=width, depth=depth, init=init, attrs=dict(attributes))


def pad_write_data(word: Value, port: WritePort) -> Value:
    """Extend `word` to the width of `port` with copies of bit 0, which synthesis cannot remove."""
    padding_bits = len(port.data) - len(word)
    return Cat(word, word[0].replicate(padding_bits)) if padding_bits else word
