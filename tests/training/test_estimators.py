"""The estimators follow scikit-learn's conventions, and are bit-exact with the chip."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from pdelta import LocalMLPClassifier, LocalMLPRegressor, PDeltaClassifier, PDeltaRegressor, train
from pdelta.training.settings import NAMES
from tests.helpers.tables import NO_SEARCH_SETTINGS, create_hill_table, create_plant_table

CASES = [
    (PDeltaClassifier, create_plant_table),
    (PDeltaRegressor, create_hill_table),
    (LocalMLPClassifier, create_plant_table),
    (LocalMLPRegressor, create_hill_table),
]


def split_target(table):
    return table.iloc[:, :-1], table.iloc[:, -1]


def has_layers(estimator_type):
    return estimator_type in (LocalMLPClassifier, LocalMLPRegressor)


def get_fixed_settings(estimator_type):
    return {"layers": (5, 3), "samples": 4000} if has_layers(estimator_type) else NO_SEARCH_SETTINGS


# The search still runs; the short schedule keeps several hundred fits fast.
@parametrize_with_checks(
    [
        PDeltaClassifier(samples=2000),
        PDeltaRegressor(samples=2000),
        LocalMLPClassifier(8, samples=2000),
        LocalMLPRegressor(8, samples=2000),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_every_setting_is_an_argument():
    arguments = {*PDeltaClassifier().get_params(), *LocalMLPClassifier().get_params()}
    signal_names = {"taps", "horizon", "decision_delay", "decision_directed", "group"}
    assert set(NAMES) - arguments == {"task", "ignore", *signal_names}


@pytest.mark.parametrize(("estimator_type", "create_table"), CASES)
def test_fit_equals_train(estimator_type, create_table):
    estimator = estimator_type(random_state=4).fit(*split_target(create_table(100)))
    result = train(create_table(100), seed=4, layers="auto" if has_layers(estimator_type) else None)
    assert estimator.model_ == result.model
    assert estimator.validation_score_ == result.validation.score
    assert estimator.score(*split_target(create_table(100))) == pytest.approx(result.training.score)


@pytest.mark.parametrize(("estimator_type", "create_table"), CASES)
def test_result_is_independent_of_reloading_and_batch_size(tmp_path, estimator_type, create_table):
    table, settings = create_table(900), get_fixed_settings(estimator_type)
    uninterrupted = (
        estimator_type(**settings)
        .partial_fit(*split_target(table[:100]))
        .partial_fit(*split_target(table[100:]))
    )
    reloaded = estimator_type(**settings).partial_fit(*split_target(table[:100]))
    for start, end in ((100, 101), (101, 537), (537, 900)):
        reloaded.save(tmp_path / "model")
        reloaded = estimator_type.load(tmp_path / "model").partial_fit(
            *split_target(table[start:end])
        )
    assert reloaded.model_ == uninterrupted.model_
    assert uninterrupted.learning_curve_.samples.tolist() == [100, 900]
    assert (
        reloaded.predict(split_target(table)[0]) == uninterrupted.predict(split_target(table)[0])
    ).all()


@pytest.mark.parametrize("estimator_type", [PDeltaClassifier, LocalMLPClassifier])
def test_partial_fit_learns_from_single_rows(estimator_type):
    inputs, labels = make_blobs(500, centers=[[-1, 1], [1, -1]], cluster_std=0.5, random_state=0)
    estimator = estimator_type()
    for row in range(300):
        estimator.partial_fit(inputs[row : row + 1], labels[row : row + 1], classes=[0, 1])
    assert estimator.score(inputs[300:], labels[300:]) > 0.95
    with pytest.raises(ValueError, match="not among"):
        estimator.partial_fit(inputs[:1], [2])
    with pytest.warns(UserWarning, match="outside the range"):
        estimator.partial_fit(inputs * 100, labels)


@pytest.mark.parametrize("labels", [["a", "A"], [False, True], [-1.0, 1.0], ["1", "01", "NA"]])
def test_labels_keep_their_type_and_spelling(tmp_path, labels):
    inputs, indices = make_blobs(60, centers=np.eye(3)[: len(labels)] * 20, random_state=0)
    targets = np.array(labels)[indices]
    PDeltaClassifier(**NO_SEARCH_SETTINGS).fit(inputs, targets).save(tmp_path / "model")
    predicted = PDeltaClassifier.load(tmp_path / "model").predict(inputs)
    assert predicted.dtype == targets.dtype and (predicted == targets).all()
    with pytest.raises(ValueError, match="cannot hold a model for classification"):
        PDeltaRegressor.load(tmp_path / "model")


@pytest.mark.parametrize(("estimator_type", "create_table"), CASES)
def test_loaded_estimator_has_all_attributes_and_model_settings(
    tmp_path, estimator_type, create_table
):
    features, targets = split_target(create_table(100))
    features = features.assign(constant=1)
    fitted = estimator_type(random_state=4, **get_fixed_settings(estimator_type)).fit(
        features, targets
    )
    fitted.save(tmp_path / "model")
    loaded = estimator_type.load(tmp_path / "model")
    assert vars(loaded).keys() == vars(fitted).keys()
    assert loaded.notes_ == ("not used: 'constant'",) and loaded.validation_score_ is None
    arguments = loaded.get_params()
    assert {name for name, value in arguments.items() if value is None} <= {
        "n_jobs", "samples", "steps"
    }  # fmt: skip
    assert arguments.items() >= (get_fixed_settings(estimator_type) | {"samples": None}).items()
    assert clone(loaded).set_params(samples=4000).fit(features, targets).model_ == fitted.model_


def test_model_of_another_estimator_is_rejected():
    stored = Path(__file__).parents[1] / "stored"
    with pytest.raises(ValueError, match="LocalMLPClassifier can"):
        PDeltaClassifier.load(stored / "layers.json")
    with pytest.raises(ValueError, match="has taps"):
        PDeltaClassifier.load(stored / "gestures.json")


def test_decision_sign_equals_prediction_in_ties():
    inputs = np.random.default_rng(0).normal(size=(200, 3))
    estimator = PDeltaClassifier(cores=2, samples=0).fit(inputs, inputs[:, 0] > 0)
    decisions = estimator.decision_function(inputs)
    assert 0.5 in decisions and ((decisions > 0) == estimator.predict(inputs)).all()


def test_grid_search_does_not_modify_frame():
    inputs, labels = split_target(create_plant_table())
    search = GridSearchCV(PDeltaClassifier(**NO_SEARCH_SETTINGS), {"samples": [0, 4000]}, cv=2)
    assert search.fit(inputs, labels).best_params_ == {"samples": 4000}
    pd.testing.assert_frame_equal(inputs, split_target(create_plant_table())[0])
