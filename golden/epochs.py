"""The row order of training and of the sample memory, and the checksum of the self-test.

An epoch's order is a keyed permutation of the indices 0 … rows − 1. The chip therefore needs no
permutation table, and the number of samples drawn is all the state needed to resume. Each round
scrambles the indices below the largest power of two under `rows`, and then maps even and odd
indices to opposite ends of the range.
"""

import numpy as np
from numpy.typing import NDArray

from pdelta.golden.base.jit import njit

KEY_BITS = 32
KEY_STEP = 0x9E3779B9
"""Added to the key after each epoch."""
KEY_ROTATIONS = (22, 15, 8, 1)
"""Per round: the key bit that selects the end for even indices. The higher bits scramble."""
POLYNOMIAL = 0xEDB88320
"""The CRC-32 polynomial, bit-reversed."""
_KEY_MASK = (1 << KEY_BITS) - 1


def compute_epoch_key(seed: int, epoch: int) -> int:
    return ((seed + 1) * 0xBF58476D1CE4E5B9 >> KEY_BITS) + epoch * KEY_STEP & _KEY_MASK


def compute_order(seed: int, rows: int, drawn: int, count: int) -> NDArray:
    """Return the row indices of the `count` samples after the first `drawn`."""
    if not 1 <= rows < 1 << KEY_BITS:
        raise ValueError(f"an epoch must have from 1 to {_KEY_MASK:,} rows, not {rows:,}")
    epoch, index = divmod(drawn, rows)
    mask = (1 << (rows - 1).bit_length()) - 1 >> 1
    return _permute_indices(compute_epoch_key(seed, epoch), index, rows, mask, count)


@njit(cache=True, nogil=True)
def _permute_indices(key: int, index: int, rows: int, mask: int, count: int) -> NDArray:
    result = np.empty(count, np.int64)
    for sample in range(count):
        row = index
        for rotation in KEY_ROTATIONS:
            rotated_key = key >> rotation | key << KEY_BITS - rotation
            scrambled = ((row ^ rotated_key >> 1) & mask) * 5 & mask
            row = scrambled ^ scrambled >> 3 if row <= mask else row
            row = rows - 1 - (row >> 1) if (row ^ rotated_key) & 1 else row >> 1
        result[sample], index = row, index + 1
        if index == rows:
            index, key = 0, key + KEY_STEP & _KEY_MASK
    return result


def compute_signature(words: NDArray, start: int = 0) -> int:
    """Return the MISR signature of 32-bit `words`: per word, one LFSR shift and an XOR."""
    for word in words.tolist():
        start = start >> 1 ^ (POLYNOMIAL if start & 1 else 0) ^ word
    return start
