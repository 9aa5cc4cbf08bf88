"""The operations that a testbench applies, in order, to both a circuit and its golden model."""

from dataclasses import dataclass

from numpy.typing import NDArray

from pdelta.golden.base.state import LearnerState
from pdelta.hdl.base.bus_map import Register


@dataclass(frozen=True)
class Samples:
    """Stream one step per row of `inputs`. Only a sequential front end uses `first`."""

    inputs: NDArray
    targets: NDArray
    learn: NDArray | bool = True
    first: NDArray | bool = False


@dataclass(frozen=True)
class SetRegister:
    """Write a setting or a counter."""

    register: Register
    value: int


@dataclass(frozen=True)
class SetWeight:
    """Write the weight at `index` of the flattened weights."""

    index: int
    value: int


@dataclass(frozen=True)
class Flush:
    """Apply all pending updates."""


@dataclass(frozen=True)
class CheckState:
    """Read a checkpoint over the bus, and compare it with the golden model's state."""


@dataclass(frozen=True)
class Restore:
    """Write a checkpoint over the bus."""

    state: LearnerState


type BusOperation = SetRegister | SetWeight | Flush | CheckState | Restore
type Operation = Samples | BusOperation


@dataclass(frozen=True, kw_only=True)
class Traffic:
    """The per-clock probabilities of an idle source, of a stalled sink, and of a reset."""

    idle: float = 0.0
    stall: float = 0.0
    reset: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        for name, maximum in (("idle", 0.99), ("stall", 0.99), ("reset", 0.01)):
            if not 0 <= (value := getattr(self, name)) <= maximum:
                raise ValueError(f"{name} must be from 0 to {maximum}, not {value}")
