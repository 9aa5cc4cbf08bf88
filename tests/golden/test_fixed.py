"""The fixed-point learner over many samples: comparison with the float oracle, and its state."""

from copy import deepcopy

import numpy as np
import pytest

from pdelta.golden.base.tasks import Regression
from pdelta.golden.fixed import FixedLearner, quantise_inputs, quantise_targets
from pdelta.golden.floating import FloatLearner
from pdelta.golden.parameters import Parameters
from pdelta.golden.state import State

ALWAYS_UP = {"rule": "custom", "steps": np.ones((3, 2, 2))}
NEVER_UPDATE = {"rule": "custom", "steps": np.zeros((3, 2, 2))}
WIDE = {"input_bits": 12, "weight_bits": 24, "product_bits": 16}
TASKS = [
    {"classes": 2},
    {"classes": 2, "cores": 4, "resolution": 2},
    {"classes": 4, "resolution": 3},
    {"classes": 0, "cores": 9, "resolution": 5, "tolerance": 0.125},
]


def create_unit_weights(p):
    weights = np.random.default_rng(1).normal(size=(p.total_cores, p.inputs))
    return weights / np.linalg.norm(weights, axis=1, keepdims=True)


def create_learner(weights=None, **settings):
    p = Parameters(**{"features": 6} | settings)
    return FixedLearner(p, State.start(p, create_unit_weights(p) if weights is None else weights))


def generate_samples(p, count):
    """Return input and target codes for a noisy, curved function."""
    rng = np.random.default_rng(2)
    x = rng.uniform(-1, 1, (count, p.features))
    level = np.tanh(x[:, 0] + x[:, -1] ** 3 + rng.normal(0, 0.2, count))
    classes = ((level + 1) / 2 * p.classes).astype(int)
    return quantise_inputs(p, x), quantise_targets(p, level) if isinstance(
        p.task, Regression
    ) else classes


def dequantise_samples(p, inputs, targets):
    return inputs / 2**p.input_fraction, targets / p.full_target if isinstance(
        p.task, Regression
    ) else targets


def compute_norms(p, weights):
    return np.linalg.norm(weights / 2**p.weight_fraction, axis=-1)


@pytest.mark.parametrize("rule", ["pdelta", "window"])
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("delay", "recovery"), [(1, 0), (5, 0), (3, 4)])
def test_wide_formats_match_oracle_at_every_step(rule, task, delay, recovery):
    """Each step is a multiple of 2⁻¹⁴ and no bit is truncated, so nothing is rounded."""
    settings = {"rule": rule, "delay": delay, "margin_step": 0.5, "stage_samples": 50}
    settings["recovery"] = recovery
    learner = create_learner(rate_floor=2.0**-7, **settings, **task, **WIDE | {"input_bits": 7})
    p, state = learner.parameters, learner.state
    state.weights &= -1 << 8
    unit = 2.0**-p.weight_fraction
    oracle = FloatLearner(p, state.weights * unit, delayed=True, normalise=False)
    before = state.weights.copy()
    inputs, targets = generate_samples(p, 200)
    for row in np.arange(200)[:, None]:
        state.scales[:] = 0  # Disable renormalisation, as in the oracle.
        expected = oracle.train(*dequantise_samples(p, inputs, targets), row)
        assert learner.train(inputs, targets, row) == expected
        assert (state.weights * unit == oracle.weights).all()
    assert abs(state.weights - before).max() * unit > 0.05


@pytest.mark.parametrize("rule", ["pdelta", "window"])
@pytest.mark.parametrize("task", TASKS)
def test_default_formats_match_oracle_loss(rule, task):
    learner = create_learner(rule=rule, stage_samples=4000, **task)
    p = learner.parameters
    oracle = FloatLearner(p, create_unit_weights(p))
    inputs, targets = generate_samples(p, p.schedule_samples)
    real_inputs, real_targets = dequantise_samples(p, inputs, targets)

    def compute_loss(predictions):
        errors = (
            predictions / p.resolution - real_targets if isinstance(p.task, Regression) else None
        )
        return np.mean(predictions != targets if errors is None else abs(errors))

    untrained = compute_loss(learner.predict(inputs))
    learner.train(inputs, targets)
    oracle.train(real_inputs, real_targets)
    trained = compute_loss(learner.predict(inputs))
    assert trained == pytest.approx(compute_loss(oracle.predict(real_inputs)), abs=0.02)
    assert trained < 0.8 * untrained


@pytest.mark.parametrize("delay", [1, 2, 16])
def test_update_is_applied_after_delayed_forward_pass(delay):
    learner = create_learner(np.zeros((1, 41)), features=40, cores=1, delay=delay, **ALWAYS_UP)
    trace = learner.trace(np.zeros((delay + 2, 40), int), np.zeros(delay + 2, int))
    assert trace.weights[:, 0, -1].tolist() == [0] * delay + [-512, -1024]
    assert trace.dots[:, 0].tolist() == [0] * (delay + 1) + [-32 * -128]


def test_predict_keeps_state_and_ignores_pending_updates():
    learner = create_learner()
    inputs, targets = generate_samples(learner.parameters, 10)
    untrained = learner.votes(inputs)
    learner.train(inputs, targets)
    before = deepcopy(learner.state)
    assert (learner.votes(inputs) == untrained).all()
    assert (learner.trace(inputs, targets, False).predictions == learner.predict(inputs)).all()
    assert learner.state == before


def test_flush_applies_pending_updates_without_counting_samples():
    learner = create_learner(np.zeros((1, 2)), features=1, cores=1, **ALWAYS_UP)
    state = learner.state
    learner.train(np.array([[1], [2], [4]]), np.zeros(3, int))
    assert not state.weights.any()
    assert learner.flush().weights[-4:, 0, 0].tolist() == [0, 4, 12, 28]
    assert (state.samples, state.errors, state.stage_position, state.sweep_position) == (3,) * 4
    assert not state.pending_inputs.any() and not state.pending_corrections.any()
    learner.flush()
    assert state.weights.tolist() == [[28, -3 * 512]]


def test_learning_rate_halves_each_stage_until_floor():
    settings = {"features": 40, "cores": 1, "delay": 1, "stage_samples": 3, "rate_floor": 2.0**-7}
    learner = create_learner(np.zeros((1, 41)), **settings, **ALWAYS_UP)
    thresholds = learner.trace(np.zeros((15, 40), int), np.zeros(15, int)).weights[:, 0, -1]
    assert (-np.diff(thresholds)).tolist() == [512] * 2 + [256] * 3 + [128] * 9
    assert learner.state.halvings == 2


def test_weight_delta_rounds_to_nearest_and_is_symmetric():
    inputs = np.array([[1, 2, 3, -1, -2, -3]])
    for step in (1, -1):
        table = {"rule": "custom", "steps": np.full((3, 2, 2), step)}
        learner = create_learner(
            np.zeros((3, 7)), learning_rate=2.0**-9, **table
        )  # A quarter per code.
        learner.train(inputs, np.zeros(1, int))
        learner.flush()
        assert (step * learner.state.weights[0]).tolist() == [0, 1, 1, 0, 0, -1, -32]


@pytest.mark.parametrize("norm", [0.5, 1.5])
@pytest.mark.parametrize(("features", "sweep_weights"), [(1, 1), (15, 1), (60, 7), (600, 16)])
def test_renormaliser_restores_norm_and_preserves_direction(norm, features, sweep_weights):
    p = Parameters(features=features, sweep_weights=sweep_weights, **NEVER_UPDATE)
    learner = FixedLearner(p, State.start(p, norm * create_unit_weights(p)))
    learner.train(*generate_samples(p, 30 * p.sweep_period))
    weights = learner.state.weights
    np.testing.assert_allclose(compute_norms(p, weights), 1, atol=0.01)
    assert (
        (weights / 2**14 * create_unit_weights(p)).sum(axis=1) / compute_norms(p, weights) > 0.9999
    ).all()


@pytest.mark.parametrize("rule", ["pdelta", "window"])
@pytest.mark.parametrize("norm", [0, 1])
def test_norm_converges_within_two_percent_during_training(rule, norm):
    p = Parameters(features=15, rule=rule, stage_samples=4000)
    learner = FixedLearner(p, State.start(p, norm * create_unit_weights(p)))
    history = compute_norms(p, learner.trace(*generate_samples(p, p.schedule_samples)).weights)
    assert abs(history[500:] - 1).max() < 0.5
    assert abs(history[4 * p.stage_samples :] - 1).max() < 0.02
    assert learner.state.saturations == 0


@pytest.mark.parametrize("bits", [10, 16, 24])
def test_weights_saturate_and_count_once_per_update(bits):
    widths = {"weight_bits": bits, "product_bits": 8}
    learner = create_learner(
        np.zeros((3, 41)), features=40, learning_rate=0.5, **widths, **ALWAYS_UP
    )
    learner.train(np.tile([127, -128], (7, 20)), np.zeros(7, int))
    learner.flush()
    limit = 2 ** (bits - 1)
    assert learner.state.weights.tolist() == [[limit - 1, -limit] * 20 + [-limit]] * 3
    assert learner.state.saturations == 3


def test_maximum_dot_product_does_not_overflow():
    learner = create_learner(np.full((3, 16), -2), features=15, **WIDE)
    trace = learner.trace(np.full((1, 15), -2048), np.zeros(1, int))
    assert trace.dots.tolist() == [[2**30] * 3]


@pytest.mark.parametrize("task", TASKS)
def test_counters_increment_and_saturate(task):
    learner, narrow = create_learner(**task), create_learner(counter_bits=4, **task)
    p = learner.parameters
    inputs, targets = generate_samples(p, 300)
    predictions = learner.train(inputs, targets)
    is_error = (
        abs(16 * predictions - targets) > 10
        if isinstance(p.task, Regression)
        else predictions != targets
    )
    assert (learner.state.samples, learner.state.errors) == (300, is_error.sum())
    narrow.train(inputs, targets)
    assert (narrow.state.samples, narrow.state.errors) == (15, 15)


@pytest.mark.parametrize("task", TASKS)
def test_resumed_runs_equal_single_run(task):
    single, split = (create_learner(rule="pdelta", stage_samples=70, **task) for _ in range(2))
    p = single.parameters
    inputs, targets = generate_samples(p, 50)
    order = np.random.default_rng(3).integers(0, 50, 400)
    predictions = []
    for rows in np.split(order, [0, 1, 8, 24, 41, 211]):
        predictions += split.train(inputs, targets, rows).tolist()
        split = FixedLearner(p, State.from_dict(p, split.state.to_dict()))
    assert predictions == single.train(inputs[order], targets[order]).tolist()
    assert split.state == single.state


def test_result_is_independent_of_input_dtype_and_layout():
    plain, converted = create_learner(), create_learner()
    inputs, targets = generate_samples(plain.parameters, 99)
    read_only = np.asfortranarray(inputs, np.int8)
    read_only.flags.writeable = False
    plain.train(inputs, targets)
    converted.train(read_only, targets.astype(np.uint8), np.arange(99, dtype=np.uint64))
    assert converted.state == plain.state


def test_quantising_rounds_and_saturates():
    p = Parameters(features=1, classes=0, resolution=2)
    values = [-np.inf, -1, -0.004, 0.003, 0.5, 1, 1e308]
    assert quantise_inputs(p, values).tolist() == [-128, -128, -1, 0, 64, 127, 127]
    assert quantise_targets(p, values).tolist() == [-32, -32, 0, 0, 16, 32, 32]
    assert quantise_inputs(p, np.array([-2, 2], np.int8)).tolist() == [-128, 127]
