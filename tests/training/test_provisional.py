"""`partial_fit` recovers from a first batch that is too small to give a scaling."""

import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier

from pdelta import (
    LocalMLPClassifier,
    LocalMLPRegressor,
    Model,
    PDeltaClassifier,
    PDeltaRegressor,
    resume,
)

ESTIMATOR_TYPES = [PDeltaClassifier, PDeltaRegressor, LocalMLPClassifier, LocalMLPRegressor]


def create_rows(estimator, row_count=1500):
    """Return features in raw units, whose first row lacks a category, and the targets."""
    rng = np.random.default_rng(0)
    values, is_open = rng.normal(size=(2, row_count)), rng.random(row_count) < 0.5
    features = pd.DataFrame(
        {
            "pressure": 101_325 + 40 * values[0],
            "strain": 1e-6 * values[1],
            "valve": np.where(is_open, "open", "shut"),
        }
    )
    features.loc[:2, "valve"], features.loc[5, "strain"] = None, np.inf
    flow = values[0] + values[1] + 2 * is_open
    return features, np.where(flow > 1, "high", "low") if is_classifier(estimator) else 500 + flow


def learn_batches(estimator, bounds, path=None):
    features, targets = create_rows(estimator)
    arguments = {"classes": ["high", "low"]} if is_classifier(estimator) else {}
    for start, end in pairwise(bounds):
        estimator.partial_fit(features[start:end], targets[start:end], **arguments)
        if path:
            estimator.save(path)
            estimator = type(estimator).load(path)
    return estimator


@pytest.mark.parametrize("estimator_type", ESTIMATOR_TYPES)
def test_tiny_first_batch_gives_the_model_of_a_large_one(estimator_type):
    estimator = learn_batches(estimator_type(n_jobs=1), [0, 1, 1000])
    features, targets = create_rows(estimator)
    assert estimator.score(features[1000:], targets[1000:]) > 0.9
    assert estimator.model_ == learn_batches(estimator_type(n_jobs=1), [0, 128, 1000]).model_
    assert estimator.model_.first_rows is None and len(estimator.learning_curve_.scores) == 2


@pytest.mark.parametrize(
    ("estimator_type", "settings"),
    [
        (PDeltaClassifier, {"cores": np.int64(5), "samples": 500, "replay": 4}),
        (LocalMLPRegressor, {"layers": np.array([4, 3]), "samples": 500}),
    ],
)
@pytest.mark.parametrize("row_count", [3, 13, 140])
def test_reloading_and_batch_sizes_change_no_bit(tmp_path, estimator_type, settings, row_count):
    bounds = [*range(min(row_count, 20)), *range(20, row_count, 37), row_count]
    reloaded = learn_batches(estimator_type(**settings), bounds, tmp_path / "model.json")
    uninterrupted = learn_batches(estimator_type(**settings), [0, 1, row_count])
    assert reloaded.model_.to_dict() == uninterrupted.model_.to_dict()


@pytest.mark.parametrize(
    ("bounds", "kept_count"), [([0, 8], 8), ([0, 49, 127], 127), ([0, 8, 128], 0), ([0, 50], 0)]
)
def test_file_holds_rows_only_while_the_scaling_is_provisional(tmp_path, bounds, kept_count):
    learn_batches(PDeltaClassifier(cores=3, ramps=0, samples=500), bounds).save(tmp_path / "model")
    document = json.loads((tmp_path / "model").read_text(), parse_constant=pytest.fail)
    assert len(document.get("first_rows", {"rows": []})["rows"]) == kept_count


def test_categories_may_start_with_numbers():
    features = pd.DataFrame({"gear": ["1", "2", "R"] * 5})
    estimator = PDeltaClassifier(cores=3)
    for row in range(len(features)):
        estimator.partial_fit(features[row : row + 1], [row % 3], classes=[0, 1, 2])
    assert estimator.model_.encoding.categories == {"gear": ("1", "2", "R")}


def test_other_training_is_never_discarded():
    estimator = learn_batches(PDeltaClassifier(cores=3), [0, 16])
    features, targets = create_rows(estimator)
    model = resume(estimator.model_, features.assign(target=targets), 500).model
    assert "first_rows" not in model.to_dict()
    encoding, samples = model.encoding, model.state.samples
    continued = learn_batches(PDeltaClassifier.from_model(model), [16, 33]).model_
    assert continued.encoding == encoding and continued.state.samples > samples


def test_rejected_batch_changes_nothing():
    estimator = learn_batches(PDeltaClassifier(cores=3), [0, 9])
    document, (features, targets) = estimator.model_.to_dict(), create_rows(estimator)
    with pytest.raises(ValueError, match="not among"):
        estimator.partial_fit(features[9:17], ["other"] * 8)
    with pytest.raises(ValueError, match="not a number"):
        estimator.partial_fit(features[9:11].assign(pressure="off"), targets[9:11])
    assert estimator.model_.to_dict() == document


@pytest.mark.parametrize("change", [{"rows": [[1], [2]]}, {"target_values": [0, 2]}, {"rows": []}])
def test_damaged_rows_are_rejected(change):
    document = learn_batches(PDeltaClassifier(cores=3), [0, 2]).model_.to_dict()
    with pytest.raises(ValueError, match="first_rows"):
        Model.from_dict({**document, "first_rows": document["first_rows"] | change})
