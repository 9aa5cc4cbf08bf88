"""Aligned, zero-padded matrices for the SIMD kernels."""

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pdelta.golden.base.integers import ceil_div
from pdelta.golden.base.simd import PAIRS

_CACHE_LINE_BYTES = 64


def round_up_to_pairs(count: int) -> int:
    """Round `count` up to a multiple of `PAIRS`."""
    return ceil_div(count, PAIRS) * PAIRS


def allocate_aligned(row_count: int, column_count: int, dtype: DTypeLike) -> NDArray:
    """Return a zero matrix that starts on a cache line, so that no vector load spans two lines."""
    buffer = np.zeros(row_count * column_count + _CACHE_LINE_BYTES, dtype)
    offset = -buffer.ctypes.data % _CACHE_LINE_BYTES
    return np.ndarray((row_count, column_count), dtype, buffer, offset)


def copy_padded(values: NDArray, row_count: int, column_count: int, dtype: DTypeLike) -> NDArray:
    """Return an aligned copy of the matrix `values`, padded with zeros to the given shape."""
    matrix = allocate_aligned(row_count, column_count, dtype)
    matrix[: len(values), : values.shape[1]] = values
    return matrix
