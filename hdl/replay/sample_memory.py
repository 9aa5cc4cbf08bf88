"""The parameters and the registers of the optional sample memory."""

from dataclasses import dataclass
from enum import IntEnum

from amaranth.lib import data
from numpy.typing import NDArray

from pdelta.golden.base.parameters import LearnerParameters
from pdelta.support.messages import Message, Option

MAX_ROWS = 1 << 20
MAX_RUN_SAMPLES = 1 << 24
"""The maximum number of samples in one run."""


class MemoryRegister(IntEnum):
    """Mapped above the learner's addresses. They may be written only between runs."""

    STATUS = 0
    CLOCKS = 1
    """The duration of the last run, from its start to its last prediction."""
    RECORD = 2
    """While 1, the host's samples are also stored. A 0 resets the write address to row 0."""
    LAST_ROW = 3
    KEY = 4
    """The key of the current epoch's permutation."""
    POSITION = 5
    """The next sample's position in the current epoch."""
    RUN = 6
    """A write starts a run of that many training samples, plus one."""


MEMORY_STATUS = data.StructLayout({"busy": 1, "passed": 1, "failed": 1, "capacity": 21})


def require_unordered_rows(parameters: LearnerParameters) -> None:
    """Raise `ValueError` if the front end depends on the order of the rows."""
    if parameters.front_end.is_sequential:
        raise ValueError(
            Message(
                t"a sample memory shuffles its rows, and a model with taps needs them in order: "
                t"stream the signal with run {Option('learn', True)}"
            )
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class SelfTest:
    """The memory's initial rows, and the run over them that starts at power-up."""

    inputs: NDArray
    targets: NDArray
    key: int
    position: int
    samples: int
    signature: int
    """The checksum of the golden model's predictions and votes in that run."""

    def __post_init__(self) -> None:
        if not 1 <= self.samples <= MAX_RUN_SAMPLES:
            raise ValueError(
                f"a self-test takes 1 to {MAX_RUN_SAMPLES:,} samples, not {self.samples:,}"
            )


@dataclass(frozen=True)
class SampleMemory:
    """A memory with a capacity of `rows` training samples."""

    rows: int
    self_test: SelfTest | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.rows <= MAX_ROWS:
            raise ValueError(f"a sample memory has 1 to {MAX_ROWS:,} rows, not {self.rows:,}")
        if self.self_test and len(self.self_test.targets) > self.rows:
            raise ValueError(
                f"the self-test has {len(self.self_test.targets):,} rows, and the sample memory "
                f"only {self.rows:,}"
            )
