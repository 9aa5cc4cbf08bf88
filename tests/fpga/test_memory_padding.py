"""The padding that keeps the initial values of iCE40 block RAMs under Yosys 0.71."""

import pytest
from amaranth import Fragment

from pdelta.hdl.lib.memories import create_memory
from pdelta.hdl.technology.registry import PortablePlatform, get_family


@pytest.mark.parametrize(
    ("family_names", "expected_width", "expected_words", "expected_attributes"),
    [
        (["ice40"], 16, [0xFFFD, 0x0002], {}),
        (["ice40", "ecp5"], 16, [0xFFFD, 0x0002], {}),
        (["ecp5"], 3, [0b101, 0b010], {"ram_style": "distributed"}),
    ],
)
def test_a_memory_is_padded_with_copies_of_bit_0_only_for_the_ice40(
    family_names, expected_width, expected_words, expected_attributes
):
    platform = PortablePlatform(tuple(map(get_family, family_names)))
    memory = create_memory(platform, 3, 2, [0b101, 0b010], {"ram_style": "distributed"})
    Fragment.get(memory, None)
    assert (memory.shape, list(memory.init)) == (expected_width, expected_words)
    assert memory.attrs == expected_attributes
