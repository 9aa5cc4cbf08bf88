"""The defaults of the multi-layer learner."""

import numpy as np
import pytest
from sklearn.datasets import make_gaussian_quantiles

from pdelta import LocalMLPRegressor, resume, score, train
from tests.helpers.tables import create_hill_table, create_plant_table


def derive_parameters(**settings):
    return train(create_hill_table(19), samples=1, **settings).model.parameters


def test_learns_maximum_of_three_inputs():
    inputs = np.random.default_rng(0).random((2500, 3))
    table = np.column_stack([inputs, inputs.max(axis=1)])
    result = train(table[:1500], layers=(8, 8))
    assert result.model.parameters.shapes == ((8, 4), (8, 9), (1, 9))
    assert score(result.model, table[1500:]).score > 0.99
    assert result.curve.scores[-1] > 0.99 > result.curve.scores[0]


def test_deep_network_converges_despite_large_errors():
    table = np.column_stack(make_gaussian_quantiles(n_samples=2500, n_features=3, random_state=0))
    assert score(train(table[:1500], layers=(16, 16)).model, table[1500:]).score > 0.93


@pytest.mark.parametrize("rule", ["linear", "half"])
@pytest.mark.parametrize("seed", range(4))
def test_smallest_network_learns_xor_truth_table(rule, seed):
    table = [[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]
    assert train(table, layers=2, rule=rule, seed=seed).training.score == 1


def test_search_selects_small_network_for_linear_problem():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(1400, 8))
    table = np.column_stack([inputs, inputs.sum(axis=1) + rng.normal(0, 2, 1400) > 0])
    model = train(table[:400], layers="auto").model
    assert model.parameters.layers == (8,)
    assert score(model, table[400:]).score > 0.76


def test_learning_rate_decreases_with_delay_width_and_depth():
    rates = [
        derive_parameters(layers=16, delays=(2 * delay, delay)).learning_rate
        for delay in (2, 16, 128)
    ]
    assert rates[0] > rates[1] > rates[2]
    default_rate = derive_parameters(layers=16).learning_rate
    assert derive_parameters(layers=400).learning_rate < default_rate
    deep_rate = derive_parameters(layers=(16,) * 5).learning_rate
    assert (
        deep_rate < derive_parameters(layers=(16,) * 5, rule="half").learning_rate <= default_rate
    )


@pytest.mark.parametrize("layers", [(), (8,), (32,), "128"])
def test_online_regression_does_not_oscillate(layers):
    wave = np.sin(np.arange(6030) / 9) + np.random.default_rng(1).normal(size=6030) / 20
    inputs = np.column_stack([wave[tap : tap + 6000] for tap in range(3 if layers else 30)])
    regressor = LocalMLPRegressor(layers)
    for rows in np.split(np.arange(6000), 6):
        regressor.partial_fit(inputs[rows], inputs[rows].sum(axis=1))
    assert regressor.learning_curve_.scores[1:].min() > 0.9


def test_learns_with_long_delays():
    result = train(create_hill_table(), layers=16, delays=(128, 64))
    assert score(result.model, create_hill_table(seed=1)).score > 0.97


@pytest.mark.parametrize(
    "setting",
    [
        {"weight_bits": 10},
        {"weight_bits": 24, "input_bits": 4},
        {"input_bits": 10},
        {"learning_rate": 2.0**-14},
        {"rate_floor": 2.0**-2},
        {"delays": (9, 5, 3, 1)},
    ],
)
def test_defaults_adapt_to_override(setting):
    parameters = derive_parameters(layers="auto", **setting)
    assert {name: getattr(parameters, name) for name in setting} == setting


def test_resumed_training_is_bit_exact():
    settings = {"layers": (6, 5), "stage_samples": 500}
    uninterrupted = train(create_plant_table(19), samples=2000, **settings).model
    interrupted = train(create_plant_table(19), samples=777, **settings).model
    assert resume(interrupted, create_plant_table(19), 2000 - 777).model == uninterrupted
