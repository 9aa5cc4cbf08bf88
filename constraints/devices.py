"""The supported FPGAs and their capacities, from Lattice's family data sheets."""

from dataclasses import dataclass

RESOURCE_LABELS = {"luts": "LUTs", "dsps": "DSP blocks", "brams": "block RAMs", "sprams": "SPRAMs"}
"""The label in messages of each field of `Resources`."""


@dataclass(frozen=True)
class Resources:
    luts: int = 0
    """As nextpnr counts them: logic cells on iCE40; on ECP5, LUT4s including carry and LUT RAM."""
    dsps: int = 0
    brams: int = 0
    sprams: int = 0
    """The iCE40 UltraPlus's single-port RAMs, of 256 kbit each."""

    def __add__(self, other: Resources) -> Resources:
        return Resources(**{name: n + getattr(other, name) for name, n in vars(self).items()})

    def __sub__(self, other: Resources) -> Resources:
        return Resources(**{name: n - getattr(other, name) for name, n in vars(self).items()})

    def __str__(self) -> str:
        names = [name for name in RESOURCE_LABELS if name != "sprams" or self.sprams]
        return ", ".join(f"{getattr(self, name):,} {RESOURCE_LABELS[name]}" for name in names)

    def find_excess(self, budget: Resources) -> list[str]:
        """Return the names of the fields that exceed those of `budget`."""
        return [name for name in RESOURCE_LABELS if getattr(self, name) > getattr(budget, name)]

    def fits_within(self, budget: Resources) -> bool:
        return not self.find_excess(budget)


@dataclass(frozen=True)
class Device:
    family: str
    """The name of its `Family` in hdl/technology, and of its `Backend` in pdelta/fpga."""
    capacity: Resources
    max_mhz: float
    """The highest clock of any design. nextpnr cannot time the inside of the UP5K's DSP blocks."""
    packages: tuple[str, ...] = ()
    """The valid packages. If there are none, nextpnr checks the package."""


DEVICES = {
    "iCE40HX1K": Device("ice40", Resources(1280, 0, 16), 133),
    "iCE40HX8K": Device("ice40", Resources(7680, 0, 32), 133),
    "iCE40UP5K": Device("ice40", Resources(5280, 8, 30, 4), 48),
}
_ECP5_PACKAGES = ("BG256", "MG285", "BG381", "BG554", "BG756")
DEVICES["LFE5U-12F"] = Device("ecp5", Resources(12144, 28, 32), 200, _ECP5_PACKAGES)
DEVICES |= {
    f"{series}-{size}": Device("ecp5", capacity, 200, _ECP5_PACKAGES)
    for series in ("LFE5U", "LFE5UM", "LFE5UM5G")
    for size, capacity in (
        ("25F", Resources(24288, 28, 56)),
        ("45F", Resources(43848, 72, 108)),
        ("85F", Resources(83640, 156, 208)),
    )
}
