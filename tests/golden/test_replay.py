"""The order of replay, the guards on what is stored, and the buffer as part of the state."""

import copy

import numpy as np
import pytest

from pdelta import LocalParameters, Model, Parameters
from pdelta.golden.base.actions import LEARN
from pdelta.golden.replay.contents import fill_class_memory, resize_replay

SIZES = {"features": 2, "replay": 16, "replay_depth": 64, "class_memory": 4}
PARAMETERS = [
    Parameters(classes=3, cores=5, resolution=2, **SIZES),
    Parameters(classes=0, cores=7, resolution=7, **SIZES),
    LocalParameters(classes=3, layers=(4,), delays=(6, 2), **SIZES),
    LocalParameters(classes=0, layers=(4,), delays=(6, 2), **SIZES),
]


def create_model(parameters=PARAMETERS[0]):
    weights = np.random.default_rng(0).normal(0, 0.5, parameters.weight_shape)
    return Model.from_weights(parameters, weights)


def create_samples(count, parameters=PARAMETERS[0]):
    """The inputs of sample i are the two digits of i in base 128."""
    inputs = np.column_stack(np.divmod(np.arange(count), 128))
    return inputs, np.random.default_rng(1).choice(parameters.task.targets, count)


def list_learned(model, inputs, targets):
    """Return the incoming index, the sample number and the target of each training pass."""
    _, passes = model.learner.trace_passes(inputs, targets)
    learned = np.flatnonzero(passes.actions == LEARN)
    rows = passes.order[learned]
    causes = np.searchsorted(passes.incoming, learned, side="right") - 1
    return causes, passes.inputs[rows] @ [128, 1], passes.targets[rows]


def test_ages_are_log_uniform_and_rows_keep_their_targets():
    inputs, targets = create_samples(2000)
    causes, numbers, learned_targets = list_learned(create_model(), inputs, targets)
    assert (learned_targets == targets[numbers]).all()
    assert (np.bincount(causes)[64:] == 17).all()
    ages = (causes - numbers)[causes >= 64]
    assert ages.min() == 0 and ages.max() == 63
    for limit, fraction in ((1, 0.38), (4, 0.62), (16, 0.86)):
        assert np.mean(ages < limit) == pytest.approx(fraction, abs=0.06)


def test_only_an_absent_class_is_drawn_from_the_class_memory():
    model, (inputs, targets) = create_model(), create_samples(1000)
    fill_class_memory(model.parameters, model.state, np.full((3, 2), -1), np.arange(3))
    causes, numbers, learned_targets = list_learned(model, inputs, targets % 2)
    assert set(learned_targets[(numbers < 0) & (causes > 10)]) == {2}
    assert np.mean(learned_targets[causes > 100] == 2) == pytest.approx(16 / 17 / 6, abs=0.01)


def test_a_long_run_of_one_class_is_thinned():
    inputs, targets = create_samples(4000)
    causes, *_ = list_learned(create_model(), inputs, np.ones_like(targets))
    assert sorted(set(causes)) == [*range(256), 1024, 2048, 3072]


def test_a_long_run_is_replayed_from_all_class_memories_equally():
    model, (inputs, targets) = create_model(), create_samples(248)
    fill_class_memory(model.parameters, model.state, np.full((3, 2), -1), np.arange(3))
    causes, _, learned_targets = list_learned(model, inputs, np.ones_like(targets))
    assert np.bincount(learned_targets[causes >= 128]).tolist() == [640, 640 + 120, 640]


def test_a_stuck_sensor_is_ignored_until_it_recovers():
    inputs, targets = create_samples(100)
    inputs[10:90] = inputs[10]
    causes, *_ = list_learned(create_model(), inputs, targets)
    assert sorted(set(causes)) == [*range(13), *range(90, 100)]


def test_an_own_decision_is_followed_by_one_row_of_the_class_memory():
    model = create_model(Parameters(rule="pdelta", decision_directed=True, **SIZES))
    fill_class_memory(model.parameters, model.state, np.full((2, 2), -1), np.arange(2))
    _, numbers, targets = list_learned(model, create_samples(4)[0], np.full(4, 2))
    assert numbers[::2].tolist() == [0, 1, 2, 3]
    assert targets.tolist() == [2, 1, 2, 0, 2, 1, 2, 0]
    assert not model.state.replay_valid[:64].any()


@pytest.mark.parametrize("parameters", PARAMETERS)
def test_batch_sizes_unlabelled_samples_and_saving_change_no_bit(parameters, tmp_path):
    inputs, targets = create_samples(300, parameters)
    learn = np.arange(300) % 3 > 0
    expected, actual = create_model(parameters), create_model(parameters)
    predictions = expected.learner.stream(inputs, targets, learn).predictions
    for rows in np.split(np.flatnonzero(learn), [0, 1, 2, 70]):
        actual.save(tmp_path / "model.json")
        actual = Model.load(tmp_path / "model.json")
        assert (actual.learner.train(inputs[rows], targets[rows]) == predictions[rows]).all()
    assert actual.state == expected.state
    assert expected.state.samples > 10 * learn.sum()


@pytest.mark.parametrize("parameters", PARAMETERS)
def test_a_count_of_zero_learns_as_a_learner_without_a_buffer(parameters):
    bypassed = create_model(parameters)
    plain = Model(*resize_replay(parameters, bypassed.state, replay=0), bypassed.encoding)
    bypassed.state.replay = 0
    for model in (bypassed, plain):
        model.learner.train(*create_samples(100, parameters))
    assert (bypassed.state.weights == plain.state.weights).all()
    assert bypassed.state.samples == 100 and not bypassed.state.replay_valid.any()


def test_a_smaller_buffer_keeps_the_newest_samples():
    model = create_model()
    model.learner.train(*create_samples(100))
    original = copy.deepcopy(model.state)
    _, state = resize_replay(model.parameters, model.state, replay_depth=8, class_memory=2)
    numbers = state.replay_inputs[:8][state.replay_valid[:8] != 0] @ [128, 1]
    assert sorted(numbers) == list(range(93, 100))
    expected = original.replay_inputs[64:].reshape(3, 4, 2)[:, :2]
    assert (state.replay_inputs[8:].reshape(3, 2, 2) == expected).all()
    assert model.state == original
