"""A design bound to the device models of a fabrication process."""

from dataclasses import dataclass

from pdelta.hdl.analog.design import Design


@dataclass(frozen=True)
class Process:
    design: Design
    models: str
    """The SPICE lines that define the devices at the design's corner."""

    def build_header(self, *, mismatch: bool, gmin: float = 1e-15) -> str:
        """Return the start of a deck: options, temperature, models and the supply.

        The default gmin would discharge the weights, and with the default chgtol a time step can
        skip a latch's transition.
        """
        return (
            "* pdelta\n"
            f".option scale=1u gmin={gmin:g} chgtol=1e-15\n"
            f".temp {self.design.temperature:g}\n"
            f".param mc_mm_switch={int(mismatch)} mc_pr_switch=0\n"
            f"{self.models}\n"
            f"vvdd vdd 0 {self.design.supply:g}\n"
        )
