"""The parameter objects of the front ends."""

from dataclasses import dataclass
from typing import ClassVar

from pdelta.golden.base.validation import require_integer

MAX_CHANNELS = 256
"""The limit for a sequential front end, which receives all channels of a step in one transfer."""
SIGNAL_RANGES = {"taps": (1, 1024), "horizon": (0, 1024), "decision_delay": (0, 1023)}


@dataclass(frozen=True)
class FrontEnd:
    """The identity front end, for which each step is one sample, and the base class of the others.

    A step is what a chip receives: one value per channel, a target and flags.
    """

    is_sequential: ClassVar[bool] = False
    """Whether a sample depends on earlier steps. If so, row order and recordings matter, and a
    step is one transfer, with a `first` flag that starts a recording.
    """

    channels: int

    def __post_init__(self) -> None:
        if self.is_sequential and self.channels > MAX_CHANNELS:
            raise ValueError(f"a signal has at most {MAX_CHANNELS} channels, not {self.channels}")

    @property
    def features(self) -> int:
        """Learner inputs per sample, without the constant input."""
        return self.channels

    @property
    def flag_bits(self) -> int:
        """The number of flags per step, other than `learn`."""
        return int(self.is_sequential)

    @property
    def samples_per_step(self) -> int:
        return 1

    @property
    def history_steps(self) -> int:
        """The number of earlier steps on which the samples of a step depend."""
        return 0


@dataclass(frozen=True)
class Taps(FrontEnd):
    """A delay line. The fields are those of the same name in `LearnerParameters`."""

    is_sequential = True

    taps: int
    horizon: int
    decision_delay: int

    @property
    def features(self) -> int:
        return self.channels * self.taps

    @property
    def samples_per_step(self) -> int:
        """A forecaster trains on one sample and forecasts from another."""
        return 2 if self.horizon else 1

    @property
    def history_steps(self) -> int:
        return self.taps + self.horizon - 1


@dataclass(frozen=True, kw_only=True)
class SignalParameters:
    """The validated fields of `LearnerParameters` that select a front end.

    They do not depend on the data, so they can be checked before the channel count is known.
    """

    taps: int = 1
    horizon: int = 0
    decision_delay: int = 0

    def __post_init__(self) -> None:
        for name, (low, high) in SIGNAL_RANGES.items():
            object.__setattr__(self, name, require_integer(name, getattr(self, name), low, high))
        if self.horizon and self.decision_delay:
            raise ValueError(
                f"set horizon ({self.horizon}) or decision_delay ({self.decision_delay}), not both"
            )
        if self.decision_delay >= self.taps:
            raise ValueError(
                f"decision_delay ({self.decision_delay}) must be less than taps ({self.taps})"
            )

    def create_front_end(self, channels: int = 1) -> FrontEnd:
        if self.taps == 1 and not self.horizon:
            return FrontEnd(channels)
        return Taps(channels, self.taps, self.horizon, self.decision_delay)
