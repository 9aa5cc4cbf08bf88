"""The state of a parallel perceptron."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pdelta.golden.base.state import ArrayFormat, LearnerState, get_signed_limits
from pdelta.golden.parameters import SCALE_SHIFTS, Parameters


@dataclass(kw_only=True, eq=False)
class State(LearnerState[Parameters]):
    """Cores are listed committee by committee.

    There are always D pending updates, oldest first. An update whose inputs and corrections are all
    zero has no effect. A new or flushed learner holds only such updates.
    """

    PARAMETERS_TYPE = Parameters

    scales: NDArray
    """Per core: ±k if this sweep scales the weights by 1 ± 2⁻ᵏ, or 0 if it does not scale them."""
    squares: NDArray
    """Per core: the running sum of squared weights in this sweep."""
    pending_inputs: NDArray
    pending_marks: NDArray
    """Decision flags per core: bit 1 if the dot product was ≥ 0, bit 0 if inside the margin."""
    pending_broadcasts: NDArray
    pending_positions: NDArray
    """The sweep position, which identifies the weights that the corrections apply to."""
    pending_corrections: NDArray
    margin: int
    sweep_position: int

    @classmethod
    def get_scalar_limits(cls, parameters: Parameters) -> dict[str, int]:
        return super().get_scalar_limits(parameters) | {
            "margin": (4 << parameters.dot_fraction) - 1,
            "sweep_position": parameters.sweep_period - 1,
        }

    @classmethod
    def get_datapath_formats(cls, parameters: Parameters) -> dict[str, ArrayFormat]:
        p = parameters
        cores, delay = p.total_cores, p.delay
        weight_type = np.int16 if p.weight_bits <= 16 else np.int32
        max_squares = p.inputs * 4 << 2 * p.square_fraction
        max_correction = 1 << (p.weight_bits - 1 - SCALE_SHIFTS[0])
        input_limits = get_signed_limits(p.input_bits)
        return {
            "weights": ArrayFormat(p.weight_shape, weight_type, get_signed_limits(p.weight_bits)),
            "scales": ArrayFormat((cores,), np.int32, (-SCALE_SHIFTS[-1], SCALE_SHIFTS[-1])),
            "squares": ArrayFormat((cores,), np.int32, (0, max_squares)),
            "pending_inputs": ArrayFormat((delay, p.inputs), np.int16, input_limits),
            "pending_marks": ArrayFormat((delay, cores), np.uint8, (0, 3)),
            "pending_broadcasts": ArrayFormat((delay, p.committees), np.uint8, (0, 2)),
            "pending_positions": ArrayFormat((delay,), np.int32, (0, p.sweep_period - 1)),
            "pending_corrections": ArrayFormat(
                (delay, cores, p.sweep_weights), np.int32, (-max_correction, max_correction)
            ),
        }

    @classmethod
    def start(cls, parameters: Parameters, weights: ArrayLike) -> Self:
        state = super().start(parameters, weights)
        state.margin = parameters.margin_code
        return state

    @classmethod
    def _check_values(cls, parameters: Parameters, arrays: Mapping[str, NDArray]) -> None:
        super()._check_values(parameters, arrays)
        scales = arrays["scales"]
        if (invalid := scales[(scales != 0) & (abs(scales) < SCALE_SHIFTS[0])]).size:
            raise ValueError(
                f"state.scales must be 0 or at least {SCALE_SHIFTS[0]} in magnitude, "
                f"not {invalid[0]}"
            )
