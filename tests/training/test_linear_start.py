"""Both learners on tables that a linear classifier solves: correlated, noisy or finely graded."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pdelta import Model, score, train
from pdelta.golden.parameters import Parameters
from pdelta.model.shuffle import Shuffle
from pdelta.training.presets.linear import LinearClassifier
from pdelta.training.presets.perceptron_starts import LinearPerceptronCandidate, count_linear_cores

TRAIN_ROWS = 1000


def create_clusters(width, class_count, correlation, separation):
    rng = np.random.default_rng(0)
    classes = rng.integers(class_count, size=4 * TRAIN_ROWS)
    centres = rng.normal(size=(class_count, width)) * separation / np.sqrt(width)
    inputs = (centres[classes] + rng.normal(size=(len(classes), width))) * np.sqrt(1 - correlation)
    inputs += np.sqrt(correlation) * rng.normal(size=(len(classes), 1))
    return pd.DataFrame(inputs).add_prefix("x").assign(label=[f"c{index}" for index in classes])


def create_levels(class_count):
    rng = np.random.default_rng(0)
    classes = rng.integers(class_count, size=4 * TRAIN_ROWS)
    return pd.DataFrame({"x": rng.normal(classes, 0.3), "label": [f"c{i}" for i in classes]})


TABLES = {
    "correlated": create_clusters(32, 6, 0.97, 5),
    "noisy": create_clusters(12, 8, 0.5, 2),
    "levels": create_levels(9),
}


@pytest.mark.parametrize("settings", [{}, {"layers": "auto"}], ids=["perceptron", "layers"])
@pytest.mark.parametrize("name", TABLES)
def test_defaults_are_within_two_points_of_logistic_regression(name, settings):
    train_table, test_table = TABLES[name][:TRAIN_ROWS], TABLES[name][TRAIN_ROWS:]
    baseline = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    baseline.fit(train_table.drop(columns="label"), train_table["label"])
    expected = baseline.score(test_table.drop(columns="label"), test_table["label"])
    model = train(train_table, n_jobs=1, **settings).model
    assert score(model, test_table).score > expected - 0.02
    assert model.state.halvings == model.state.floor_halvings


@pytest.mark.parametrize("class_count", [2, 3, 7])
def test_linear_committees_predict_the_classes_of_the_classifier(class_count):
    table = create_clusters(5, class_count, 0.5, 2)
    encoded = train(table, samples=0, ramps=0, cores=3, rule="pdelta").model
    inputs, targets = encoded.encode_inputs(table), encoded.encode_targets(table)
    parameters = Parameters(features=5, classes=class_count, cores=count_linear_cores(class_count))
    candidate = LinearPerceptronCandidate(parameters, encoded.encoding, 0)
    predicted = candidate.create_model(inputs, targets, Shuffle()).learner.predict(inputs)
    logits = (
        np.column_stack([inputs / 128, -np.ones(len(inputs))])
        @ LinearClassifier.fit(parameters, inputs, targets).weights.T
    )
    assert np.mean(predicted == logits.argmax(axis=1)) > 0.995


def test_model_without_samples_starts_untrained():
    table = TABLES["correlated"][:TRAIN_ROWS]
    assert train(table, samples=0, n_jobs=1).training.score < 0.5


def test_rate_falls_with_correlation_and_delay():
    def get_rate(correlation, delay):
        table = create_clusters(32, 2, correlation, 2)[:TRAIN_ROWS]
        settings = {"cores": 7, "ramps": 0, "margin": 0.25, "resolution": 3, "samples": 0}
        return train(table, delay=delay, n_jobs=1, **settings).model.parameters.learning_rate

    assert get_rate(0, 16) > get_rate(0.95, 16) > get_rate(0.95, 64)


@pytest.mark.parametrize("recovery", [0, 64])
def test_recovery_returns_cores_that_are_outside_every_margin(recovery):
    inputs = np.random.default_rng(0).integers(-40, 40, (4000, 1))
    targets = (inputs[:, 0] > 0).astype(int)
    parameters = Parameters(features=1, margin=0.1, recovery=recovery)
    model = Model.from_weights(parameters, [[0.1, 1.0]] * 3)
    model.learn(inputs, targets, 20_000)
    accuracy = np.mean(model.learner.predict(inputs) == targets)
    assert accuracy > 0.95 if recovery else accuracy < 0.55


@pytest.mark.parametrize("settings", [{}, {"layers": "auto"}], ids=["perceptron", "layers"])
def test_inputs_without_information_give_a_valid_model(settings):
    table = pd.DataFrame({"x": [0, 0, 1, 1] * 6, "label": ["a", "b"] * 12})
    assert train(table, n_jobs=1, **settings).training.score == 0.5
