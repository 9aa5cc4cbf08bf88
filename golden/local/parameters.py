"""The parameters of a multi-layer learner, with its number formats and lookup tables."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from numbers import Integral
from typing import ClassVar

from pdelta.golden.base.integers import ceil_log2
from pdelta.golden.base.parameters import MAX_DOT_BITS, LearnerParameters

LOCAL_RULES = ("linear", "half")
MAX_LAYERS = 8
MAX_NEURONS = 1024
MAX_DELAY = 256
WEIGHT_INTEGER_BITS = 3
"""Weights lie in [−4, 4)."""
SLOPE_FRACTION = 6
MULTIPLIER_BITS = 16
"""No operand is wider than an iCE40's multiplier."""
OUTPUT_DELAY, DELAY_INCREMENT = 3, 6
"""The output layer's default delay, and its increment per layer towards the input. They suffice
for layers of about thirty clocks per sample to run without stalls.
"""


@dataclass(frozen=True, kw_only=True)
class LocalParameters(LearnerParameters):
    """Layers of tanh neurons. Outputs have the format of inputs; desired outputs lie in [−4, 4)."""

    layers: tuple[int, ...] = ()
    """Neurons in each hidden layer. The output layer follows them."""
    rule: str = "linear"
    """The paper's linear case, or its 1/2 rule, "half"."""
    delays: tuple[int, ...] = ()
    """Per layer, from the input: a sample's update is applied after the forward pass of this many
    later training samples. Delays must strictly decrease. By default they end in 15, 9, 3.
    """
    error_bits: int = 12
    """Width of a desired output. Clipping to a narrower range would shrink the earlier layers."""
    learning_rate: float = 2.0**-6
    rate_floor: float = 2.0**-9

    INTEGER_RANGES: ClassVar = LearnerParameters.INTEGER_RANGES | {
        "input_bits": (4, 10),
        "product_bits": (6, 16),
        "error_bits": (6, MULTIPLIER_BITS - 1),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rule not in LOCAL_RULES:
            raise ValueError(
                f"with layers, rule must be one of {', '.join(LOCAL_RULES)}, not {self.rule!r}"
            )
        self._check_counts("layers", MAX_LAYERS - 1, MAX_NEURONS)
        self._check_counts("delays", MAX_LAYERS, MAX_DELAY)
        depth = len(self.layers) + 1
        default_delays = tuple(
            OUTPUT_DELAY + DELAY_INCREMENT * distance for distance in reversed(range(depth))
        )
        object.__setattr__(self, "delays", self.delays or default_delays)
        if len(self.delays) != depth or any(a <= b for a, b in pairwise(self.delays)):
            raise ValueError(
                f"delays must be {depth} integers that strictly decrease towards the output, "
                f"such as {default_delays}, not {self.delays}"
            )
        if self.error_bits < self.input_bits + 2:
            raise ValueError(
                f"error_bits ({self.error_bits}) must exceed input_bits ({self.input_bits}) by 2"
            )
        if self.delta_shift < 1:
            raise ValueError(
                f"learning_rate ({self.learning_rate}) is too high for these widths: lower it or "
                "weight_bits, or raise input_bits"
            )
        max_inputs = max(inputs for _, inputs in self.shapes)
        self._check_size(max_inputs, self.dot_bits(max_inputs))
        for neurons, _ in self.shapes[1:]:
            if self.error_sum_bits(neurons) > MAX_DOT_BITS:
                raise ValueError(
                    f"the errors of {neurons} neurons would sum to more than {MAX_DOT_BITS} "
                    "bits: lower error_bits or product_bits"
                )

    def _check_counts(self, name: str, max_length: int, max_value: int) -> None:
        value = getattr(self, name)
        counts = tuple(value) if isinstance(value, list | tuple) else (value,)
        if len(counts) > max_length or not all(
            isinstance(n, Integral) and not isinstance(n, bool) and 1 <= int(n) <= max_value
            for n in counts
        ):
            raise ValueError(
                f"{name} must be up to {max_length} integers from 1 to {max_value}, not {value!r}"
            )
        object.__setattr__(self, name, tuple(map(int, counts)))

    @cached_property
    def shapes(self) -> tuple[tuple[int, int], ...]:
        """Per layer: the neuron count, and the weight count per neuron."""
        widths = (self.features, *self.layers, self.outputs)
        return tuple((neurons, inputs + 1) for inputs, neurons in pairwise(widths))

    @property
    def weights(self) -> int:
        return sum(map(math.prod, self.shapes))

    @property
    def weight_shape(self) -> tuple[int, ...]:
        """Flat, ordered by layer and then by neuron."""
        return (self.weights,)

    @property
    def weight_fraction(self) -> int:
        return self.weight_bits - WEIGHT_INTEGER_BITS

    @property
    def max_delay(self) -> int:
        return self.delays[0]

    @property
    def desired_counts(self) -> tuple[int, ...]:
        """Per layer: the number of pending samples whose desired output is already known."""
        return tuple(delay - next_delay for delay, next_delay in pairwise((*self.delays, 0)))

    @property
    def full_target(self) -> int:
        """Targets are limited to ±¾, where tanh is not yet saturated."""
        return 3 << self.input_fraction - 2

    @property
    def full_prediction(self) -> int:
        return self.full_target

    @property
    def full_vote(self) -> int:
        """A vote is an output neuron's value."""
        return (1 << self.input_fraction) - 1

    @property
    def max_prediction(self) -> int:
        return self.full_vote

    @property
    def product_fraction(self) -> int:
        return self.product_bits - WEIGHT_INTEGER_BITS

    def dot_bits(self, inputs: int) -> int:
        return self.input_bits + self.product_bits + ceil_log2(inputs)

    @property
    def argument_shift(self) -> int:
        """The right shift from a dot product to a signed index into `activations`."""
        return self.product_fraction + 1

    @property
    def activations(self) -> tuple[int, ...]:
        """tanh at the midpoints of equal intervals of [−4, 4)."""
        return _build_tanh_table(self.input_fraction)

    @property
    def slope_shift(self) -> int:
        """The right shift from an output to a signed index into `slopes`."""
        return max(0, self.input_bits - SLOPE_FRACTION)

    @property
    def slopes(self) -> tuple[int, ...]:
        """tanh′ = 1 − y² at the midpoints of equal intervals of [−1, 1). No entry is zero."""
        interval_count, one = 1 << self.input_bits - self.slope_shift, 1 << SLOPE_FRACTION
        midpoints = ((2 * index + 1) / interval_count - 1 for index in range(interval_count))
        return tuple(min(one - 1, round((1 - y * y) * one)) for y in midpoints)

    @property
    def error_fraction(self) -> int:
        return self.error_bits - 3

    @property
    def error_shift(self) -> int:
        """The left shift from the output format to the desired-output format."""
        return self.error_fraction - self.input_fraction

    @property
    def gradient_bits(self) -> int:
        """The width of (ŷ − y) · g′, which is −G/2 in the paper and below 5 in magnitude."""
        return self.error_bits + 1

    def error_sum_bits(self, neurons: int) -> int:
        """Return the width of Σ gradient · weight over `neurons`, plus the input it corrects."""
        max_sum = (5 * neurons + 1) << self.error_fraction + self.product_bits - 1
        return max_sum.bit_length() + 1

    @property
    def backward_shift(self) -> int:
        """The right shift from an error sum to a desired output. The linear case keeps G's 2."""
        return self.product_fraction - (self.rule == "linear")

    @property
    def _rate_exponent(self) -> int:
        """At the initial η, gradient × 2 to this power is the weight delta for an input of 1."""
        return int(math.log2(2 * self.learning_rate)) + self.weight_fraction - self.error_fraction

    @property
    def step_exponent(self) -> int:
        """A step is gradient × 2^(this − halvings), in half weight codes if the width allows."""
        return min(self._rate_exponent + 1, MULTIPLIER_BITS - self.gradient_bits)

    @property
    def delta_shift(self) -> int:
        """The right shift from step × input to a weight delta."""
        return self.input_fraction + self.step_exponent - self._rate_exponent


@cache
def _build_tanh_table(fraction: int) -> tuple[int, ...]:
    one = 1 << fraction
    positive_half = [
        min(one - 1, round(math.tanh((2 * k + 1) / one) * one)) for k in range(2 * one)
    ]
    return (*(-y for y in reversed(positive_half)), *positive_half)
