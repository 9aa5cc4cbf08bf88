"""Cases derived from the paper's equations, which both learners must reproduce exactly.

Each core has the weights (2·dot, 0) and the input z = (½, −1), so its dot product is `dot`.
"""

import numpy as np
import pytest

from pdelta.golden.base.tasks import Regression
from pdelta.golden.fixed import FixedLearner, quantise_inputs, quantise_targets
from pdelta.golden.floating import FloatLearner
from pdelta.golden.parameters import Parameters
from pdelta.golden.rules import Broadcast
from pdelta.golden.state import State

RATE, MARGIN, LSB = 2.0**-5, 0.25, 2.0**-11
Z = np.array([0.5, -1])


def _create_case(dots, settings):
    settings = {"cores": len(dots), "margin": MARGIN, "learning_rate": RATE} | settings
    return Parameters(features=1, **settings), np.array([[2.0 * dot, 0] for dot in dots])


def _recover_steps(deltas):
    steps = deltas / (RATE * Z)
    assert steps[:, 0].tolist() == steps[:, 1].tolist()
    return steps[:, 0].tolist()


def train_fixed(dots, target, **settings):
    p, weights = _create_case(dots, settings)
    learner = FixedLearner(p, State.start(p, weights))
    targets = (
        quantise_targets(p, [target]) if isinstance(p.task, Regression) else np.array([target])
    )
    (prediction,) = learner.train(quantise_inputs(p, [Z[:1]]), targets)
    learner.flush()
    return prediction, _recover_steps(learner.state.weights / 2**p.weight_fraction - weights)


def train_float(dots, target, **settings):
    p, weights = _create_case(dots, settings)
    learner = FloatLearner(p, weights, normalise=False)
    (prediction,) = learner.train([Z[:1]], [target])
    return prediction, _recover_steps(learner.weights - weights)


@pytest.fixture(params=[train_fixed, train_float])
def train_once(request):
    """Train on one sample. Return the prediction and each core's factor of η·z."""
    return request.param


BOUNDARY_DOTS = [-0.5, -MARGIN, -MARGIN + LSB, -LSB, 0, MARGIN - LSB, MARGIN, 0.5]
"""Dot products at the decision boundaries. Their vote and output are 0."""


@pytest.mark.parametrize(
    ("rule", "target", "steps"),
    [
        ("pdelta", 0, [0, 0, -0.5, -0.5, 0.5, 0.5, 0, 0]),
        ("pdelta", 1, [1, 1, 1, 1, 0.5, 0.5, 0, 0]),
        ("pdelta", -1, [0, 0, -0.5, -0.5, -1, -1, -1, -1]),
        ("window", 0, [0, 0, 0, 0, 0, 0, 0, 0]),
        ("window", 1, [0, 0, 1, 1, 1, 1, 0, 0]),
        ("window", -1, [0, 0, -1, -1, -1, -1, 0, 0]),
    ],
)
def test_zero_is_positive_and_margin_is_exclusive(train_once, rule, target, steps):
    assert train_once(
        BOUNDARY_DOTS, target, classes=0, resolution=4, rule=rule, margin_step=0.5
    ) == (0, steps)


@pytest.mark.parametrize(
    ("target", "steps"), [(1, [1, 1, 1, 0]), (0, [0, -1, -1, -1])], ids=["up", "down"]
)
def test_recovery_moves_wrong_side_cores_once_per_interval(target, steps):
    settings = {"resolution": 4, "delay": 1, "recovery": 4}
    p, weights = _create_case([-0.9, -0.01, 0.01, 0.9], settings)
    learner = FixedLearner(p, State.start(p, weights))
    applied = []
    for _ in range(5):
        learner.state.scales[:], before = 0, learner.state.weights.copy()  # No renormalisation.
        learner.train(quantise_inputs(p, [Z[:1]]), np.array([target]))
        applied.append(_recover_steps((learner.state.weights - before) / 2**p.weight_fraction))
    assert applied[1:] == [[0, *steps[1:3], 0]] * 3 + [steps]


def test_pdelta_rule_without_margin_only_corrects_errors(train_once):
    assert train_once([0, 0, -LSB], 1, rule="pdelta", margin=0) == (1, [0, 0, 0])
    assert train_once([0, 0, -LSB], 0, rule="pdelta", margin_step=0) == (1, [-1, -1, 0])


def test_tied_vote_predicts_positive_class(train_once):
    assert train_once([0.5, -0.5], 1, rule="pdelta") == (1, [0, 0])
    assert train_once([0.5, -0.5], 0, rule="pdelta") == (1, [-1, 0])


def test_updates_continue_until_vote_reaches_resolution(train_once):
    assert train_once([0.125, 0.125, -0.125], 1, resolution=1) == (1, [0, 0, 0])
    assert train_once([0.125, 0.125, -0.125], 1, resolution=3) == (1, [1, 1, 1])
    assert train_once([0.125, 0.125, 0.125], 1, resolution=3) == (1, [0, 0, 0])


@pytest.mark.parametrize(
    ("target", "step"), [(0.25 - 1 / 64, -1), (0.25, 0), (0.5, 0), (0.75, 0), (0.75 + 1 / 64, 1)]
)
def test_tolerance_is_inclusive(train_once, target, step):
    dots = [0.125, 0.125, 0.125, -0.125]
    assert train_once(dots, target, classes=0, resolution=4, tolerance=0.25) == (2, [step] * 4)


def test_non_dyadic_tolerance_is_inclusive(train_once):
    dots = [0.125] * 9 + [-0.125]
    assert train_once(dots, 0.7, classes=0, resolution=10, tolerance=0.1) == (8, [0] * 10)


def test_squashing_function_saturates(train_once):
    assert train_once([0.125] * 5, 1, classes=0, resolution=2) == (2, [0] * 5)
    assert train_once([-0.125] * 5, -1, classes=0, resolution=2) == (-2, [0] * 5)


def test_broadcast_is_per_class_and_ties_select_lowest_index(train_once):
    assert train_once([-0.125, 0.125, 0.125], 0, classes=3, cores=1) == (1, [1, -1, -1])
    assert train_once([-0.125, 0.125, 0.125], 2, classes=3, cores=1) == (1, [0, -1, 0])


def test_largest_unsquashed_vote_is_predicted(train_once):
    dots = [0.5, 0.5, -0.5, 0.5, 0.5, 0.5, -0.5, -0.5, -0.5]
    assert train_once(dots, 1, classes=3, cores=3) == (1, [0] * 9)


def test_trace_records_dots_votes_and_broadcasts():
    p, weights = _create_case([0.5, -LSB, 0], {"resolution": 3})
    trace = FixedLearner(p, State.start(p, weights)).trace(np.full((2, 1), 64), np.array([1, 0]))
    assert (trace.dots / 2**p.dot_fraction).tolist() == [[0.5, -LSB, 0]] * 2
    assert trace.votes.tolist() == [[1], [1]]
    assert trace.broadcasts.tolist() == [[Broadcast.UP], [Broadcast.DOWN]]


def test_float_learner_normalises_after_each_update():
    p = Parameters(features=1, cores=1, rule="pdelta", learning_rate=0.5)
    learner = FloatLearner(p, [[0.6, 0.8]])
    learner.train([[0.4]], [1])  # α·z = −0.56, so α + ½z = (0.8, 0.3).
    np.testing.assert_allclose(learner.weights, [[0.8 / 0.73**0.5, 0.3 / 0.73**0.5]])
