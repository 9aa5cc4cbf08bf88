"""The parameters of the analog circuit: devices, sizes, levels and timing."""

from collections.abc import Callable
from typing import Annotated

from pydantic import ConfigDict, Field, StrictFloat, StrictStr, ValidationError, WrapValidator
from pydantic.dataclasses import dataclass

type _Identifier = Annotated[StrictStr, Field(pattern=r"^[A-Za-z0-9_]+$")]
type _Positive = Annotated[StrictFloat, Field(gt=0)]
type _NonNegative = Annotated[StrictFloat, Field(ge=0)]
type _Fraction = Annotated[StrictFloat, Field(gt=0, lt=1)]


def _validate_size(value: object, validate: Callable[[object], Size]) -> Size:
    """Replace pydantic's message, which would not say what the two numbers are."""
    try:
        return validate(value)
    except ValidationError:
        raise ValueError(f"expected a width and a length in µm, not {value!r}") from None


type Size = Annotated[tuple[_Positive, _Positive], WrapValidator(_validate_size)]
"""A transistor's width and length in µm."""


@dataclass(frozen=True, kw_only=True, config=ConfigDict(extra="forbid", allow_inf_nan=False))
class Design:
    """Quantities are in volts, ohms, farads, seconds and °C. Signals are differential."""

    nfet: _Identifier = "sky130_fd_pr__nfet_01v8"
    pfet: _Identifier = "sky130_fd_pr__pfet_01v8_lvt"
    """Subcircuits with the pins d g s b, and the parameters w l ad as pd ps mult."""
    corner: _Identifier = "tt"
    temperature: Annotated[StrictFloat, Field(gt=-273)] = 27.0
    supply: _Positive = 1.8

    common_mode: _Positive = 0.73
    """Of inputs and weights: high enough for a grounded pair, and low enough for an NMOS switch.
    Growing pulls the weights towards their buffer's fixed point, so it should equal that level.
    """
    weight_volts: _Positive = 0.28
    """The differential voltage of a weight of 1."""
    input_volts: _Positive = 0.8
    """The differential voltage of an input of 1."""
    norm_band: _Fraction = 0.05
    """The normaliser's dead band: it is inactive while the norm is this close to 1."""
    period: Annotated[StrictFloat, Field(ge=5e-7)] = 1e-6
    """The sample period, without the update pulse. Below the minimum, the bench's edges overlap."""
    shortest_pulse: Annotated[StrictFloat, Field(ge=1.5e-9)] = 2e-9
    """Added to every update pulse, so that it propagates through the gates."""

    capacitor: _Positive = 4e-12
    """Each of the two storage capacitors of a weight."""
    kick_capacitor: _Positive = 4e-14
    """On a summing node, per comparator input, to absorb kickback."""
    step_resistor: _Positive = 1.6e6
    grow_resistor: _Positive = 5e4
    shrink_resistor: _Positive = 1.5e6
    sum_resistor: _Positive = 5e5
    """Converts the summed currents to a voltage."""
    divider_resistor: _Positive = 5e5
    """The upper leg of the divider that level-shifts an input for the multipliers, for one core."""
    divider_ratio: _Fraction = 0.2
    stray_per_ohm: _NonNegative = 6e-21
    """A polysilicon resistor's capacitance to the substrate, which sets the minimum step."""
    passive_mismatch: _NonNegative = 0.005
    """The relative standard deviation of each resistor and capacitor."""

    weight_pair: Size = (0.5, 10.0)
    input_pair: Size = (0.6, 8.5)
    squarer: Size = (0.5, 8.0)
    buffer_pair: Size = (1.0, 8.0)
    buffer_load: Size = (0.5, 16.0)
    sum_load: Size = (3.0, 10.0)
    comparator_pair: Size = (3.0, 0.5)
    comparator_tail: Size = (0.42, 8.0)
    comparator_latch: Size = (1.0, 1.0)
    switch: Size = (0.42, 0.35)
    logic_n: Size = (0.42, 0.35)
    logic_p: Size = (1.0, 0.35)

    def __post_init__(self) -> None:
        if self.common_mode >= self.supply:
            raise ValueError(
                f"common_mode must be below supply ({self.supply}), not {self.common_mode}"
            )

    def compute_pulse_width(self, step: float) -> float:
        """Return the seconds that change a weight by `step` times its input, to first order."""
        per_step = self.weight_volts / self.input_volts * self.step_resistor * self.capacitor
        return self.shortest_pulse + step * per_step
