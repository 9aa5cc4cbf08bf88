"""PLL divider settings, and the search for one within a data sheet's limits."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product


@dataclass(frozen=True)
class PllSetting:
    """The dividers between the input clock, the phase detector, the VCO and the output."""

    input_mhz: float
    input_divider: int
    feedback_divider: int
    output_divider: int

    @property
    def detector_mhz(self) -> float:
        return self.input_mhz / self.input_divider

    @property
    def vco_mhz(self) -> float:
        return self.detector_mhz * self.feedback_divider

    @property
    def mhz(self) -> float:
        """The output frequency."""
        return self.vco_mhz / self.output_divider


@dataclass(frozen=True, kw_only=True)
class PllLimits:
    """The valid dividers of a PLL, and its frequency ranges as (min, max)."""

    input_dividers: Sequence[int]
    output_dividers: Sequence[int]
    detector_mhz: tuple[float, float]
    vco_mhz: tuple[float, float]
    min_output_mhz: float

    def find_setting(self, input_mhz: float, max_mhz: float) -> PllSetting:
        """Return the setting with the highest output frequency that is at most `max_mhz`."""
        min_detector_mhz, max_detector_mhz = self.detector_mhz
        min_vco_mhz, max_vco_mhz = self.vco_mhz
        settings = []
        for input_divider, output_divider in product(self.input_dividers, self.output_dividers):
            if min_detector_mhz <= input_mhz / input_divider <= max_detector_mhz:
                target_vco_mhz = min(max_vco_mhz, max_mhz * output_divider)
                feedback_divider = int(target_vco_mhz * input_divider / input_mhz + 1e-6)
                setting = PllSetting(input_mhz, input_divider, feedback_divider, output_divider)
                if setting.vco_mhz >= min_vco_mhz and setting.mhz >= self.min_output_mhz:
                    settings.append(setting)
        if not settings:
            raise ValueError(
                f"the PLL cannot make {max_mhz:g} MHz or less from {input_mhz:g} MHz: its input "
                f"must be from {min_detector_mhz} to {max_detector_mhz} MHz, and its output at "
                f"least {self.min_output_mhz} MHz"
            )
        return max(settings, key=lambda setting: (round(setting.mhz, 6), setting.detector_mhz))
