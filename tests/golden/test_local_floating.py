"""The float reference of the local rule, against numerical gradients and its own definition."""

import numpy as np
import pytest

from pdelta.golden.local.floating import Backpropagation, FloatLayer, FloatNetwork, random_weights

SHAPES = [(3, 2), (3, 4, 2), (2, 3, 4, 2), (3, 2, 3, 2, 1)]


def compute_output(weights, x):
    for matrix in weights:
        x = np.tanh(matrix[:, :-1] @ x - matrix[:, -1])
    return x


def compute_numerical_gradients(weights, x, desired, h=1e-6):
    gradients = [np.zeros_like(matrix) for matrix in weights]
    for matrix, gradient in zip(weights, gradients, strict=True):
        for index in np.ndindex(matrix.shape):
            original = matrix[index]
            for sign in (1, -1):
                matrix[index] = original + sign * h
                gradient[index] += (
                    sign * ((compute_output(weights, x) - desired) ** 2).sum() / (2 * h)
                )
            matrix[index] = original
    return gradients


def generate_samples(sizes, count):
    rng = np.random.default_rng(1)
    return rng.uniform(-1, 1, (count, sizes[0])), rng.uniform(-1, 1, (count, sizes[-1]))


@pytest.mark.parametrize("sizes", SHAPES)
@pytest.mark.parametrize(("rule", "growth"), [("linear", 2), ("half", 1), ("global", 1)])
def test_update_equals_scaled_numerical_gradient(sizes, rule, growth):
    before, (x, desired) = random_weights(sizes), generate_samples(sizes, 1)
    network = Backpropagation(before) if rule == "global" else FloatNetwork(before, rule)
    network.train(x, desired, rate=0.1)
    for m, gradient in enumerate(compute_numerical_gradients(before, x[0], desired[0])):
        expected = -0.1 * growth ** (len(before) - 1 - m) * gradient
        assert abs(expected).max() > 1e-4
        np.testing.assert_allclose(network.weights[m] - before[m], expected, atol=1e-8)


def test_half_rule_equals_backpropagation():
    weights, (x, desired) = random_weights(SHAPES[2]), generate_samples(SHAPES[2], 300)
    rates = np.geomspace(0.1, 0.01, 300)
    np.testing.assert_allclose(
        FloatNetwork(weights, "half").train(x, desired, rate=rates),
        Backpropagation(weights).train(x, desired, rate=rates),
        atol=1e-10,
    )


def test_layer_update_matches_analytic_result():
    layer = FloatLayer([[0.5, -1.0, 0.25]])
    assert layer.forward(np.array([1.0, 0.25]), rate=0.5) == 0
    layer.enqueue_desired(np.array([0.25]))
    # G = 2 · (0 − 0.25) · 1 = −0.5
    assert layer.apply_update().tolist() == [1.25, -0.25]
    assert layer.weights.tolist() == [[0.75, -0.9375, 0.0]]


@pytest.mark.parametrize(("rule", "fraction"), [("linear", 1), ("half", 0.5)])
def test_delayed_updates_match_definition(rule, fraction):
    sizes, delays, count = SHAPES[2], (7, 3, 2), 40
    weights, (x, desired) = random_weights(sizes), generate_samples(sizes, count)
    rates = np.geomspace(0.2, 0.02, count)
    network = FloatNetwork(weights, rule, delays)
    outputs = [network.train(x[rows], desired[rows], rate=rates[rows]) for rows in np.s_[:5, 5:]]

    values = [dict(enumerate(x)), {}, {}, {}]
    desired_values = [{}, {}, {}, dict(enumerate(desired))]
    for step in range(count):
        for m, delay in enumerate(delays):
            values[m + 1][step] = compute_output([weights[m]], values[m][step])
            if (t := step - delay) >= 0:
                g = 2 * (values[m + 1][t] - desired_values[m + 1][t]) * (1 - values[m + 1][t] ** 2)
                desired_values[m][t] = values[m][t] - fraction * g @ weights[m][:, :-1]
                weights[m] -= rates[t] * np.outer(g, [*values[m][t], -1])
    np.testing.assert_allclose(np.concatenate(outputs), list(values[3].values()), atol=1e-12)
    for actual, expected in zip(network.weights, weights, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_flush_applies_pending_updates():
    weights, (x, desired) = random_weights(SHAPES[2]), generate_samples(SHAPES[2], 1)
    delayed, immediate = FloatNetwork(weights, delays=(9, 4, 1)), FloatNetwork(weights)
    for network in delayed, immediate:
        network.train(x, desired, rate=0.1)
    assert all((a == b).all() for a, b in zip(delayed.weights, weights, strict=True))
    delayed.flush()
    assert all((a == b).all() for a, b in zip(delayed.weights, immediate.weights, strict=True))


@pytest.mark.parametrize("network_type", [FloatNetwork, Backpropagation])
def test_batched_networks_equal_individual_networks(network_type):
    initial_weights = [random_weights(SHAPES[2], seed) for seed in range(3)]
    x, desired = generate_samples(SHAPES[2], 20)
    order = np.random.default_rng(0).integers(20, size=(50, 3))
    batch = network_type([np.stack(layer) for layer in zip(*initial_weights, strict=True)])
    batch.train(x, desired, order, rate=0.1)
    for index, weights in enumerate(initial_weights):
        single = network_type(weights)
        single.train(x, desired, order[:, index], rate=0.1)
        np.testing.assert_allclose(batch.predict(x)[:, index], single.predict(x), atol=1e-12)


@pytest.mark.parametrize(("rule", "delays"), [("linear", None), ("half", (3, 1))])
def test_training_continues_after_topology_changes(rule, delays):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (5500, 3))
    desired = 0.8 * x.max(axis=1) - 0.2
    network = FloatNetwork([2 * matrix for matrix in random_weights((3, 6, 1))], rule, delays)

    def compute_relative_error():
        return np.mean((network.predict(x[:500])[:, 0] - desired[:500]) ** 2) / desired.var()

    def train_and_evaluate():
        network.train(x[500:], desired[500:], rate=np.geomspace(0.1, 0.02, 5000))
        network.flush()
        return compute_relative_error()

    trained = train_and_evaluate()
    assert trained < 0.1
    network.add_neuron(0)
    assert compute_relative_error() == pytest.approx(trained)
    assert train_and_evaluate() < trained
    assert abs(network.weights[1][0, 6]) > 0.01

    strongest = int(abs(network.weights[1][0, :-1]).argmax())
    for change, sizes in [
        (lambda: network.remove_neuron(0, strongest), (3, 6, 1)),
        (lambda: network.add_layer(1), (3, 6, 6, 1)),
        (lambda: network.remove_layer(1), (3, 6, 1)),
    ]:
        change()
        assert network.sizes == sizes
        disturbed = compute_relative_error()
        assert train_and_evaluate() < min(0.1, disturbed / 1.5)


def test_add_layer_keeps_delays_decreasing():
    network = FloatNetwork(random_weights(SHAPES[2]), delays=(9, 2, 1))
    network.add_layer(2)
    assert [layer.delay for layer in network.layers] == [9, 3, 2, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda w: FloatNetwork(w, "third"), "third"),
        (lambda w: FloatNetwork(w, delays=(2, 2)), r"\(2, 2\)"),
        (lambda w: FloatNetwork(w, delays=(1, 0)), r"\(1, 0\)"),
        (lambda w: Backpropagation(w[::-1] * 2 + w[1:] * 2), "each layer"),
        (lambda w: FloatNetwork(w).train([[0, 0]], [[0, 0]], rate=0.1), "3 columns"),
        (lambda w: FloatNetwork(w).train([[0, 0, 0]], [[0, 0]], rate=[1, 1]), "rate"),
        (lambda w: FloatNetwork(w).train([[0, 0, 0]], [[0, 0]], [1], rate=1), "order"),
        (lambda w: FloatNetwork(w).remove_layer(1), "not a hidden layer"),
        (lambda w: FloatNetwork(w).remove_neuron(0, 4), "neuron 4"),
    ],
)
def test_invalid_arguments_are_rejected(call, message):
    with pytest.raises(ValueError, match=message):
        call(random_weights(SHAPES[1]))
