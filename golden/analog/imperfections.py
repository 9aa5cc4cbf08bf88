"""How an analog chip deviates from the ideal learner. docs/analog.md gives the equations."""

import math
from dataclasses import replace
from typing import Annotated, Self

from pydantic import ConfigDict, Field, StrictFloat
from pydantic.dataclasses import dataclass

type _Magnitude = Annotated[StrictFloat, Field(ge=0, le=100)]
type _RatePerSecond = Annotated[StrictFloat, Field(ge=0, le=1e12)]

_RANDOM_SUFFIXES = (
    "mismatch",
    "offset",
    "noise",
    "asymmetry",
    "injection",
    "drift",
    "bit_error_rate",
)


@dataclass(frozen=True, kw_only=True, config=ConfigDict(extra="forbid"))
class Imperfections:
    """The defaults are the ideal learner. Units are those of weights, inputs and dot products.

    A mismatch is the standard deviation of a gain's logarithm, and an offset that of an additive
    error. Both are drawn once per chip, and per synapse unless the field names another part.
    """

    gain_mismatch: _Magnitude = 0.0
    weight_offset: _Magnitude = 0.0
    input_offset: _Magnitude = 0.0
    product_offset: _Magnitude = 0.0
    weight_compression: _Magnitude = 0.0
    """The coefficient c with which a multiplier maps x to x / √(1 + c·x²)."""
    input_compression: Annotated[StrictFloat, Field(ge=-0.9, le=100)] = 0.0
    sum_droop: _Magnitude = 0.0
    """A sum of d products is divided by 1 + d · `sum_droop`."""
    comparator_offset: _Magnitude = 0.0
    """Per core; it shifts the sign threshold and both margin thresholds."""
    margin_offset: _Magnitude = 0.0
    """Per margin threshold, in addition to `comparator_offset`."""
    comparator_noise: _Magnitude = 0.0
    """Drawn for each dot product."""

    step_error: Annotated[StrictFloat, Field(ge=-0.99, le=100)] = 0.0
    """The relative error of every step."""
    least_step: _Magnitude = 0.0
    """The minimum step: it is added to each step, whatever the learning rate."""
    step_decay: _Magnitude = 0.0
    """A step of size a also reduces each weight by a fraction of about a · `step_decay`."""
    step_mismatch: _Magnitude = 0.0
    step_asymmetry: _Magnitude = 0.0
    """An additional mismatch, drawn separately for increments and decrements."""
    injection: _Magnitude = 0.0
    """The offset that the switches' charge injection adds with each step."""
    bit_error_rate: Annotated[StrictFloat, Field(ge=0, le=1)] = 0.0
    """The probability that a core receives a broadcast bit inverted."""

    grow_step: _Magnitude = 0.0
    """The relative growth per unit step of a core whose norm is low. 0 is exact normalisation."""
    shrink_step: _Magnitude = 0.0
    least_grow: _Magnitude = 0.0
    least_shrink: _Magnitude = 0.0
    """`least_grow` and `least_shrink` are the normaliser's minimum steps."""
    grow_mismatch: _Magnitude = 0.0
    grow_offset: _Magnitude = 0.0
    grow_compression: _Magnitude = 0.0
    norm_band: Annotated[StrictFloat, Field(ge=0, le=0.99)] = 0.0
    """The normaliser's dead band: it is inactive while the measured norm is this close to 1."""
    square_offset: _Magnitude = 0.0
    square_compression: _Magnitude = 0.0
    """The coefficient c with which a squarer maps x = w² to x / √(1 + c·x²)."""
    square_droop: _Magnitude = 0.0

    leak_rate: _RatePerSecond = 0.0
    """The fraction of a weight that is lost per second."""
    leak_drift: _RatePerSecond = 0.0
    """The offset that a weight accumulates per second."""
    sample_seconds: Annotated[StrictFloat, Field(ge=0, le=1e6)] = 1e-6
    rail: Annotated[StrictFloat, Field(ge=1e-3)] = math.inf
    """The magnitude at which weights saturate."""

    def __post_init__(self) -> None:
        if bool(self.grow_step) != bool(self.shrink_step):
            raise ValueError(
                f"grow_step ({self.grow_step}) and shrink_step ({self.shrink_step}) must both be "
                "above 0, or both be 0 for exact normalisation"
            )

    def to_nominal(self) -> Self:
        """Return a copy with every random term at 0, as in a circuit without mismatch."""
        return replace(self, **{name: 0 for name in vars(self) if name.endswith(_RANDOM_SUFFIXES)})

    def with_mismatch(self, sigma: float) -> Self:
        """Return a copy with a gain mismatch of σ, and weight and comparator offsets of σ/2."""
        if not 0 <= sigma <= 10:
            raise ValueError(f"mismatch must be a number from 0 to 10, not {sigma!r}")
        offset = sigma / 2
        return replace(self, gain_mismatch=sigma, weight_offset=offset, comparator_offset=offset)
