"""The fixed-point parallel perceptron, which the hardware must match bit for bit."""

from pdelta.golden.base.quantisation import quantise_inputs, quantise_targets
from pdelta.golden.fixed.learner import FixedLearner

__all__ = ["FixedLearner", "quantise_inputs", "quantise_targets"]
