"""The user's constraints on a design."""

import math
from dataclasses import asdict, dataclass

from pdelta.constraints import Board, Resources
from pdelta.constraints.devices import RESOURCE_LABELS


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The user's constraints on a design. The defaults select the fastest design that fits."""

    rate: float | None = None
    """Incoming labelled samples per second; the smallest design that reaches it is chosen."""
    luts: int | None = None
    dsps: int | None = None
    brams: int | None = None
    sprams: int | None = None
    leave: float = 0.0
    """The fraction of each of the chip's resources to leave unused."""
    clock_mhz: float | None = None

    def __post_init__(self) -> None:
        for name in ("rate", "clock_mhz"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise ValueError(f"{name} must be a positive number, not {value}")
        for name in RESOURCE_LABELS:
            if (count := getattr(self, name)) is not None and count < 0:
                raise ValueError(f"{name} must be at least 0, not {count}")
        if not 0 <= self.leave < 1:
            raise ValueError(f"leave must be at least 0 and less than 1, not {self.leave}")

    def compute_budget(self, board: Board) -> Resources:
        counts = {}
        for name, capacity in asdict(board.chip.capacity).items():
            available, limit = int(capacity * (1 - self.leave)), getattr(self, name)
            counts[name] = available if limit is None else min(available, limit)
        return Resources(**counts)
