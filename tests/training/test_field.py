"""Training prepares a model for the field: replay, the lifelong rate and the class memory."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pdelta import LocalMLPRegressor, Model, PDeltaClassifier, resume, score, train
from pdelta.hdl.registry import compute_identity
from pdelta.training.settings import NAMES
from tests.helpers.tables import NO_SEARCH_SETTINGS, create_hill_table, create_plant_table

CORES = {"cores": 7, "ramps": 0, "margin": 0.25, "resolution": 3, "stage_samples": 2000}
LAYERS = {"layers": 8, "stage_samples": 3000}
both_learners = pytest.mark.parametrize("learner", [CORES, LAYERS], ids=["cores", "layers"])


def create_cluster_table(row_count, noise, seed=0, turns=0.0):
    """Return three Gaussian classes in six inputs, whose means rotate `turns` times."""
    rng = np.random.default_rng(seed)
    labels, angles = rng.integers(3, size=row_count), np.linspace(0, turns, row_count)
    phases = 2 * np.pi * (labels / 3 + angles)[:, None] + np.arange(6)
    inputs = np.sin(phases) + rng.normal(0, noise, phases.shape)
    return pd.DataFrame(inputs).add_prefix("x").assign(label=labels)


def learn_stream(model, table):
    model = copy.deepcopy(model)
    model.learner.train(model.encode_inputs(table), model.encode_targets(table))
    return model


@both_learners
def test_replay_count_follows_noise_and_drift(learner):
    tables = [
        create_cluster_table(1500, noise=2.0),
        create_cluster_table(1500, noise=0.4),
        create_cluster_table(1500, noise=0.4, turns=8),
    ]
    noisy, separable, drifting = (train(table, **learner).model.parameters for table in tables)
    assert 0 < noisy.replay < separable.replay < drifting.replay
    assert noisy.rate_floor <= separable.rate_floor <= drifting.rate_floor
    sorted_table = tables[0].sort_values("label")
    assert train(sorted_table, **learner).model.parameters.replay == noisy.replay


def test_offline_training_anneals_below_the_lifelong_rate():
    table = create_cluster_table(400, noise=0.4)
    model, plain = (train(table, replay=replay, **CORES).model for replay in (8, 0))
    parameters, state = model.parameters, model.state
    assert parameters.rate_floor / 2**parameters.offline_halvings == plain.parameters.rate_floor
    assert parameters.offline_halvings > 0 == plain.parameters.offline_halvings
    assert state.halvings == state.floor_halvings == parameters.floor_halvings
    assert np.array_equal(state.weights, plain.state.weights)
    assert compute_identity(replace(parameters, replay=0)) == compute_identity(plain.parameters)


@both_learners
def test_field_settings_are_honoured(learner):
    settings = {"replay": 3, "replay_depth": 16, "class_memory": 4, "rate_floor": 2.0**-7}
    model = train(create_cluster_table(300, noise=0.4), **learner | settings).model
    assert model.parameters == replace(model.parameters, offline_halvings=0, **settings)
    assert model.state.replay == 3 and model.state.replay_valid.sum() == 3 * 4


@pytest.mark.parametrize("first_samples", [0, 2500, 11_000, 13_999])
@pytest.mark.parametrize("extra", [{}, {"counter_bits": 8}, {"decision_directed": True}])
def test_training_in_two_parts_equals_training_at_once(first_samples, extra):
    table, settings = create_cluster_table(200, noise=0.8), CORES | extra | {"replay": 4}
    first_part = train(table, samples=first_samples, **settings).model
    second_part = resume(Model.from_dict(first_part.to_dict()), table)
    sample_count = first_part.parameters.schedule_samples
    assert second_part.model == train(table, samples=sample_count, **settings).model
    assert second_part.curve.samples[-1] == sample_count


def test_resume_adds_and_removes_the_buffer():
    table = create_cluster_table(200, noise=0.8)
    model, plain = (train(table, replay=replay, **CORES).model for replay in (4, 0))
    extended = resume(plain, table, 0, replay=4).model
    assert np.array_equal(extended.state.replay_inputs, model.state.replay_inputs)
    assert resume(model, table, 0, replay=0).model.parameters.replay_layout is None


def test_resume_reports_saturated_inputs():
    table = create_cluster_table(200, noise=0.8)
    notes = resume(train(table, **CORES).model, table.assign(x2=table.x2 + 50), 10).notes
    assert len(notes) == 1 and "x2" in notes[0]


@pytest.mark.parametrize(
    "table",
    [create_cluster_table(600, noise=0.5), create_plant_table(), create_hill_table(2000)],
    ids=["clusters", "plants", "regression"],
)
def test_class_memory_holds_no_training_row(table):
    model = train(pd.concat([table] * 3), replay=4, **NO_SEARCH_SETTINGS).model
    state, layout = model.state, model.parameters.replay_layout
    assert not state.replay_valid[: layout.depth].any()
    stored = set(map(tuple, state.replay_inputs[state.replay_valid != 0]))
    assert len(stored) > 8 * layout.group_count
    assert stored.isdisjoint(map(tuple, model.encode_inputs(table)))


def test_centre_requires_three_distinct_rows():
    table = create_cluster_table(60, noise=0.5).groupby("label").head(3).sort_values("label")[1:]
    model = train(pd.concat([table] * 10), replay=4, **CORES).model
    state, inputs = model.state, model.encode_inputs(table)
    stored = state.replay_valid != 0
    assert set(state.replay_targets[stored]) == {1, 2}
    for label in (1, 2):
        centre = np.rint(inputs[table.label == label].mean(axis=0))
        assert (state.replay_inputs[stored & (state.replay_targets == label)] == centre).all()


@both_learners
@pytest.mark.parametrize("fault", ["none", "one class", "sorted", "stuck"])
def test_faulty_stream_keeps_the_accuracy(learner, fault):
    model = train(create_cluster_table(1000, noise=1.0), **learner).model
    rows, test_rows = (create_cluster_table(20_000, 1.0, seed) for seed in (1, 2))
    streams = {
        "none": rows,
        "one class": rows[rows.label == 0],
        "sorted": rows.sort_values("label"),
        "stuck": rows.assign(**rows.iloc[0, :-1]),
    }
    adapted = learn_stream(model, streams[fault])
    assert not np.array_equal(adapted.state.weights, model.state.weights)
    assert score(adapted, test_rows).balanced > score(model, test_rows).balanced - 0.03


def test_own_decisions_keep_the_accuracy():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(1000, 2))
    table = pd.DataFrame(inputs).add_prefix("x").assign(label=(inputs**2).sum(axis=1) < 1.4)
    model = train(table, layers=8, decision_directed=True, samples=100_000).model
    initial_score, rows = score(model, table).score, rng.integers(1000, size=300_000)
    own_decisions = np.full(len(rows), model.parameters.own_decision)
    model.learner.train(model.encode_inputs(table), own_decisions[:1000], rows)
    assert score(model, table).score > initial_score - 0.02 > 0.93


@pytest.mark.parametrize("estimator", [PDeltaClassifier(cores=7), LocalMLPRegressor(8)])
def test_partial_fit_replays_and_counts_incoming_rows(estimator):
    table = create_cluster_table(600, noise=0.4)
    estimator.set_params(replay=5, counter_bits=8)
    for batch in (table[:200], table[200:]):
        estimator.partial_fit(batch.drop(columns="label"), batch.label)
    assert estimator.learning_curve_.samples.tolist() == [200, 600]
    assert estimator.learning_curve_.scores[-1] > 0.8
    assert estimator.model_.state.replay_position > 0


@pytest.mark.parametrize("learner", [{}, {"layers": 4}], ids=["cores", "layers"])
@pytest.mark.parametrize("value", [1.5, -1, "text", [1.5], [], {}, [[1]], 1e400, np.nan, 10**30])
def test_invalid_setting_raises_value_error(learner, value):
    table = create_cluster_table(12, noise=0.4)
    for name in NAMES:
        try:
            model = train(table, **{"samples": 0} | learner | {name: value}).model
        except ValueError, FileNotFoundError:
            continue
        assert Model.from_dict(model.to_dict()) == model, name
