"""The parameters that all learners share: inputs, task, schedule and word widths."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from pdelta.golden.base.tasks import Classification, Regression, Task
from pdelta.golden.base.validation import require_integer, require_real
from pdelta.golden.frontend.parameters import SIGNAL_RANGES, FrontEnd, SignalParameters
from pdelta.golden.replay.parameters import DEPTH_RANGE, MAX_GROUP_ROWS, MAX_REPLAY, ReplayLayout

MAX_DOT_BITS = 32
MAX_WEIGHTS = 1 << 22
MAX_FEATURES = 4095


@dataclass(frozen=True, kw_only=True)
class LearnerParameters(ABC):
    """Everything that determines a learner's results. Folding affects only speed, and is separate.

    Inputs are fixed-point numbers in [−1, 1). A constant input of −1 follows the features,
    so the last weight of each core or neuron is its threshold.
    """

    features: int
    """Inputs per sample, without the constant one. With taps, each tap of each channel is one."""
    classes: int = 2
    """Number of classes, or 0 for regression."""
    tolerance: float = 0.0
    """ε: an output within this distance of its target counts as correct."""
    learning_rate: float = 2.0**-5
    """The initial η, a power of two."""
    rate_floor: float = 2.0**-11
    """The lifelong η: it halves until it reaches this power of two, and then stays constant."""
    offline_halvings: int = 0
    """Training in epochs halves η this many more times, and then restores `rate_floor`."""
    stage_samples: int = 8192
    """Training samples between two halvings of η."""
    input_bits: int = 8
    weight_bits: int = 16
    product_bits: int = 12
    """The top bits of a weight that are multiplied."""
    counter_bits: int = 32
    """Width of the counters of samples, errors and saturations, which saturate."""
    taps: int = 1
    """The number of consecutive steps of a signal that form one sample."""
    horizon: int = 0
    """A row's target is forecast from taps that end this many steps before it."""
    decision_delay: int = 0
    """A row's prediction is delayed by this many steps."""
    decision_directed: bool = False
    """Whether a sample may use the learner's own prediction as its target."""
    replay: int = 0
    """Stored samples that are learned after each labelled one. With 0 there is no buffer."""
    replay_depth: int = 256
    """Recent samples in the replay buffer, a power of two."""
    class_memory: int = 32
    """Rows that the replay buffer keeps per class or range of the target: 0 or a power of two."""

    INTEGER_RANGES: ClassVar[dict[str, tuple[int, int]]] = {
        "features": (1, MAX_FEATURES),
        "classes": (0, 256),
        "stage_samples": (1, 2**31 - 1),
        "offline_halvings": (0, 19),
        "input_bits": (2, 16),
        "weight_bits": (10, 24),
        "product_bits": (4, 16),
        "counter_bits": (4, 32),
        "replay": (0, MAX_REPLAY),
        "replay_depth": DEPTH_RANGE,
        "class_memory": (0, MAX_GROUP_ROWS),
    } | SIGNAL_RANGES
    REAL_RANGES: ClassVar[dict[str, tuple[float, float]]] = {
        "tolerance": (0.0, 1.0),
        "learning_rate": (2.0**-20, 0.5),
        "rate_floor": (2.0**-20, 0.5),
    }

    def __post_init__(self) -> None:
        for name, (low, high) in self.INTEGER_RANGES.items():
            object.__setattr__(self, name, require_integer(name, getattr(self, name), low, high))
        for name, limits in self.REAL_RANGES.items():
            object.__setattr__(self, name, require_real(name, getattr(self, name), *limits))
        if self.classes == 1:
            raise ValueError("classes must be at least 2, or 0 for regression, not 1")
        for name in ("learning_rate", "rate_floor"):
            if math.frexp(getattr(self, name))[0] != 0.5:
                raise ValueError(
                    f"{name} must be a power of two, such as 0.03125, not {getattr(self, name)}"
                )
        for name in ("replay_depth", "class_memory"):
            if getattr(self, name).bit_count() > 1:
                raise ValueError(f"{name} must be a power of two, not {getattr(self, name)}")
        self._check_not_greater(("rate_floor", "learning_rate"), ("product_bits", "weight_bits"))
        if self.rate_floor / 2**self.offline_halvings < self.REAL_RANGES["rate_floor"][0]:
            raise ValueError(
                f"offline_halvings ({self.offline_halvings}) must not take rate_floor "
                f"({self.rate_floor}) below 2^-20"
            )
        self._check_front_end()
        self._check_decision_directed()

    def _check_not_greater(self, *pairs: tuple[str, str]) -> None:
        for low, high in pairs:
            if getattr(self, low) > getattr(self, high):
                raise ValueError(
                    f"{low} ({getattr(self, low)}) must not exceed {high} ({getattr(self, high)})"
                )

    def _check_front_end(self) -> None:
        if self.features % self.taps:
            raise ValueError(f"features ({self.features}) must be a multiple of taps ({self.taps})")
        _ = self.front_end  # It validates itself.

    def _check_decision_directed(self) -> None:
        if self.decision_directed not in (False, True):
            raise ValueError(
                f"decision_directed must be true or false, not {self.decision_directed!r}"
            )
        object.__setattr__(self, "decision_directed", bool(self.decision_directed))
        if self.decision_directed and isinstance(self.task, Regression):
            raise ValueError("only a classifier can be decision-directed")

    def _check_size(self, inputs: int, dot_bits: int) -> None:
        if dot_bits > MAX_DOT_BITS:
            raise ValueError(
                f"a dot product of {inputs} inputs would need {dot_bits} bits, and the "
                f"limit is {MAX_DOT_BITS}: lower input_bits or product_bits"
            )
        if self.weights > MAX_WEIGHTS:
            raise ValueError(f"{self.weights:,} weights exceed the limit of {MAX_WEIGHTS:,}")

    # Defined by each kind of learner

    @property
    @abstractmethod
    def weights(self) -> int:
        """The total number of weights."""

    @property
    @abstractmethod
    def weight_shape(self) -> tuple[int, ...]:
        """The shape of `state.weights`."""

    @property
    @abstractmethod
    def weight_fraction(self) -> int:
        """The number of fraction bits in a weight code."""

    @property
    @abstractmethod
    def max_delay(self) -> int:
        """The number of training samples after which an update has been fully applied."""

    @property
    @abstractmethod
    def full_target(self) -> int:
        """The code of a regression target of +1."""

    @property
    @abstractmethod
    def full_prediction(self) -> int:
        """The code of a regression prediction of +1."""

    @property
    @abstractmethod
    def full_vote(self) -> int:
        """The largest magnitude of a vote."""

    @property
    @abstractmethod
    def max_prediction(self) -> int:
        """The largest magnitude of a regression prediction."""

    # Derived values

    @property
    def inputs(self) -> int:
        """d: the features and the constant input."""
        return self.features + 1

    @property
    def outputs(self) -> int:
        """The number of committees or output neurons: one for regression or for two classes."""
        return self.task.output_count

    @property
    def channels(self) -> int:
        """The number of values that the chip receives per sample, or per step of a signal."""
        return self.features // self.taps

    @cached_property
    def front_end(self) -> FrontEnd:
        signal = SignalParameters(**{name: getattr(self, name) for name in SIGNAL_RANGES})
        return signal.create_front_end(self.channels)

    @property
    def own_decision(self) -> int:
        """The target code that makes a decision-directed learner train on its own prediction."""
        return self.classes

    @cached_property
    def task(self) -> Task:
        if self.classes:
            return Classification(self.classes, self.decision_directed)
        return Regression(self.full_target, self.full_prediction, self.max_prediction)

    @cached_property
    def replay_layout(self) -> ReplayLayout | None:
        if not self.replay:
            return None
        task = self.task
        groups = task.group_count, -task.targets.start, task.group_shift
        return ReplayLayout(self.replay_depth, self.class_memory, *groups)

    @property
    def input_fraction(self) -> int:
        return self.input_bits - 1

    @property
    def constant_input(self) -> int:
        return -1 << self.input_fraction

    @property
    def input_codes(self) -> range:
        return range(self.constant_input, -self.constant_input)

    @property
    def tolerance_code(self) -> int:
        """The tolerance in units of a regression target."""
        return math.floor(round(self.tolerance * self.full_target, 9))

    @property
    def floor_halvings(self) -> int:
        return int(math.log2(self.learning_rate / self.rate_floor))

    @property
    def stage_count(self) -> int:
        """The number of learning rates in the offline schedule."""
        return self.floor_halvings + self.offline_halvings + 1

    @property
    def halvings_bits(self) -> int:
        """Width of the rate setting, which offers at least eight rates at run time."""
        return max(3, (self.stage_count - 1).bit_length())

    @property
    def schedule_samples(self) -> int:
        """The length of the offline schedule, including one stage at its lowest rate."""
        return self.stage_count * self.stage_samples
