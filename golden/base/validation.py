"""Argument checks whose messages name the parameter, the constraint and the value."""

from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike, NDArray


def require_integer(name: str, value: int, low: int, high: int) -> int:
    """Return `value` as a built-in `int`, or raise `ValueError` if it is not in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= value <= high:
        raise ValueError(f"{name} must be an integer from {low} to {high}, not {value!r}")
    return int(value)


def require_real(name: str, value: float, low: float, high: float) -> float:
    """Return `value` as a built-in `float`, or raise `ValueError` if it is not in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= value <= high:
        raise ValueError(f"{name} must be a number from {low} to {high}, not {value!r}")
    return float(value)


def require_finite_matrix(name: str, values: ArrayLike, column_count: int) -> NDArray:
    """Return `values` as a float matrix with `column_count` columns."""
    matrix = np.asarray(values, dtype=float)
    check_column_count(name, matrix, column_count)
    check_finite(name, matrix)
    return matrix


def check_column_count(name: str, matrix: NDArray, column_count: int) -> None:
    if matrix.ndim != 2 or matrix.shape[1] != column_count:
        raise ValueError(f"{name} must have {column_count} columns, not the shape {matrix.shape}")


def check_shape(name: str, array: NDArray, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} must have the shape {shape}, not {array.shape}")


def check_finite(name: str, array: NDArray) -> None:
    if not (is_finite := np.isfinite(array)).all():
        raise ValueError(f"{name} must be finite numbers, not {array[~is_finite][0]}")


def check_codes(name: str, codes: NDArray, allowed: range) -> None:
    """Raise `ValueError` unless `codes` is an integer array with all values in `allowed`."""
    low, high = allowed.start, allowed.stop - 1
    if codes.dtype.kind not in "iu":
        found = f"{codes.dtype} values"
    elif codes.size and (codes.min() < low or codes.max() > high):
        found = str(codes.min() if codes.min() < low else codes.max())
    else:
        return
    raise ValueError(f"{name} must be integers from {low} to {high}, not {found}")


def check_order(order: NDArray, row_count: int) -> None:
    """Raise `ValueError` unless `order` is a vector of row indices."""
    if order.ndim != 1:
        raise ValueError(f"order must be a vector of row indices, not the shape {order.shape}")
    check_codes("order", order, range(row_count))
