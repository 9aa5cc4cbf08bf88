"""The paper's variants, against its equations."""

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import check_estimator

from pdelta.golden.floating import FloatLearner
from pdelta.golden.parameters import Parameters
from pdelta.model import Model
from pdelta.paper import learning
from pdelta.paper.estimators import PaperClassifier, PaperRegressor
from pdelta.paper.method import Method


def normalise(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def create_problem(cores, rows=40):
    random = np.random.default_rng(0)
    z = np.column_stack([random.uniform(-1, 1, (rows, 3)), -np.ones(rows)])
    return normalise(random.normal(size=(cores, 4))), z, np.tanh(z[:, 0] + z[:, 1] * z[:, 2])


def run_training(weights, z, targets, regression=False, **choices):
    """Return the weights and history after training, by default for one epoch."""
    method = Method(**{"cores": len(weights), "max_epochs": 1, "keep": "last"} | choices)
    weights, random = np.array(weights, float), np.random.default_rng(1)
    z, targets = np.array(z, float), np.array(targets, float)
    return weights, learning.train(method, weights, z, targets, random, regression)


def compute_steps(dots, target, **choices):
    """Return each core's factor of η·z, for unit weights that give `dots` with z = (1, 0)."""
    weights = np.column_stack([dots, np.sqrt(1 - np.square(dots))])
    choices = {"update": "sum", "normalisation": "implicit", "margin": 0.1} | choices
    after, _ = run_training(weights, [[1, 0]], [target], **choices)
    return pytest.approx((after - weights)[:, 0] / 0.25)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (-1, (0.1 + 0.5) + (0.1 + 0.05) + (0.1 - 0.05)),
        (1, (0.1 + 0.7) + (0.1 + 0.1) + (0.1 - 0.025)),
        (0, (0.1 - 0.025) + (0.1 - 0.05)),
    ],
)
def test_error_function_cases(target, expected):
    rule = learning.RuleConstants.from_method(Method(cores=4, margin_step=0.5), is_regression=True)
    dots = np.array([[0.5, 0.05, -0.1, -0.7]])
    assert learning.compute_error(rule, dots, np.array([target], float), 0.2) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("regression", [False, True])
def test_update_is_gradient_of_error_function(regression):
    weights, z, targets = create_problem(5)
    targets = targets if regression else np.sign(targets)
    choices = {"margin": 0.3, "margin_step": 0.5, "tolerance": 0.25}
    rule = learning.RuleConstants.from_method(Method(cores=5, **choices), regression)
    gradient = np.zeros_like(weights)
    for index in np.ndindex(weights.shape):
        for sign in (1, -1):
            perturbed = weights.copy()
            perturbed[index] += sign * 1e-7
            gradient[index] += (
                sign * learning.compute_error(rule, z @ perturbed.T, targets, 0.3) / 2e-7
            )
    # At unit norm the implicit normalisation adds nothing, which leaves part (a) of Figure 1.
    choices |= {"update": "sum", "normalisation": "implicit"}
    after, _ = run_training(weights, z, targets, regression, **choices)
    assert abs(gradient).min() > 1e-3
    np.testing.assert_allclose((after - weights) / 0.25, -gradient, atol=1e-5)


def test_batch_update_variants():
    weights, z, targets = create_problem(3)
    data = weights, z, np.sign(targets)
    delta = (run_training(*data, update="sum", normalisation="implicit")[0] - weights) / 0.25
    for update, scaled in {"sum": delta, "mean": delta / 40, "unit": normalise(delta)}.items():
        np.testing.assert_allclose(
            run_training(*data, update=update)[0], normalise(weights + scaled / 4)
        )


def test_online_updates_match_oracle():
    weights, z, targets = create_problem(3)
    after, _ = run_training(weights, z, np.sign(targets), update="online")
    p = Parameters(features=3, rule="pdelta", margin=0.05, learning_rate=0.25)
    oracle = FloatLearner(p, weights)
    oracle.train(z[:, :3], targets > 0, np.random.default_rng(1).permutation(40))
    np.testing.assert_allclose(after, oracle.weights)


def test_implicit_normalisation():
    weights, z = [[1.5, 0], [0.5, 0], [-1, 0]], [[1, 0]]
    after, _ = run_training(weights, z, [1], normalisation="implicit", margin=1.25, margin_step=0.5)
    assert after[0, 0] == 1.5 - 0.25 * (1.5**2 - 1) * 1.5
    assert after[1, 0] == 0.5 - 0.25 * (0.5**2 - 1) * 0.5 + 0.25


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("pdelta", [-1, -1, -1, -1, -0.5]),
        ("option1", [0, -1, 0, 0, -0.5]),
        ("option2", [0, -1, -1, 0, -0.5]),
        ("madaline", [0, -1.05, -1.3, 0, 0]),
    ],
)
def test_incorrect_core_selection(rule, expected):
    dots = np.array([0.6, 0.05, 0.3, 0.3, -0.05])
    assert compute_steps(dots, -1, rule=rule, margin_step=0.5) == expected
    assert compute_steps(-dots, 1, rule=rule, margin_step=0.5) == [-step for step in expected]


def test_option2_corrects_minimum_core_count():
    choices = {"rule": "option2", "regression": True, "tolerance": 0.25}
    assert compute_steps([0.2, 0.3, 0.4, 0.5], -0.25, **choices) == [-1, -1, 0, 0]


def test_decreasing_learning_rate():
    _, history = run_training(*create_problem(3), True, max_epochs=9)
    np.testing.assert_allclose(history.rates, 1 / (4 * np.sqrt(np.arange(1, 11))))


def test_adaptive_learning_rate():
    _, history = run_training(*create_problem(3), True, schedule="adaptive", max_epochs=30)
    has_decreased = np.diff(history.errors) < 0
    assert has_decreased.any() and not has_decreased.all()
    np.testing.assert_allclose(
        history.rates[1:] / history.rates[:-1], np.where(has_decreased, 1.1, 0.5)
    )


@pytest.mark.parametrize("update", ["unit", "online"])
@pytest.mark.parametrize(("inside_count", "change"), [(0, 0.5), (1, -0.5), (3, -1.5)])
def test_automatic_margin(update, inside_count, change):
    weights = [[0.1 if core < inside_count else 0.9, 0] for core in range(4)]
    choices = {"margin": 0.5, "tolerance": 0.125, "update": update}  # M_min = ½ and M_max = 2.
    _, history = run_training(weights, [[1, 0]], [1], True, automatic_margin=True, **choices)
    assert history.margins.tolist() == [0.5, 0.5 + 0.25 * change]


def test_stopping_rule_and_best_weights():
    weights, z, targets = create_problem(3)
    after, history = run_training(
        weights, z, targets, True, min_epochs=8, max_epochs=999, keep="best"
    )
    errors = history.errors
    stalled = [t for t in range(8, len(errors)) if errors[t] > 0.99 * errors[t // 2]]
    assert stalled == [len(errors) - 1]
    rule = learning.RuleConstants.from_method(Method(), True)
    assert learning.compute_error(rule, z @ after.T, targets, 0.05) == pytest.approx(errors.min())
    assert errors.min() < errors[-1]


def create_wedge_data(rows, seed):
    """Return two classes that are not linearly separable, scaled far outside [−1, 1]."""
    x = np.random.default_rng(seed).uniform(-1, 1, (rows, 2))
    labels = np.where(x[:, 1] > 2 * abs(x[:, 0]) - 1, "in", "out")
    return pd.DataFrame({"a": 100 + 30 * x[:, 0], "target": x[:, 1] / 50, "c": 7.0}), labels


@pytest.mark.parametrize(
    "choices",
    [
        {},
        {"update": "mean", "learning_rate": 2},
        {"update": "online"},
        {"update": "online", "normalisation": "implicit"},
        {"schedule": "adaptive", "automatic_margin": True},
        {"rule": "option1"},
        {"rule": "option2"},
        {"rule": "madaline", "update": "online"},
    ],
)
def test_each_variant_learns_nonlinear_boundary(choices):
    """About half of all seeds converge to a single hyperplane, which scores 0.75."""
    fits = [PaperClassifier(Method(max_epochs=300, **choices), seed) for seed in range(6)]
    assert (
        max(fit.fit(*create_wedge_data(300, 0)).score(*create_wedge_data(1000, 1)) for fit in fits)
        > 0.85
    )


def test_quantised_classifier_matches_and_continues_training(tmp_path):
    fit = PaperClassifier().fit(*create_wedge_data(300, 0))
    fit.quantise(weight_bits=14).save(tmp_path / "model.json")
    model, (table, labels) = Model.load(tmp_path / "model.json"), create_wedge_data(1000, 1)
    assert model.parameters.weight_bits == 14
    assert np.mean(model.predict(table) == fit.predict(table)) > 0.98
    model.learner.train(model.encode_inputs(table), (labels == "out").astype(int))
    assert np.mean(model.predict(table) == labels) > fit.score(table, labels) - 0.03


@pytest.mark.parametrize("scaling", ["range", "none"])
def test_quantised_regressor_matches(scaling):
    x = np.random.default_rng(0).uniform(-0.5, 1.5, (400, 2))
    y = 50 + 10 * x[:, 0] - 5 * x[:, 1]
    method = Method(cores=15, tolerance=0.05, margin=0.02, scaling=scaling, max_epochs=300)
    fit = PaperRegressor(method).fit(x, y)
    assert fit.score(x, y) > 0.7
    assert not fit.quantise().encode(x).saturated
    assert np.mean(np.isclose(fit.quantise().predict(x), fit.predict(x))) > 0.9


@pytest.mark.parametrize("estimator_type", [PaperClassifier, PaperRegressor])
def test_sklearn_estimator_checks(estimator_type):
    check_estimator(estimator_type(Method(cores=9, tolerance=0.1, max_epochs=100)), on_skip=None)


def test_divergence_raises():
    with pytest.raises(ValueError, match="diverged"):
        run_training(
            *create_problem(3), True, update="sum", normalisation="implicit", max_epochs=99
        )


@pytest.mark.parametrize(
    "choices",
    [{"rule": "hebb"}, {"cores": 0}, {"cores": 1.5}, {"margin": np.nan}, {"resolution": 4}],
)
def test_invalid_method_is_rejected(choices):
    with pytest.raises(ValueError, match=f"{next(iter(choices))} must be"):
        Method(**choices)
