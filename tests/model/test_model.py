"""The consistency checks of `Model`, and its `Dataset`."""

from dataclasses import replace

import numpy as np
import pytest

from pdelta import LocalParameters, Model, Parameters

PARAMETERS = Parameters(features=2, cores=1)
TABLE = [[0.9, 0.1, 1], [0.5, 0.1, np.nan], [5.0, 0.1, 0]]


@pytest.fixture
def model():
    return Model.from_weights(PARAMETERS, np.array([[0.6, -0.6, 0.3]]))


def test_model_from_weights(model):
    assert model.predict([[0.9, 0.1], [0.5, 0.1]]).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        (replace(PARAMETERS, cores=31), r"state.weights has shape \(1, 3\).*\(31, 3\)"),
        (replace(PARAMETERS, delay=4), "state.pending_inputs has shape"),
        (replace(PARAMETERS, weight_bits=12), "state.weights must"),
        (LocalParameters(features=2), "State"),
    ],
)
def test_mismatched_state_is_rejected_on_construction_and_save(
    tmp_path, model, parameters, message
):
    with pytest.raises(ValueError, match=message):
        Model(parameters, model.state, model.encoding)
    model.parameters = parameters
    with pytest.raises(ValueError, match=message):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_invalid_shuffle_is_rejected_on_save(tmp_path, model):
    model.shuffle.drawn = -1
    with pytest.raises(ValueError, match="drawn must be an integer"):
        model.save(tmp_path / "model")


def test_dataset_is_reused_only_for_same_parameters_and_encoding(model):
    dataset = model.build_dataset(TABLE)
    assert model.encode_inputs(dataset) is dataset.inputs
    other = Model.from_weights(replace(PARAMETERS, input_bits=4), [[0.6, -0.6, 0.3]])
    assert (other.encode_inputs(dataset) == other.encode_inputs(TABLE)).all()


def test_dataset_drops_unlabelled_rows_for_training(model):
    dataset = model.build_dataset(TABLE)
    assert dataset.is_labelled.tolist() == [True, False, True]
    training_rows = dataset.select_training_rows()
    assert training_rows.targets.tolist() == [1, 0]
    assert training_rows.notes[0] == "skipped 1 rows with no target; the first is row 2"


def test_dataset_error_names_original_row(model):
    dataset = model.build_dataset(TABLE).assign_targets([0, np.nan, 7])
    with pytest.raises(ValueError, match=r"row 3 .* one of the model's classes"):
        _ = dataset.select_training_rows().targets
