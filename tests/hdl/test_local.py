"""The multi-layer circuit, compared with the golden model on every clock."""

import itertools

import numpy as np
import pytest
from amaranth import Cat, Const

from pdelta.golden.fixed import quantise_inputs, quantise_targets
from pdelta.golden.local.fixed import LocalLearner
from pdelta.golden.local.parameters import LocalParameters
from pdelta.golden.local.state import LocalState
from pdelta.hdl import LocalFolding, LocalPlan
from pdelta.hdl.local import layer, neuron
from pdelta.hdl.persistence import checkpoint
from pdelta.sim.scoreboard.operations import CheckState, Samples, Traffic
from pdelta.sim.simulate import simulate
from tests.helpers.rtl import (
    assert_matches_golden,
    create_random_local_plan,
    create_random_samples,
    create_random_state,
    inject_fault,
)


def create_small_plan(layer_count, rule):
    seeds = itertools.count(10 * layer_count + ("linear", "half").index(rule), 2)
    plans = (create_random_local_plan(seed, layer_count) for seed in seeds)
    return next(
        plan
        for plan in plans
        if plan.weight_lane_count <= 4 + 2 * layer_count <= plan.parameters.weights
        and plan.multiplier_count - plan.dsps <= 6
    )


@pytest.mark.parametrize("rule", ["linear", "half"])
@pytest.mark.parametrize("layer_count", [1, 2, 3, 4])
def test_random_topologies_with_stalls_resets_and_bus_accesses(layer_count, rule):
    assert_matches_golden(create_small_plan(layer_count, rule), "cxxrtl", samples=40)


def train_in_simulation(parameters, inputs, targets, sample_count):
    """Train the circuit from random weights, and check its final state.

    Return the untrained predictions, the golden model in that final state, and the report.
    """
    rng = np.random.default_rng(0)
    weights = np.concatenate(
        [rng.normal(size=shape).ravel() / np.sqrt(shape[1]) for shape in parameters.shapes]
    )
    state = LocalState.start(parameters, weights)
    rows = rng.integers(len(inputs), size=sample_count)
    plan = LocalPlan(parameters, LocalFolding(lanes=2, clocks=10))
    report = simulate(plan, state, [Samples(inputs[rows], targets[rows]), CheckState()])
    assert (report.samples, report.first_mismatch) == (sample_count, None)
    golden = LocalLearner(parameters, state)
    untrained = golden.predict(inputs)
    golden.train(inputs, targets, rows)
    return untrained, golden, report


def test_circuit_learns_xor():
    parameters = LocalParameters(features=2, layers=(4,), learning_rate=2**-5)
    inputs, targets = np.array([[-96, -96], [-96, 96], [96, -96], [96, 96]]), np.array([0, 1, 1, 0])
    untrained, golden, _ = train_in_simulation(parameters, inputs, targets, 3000)
    assert (untrained != targets).any() and (golden.predict(inputs) == targets).all()


def test_circuit_learns_the_maximum_of_three_at_the_planned_throughput():
    parameters = LocalParameters(
        features=3,
        classes=0,
        layers=(12,),
        delays=(12, 4),
        learning_rate=2**-5,
        rate_floor=2**-7,
        stage_samples=50_000,
    )
    values = np.random.default_rng(1).uniform(-1, 1, (6000, 3))
    inputs, maxima = quantise_inputs(parameters, values), values.max(axis=1)
    targets = quantise_targets(parameters, maxima)
    _, golden, report = train_in_simulation(parameters, inputs[:5000], targets[:5000], 150_000)
    errors = golden.predict(inputs[5000:]) / parameters.full_prediction - maxima[5000:]
    assert 1 - np.mean(errors**2) / maxima[5000:].var() > 0.98
    plan = LocalPlan(parameters, LocalFolding(lanes=2, clocks=10))
    assert report.cycles_per_sample == pytest.approx(plan.cycles_per_sample, rel=0.001)
    assert report.latency == plan.latency


MINIMAL_PLAN = LocalPlan(
    LocalParameters(features=1, layers=(2,), delays=(2, 1), learning_rate=0.25), LocalFolding()
)
FAULTS = {
    "rounding": (
        neuron,
        "shift_with_rounding_bit",
        lambda original, *args: Cat(Const(0), original(*args)[1:]).as_signed(),
    ),
    "early start": (layer, "build_credit_counter", lambda *args, **options: Const(1)),
}


@pytest.mark.parametrize(
    ("fault", "signal_prefix"), [(None, None), ("rounding", "weight "), ("early start", "layer")]
)
def test_icarus_matches_golden_and_detects_injected_faults(fault, signal_prefix, monkeypatch):
    if fault:
        inject_fault(monkeypatch, *FAULTS[fault])
    parameters, rng = MINIMAL_PLAN.parameters, np.random.default_rng(0)
    state = create_random_state(parameters, rng)
    operations = [create_random_samples(parameters, rng, 20)]
    report = simulate(
        MINIMAL_PLAN, state, operations, simulator="icarus", traffic=Traffic(stall=0.5)
    )
    if fault:
        assert report.first_mismatch.signal.startswith(signal_prefix)
    else:
        assert not report.mismatches


@pytest.mark.parametrize("seed", range(20))
def test_checkpoint_round_trip_for_any_folding(seed):
    plan = create_random_local_plan(seed)
    state = create_random_state(plan.parameters, np.random.default_rng(seed))
    words = checkpoint.encode_checkpoint(plan, state, 0)
    assert set(words) == set(checkpoint.get_checkpoint_addresses(plan))
    assert checkpoint.decode_checkpoint(plan, words) == state


@pytest.mark.parametrize("fields", [{"lanes": 0}, {"clocks": 3}, {"dsps": -1}])
def test_invalid_folding_is_rejected(fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        LocalPlan(MINIMAL_PLAN.parameters, LocalFolding(**fields))
