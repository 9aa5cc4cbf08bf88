"""The spiking pool: membrane dynamics against their equation, and updates against Figure 1."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from pdelta.golden.floating import compute_pdelta_step, compute_window_step
from pdelta.golden.parameters import Parameters
from pdelta.golden.spiking import Neuron, SpikingPool

NOISELESS = Neuron(noise=0, synapse_time=1e-3)


def create_pool(drives, neuron=NOISELESS, **settings):
    """Return neurons of unit norm whose α·z is `drives` while the input is 0."""
    drives, count = np.array(drives), len(drives)
    parameters = Parameters(features=1, classes=0, cores=count, resolution=count, **settings)
    return SpikingPool(parameters, np.column_stack([np.sqrt(1 - drives**2), -drives]), neuron)


def test_firing_period_matches_membrane_equation():
    drives = np.array([-0.1, -0.02, 0.05, 0.3, 1.0])
    silent, *firing = create_pool(drives).run(np.zeros((400, 1))).T
    assert not silent.any()
    for spikes, current in zip(firing, NOISELESS.background + 4 * drives[1:], strict=True):
        rise_time = 20 * np.log(current / (current - 1))
        assert set(np.diff(np.flatnonzero(spikes))) == {2 + np.ceil(rise_time)}


def test_half_of_neurons_fire_without_drive():
    pool = create_pool([0.0] * 200, Neuron())
    assert pool.fractions(pool.run(np.zeros((400, 1)))).mean() == pytest.approx(0.5, 0.1)


def test_synapses_filter_inputs_and_state_persists_between_calls():
    inputs = np.repeat([[-1.0], [1.0]], 40, axis=0)
    single, split, fast = (create_pool([0.0], Neuron(synapse_time=time)) for time in (10, 10, 0.1))
    spikes = single.run(inputs)
    assert (spikes == np.vstack([split.run(part) for part in np.split(inputs, 4)])).all()
    assert spikes.argmax() > fast.run(inputs).argmax() + 5 > 45


@pytest.mark.parametrize("rule", ["pdelta", "window"])
@pytest.mark.parametrize(("target", "error_sign"), [(0.0, 1), (0.5, 0), (1.0, -1)])
def test_update_matches_rule(rule, target, error_sign):
    drives = [-0.8, -0.3, 0.3, 0.8]
    learner = create_pool(drives, rule=rule, margin=0.5, margin_step=0.5)
    before = learner.weights.copy()
    spikes = learner.run(np.zeros((20, 1)), [target])
    assert spikes.any(axis=0).tolist() == [False, False, True, True]
    steps = [
        compute_pdelta_step(dot, error_sign, 0.5, 0.5)
        if rule == "pdelta"
        else compute_window_step(dot, error_sign, 0.5)
        for dot in drives
    ]
    updated = before + 2**-5 * np.outer(steps, [0, -1])
    np.testing.assert_allclose(learner.weights, updated / np.linalg.norm(updated, axis=1)[:, None])


def test_step_depends_on_spike_instead_of_drive():
    learner = create_pool([0.01], rule="pdelta", margin=0)
    learner.potentials[:] = 0
    assert not learner.run(np.zeros((20, 1)), [1.0]).any()
    assert -learner.weights[0, 1] > 0.03


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Neuron(membrane_time=0), "membrane_time"),
        (lambda: Neuron(noise=-1), "noise"),
        (lambda: Neuron(refractory=20), r"\(20, 20\)"),
        (lambda: SpikingPool(Parameters(features=1), np.ones((3, 2))), "classes = 0"),
        (lambda: create_pool([0.0]).run(np.zeros((30, 1))), "multiple of 20 rows"),
        (lambda: create_pool([0.0]).run(np.zeros((20, 1)), [1.5]), "fractions from 0 to 1"),
    ],
)
def test_invalid_arguments_are_rejected(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_example_pool_tracks_target(tmp_path):
    main = runpy.run_path(Path(__file__).parents[2] / "examples/spiking_pool.py")["main"]
    scores = main(tmp_path / "pool.png", seconds=40)
    assert scores["untrained"] < 0.1
    assert min(scores["pdelta"], scores["window"]) > 0.85 > scores["linear fit"] + 0.2
    assert (tmp_path / "pool.png").stat().st_size > 10_000
