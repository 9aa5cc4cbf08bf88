"""The sizes and latencies that every learner's circuit declares to the logic around it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from pdelta.golden.base.integers import ceil_div
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.hdl.base.bus_map import BusMap


def list_unit_counts(item_count: int) -> list[int]:
    """Return, for each number of iterations, the fewest parallel units that cover `item_count`."""
    return sorted({ceil_div(item_count, count) for count in range(1, item_count + 1)})


@dataclass(frozen=True, kw_only=True)
class LearnerFolding(ABC):
    """The parallelism of a learner's circuit. It changes speed and area, never a result."""

    lanes: int = 1
    """Inputs per clock."""
    dsps: int | None = None
    """The number of multipliers in DSP blocks; the others are built from LUTs. None means all."""
    lut_ram: bool = True
    """Whether the device can implement shallow memories in LUTs; if not, they are flip-flops."""
    block_depth: int = 65
    """Memories of at least this depth are implemented in block RAM."""
    replay_spram: bool = False
    """Whether the replay buffer's inputs are in an iCE40's SPRAM, which powers up undefined."""

    @property
    def pipelined(self) -> bool:
        return True

    @classmethod
    @abstractmethod
    def create_narrow(cls, parameters: LearnerParameters, lanes: int) -> Self:
        """Return the folding with the fewest units that processes about `lanes` weights at once."""

    @classmethod
    @abstractmethod
    def from_register(cls, word: int, pipelined: bool) -> Self:
        """Decode a FOLDING register. Fields that it omits get the values of longest latency."""


@dataclass(frozen=True)
class LearnerPlan(ABC):
    """The sizes and latencies that follow from a learner's parameters and its folding.

    A *beat* is one transfer of a stream, and a *pass* is one traversal of the weights.
    """

    parameters: LearnerParameters
    folding: LearnerFolding

    def __post_init__(self) -> None:
        if (dsps := self.folding.dsps) is not None and dsps < 0:
            raise ValueError(f"the folding's dsps must be at least 0, not {dsps}")

    def __getstate__(self) -> dict[str, LearnerParameters | LearnerFolding]:
        """Exclude cached properties from the pickle."""
        return {"parameters": self.parameters, "folding": self.folding}

    @cached_property
    def features_per_beat(self) -> int:
        """Features that the datapath accepts at once."""
        return min(self.folding.lanes, self.parameters.features)

    @cached_property
    def feature_beat_count(self) -> int:
        """Beats per sample between the front end and the datapath."""
        return ceil_div(self.parameters.features, self.features_per_beat)

    @cached_property
    def inputs_per_beat(self) -> int:
        """Values per beat at the `samples` port. A sequential front end takes all channels."""
        front_end = self.parameters.front_end
        return front_end.channels if front_end.is_sequential else self.features_per_beat

    @cached_property
    def beats(self) -> int:
        """Beats per sample at the `samples` port."""
        return ceil_div(self.parameters.channels, self.inputs_per_beat)

    @cached_property
    def passes_per_step(self) -> int:
        return self.parameters.front_end.samples_per_step

    @cached_property
    def target_bits(self) -> int:
        return self.parameters.task.target_bits

    @cached_property
    def block_ram_latency(self) -> int:
        """Devices with LUT RAM run fast enough that a block RAM needs an output register."""
        return 2 if self.folding.lut_ram else 1

    @cached_property
    def dsps(self) -> int:
        """The number of multipliers in DSP blocks."""
        requested = self.folding.dsps
        return self.multiplier_count if requested is None else min(requested, self.multiplier_count)

    @cached_property
    def writes_by_adding(self) -> bool:
        """Whether the bus writes a weight by adding the difference from its current value."""
        return False

    @cached_property
    def max_outstanding(self) -> int:
        """No pass starts if this many predictions were outstanding one clock earlier.

        That sustains the full throughput if predictions are accepted without delay.
        """
        return ceil_div(self.latency + 2, self.pass_clocks) - (self.pass_clocks == 1)

    @cached_property
    def replay_store_clocks(self) -> int:
        """The time in which the replay buffer compares and copies one beat."""
        return self.block_ram_latency + 5

    @cached_property
    def replay_decision_clocks(self) -> int:
        """From a labelled sample's last beat until the buffer has decided whether to learn it."""
        return self.feature_beat_count * self.replay_store_clocks + 2

    @cached_property
    def replay_clocks(self) -> int:
        """From a labelled sample's last beat to the first beat of its replay."""
        return (
            self.replay_decision_clocks + 4 * self.feature_beat_count + self.block_ram_latency + 3
        )

    @cached_property
    def training_passes(self) -> int:
        """The training samples that one labelled sample causes: itself, and its replay."""
        return 1 + self.parameters.replay

    @cached_property
    def cycles_per_labelled_sample(self) -> float:
        """The average interval between labelled samples, including their replay."""
        if not self.parameters.replay:
            return self.cycles_per_sample
        pass_cycles = self.cycles_per_sample / self.passes_per_step
        first_start = max(self.replay_clocks + self.feature_beat_count - 1, pass_cycles)
        return first_start + self.parameters.replay * pass_cycles + self.cycles_per_sample

    @abstractmethod
    def __str__(self) -> str:
        """Describe the folding for the user."""

    @property
    @abstractmethod
    def memory_map(self) -> BusMap: ...

    @property
    @abstractmethod
    def multiplier_count(self) -> int: ...

    @property
    @abstractmethod
    def weight_lane_count(self) -> int:
        """Weights that are processed at once."""

    @property
    @abstractmethod
    def pass_clocks(self) -> int:
        """The minimum interval between the starts of two passes."""

    @property
    @abstractmethod
    def update_clocks(self) -> int:
        """The maximum time for which a pass waits for earlier passes."""

    @property
    @abstractmethod
    def settle_clocks(self) -> int:
        """The time for which a bus access waits once the learner is no longer busy."""

    @property
    @abstractmethod
    def latency(self) -> int:
        """Clocks from a sample's last beat until its prediction is valid, if the FIFO is empty."""

    @property
    @abstractmethod
    def cycles_per_sample(self) -> float:
        """The average interval between samples when neither stream stalls."""
