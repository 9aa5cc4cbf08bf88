"""The behavioural model of an analog chip."""

from pdelta.golden.analog.learner import AnalogLearner

__all__ = ["AnalogLearner"]
