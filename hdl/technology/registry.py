"""The supported FPGA families."""

from dataclasses import dataclass

from amaranth.build import Platform

from pdelta.hdl.technology.ecp5 import Ecp5
from pdelta.hdl.technology.family import Family
from pdelta.hdl.technology.ice40 import Ice40

FAMILIES: tuple[Family, ...] = (Ice40(), Ecp5())


def get_family(name: str) -> Family:
    for family in FAMILIES:
        if family.name == name:
            return family
    names = ", ".join(family.name for family in FAMILIES)
    raise ValueError(f"family must be one of {names}, not {name!r}")


def find_family(platform: Platform | None) -> Family | None:
    """Return the family whose primitives a design for `platform` may instantiate, if any."""
    matches = (family for family in FAMILIES if isinstance(platform, family.platform_class))
    return next(matches, None)


@dataclass(frozen=True)
class PortablePlatform:
    """Replaces the platform in elaboration, for output that instantiates no primitives but has
    memories that suit each of `families`.
    """

    families: tuple[Family, ...] = FAMILIES

    @property
    def has_lut_ram(self) -> bool:
        return all(family.has_lut_ram for family in self.families)

    def pad_memory(self, width: int, depth: int) -> tuple[int, int]:
        for family in self.families:
            width, depth = family.pad_memory(width, depth)
        return width, depth
