"""The defaults, encoding and settings of `train`."""

from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_circles, make_classification

from pdelta import Parameters, resume, score, train
from pdelta.golden.rules import build_window_table
from pdelta.model.prediction import predict
from pdelta.model.shuffle import Shuffle
from pdelta.training.settings import NAMES, parse_setting
from pdelta.training.splits import assign_folds
from tests.helpers.tables import NO_SEARCH_SETTINGS, create_hill_table, create_plant_table


def stack_table(inputs, targets):
    return np.column_stack([inputs, targets])


def test_defaults_learn_classes_from_numbers_text_and_missing_values():
    result = train(create_plant_table())
    unseen = score(result.model, create_plant_table(1000, seed=1))
    assert unseen.score > 0.95 > 0.4 > unseen.baseline
    assert abs(result.validation.score - unseen.score) < 0.04
    assert result.curve.samples[-1] == result.model.state.samples
    scores = train(create_plant_table(), **NO_SEARCH_SETTINGS).curve.scores
    assert scores[-1] > scores[0]


def test_defaults_learn_regression():
    model, unseen = train(create_hill_table()).model, create_hill_table(500, seed=1)
    errors = model.predict(unseen) - unseen["height"]
    assert score(model, unseen).score == pytest.approx(
        1 - (errors**2).mean() / unseen["height"].var(ddof=0)
    )
    assert score(model, unseen).score > 0.95


def test_search_selects_smaller_model_for_linear_boundary():
    circles = [
        stack_table(*make_circles(400, noise=0.08, factor=0.5, random_state=s)) for s in (0, 1)
    ]
    nonlinear = train(circles[0]).model
    assert score(nonlinear, circles[1]).score > 0.97
    linear = train(stack_table(circles[0][:, :2], circles[0][:, 0] > circles[0][:, 1])).model
    assert linear.parameters.weights < nonlinear.parameters.weights


def test_default_model_meets_weight_budget_and_keeps_unit_norms():
    table = stack_table(*make_classification(200, 60, n_informative=20, random_state=0))
    model = train(table, samples=0).model
    parameters, inputs, targets = (
        model.parameters,
        model.encode_inputs(table),
        model.encode_targets(table),
    )
    assert parameters.weights <= 4000 and model.state.samples == 0
    model.learn(inputs, targets, parameters.schedule_samples // 2)
    weights = model.learner.trace(inputs, targets).weights / 2**parameters.weight_fraction
    assert abs(np.linalg.norm(weights, axis=2) - 1).max() < 0.02
    assert model.state.saturations == 0


def test_very_wide_model_keeps_unit_norms():
    inputs, labels = make_classification(19, 3000, n_redundant=1500, flip_y=0.3, random_state=0)
    model = train(np.column_stack([inputs, labels])).model
    assert model.parameters.sweep_weights == 8
    assert abs(np.linalg.norm(model.state.weights / 2**14, axis=1) - 1).max() < 0.02


def test_rare_class_is_learned():
    table = stack_table(
        *make_classification(8000, 6, weights=[0.98], flip_y=0, class_sep=1.5, random_state=3)
    )
    result = score(train(table[:1500]).model, table[1500:])
    assert result.score > result.baseline and result.balanced > 0.8


def test_outliers_and_uninformative_columns_are_ignored():
    table = create_plant_table().assign(unit=7, note=np.nan, name=[f"p{row}" for row in range(300)])
    table = table.sort_values("kind").assign(plant_id=range(300))
    table.loc[[0, 1, 2], "heat"] = [1e30, -9999, np.inf]
    result = train(table, "kind", **NO_SEARCH_SETTINGS)
    assert {item.column for item in result.model.encoding.inputs} == {"size", "heat", "soil"}
    assert "not used (identifier): 'name', 'plant_id'" in result.notes
    assert score(result.model, create_plant_table(1000, seed=1)).score > 0.92


def test_label_case_and_unlabelled_rows_do_not_change_model():
    table = create_plant_table()
    table.loc[::7, "kind"] = table["kind"].str.upper() + " "
    table.loc[::5, "soil"] = table["soil"].str.title()
    table = pd.concat([table, create_plant_table(2).assign(kind="?")])
    result = train(table, **NO_SEARCH_SETTINGS)
    assert result.model == train(create_plant_table(), **NO_SEARCH_SETTINGS).model
    assert "skipped 2 rows with no target; the first is row 301" in result.notes


def test_columns_match_by_name_or_else_by_position():
    table = create_plant_table()[["size", "kind", "heat", "soil"]]
    model = train(table, "kind", **NO_SEARCH_SETTINGS).model
    expected = model.predict(table)
    shuffled = table[["soil", "heat", "size"]].assign(extra=1).rename(columns=str.upper)
    for other in (shuffled, table.to_numpy(), table.drop(columns="kind").to_numpy()):
        assert (model.predict(other) == expected).all()
    assert model.predict(table[4:5]) == expected[4]
    with pytest.raises(ValueError, match="missing: 'heat'"):
        model.predict(table.drop(columns="heat"))


def test_saturated_values_and_unseen_categories_are_counted():
    model = train(create_plant_table(), **NO_SEARCH_SETTINGS).model
    table = pd.DataFrame({"size": [50, 1e9, 50], "heat": 0, "soil": ["clay", "clay", "lava"]})
    result = predict(model, table)
    assert result.predictions[1] == "oak"
    assert [result.to_dict()[name] for name in ("rows", "saturated", "unseen")] == [3, 1, 1]
    assert "column 'size' has 1, the first in row 2" in result.notes[0]
    assert (result.encoded.codes[2] == model.encode_inputs(table.assign(soil=None))[2]).all()


def test_task_is_inferred_unless_set():
    table = create_hill_table().assign(height=lambda t: (t["x"] * 2).round())
    assert train(table, **NO_SEARCH_SETTINGS).model.encoding.target.classes == (-2, -1, 0, 1, 2)
    assert (
        train(table, task="regression", **NO_SEARCH_SETTINGS).model.parameters.task.name
        == "regression"
    )


def test_resumed_training_is_bit_exact():
    table = create_plant_table().query("kind != 'moss' or index < 20")
    settings = NO_SEARCH_SETTINGS | {"stage_samples": 500}
    interrupted = train(table, **settings | {"samples": 1777}).model
    assert resume(interrupted, table, 4000 - 1777).model == train(table, **settings).model
    assert interrupted.state.samples == 1777


def test_result_depends_on_seed_but_not_n_jobs():
    model = train(create_hill_table(60), seed=5, n_jobs=2).model
    assert (
        model
        == train(create_hill_table(60), seed=5).model
        != train(create_hill_table(60), seed=6).model
    )


def test_every_parameter_can_be_set():
    values = {
        "cores": 4, "rule": "pdelta", "steps": None, "margin": 0.07, "margin_step": 0.5,
        "resolution": 2, "tolerance": 0.2, "learning_rate": 0.25, "rate_floor": 0.125,
        "stage_samples": 33, "delay": 3, "sweep_weights": 2, "input_bits": 5, "weight_bits": 13,
        "product_bits": 7, "counter_bits": 9, "replay": 3,
    }  # fmt: skip
    parameters = train(create_plant_table(), ramps=0, **values).model.parameters
    assert parameters == Parameters(features=parameters.features, classes=3, **values)
    assert {field.name for field in fields(Parameters)} - set(NAMES) == {"features", "classes"}


@pytest.mark.parametrize(
    "setting", [{"weight_bits": 10}, {"learning_rate": 2**-14}, {"resolution": 41}, {"cores": 1}]
)
def test_defaults_adapt_to_override(setting):
    parameters = train(create_plant_table(19), samples=10, **setting).model.parameters
    assert setting.items() <= vars(parameters).items()


def test_custom_step_table_is_applied():
    window = train(create_plant_table(), learning_rate=2**-5, **NO_SEARCH_SETTINGS).model
    custom = train(
        create_plant_table(), learning_rate=2**-5, steps=build_window_table(), **NO_SEARCH_SETTINGS
    ).model
    assert custom.parameters.rule == "custom" and custom.state == window.state
    negated = train(
        create_plant_table(), steps=-np.array(build_window_table()), **NO_SEARCH_SETTINGS
    )
    assert "the model does no better than a constant prediction" in negated.notes


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"kind": "oak"}, {}, "only one class, 'oak'"),
        ({"kind": [f"p{row}" for row in range(300)]}, {}, "300 classes in 300 rows"),
        ({"heat": [*range(299), "12O"]}, {}, "'12O' in row 300 of column 'heat' is not a number"),
        ({"heat": [*(f"{n} kg" for n in range(299)), "3 lb"]}, {}, "'3 lb' in row 300 of column"),
        ({}, {"task": "regression"}, "in row 1 of column 'kind' is not a number"),
        ({}, {"margn": 1}, "did you mean margin"),
        ({}, {"cores": 5000}, "cores must be an integer from 1 to 1023"),
        ({}, {"samples": -1}, "samples must be"),
        ({}, {"ignore": ["size", "heat", "soil"]}, "no column to learn from"),
    ],
)
def test_invalid_input_error_names_cause(change, settings, message):
    with pytest.raises(ValueError, match=message):
        train(create_plant_table().assign(**change), **settings)


def test_parse_setting():
    texts = ["a=2^-6", "a=1/64", "a = 0.015625", "a=1e3", "a=pdelta", "a=[1]"]
    assert [parse_setting(text)[1] for text in texts] == [1 / 64] * 3 + [1000, "pdelta", [1]]


def test_epochs_are_distinct_permutations_and_oversample_rare_classes():
    epochs = Shuffle(3).draw(50, 150).reshape(3, 50)
    assert (np.sort(epochs) == np.arange(50)).all() and len(np.unique(epochs, axis=0)) == 3
    targets = np.repeat([0, 1, 2], [80, 40, 2])
    assert np.bincount(targets[Shuffle(balance=0.125).list_epoch_rows(targets)]).tolist() == [
        80,
        40,
        10,
    ]


def test_folds_are_stratified():
    classes = np.repeat([0, 1], [90, 10])
    assert (pd.crosstab(assign_folds(classes, 5, seed=0), classes) == [18, 2]).all(axis=None)
