"""Validation covers every class, and its baseline is that of the rows that it scored."""

import numpy as np
import pandas as pd
import pytest

from pdelta import Parameters, evaluate, train
from pdelta.training import search
from pdelta.training.splits import create_splits, find_untrained_classes

SETTINGS = {"layers": 8, "samples": 6000, "n_jobs": 1}
FRONT_END = Parameters(features=4, taps=4).front_end


def create_table(labels, recordings=0):
    """Each class has its own level of x."""
    noise = np.random.default_rng(0).normal(0, 0.05, len(labels))
    return pd.DataFrame({"x": labels + noise, "take": recordings, "label": labels})


def check_coverage(result, class_count):
    counts = np.bincount(result.actual.astype(int), minlength=class_count)
    assert counts.all() and result.baseline == counts.max() / counts.sum()


@pytest.mark.parametrize("recordings_per_class", [2, 3, 5])
def test_search_validates_each_class_on_complete_recordings(monkeypatch, recordings_per_class):
    monkeypatch.setattr(search, "_SIGNAL_VALIDATION_ROWS", 100)
    recordings = np.arange(10 * recordings_per_class).repeat(40)
    result = train(create_table(recordings % 10, recordings), taps=4, group="take", **SETTINGS)
    check_coverage(result.validation, 10)
    assert (result.held_out, result.validation.baseline) == ("held-out recordings", 0.1)


def test_class_with_one_recording_is_validated_beside_held_out_recordings():
    recordings = np.arange(9).repeat(120)
    table = create_table(np.minimum(recordings // 4, 2), recordings)
    training = train(table, taps=4, group="take", **SETTINGS)
    evaluation = evaluate(table, taps=4, group="take", folds=2, **SETTINGS)
    for result, scored in ((training, training.validation), (evaluation, evaluation.overall)):
        check_coverage(scored, 3)
        assert result.held_out == "held-out recordings" and scored.balanced > 0.9
        assert "classes in only one recording: '2'" in " ".join(result.notes)


def test_signal_sorted_by_class_is_validated_on_each_class():
    table = create_table(np.arange(4).repeat(150)).drop(columns="take")
    training, evaluation = (
        train(table, taps=4, **SETTINGS),
        evaluate(table, taps=4, folds=2, **SETTINGS),
    )
    for result, scored in ((training, training.validation), (evaluation, evaluation.overall)):
        check_coverage(scored, 4)
        assert scored.baseline < 0.26 and scored.score > 0.9
        assert "classes in only one run of rows" in " ".join(result.notes)


@pytest.mark.parametrize("rare_rows", [range(10, 70), range(540, 600), [300, 320, 340, 360]])
@pytest.mark.parametrize("max_segments", [3, None])
def test_rare_class_of_a_signal_is_trained_and_validated_without_shared_taps(
    rare_rows, max_segments
):
    values = np.arange(600) // 7 % 2 * 1.0
    values[::9], values[rare_rows] = np.nan, 2
    splits, _ = create_splits(
        values, None, FRONT_END, 5, 0, has_classes=True, max_segments=max_segments
    )
    assert {value for split in splits for value in values[split.validation]} == {0, 1, 2}
    for split in splits:
        assert not find_untrained_classes(values, split).size
        distances = np.subtract.outer(*map(np.flatnonzero, split))
        assert abs(distances).min() > FRONT_END.history_steps


@pytest.mark.parametrize("seed", range(10))
def test_small_class_is_never_held_out_entirely(seed):
    labels = np.repeat([0.0, 1, 2, 3, 4], [4, 2, 3, 2, 9])
    recordings = np.arange(20).repeat(10)
    mixed_labels = np.where(np.arange(200) % 10 == 5, labels[recordings], 4)
    for values, keys, front_end in ((labels, None, None), (mixed_labels, recordings, FRONT_END)):
        splits, _ = create_splits(values, keys, front_end, 5, seed, has_classes=True)
        assert not any(find_untrained_classes(values, split).size for split in splits)
        assert (np.sum([split.validation for split in splits], axis=0) == 1).all()


def test_search_on_a_large_table_validates_rare_classes(monkeypatch):
    monkeypatch.setattr(search, "_MAX_ROWS", 4000)
    labels = np.repeat(np.arange(6), [20_000, 20_000, 2, 2, 3, 4])
    check_coverage(train(create_table(labels), **SETTINGS).validation, 6)
