"""Taps and decision-directed learning: the golden model, and the circuit against it."""

import numpy as np
import pytest

from pdelta.golden.frontend.base import Steps
from pdelta.golden.frontend.registry import create_golden_front_end
from pdelta.golden.local.parameters import LocalParameters
from pdelta.golden.parameters import Parameters
from pdelta.golden.registry import copy_state, get_kind
from pdelta.hdl import Folding, LocalFolding, LocalPlan, Plan
from pdelta.sim.simulate import simulate
from tests.helpers.rtl import assert_matches_golden, create_random_samples, create_random_state

SIGNAL, RECORDINGS = np.arange(1, 6)[:, None], np.array([0, 0, 1, 0, 1])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [[1, 0], [2, 1], [3, 0], [4, 2], [5, 3]]),
        ({"decision_delay": 1}, [[2, 1], [4, 2], [5, 3], [0, 4], [0, 5]]),
        ({"horizon": 1}, [[0, 0], [1, 0], [0, 0], [2, 1], [3, 0]]),
        ({"horizon": 2}, [[0, 0], [0, 0], [0, 0], [1, 0], [0, 0]]),
    ],
)
def test_windows_stay_within_their_recording(settings, expected):
    front_end = create_golden_front_end(Parameters(features=2, taps=2, **settings).front_end)
    assert front_end.compute_features(SIGNAL, RECORDINGS).tolist() == expected


@pytest.mark.parametrize("settings", [{}, {"decision_delay": 2}, {"horizon": 1}, {"horizon": 4}])
def test_streamed_steps_reproduce_the_table_windows(settings):
    front_end = create_golden_front_end(Parameters(features=6, taps=3, **settings).front_end)
    rng = np.random.default_rng(0)
    channels, recordings = rng.integers(1, 99, (60, 2)), np.sort(rng.integers(9, size=60))
    targets, learn = rng.integers(2, size=60), rng.random(60) < 0.7
    steps, prediction_indices, _ = front_end.schedule_steps(channels, recordings, targets, learn)
    parts = np.split(np.arange(len(steps.learn)), [1, 3, 30])
    batches = [
        front_end.process_steps(Steps(*(column[part] for column in steps))) for part in parts
    ]
    inputs, sample_targets, is_learned, is_reported = map(
        np.concatenate, zip(*batches, strict=True)
    )
    expected = front_end.compute_features(channels, recordings)
    assert np.array_equal(inputs[is_reported][prediction_indices], expected)
    assert np.array_equal(inputs[is_learned], expected[learn])
    assert np.array_equal(sample_targets[is_learned], targets[learn])


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    ("parameter_type", "settings"),
    [(Parameters, {"resolution": 3, "rule": "pdelta"}), (LocalParameters, {"layers": (3,)})],
)
def test_decision_directed_training_equals_training_on_the_predictions(
    parameter_type, settings, classes
):
    parameters = parameter_type(features=3, classes=classes, decision_directed=True, **settings)
    rng = np.random.default_rng(0)
    initial, inputs = (
        create_random_state(parameters, rng),
        create_random_samples(parameters, rng, 200).inputs,
    )
    directed, supervised = (
        get_kind(parameters).learner(parameters, copy_state(parameters, initial)) for _ in range(2)
    )
    decisions = directed.train(inputs, np.full(200, parameters.own_decision))
    supervised.train(inputs, decisions)
    assert directed.state == supervised.state
    assert (
        directed.state.errors == initial.errors
        and (directed.state.weights != initial.weights).any()
    )


DECISION_DIRECTED = {"decision_directed": True, "rule": "pdelta"}
EQUALISER = Parameters(features=3, taps=3, cores=2, decision_delay=1, **DECISION_DIRECTED)
PLANS = {
    "a symbol per clock": Plan(EQUALISER, Folding.parallel(EQUALISER)),
    "a folded forecaster": Plan(
        Parameters(features=6, taps=3, horizon=2, classes=0, cores=2, delay=2), Folding(lanes=4)
    ),
    "classes, not pipelined": Plan(
        Parameters(features=2, taps=2, classes=3, cores=2, delay=1, **DECISION_DIRECTED),
        Folding(committees=3, pipelined=False),
    ),
    "layers": LocalPlan(
        LocalParameters(
            features=2, taps=2, horizon=1, classes=3, delays=(2,), decision_directed=True
        ),
        LocalFolding(),
    ),
}


@pytest.mark.parametrize("name", PLANS)
def test_delay_line_circuit_matches_golden_model(name):
    assert_matches_golden(PLANS[name], "cxxrtl")


def test_delay_line_accepts_a_step_per_clock():
    plan, rng = PLANS["a symbol per clock"], np.random.default_rng(0)
    state, samples = create_random_state(EQUALISER, rng), create_random_samples(EQUALISER, rng, 200)
    report = simulate(plan, state, [samples])
    assert (report.mismatches, report.cycles_per_sample) == (0, 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"taps": 4}, "multiple of taps"),
        ({"taps": 3, "decision_delay": 3}, "less than taps"),
        ({"taps": 3, "decision_delay": 1, "horizon": 1}, "not both"),
        ({"classes": 0, "decision_directed": True}, "only a classifier"),
        ({"decision_directed": True}, "unstable under the window rule"),
        ({"decision_directed": "no"}, "true or false"),
    ],
)
def test_invalid_signal_parameters_are_rejected(settings, message):
    with pytest.raises(ValueError, match=message):
        Parameters(features=6, **settings)
