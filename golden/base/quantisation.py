"""Conversion of real values to input and target codes."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pdelta.golden.base.parameters import LearnerParameters


def quantise_inputs(parameters: LearnerParameters, values: ArrayLike) -> NDArray:
    """Return input codes. Values outside [−1, 1) saturate."""
    scale = 1 << parameters.input_fraction
    return np.minimum(_quantise(values, scale), scale - 1).astype(np.int16)


def quantise_targets(parameters: LearnerParameters, values: ArrayLike) -> NDArray:
    """Return regression target codes. Values outside [−1, 1] saturate."""
    return _quantise(values, parameters.full_target).astype(np.int32)


def _quantise(values: ArrayLike, scale: int) -> NDArray:
    codes = np.rint(np.asarray(values, float).clip(-1, 1) * scale)
    if np.isnan(codes).any():
        raise ValueError("values must not be NaN: impute or drop the missing values first")
    return codes
