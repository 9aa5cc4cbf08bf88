"""The local rule's golden model against the float reference, and against analytic cases."""

import copy
import os
import subprocess
import sys
import zlib
from dataclasses import replace

import numpy as np
import pytest

from pdelta.golden.local.fixed import LocalLearner
from pdelta.golden.local.floating import FloatNetwork
from pdelta.golden.local.parameters import LocalParameters
from pdelta.golden.local.state import LocalState
from tests.helpers.rtl import create_random_local_plan, create_random_samples, create_random_state

HIGH_PRECISION = {"input_bits": 10, "weight_bits": 22, "product_bits": 14, "error_bits": 15}


def create_learner(p, seed=0):
    weights = np.random.default_rng(seed).normal(size=p.weights) / 2
    return LocalLearner(p, LocalState.start(p, weights))


@pytest.mark.parametrize("rule", ["linear", "half"])
@pytest.mark.parametrize(("layers", "delays"), [((), (2,)), ((4,), (7, 1)), ((4, 3), (9, 8, 3))])
def test_matches_float_reference_with_same_delays(rule, layers, delays):
    rate, rng = 2.0**-6, np.random.default_rng(1)
    p = LocalParameters(
        features=3,
        classes=0,
        layers=layers,
        delays=delays,
        rule=rule,
        learning_rate=rate,
        **HIGH_PRECISION,
    )
    golden = create_learner(p)
    start = [w / 2**p.weight_fraction for w in golden.state.by_layer(p)]
    inputs, targets = rng.integers(-512, 512, (40, 3)), rng.integers(-384, 385, 40)
    golden.train(inputs, targets)
    fixed = golden.state.weights / 2**p.weight_fraction

    def compute_distance(rule, delays):
        network = FloatNetwork(copy.deepcopy(start), rule, delays)
        network.train(inputs / 512, targets[:, None] / 512, rate=rate)
        return np.linalg.norm(np.concatenate([w.ravel() for w in network.weights]) - fixed)

    total_change = np.linalg.norm(np.concatenate([w.ravel() for w in start]) - fixed)
    assert compute_distance(rule, delays) < 0.05 * total_change
    assert compute_distance(rule, [delay + 2 for delay in delays]) > 2 * compute_distance(
        rule, delays
    )


def test_single_update_matches_paper_equations():
    """x = ½, hidden w = (1, 0), output w = (½, 0), ŷ = ¾ and η = 2⁻⁴, with delays of 2 and 1."""
    p = LocalParameters(features=1, classes=0, layers=(1,), delays=(2, 1), learning_rate=2**-4)
    golden = LocalLearner(p, LocalState.start(p, [1, 0, 0.5, 0]))
    before = golden.state.weights.copy()
    golden.train(np.array([[64]]), np.array([96]))
    assert (golden.state.weights == before).all()
    golden.flush()
    hidden = np.tanh(0.5)
    output = np.tanh(hidden / 2)
    output_gradient = 2 * (output - 0.75) * (1 - output**2)
    hidden_gradient = 2 * (output_gradient * 0.5) * (1 - hidden**2)
    expected = (
        -np.array(
            [hidden_gradient * 0.5, -hidden_gradient, output_gradient * hidden, -output_gradient]
        )
        / 16
    )
    assert (golden.state.weights - before) / 2**13 == pytest.approx(expected, rel=0.06)


def test_rounding_is_symmetric():
    """Opposite errors must give opposite weight deltas, including rounding ties."""
    p = LocalParameters(features=1, classes=0, delays=(1,), learning_rate=2**-9)
    deltas = []
    for sign in (1, -1):
        golden = LocalLearner(p, LocalState.start(p, [0, 0]))
        for error in range(1, 90):
            golden.state.weights[:] = 0
            (output,) = golden.predict(np.array([[64]]))
            golden.train(np.array([[64]]), np.array([output + sign * error]))
            golden.flush()
            deltas.append(sign * golden.state.weights)
    assert np.any(deltas) and np.array_equal(deltas[:89], deltas[89:])


def test_predict_keeps_state_and_resumed_runs_equal_single_run():
    p = LocalParameters(features=4, classes=3, layers=(5, 2), stage_samples=20)
    samples = create_random_samples(p, np.random.default_rng(0), 90)
    single, split = create_learner(p), create_learner(p)
    predictions = single.train(samples.inputs, samples.targets)
    for rows in np.split(np.arange(90), [1, 8, 50]):
        split.predict(samples.inputs)
        split.state = LocalState.from_dict(p, split.state.to_dict())
        assert (split.train(samples.inputs[rows], samples.targets[rows]) == predictions[rows]).all()
    assert split.state == single.state
    assert (single.state.samples, single.state.errors) == (
        90,
        np.sum(predictions != samples.targets),
    )
    single.flush()
    assert not any(getattr(single.state, f"pending_{n}").any() for n in ("inputs", "desired"))


def compute_checksums():
    sums = []
    for seed in range(4):
        p, rng = (
            create_random_local_plan(seed, layer_count=seed + 1).parameters,
            np.random.RandomState(seed),
        )
        golden = LocalLearner(p, LocalState.start(p, rng.uniform(-4, 4, p.weights)))
        inputs = rng.randint(p.input_codes.start, p.input_codes.stop, (60, p.features))
        trace = golden.trace(inputs, rng.randint(p.task.targets.start, p.task.targets.stop, 60))
        sums.append(zlib.crc32(b"".join(rows.astype("<i4").tobytes() for rows in trace)))
    return sums


def test_interpreted_kernel_matches_compiled_kernel():
    script = "from tests.golden.test_local_fixed import compute_checksums as f; print(f())"
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    output = subprocess.check_output([sys.executable, "-W", "error", "-c", script], env=environment)
    assert output.decode().strip() == str(compute_checksums())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"delays": (4, 4)}, "strictly decrease"),
        ({"delays": (4,)}, "2 integers"),
        ({"layers": (0,)}, "layers must be"),
        ({"layers": (2,) * 8}, "up to 7"),
        ({"rule": "window"}, "linear, half"),
        ({"error_bits": 9}, "must exceed input_bits"),
        ({"layers": (8, 1000), "delays": ()}, "errors of 1000 neurons"),
    ],
)
def test_invalid_parameters_are_rejected(settings, message):
    with pytest.raises(ValueError, match=message):
        replace(LocalParameters(features=2, layers=(3,)), **settings)


def test_mismatched_state_is_rejected():
    p = LocalParameters(features=2, layers=(3,))
    state = create_random_state(replace(p, layers=(4,)), np.random.default_rng(0))
    with pytest.raises(
        ValueError, match=r"state.weights has shape \(17,\); the parameters require \(13,\)"
    ):
        LocalLearner(p, state).predict(np.zeros((1, 2), int))
