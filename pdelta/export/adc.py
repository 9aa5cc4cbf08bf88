"""Integer scaling that maps every ADC code to exactly the input that `predict` computes.

Both mappings are monotone step functions, so they are equal if they agree on both sides of every
step. The steps are found by evaluating the model's encoding, whatever its arithmetic is.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from amaranth import Shape
from numpy.typing import NDArray

from pdelta.data.names import format_names
from pdelta.encoding import Input
from pdelta.hdl.frontend.scaler import Affine, Scaling
from pdelta.model import Model
from pdelta.support.messages import Message, Option

MAX_ADC_BITS = 24
_MAX_EXHAUSTIVE_BITS = 16
"""Up to this ADC width, the scaling is also checked at every code."""
_MIN_SPAN_CODES = 16
_MAX_PRODUCT_BITS = 59
"""Keeps the scaler's arithmetic within int64."""


@dataclass(frozen=True)
class Adc:
    """The format of raw ADC codes."""

    bits: int = 16
    signed: bool = True

    def __post_init__(self) -> None:
        if not 2 <= self.bits <= MAX_ADC_BITS:
            raise ValueError(f"an ADC must have from 2 to {MAX_ADC_BITS} bits, not {self.bits}")

    @property
    def codes(self) -> range:
        min_code = -(1 << self.bits - 1) if self.signed else 0
        return range(min_code, min_code + (1 << self.bits))

    def __str__(self) -> str:
        return f"{'signed' if self.signed else 'unsigned'} {self.bits}-bit"


def list_channels(model: Model) -> list[str]:
    """Return the columns whose values feed an input, in table order. No code is ever missing."""
    used_columns = {item.column for item in model.encoding.inputs if item.kind != "missing"}
    return [name for name in model.encoding.columns if name in used_columns]


def list_coarse_channels(model: Model) -> list[str]:
    """Return the columns whose range spans only a few codes, as when the table was in volts."""
    return [
        item.column
        for item in model.encoding.inputs
        if item.kind == "number" and item.high - item.low < _MIN_SPAN_CODES * abs(item.gain)
    ]


def apply_affine(affine: Affine, codes: NDArray) -> NDArray:
    """Return the inputs that the hardware scaler computes from `codes`."""
    quotient, remainder = np.divmod(affine.gain * codes + affine.bias, 1 << affine.shift)
    return np.where(remainder, quotient, quotient & -2).clip(affine.low, affine.high)


def fit_scaling(model: Model, adc: Adc) -> Scaling:
    """Return the scaler's coefficients for every input, or raise ValueError if none are exact."""
    inputs, channels = model.encoding.inputs, list_channels(model)
    if categorical := [name for name in channels if name in model.encoding.categories]:
        raise ValueError(
            Message(
                t"categories cannot come from an ADC, and the model has some in "
                t"{format_names(categorical)}: train without them, or export without "
                t"{Option('raw')}"
            )
        )
    if not channels:
        raise ValueError("the model has no input that an ADC could feed")
    for item in inputs:
        if item.kind == "number" and not adc.codes[0] <= item.offset <= adc.codes[-1]:
            raise ValueError(
                f"column {item.column!r} is centred on {item.offset:g}, which is not among {adc} "
                "codes: check the ADC's bit count and signedness, and train on the raw codes"
            )
    channel_indices = {name: index for index, name in enumerate(channels)}
    affines = (
        _fit_affine(model, item, channel_indices.get(item.column, 0), adc) for item in inputs
    )
    return Scaling(Shape(adc.bits, adc.signed), len(channels), tuple(affines))


def _fit_affine(model: Model, item: Input, channel: int, adc: Adc) -> Affine:
    """Return the exact coefficients with the smallest shift."""
    parameters, encoding = model.parameters, replace(model.encoding, inputs=(item,))

    def encode(codes: NDArray) -> NDArray:
        table = pd.DataFrame({item.column: codes})
        return encoding.encode(parameters, table).channels[:, 0].astype(np.int64)

    codes = _find_step_codes(encode, adc.codes)
    levels = encode(codes)
    low, high = int(levels.min()), int(levels.max())
    if low == high:
        return Affine(channel, 0, 2 * low + 1, 1, low, high)
    # A slope that crosses all levels within half a code is equivalent to any steeper one.
    max_slope = 4 << parameters.input_bits
    slope = min(max(item.gain * 2**parameters.input_fraction, -max_slope), max_slope)
    is_odd = levels & 1
    for shift in range(1, _MAX_PRODUCT_BITS - parameters.input_bits - adc.bits + 1):
        gain = round(slope * 2**shift)
        # Each code bounds the bias, except on the side where its level is clipped.
        exact_biases = (levels << shift) - gain * codes
        min_bias = (exact_biases + is_odd)[levels > low].max()
        max_bias = (exact_biases + (1 << shift) - is_odd)[levels < high].min()
        if min_bias <= max_bias:
            affine = Affine(channel, gain, int(min_bias), shift, low, high)
            if adc.bits <= _MAX_EXHAUSTIVE_BITS:
                codes = np.arange(adc.codes.start, adc.codes.stop)
            if np.array_equal(apply_affine(affine, codes), encode(codes)):
                return affine
            break
    raise ValueError(
        f"no integer gain rounds column {item.column!r} exactly as its gain of {item.gain!r} "
        "does: use a gain with few significant bits, as training does"
    )


def _find_step_codes(encode: Callable[[NDArray], NDArray], codes: range) -> NDArray:
    """Return both ends of `codes`, and the codes on both sides of each step of `encode`."""
    points = np.array([codes[0], codes[-1]])
    while (needs_bisection := (np.diff(encode(points)) != 0) & (np.diff(points) > 1)).any():
        points = np.union1d(points, (points[:-1] + points[1:])[needs_bisection] // 2)
    return points
