"""The behavioural model: equality with the float learner, and each imperfection in isolation."""

from dataclasses import fields

import numpy as np
import pytest

from pdelta.golden.analog.imperfections import Imperfections
from pdelta.golden.analog.learner import AnalogLearner
from pdelta.golden.floating import FloatLearner
from pdelta.golden.parameters import Parameters
from pdelta.support.validation import format_validation_error

UP, DOWN = 1, 2
RATE = 2**-5
ALWAYS_STEP = tuple(((step, step), (step, step)) for step in (0.0, 1.0, -1.0))
IDLE_NORMALISER = {"grow_step": 0.5, "shrink_step": 0.5, "norm_band": 0.9}


def create_chip(core_count=1, weights=(0.6, 0.0, 0.8), **imperfections):
    """Return a chip whose cores step on every up or down broadcast."""
    parameters = Parameters(features=2, cores=core_count, rule="custom", steps=ALWAYS_STEP)
    return AnalogLearner(
        parameters, np.tile(weights, (core_count, 1)), Imperfections(**imperfections)
    )


def measure_step(chip, inputs, broadcast):
    before = chip.weights
    chip.train_open_loop([inputs], [[broadcast]])
    return chip.weights - before


@pytest.mark.parametrize("rule", ["window", "pdelta"])
@pytest.mark.parametrize(("classes", "resolution"), [(2, 1), (2, 3), (4, 2), (0, 5)])
def test_ideal_chip_equals_float_learner(rule, classes, resolution):
    shape = {"features": 4, "classes": classes, "cores": 6, "resolution": resolution}
    parameters = Parameters(**shape, rule=rule, margin_step=0.5, tolerance=0.1, stage_samples=250)
    rng = np.random.default_rng(classes)
    weights, inputs = rng.normal(size=(parameters.total_cores, 5)), rng.uniform(-1, 1, (200, 4))
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    products = inputs[:, 0] * inputs[:, 1]
    codes = ((products + 1) / 2 * classes if classes else products * parameters.full_target).astype(
        int
    )
    reference, chip = FloatLearner(parameters, weights), AnalogLearner(parameters, weights)
    for order in rng.integers(200, size=(3, 700)):
        expected = reference.train(
            inputs, codes if classes else codes / parameters.full_target, order
        )
        assert (chip.train(inputs, codes, order) == expected).all()
    assert abs(chip.weights - reference.weights).max() < 1e-12 < abs(chip.weights - weights).max()
    assert (chip.predict(inputs) == reference.predict(inputs)).all()


@pytest.mark.parametrize(
    ("name", "deviation"),
    [
        ("gain_mismatch", np.hypot(0.6 * 0.5, 0.8)),
        ("weight_offset", np.sqrt(0.5**2 + 1 + 1)),
        ("input_offset", 1),
        ("product_offset", np.sqrt(3)),
        ("comparator_offset", 1),
    ],
)
def test_mismatch_sets_dot_product_deviation(name, deviation):
    dots = create_chip(1000, **{name: 0.05}).compute_dots([[0.5, 1.0]])
    assert dots.mean() == pytest.approx(-0.5, abs=0.01)
    assert dots.std() == pytest.approx(0.05 * deviation, rel=0.1)


def test_compression_and_droop_attenuate_product():
    chip = create_chip(
        weights=(2, 0, 0), weight_compression=2, input_compression=3, sum_droop=1 / 3
    )
    assert chip.compute_dots([[1, 0]]) == pytest.approx(2 / 3 * 1 / 2 / 2)


def test_noise_inverts_sign_with_expected_probability():
    chip = create_chip(weights=(1, 0, 0), comparator_noise=0.1)
    assert chip.predict(np.tile([0.1, 0], (4000, 1))).mean() == pytest.approx(0.841, abs=0.02)


def test_margin_offset_changes_which_cores_update():
    parameters, weights = Parameters(features=2, cores=1000), np.tile([1.0, 0, 0], (1000, 1))
    chip = AnalogLearner(parameters, weights, Imperfections(margin_offset=0.05))
    assert measure_step(chip, [0.3, 0], UP).any(axis=1).mean() == pytest.approx(0.159, abs=0.04)


def test_step_decays_towards_input():
    chip = create_chip(step_error=0.5, least_step=0.01, step_decay=0.4, **IDLE_NORMALISER)
    fraction = 1 - np.exp(-0.4 * (1.5 * RATE + 0.01))
    asymptote = -np.array([0.5, 0.25, -1]) / 0.4
    assert measure_step(chip, [0.5, 0.25], DOWN)[0] == pytest.approx(
        fraction * (asymptote - [0.6, 0, 0.8])
    )


@pytest.mark.parametrize(
    ("name", "step_deviation", "residual_deviation"),
    [("step_mismatch", RATE, 0), ("step_asymmetry", RATE, RATE * 2**0.5), ("injection", 1, 2**0.5)],
)
def test_residual_after_opposite_steps(name, step_deviation, residual_deviation):
    chip = create_chip(1000, **{name: 0.01}, **IDLE_NORMALISER)
    up = measure_step(chip, [1, 1], UP)[:, :2]
    assert up.std() == pytest.approx(0.01 * step_deviation, rel=0.1)
    residual = up + measure_step(chip, [1, 1], DOWN)[:, :2]
    assert residual.std() == pytest.approx(0.01 * residual_deviation, rel=0.1, abs=1e-12)


def test_bit_errors_are_independent_per_core_and_bit():
    steps = (
        measure_step(create_chip(1000, bit_error_rate=0.3, **IDLE_NORMALISER), [1, 0], UP)[:, 0]
        / RATE
    )
    assert [np.isclose(steps, s).mean() for s in (1, -1)] == pytest.approx([0.49, 0.09], abs=0.04)


def test_leakage_is_equal_when_idle_and_training():
    idle, training = (
        create_chip(1000, leak_rate=500, leak_drift=5, **IDLE_NORMALISER) for _ in range(2)
    )
    idle.apply_leakage(1e-3)
    training.train_open_loop(np.zeros((1000, 2)), np.zeros((1000, 1), int))
    assert training.weights == pytest.approx(idle.weights)
    assert idle.weights[:, 0].mean() == pytest.approx(0.6 * np.exp(-0.5), abs=1e-3)
    assert idle.weights[:, 1].std() == pytest.approx(5 * (1 - np.exp(-0.5)) / 500, rel=0.1)


def test_weights_saturate_at_rails():
    chip = create_chip(rail=0.7, **IDLE_NORMALISER)
    chip.train_open_loop(np.ones((100, 2)), np.full((100, 1), UP))
    assert chip.weights.tolist() == [[0.7, 0.7, -0.7]]


@pytest.mark.parametrize(("initial", "final"), [(0.5, 0.95), (1.5, 1.05)])
def test_normaliser_converges_to_dead_band(initial, final):
    chip = create_chip(
        weights=initial * np.array([0.6, 0, 0.8]), **IDLE_NORMALISER | {"norm_band": 0.05}
    )
    chip.train_open_loop(np.zeros((100, 2)), np.zeros((100, 1), int))
    assert chip.weights[0] == pytest.approx(final * np.array([0.6, 0, 0.8]), abs=0.016)


@pytest.mark.parametrize("field", fields(Imperfections), ids=lambda field: field.name)
def test_every_imperfection_affects_trained_weights(field):
    rng = np.random.default_rng(0)
    initial, inputs = rng.normal(size=(5, 3)) * 0.6, rng.uniform(-1, 1, (300, 2))
    base = {"grow_step": 0.5, "shrink_step": 0.5, "leak_rate": 1e-9}
    trained_weights = []
    for values in (base, base | {field.name: 0.3}):
        chip = AnalogLearner(Parameters(features=2, cores=5), initial, Imperfections(**values))
        chip.train(inputs, (inputs.prod(axis=1) > 0).astype(int))
        trained_weights.append(chip.weights)
    assert abs(trained_weights[0] - trained_weights[1]).max() > 1e-9


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"injection": -1}, "injection must be greater than or equal to 0, not -1"),
        ({"rail": float("nan")}, "not nan"),
        ({"bit_error_rate": "low"}, "not 'low'"),
        ({"leak_rate": True}, "not True"),
        ({"grow_step": 1}, "must both be"),
    ],
)
def test_invalid_imperfections_fail_at_construction(values, message):
    with pytest.raises(ValueError) as raised:
        Imperfections(**values)
    assert message in format_validation_error(raised.value)


def test_out_of_range_arguments_never_reach_kernel():
    chip = create_chip()
    with pytest.raises(ValueError, match="order must be integers from 0 to 0"):
        chip.train([[0, 0]], [1], [1])
    with pytest.raises(ValueError, match="broadcasts must be integers from 0 to 3"):
        chip.train_open_loop([[0, 0]], [[4]])
    with pytest.raises(ValueError, match="inputs must be numbers from -1 to 1"):
        chip.predict([[0, np.nan]])
