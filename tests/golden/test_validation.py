"""Argument validation in the golden model, and its error messages."""

import numpy as np
import pytest

from pdelta.golden.fixed import FixedLearner, quantise_inputs, quantise_targets
from pdelta.golden.floating import FloatLearner
from pdelta.golden.frontend.parameters import FrontEnd, SignalParameters, Taps
from pdelta.golden.local.parameters import LocalParameters
from pdelta.golden.parameters import Parameters
from pdelta.golden.state import State

P = Parameters(features=2)
WEIGHTS = np.eye(3)
ROWS, TARGETS = np.zeros((2, 2), int), np.zeros(2, int)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"features": 0}, "features must be an integer from 1 to 4095, not 0"),
        ({"cores": 2.0}, "cores must be an integer"),
        ({"cores": True}, "cores must be an integer"),
        ({"delay": 0}, "delay must be"),
        ({"recovery": 48}, "recovery must be 0 or a power of two, not 48"),
        ({"classes": 1}, "classes must be at least 2"),
        ({"margin": float("nan")}, "margin must be a number"),
        ({"margin": "0.1"}, "margin must be a number"),
        ({"rule": "hebb"}, "not 'hebb'"),
        ({"rule": "custom"}, "steps must be set if and only if"),
        ({"steps": np.zeros((3, 2, 2))}, "rule is 'window'"),
        ({"rule": "custom", "steps": [[1, 2], [3]]}, "3 × 2 × 2"),
        ({"rule": "custom", "steps": np.full((3, 2, 2), 5)}, "not 5"),
        ({"rule": "pdelta", "margin_step": 0.3}, "multiple of 1/16"),
        ({"learning_rate": 0.03}, "power of two"),
        ({"rate_floor": 0.5}, "must not exceed learning_rate"),
        ({"resolution": 4}, "must not exceed cores"),
        ({"weight_bits": 10}, "must not exceed weight_bits"),
        ({"sweep_weights": 4}, "must not exceed inputs"),
        ({"input_bits": 16, "product_bits": 16}, "would need 34 bits"),
        ({"features": 4095, "cores": 1023, "classes": 3}, "exceed the limit"),
    ],
)
def test_invalid_parameters_are_rejected(settings, message):
    with pytest.raises(ValueError, match=message):
        Parameters(**{"features": 2} | settings)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"colour": 1}, "unknown fields: colour"),
        ({"weights": [[0, 0, 0]]}, r"state.weights has shape \(1, 3\); the parameters require"),
        ({"weights": np.full((3, 3), 2**15)}, "from -32768 to 32767"),
        ({"weights": np.full((3, 3), 0.5)}, "integers"),
        ({"scales": [1, 0, 0]}, "scales must be 0 or"),
        ({"pending_broadcasts": np.full((16, 1), 3)}, "from 0 to 2"),
        ({"sweep_position": P.sweep_period}, "sweep_position must"),
        ({"samples": -1}, "samples must"),
    ],
)
def test_invalid_state_is_rejected(change, message):
    with pytest.raises(ValueError, match=message):
        State.from_dict(P, State.start(P, WEIGHTS).to_dict() | change)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        (
            Parameters(features=2, cores=31),
            r"state.weights has shape \(3, 3\); the parameters require \(31, 3\)",
        ),
        (Parameters(features=2, delay=2), r"state.pending_inputs has shape \(16, 3\)"),
        (Parameters(features=2, weight_bits=12), "from -2048 to 2047, not 16384"),
        (Parameters(features=2, weight_bits=20), "dtype int16; the parameters require int32"),
        (Parameters(features=2, input_bits=2), "state.margin must be an integer from 0 to 8191"),
        (LocalParameters(features=2), "requires Parameters, not LocalParameters"),
    ],
)
def test_validate_rejects_mismatched_parameters(parameters, message):
    state = State.start(P, WEIGHTS)
    state.validate(P)
    with pytest.raises(ValueError, match=message):
        state.validate(parameters)


def test_signal_parameters_select_front_end():
    assert SignalParameters().create_front_end(3) == FrontEnd(3)
    assert SignalParameters(horizon=2).create_front_end(3) == Taps(3, 1, 2, 0)
    with pytest.raises(ValueError, match="at most 256 channels, not 257"):
        SignalParameters(taps=2).create_front_end(257)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"taps": 0}, "taps must be an integer from 1 to 1024, not 0"),
        ({"taps": 2, "decision_delay": 2}, "must be less than taps"),
        ({"taps": 2, "decision_delay": 1, "horizon": 1}, "not both"),
    ],
)
def test_invalid_signal_parameters_are_rejected(settings, message):
    with pytest.raises(ValueError, match=message):
        SignalParameters(**settings)


def test_learner_rejects_mismatched_state():
    for other in (Parameters(features=3), Parameters(features=2, delay=2)):
        with pytest.raises(ValueError, match="the parameters require"):
            FixedLearner(other, State.start(P, WEIGHTS)).predict(np.zeros((1, other.features), int))


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ((ROWS[:, :1], TARGETS), "must have 2 columns"),
        ((ROWS, TARGETS[:1]), r"targets must have the shape \(2,\)"),
        ((ROWS, TARGETS + 2), "targets must be integers from 0 to 1"),
        ((ROWS, TARGETS, np.array([2])), "order must be integers from 0 to 1"),
        ((ROWS, TARGETS, np.array([-1])), "order must be integers from 0 to 1"),
        ((ROWS, TARGETS, np.array([[0]])), "order must be"),
        ((ROWS + np.nan, TARGETS), "inputs must be"),
    ],
)
def test_invalid_samples_are_rejected(samples, message):
    for learner in (FixedLearner(P, State.start(P, WEIGHTS)), FloatLearner(P, WEIGHTS)):
        with pytest.raises(ValueError, match=message):
            learner.train(*samples)


def test_out_of_range_codes_leave_state_unchanged():
    learner = FixedLearner(P, State.start(P, WEIGHTS))
    with pytest.raises(ValueError, match="from -128 to 127"):
        learner.train(np.array([[0, 0], [128, 0]]), TARGETS)
    assert learner.state == State.start(P, WEIGHTS)


@pytest.mark.parametrize("convert", [quantise_inputs, quantise_targets, State.start])
def test_nan_is_rejected(convert):
    with pytest.raises(ValueError, match="NaN"):
        convert(P, WEIGHTS * np.nan)


def test_float_learner_rejects_target_codes_and_custom_rules():
    with pytest.raises(ValueError, match="from -1 to 1"):
        FloatLearner(Parameters(features=2, classes=0), WEIGHTS).train(ROWS, [16, 0])
    with pytest.raises(ValueError, match="'window' and 'pdelta', not 'custom'"):
        FloatLearner(Parameters(features=2, rule="custom", steps=np.zeros((3, 2, 2))), WEIGHTS)
