"""Index grids, which map logical items to parallel hardware units. The index −1 is padding."""

import numpy as np
from numpy.typing import NDArray


def build_index_grid(count: int, column_count: int) -> NDArray:
    """Return the indices 0 … `count` − 1 in rows of `column_count`."""
    padded = np.append(np.arange(count), np.full(-count % column_count, -1))
    return padded.reshape(-1, column_count)


def build_weight_grid(row_grid: NDArray, column_grid: NDArray, column_count: int) -> NDArray:
    """Return the index into a flattened weight matrix of each [slot, unit, lane].

    `row_grid` gives the matrix row of each [group, unit], and `column_grid` the column of each
    [chunk, lane]. Slots count through the chunks of one group after another.
    """
    rows, columns = row_grid[:, None, :, None], column_grid[None, :, None, :]
    indices = np.where((rows < 0) | (columns < 0), -1, rows * column_count + columns)
    return indices.reshape(-1, *indices.shape[2:])


def scatter(values: NDArray, grid: NDArray) -> NDArray:
    """Arrange the first axis of `values` as `grid`, with zeros in the padding."""
    return np.concatenate([values, np.zeros_like(values[:1])]).astype(np.int64)[grid]


def gather(values: NDArray, grid: NDArray) -> NDArray:
    """The inverse of `scatter`."""
    return values[grid >= 0][np.argsort(grid[grid >= 0])]


def check_index(name: str, index: int | NDArray, count: int) -> None:
    """Raise a ValueError unless `index`, or each of its elements, is in `range(count)`."""
    if np.any((index < 0) | (index >= count)):
        raise ValueError(f"{name} must be from 0 to {count - 1}, not {index}")
