"""The order in which training presents rows, which is that of the chip's sample memory."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pdelta.golden.epochs import compute_order


@dataclass
class Shuffle:
    """An infinite sequence of epochs, each a permutation keyed by the seed and the epoch index."""

    seed: int = 0
    drawn: int = 0
    """The number of rows presented so far."""
    balance: float = 0.0
    """An epoch oversamples a rare class up to about this fraction of the largest class."""

    def __post_init__(self) -> None:
        self.validate()

    def validate(self) -> None:
        for name, value in (("seed", self.seed), ("drawn", self.drawn)):
            if type(value) is not int or not 0 <= value < 2**63:
                raise ValueError(f"{name} must be an integer from 0 to 2⁶³ − 1, not {value!r}")
        if not 0 <= self.balance <= 1:
            raise ValueError(f"balance must be a number from 0 to 1, not {self.balance!r}")

    def list_epoch_rows(self, targets: NDArray) -> NDArray:
        """Return the row indices of one epoch, in order. A `balance` requires class indices."""
        if not self.balance:
            return np.arange(len(targets))
        counts = np.bincount(targets)
        repeats = np.rint(self.balance * counts.max() / counts.clip(1)).clip(1).astype(int)
        return np.repeat(np.arange(len(targets)), repeats[targets])

    def draw(self, epoch_length: int, count: int) -> NDArray:
        """Return the next `count` indices into an epoch of `epoch_length` rows."""
        indices = compute_order(self.seed, epoch_length, self.drawn, count)
        self.drawn += count
        return indices

    def draw_rows(self, targets: NDArray, count: int) -> NDArray:
        """Return the next `count` indices into `targets`, with rare classes oversampled."""
        rows = self.list_epoch_rows(targets)
        return rows[self.draw(len(rows), count)]
