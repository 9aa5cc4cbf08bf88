"""The parameters of a parallel perceptron, and the number formats derived from them."""

import math
from dataclasses import dataclass
from typing import ClassVar, TypedDict

from pdelta.golden import rules
from pdelta.golden.base.integers import ceil_div, ceil_log2
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.base.tasks import Classification

RULES = ("window", "pdelta", "custom")

TARGET_FRACTION = 4
"""Regression targets and the tolerance are in units of 2⁻⁴ of one core's vote."""
SCALE_SHIFTS = range(2, 10)
"""The renormaliser scales weights by 1 ± 2⁻ᵏ, with k from this range."""


@dataclass(frozen=True, kw_only=True)
class Parameters(LearnerParameters):
    """A committee of perceptrons for each output. Weights lie in [−2, 2)."""

    cores: int = 3
    """Perceptrons per committee, n."""
    rule: str = "window"
    """"window", "pdelta" (the paper's Figure 1) or "custom" (the table in `steps`)."""
    steps: rules.StepTable | None = None
    """A custom rule's step table; see `pdelta.golden.rules`."""
    margin: float = 0.25
    """γ of the paper's rule, κ of the window rule."""
    margin_step: float = 1.0
    """μ: the step with which the paper's rule clears the margin."""
    resolution: int = 1
    """ρ: the vote at which the squashing function reaches ±1."""
    delay: int = 16
    """D: a sample's update is applied after the forward pass of the D-th later training sample."""
    sweep_weights: int = 1
    """R: weights per core that the renormaliser scales with each training sample."""
    recovery: int = 0
    """The training samples between two recovery updates, a power of two; 0 disables them.

    Such an update also moves the cores that oppose the broadcast from outside their margin. It is
    the one that is applied while `stage_position` is a multiple of this.
    """

    INTEGER_RANGES: ClassVar = LearnerParameters.INTEGER_RANGES | {
        "cores": (1, 1023),
        "resolution": (1, 1023),
        "delay": (1, 256),
        "sweep_weights": (1, 16),
        "recovery": (0, 1 << 16),
    }
    REAL_RANGES: ClassVar = LearnerParameters.REAL_RANGES | {
        "margin": (0.0, 3.0),
        "margin_step": (0.0, rules.MAX_STEP),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rule not in RULES:
            raise ValueError(f"rule must be one of {', '.join(RULES)}, not {self.rule!r}")
        if (self.rule == "custom") != (self.steps is not None):
            raise ValueError(
                f"steps must be set if and only if rule is 'custom'; rule is {self.rule!r}"
            )
        table = rules.validate_step_table(self.step_table)
        if self.steps is not None:
            object.__setattr__(self, "steps", table)
        if self.decision_directed and self.rule == "window":
            raise ValueError(
                "decision_directed is unstable under the window rule: "
                "use the rule pdelta, or layers"
            )
        if self.recovery.bit_count() > 1:
            raise ValueError(f"recovery must be 0 or a power of two, not {self.recovery}")
        self._check_not_greater(("resolution", "cores"), ("sweep_weights", "inputs"))
        self._check_size(self.inputs, self.dot_bits)

    @property
    def committees(self) -> int:
        return self.outputs

    @property
    def total_cores(self) -> int:
        return self.committees * self.cores

    @property
    def weights(self) -> int:
        return self.total_cores * self.inputs

    @property
    def weight_shape(self) -> tuple[int, ...]:
        return self.total_cores, self.inputs

    @property
    def max_delay(self) -> int:
        return self.delay

    @property
    def step_table(self) -> rules.StepTable:
        if self.steps is not None:
            return self.steps
        if self.rule == "pdelta":
            return rules.build_pdelta_table(self.margin_step)
        return rules.build_window_table()

    @property
    def recovery_table(self) -> rules.StepTable:
        return rules.build_recovery_table(self.step_table)

    @property
    def threshold_output(self) -> bool:
        """Whether the squashing function is the paper's threshold, under which a tie gives +1."""
        return isinstance(self.task, Classification) and self.resolution == 1

    @property
    def weight_fraction(self) -> int:
        return self.weight_bits - 2

    @property
    def dot_fraction(self) -> int:
        return self.input_fraction + self.product_bits - 2

    @property
    def dot_bits(self) -> int:
        return self.input_bits + self.product_bits + ceil_log2(self.inputs)

    @property
    def full_target(self) -> int:
        return self.resolution << TARGET_FRACTION

    @property
    def full_prediction(self) -> int:
        """A regression's prediction is ρ times the squashed vote."""
        return self.resolution

    @property
    def full_vote(self) -> int:
        return self.cores

    @property
    def max_prediction(self) -> int:
        return self.resolution

    @property
    def margin_code(self) -> int:
        """The margin in units of the dot product."""
        return math.ceil(self.margin * 2**self.dot_fraction)

    @property
    def step_exponent(self) -> int:
        """At the initial η, a weight delta is step code × input code × 2 to this power."""
        rate_exponent = int(math.log2(self.learning_rate))
        return rate_exponent + self.weight_fraction - self.input_fraction - rules.STEP_FRACTION

    @property
    def sweep_samples(self) -> int:
        """The number of training samples in which the renormaliser visits every weight once."""
        return ceil_div(self.inputs, self.sweep_weights)

    @property
    def sweep_period(self) -> int:
        """A sweep, plus D idle samples during which its last correction is applied."""
        return self.sweep_samples + self.delay

    @property
    def square_fraction(self) -> int:
        """The fraction bits of a weight that are squared. More inputs imply smaller weights."""
        return 7 if self.inputs <= 512 else 8


class ParameterOverrides(TypedDict, total=False):
    """The fields of `Parameters` that a caller may set on a perceptron whose weights are given."""

    rule: str
    steps: rules.StepTable | None
    margin: float
    margin_step: float
    resolution: int
    tolerance: float
    learning_rate: float
    rate_floor: float
    stage_samples: int
    delay: int
    sweep_weights: int
    recovery: int
    input_bits: int
    weight_bits: int
    product_bits: int
    counter_bits: int
    taps: int
    horizon: int
    decision_delay: int
    decision_directed: bool
