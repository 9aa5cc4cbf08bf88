"""Training on signals: which rows each prediction depends on, and how it is scored."""

import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pdelta import Parameters, evaluate, resume, score, train
from pdelta.data.times import check_time_order, find_time_columns
from pdelta.model.prediction import predict
from pdelta.training import search, splits
from tests.helpers.tables import (
    NO_SEARCH_SETTINGS,
    create_gesture_table,
    create_plant_table,
    create_tide_table,
)

LEARNER_SETTINGS = [NO_SEARCH_SETTINGS | {"ramps": 0}, {"layers": 8, "samples": 8000}]
UNTRAINED_SETTINGS = NO_SEARCH_SETTINGS | {"ramps": 0, "samples": 0}


@pytest.mark.parametrize("layers", [None, 8])
def test_univariate_forecast_beats_persistence(layers):
    table = create_tide_table(900)
    result = train(table[:600], taps=8, layers=layers)
    assert (result.model.parameters.horizon, result.model.parameters.channels) == (1, 1)
    assert "not used (date or time): 'when'" in result.notes
    result_score, level = score(result.model, table, np.arange(900) >= 600), table.level.to_numpy()
    assert result_score.previous == pytest.approx(
        1 - np.mean(np.diff(level)[599:] ** 2) / level[600:].var()
    )
    assert result_score.score > 0.95 > 0.8 > result_score.previous


@pytest.mark.parametrize(
    ("signal", "affected_rows"),
    [({"horizon": 2}, [22, 23, 24]), ({"decision_delay": 1}, [19, 20, 21]), ({}, [20, 21, 22])],
)
def test_row_affects_only_samples_that_tap_it(signal, affected_rows):
    table = create_gesture_table(2)
    model = train(table, taps=3, **signal, **UNTRAINED_SETTINGS).model
    changed = table.assign(tilt=table.tilt.where(table.index != 20, -table.tilt))
    differs = (model.encode_inputs(table) != model.encode_inputs(changed)).any(axis=1)
    assert np.flatnonzero(differs).tolist() == affected_rows
    assert model.encoding.reads_target == ("horizon" in signal)


def test_taps_never_span_interleaved_recordings():
    table = create_gesture_table()
    model = train(table, taps=4, group="take", layers=8).model
    assert [item.column for item in model.encoding.inputs] == ["tilt"]
    per_recording = np.concatenate([model.encode_inputs(take) for _, take in table.groupby("take")])
    assert (model.encode_inputs(table) == per_recording).all()
    interleaved = table.sort_values("time", kind="stable")
    assert (model.encode_inputs(interleaved) == per_recording[interleaved.index]).all()
    assert score(model, create_gesture_table(seed=1)).score > 0.97
    assert "all rows are one recording" in predict(model, table[["tilt"]]).notes[-1]


def test_unlabelled_rows_fill_taps_and_are_predicted():
    table = create_gesture_table(row_count=200)
    sparse = table.assign(gesture=table.gesture.where(table.index % 10 == 9))
    result = train(sparse, taps=4, group="take", layers=8)
    assert len(result.training.actual) == 200
    assert np.mean(result.model.predict(sparse) == table.gesture) > 0.97
    assert resume(result.model, sparse).training.score == 1


@pytest.mark.parametrize("learner", LEARNER_SETTINGS)
@pytest.mark.parametrize("group", [None, "run"])
def test_noise_with_long_label_runs_scores_at_chance(learner, group):
    """The noise is autocorrelated, so a shuffled split leaks labels between adjacent rows."""
    rng, run = np.random.default_rng(0), np.arange(6000) // 30
    noise = pd.DataFrame(rng.normal(size=(6000, 8))).ewm(span=200).mean().add_prefix("x")
    table = noise.assign(run=run, label=rng.permutation(np.arange(200) % 2)[run])
    result = evaluate(table, taps=4, group=group, ignore=() if group else "run", **learner).overall
    assert result.score == pytest.approx(0.5, abs=0.08) and result.previous > 0.97
    assert evaluate(table, ignore="run", folds=2, **learner).overall.score > 0.6


def test_training_and_validation_rows_share_no_tap():
    values = np.where(np.arange(200) % 3, 1.0, np.nan)
    front_end = Parameters(features=6, taps=6, horizon=3).front_end
    all_splits, _ = splits.create_splits(values, None, front_end, 4, seed=0)
    assert len(all_splits) == 4
    for is_train, is_validation in all_splits:
        assert np.flatnonzero(is_train)[-1] < np.flatnonzero(is_validation)[0] - 3 - 5
        assert is_train[0] and not np.isnan(values[is_validation]).any()
    assert (
        np.sum([is_validation for _, is_validation in all_splits], axis=0).max() == 1
        and all_splits[-1].validation[-1]
    )


def test_search_scales_by_earlier_rows_only(monkeypatch):
    table, trials, run_trials = create_tide_table(), [], search._run_trials

    def record_trials(fold_trials, *arguments):
        trials.extend(fold_trials)
        return run_trials(fold_trials, *arguments)

    table.loc[550:, "level"] += 3
    monkeypatch.setattr(search, "_run_trials", record_trials)
    result = train(table, taps=8, **LEARNER_SETTINGS[0])
    assert len(trials) == 3 and result.held_out == "later stretches"
    for encoding in (trial.candidate.encoding for trial in trials):
        assert encoding.target.offset == pytest.approx(20, abs=0.2)
        assert encoding.inputs[0].gain > 0.5
    assert result.model.encoding.target.offset > 21


def test_one_recording_per_class_is_split_by_time():
    table, settings = create_gesture_table(2, 200), {"taps": 4, "group": "take", "layers": 8}
    result = train(table, **settings)
    assert result.held_out == "later stretches" and result.validation.score > 0.95
    evaluation = evaluate(table, samples=2000, **settings)
    assert evaluation.held_out == "later stretches" and evaluation.overall.score > 0.9
    for notes in (result.notes, evaluation.notes):
        assert "classes in only one recording" in " ".join(notes)


def test_three_cores_beat_a_linear_equaliser():
    rng = np.random.default_rng(0)
    symbols = rng.choice([-1, 1], 100_000)
    received = np.convolve(symbols, [0.3482, 0.8704, 0.3482])[:-2]
    received += 0.2 * received**2 - 0.1 * received**3
    table = np.column_stack(
        [received + rng.normal(size=len(received)) * np.mean(received**2) ** 0.5 / 6.3, symbols]
    )
    model = train(table[:10_000], taps=5, decision_delay=2, cores=3).model
    taps = np.column_stack([model.encode_inputs(table), np.ones(len(received))])[10_000:]
    linear = np.sign(taps @ np.linalg.lstsq(taps, symbols[10_000:], rcond=None)[0])
    error_counts = np.sum([model.predict(table)[10_000:], linear] != symbols[10_000:], axis=1)
    assert error_counts[0] < 0.5 * error_counts[1]


def test_time_column_detection():
    steps, days = np.arange(40), pd.date_range("2021-01-01", periods=40)
    noise = np.random.default_rng(0).random(40)
    date_strings = {
        pattern: days.strftime(pattern) for pattern in ("%Y-%m", "%d.%m.%Y", "%b %Y", "%F %T")
    }
    time_columns = date_strings | {"Time (s)": noise, "year": 1990 + steps // 12, "k": steps * 0.25}
    time_columns |= {
        "millis": np.cumsum(100 + 300 * (noise > 0.8)),
        "unix": np.cumsum(5 + (noise > 0.5)),
        "t (s)": (steps / 300).round(2),
        "countdown": -steps,
        "trading": pd.bdate_range("2021-01-01", periods=40).strftime("%Y%m%d").astype(int),
    }
    other_columns = {
        "reaction time": noise,
        "t": noise,
        "total": noise.cumsum(),
        "mood": ["may"] * 40,
    }
    assert find_time_columns(
        pd.DataFrame(time_columns | other_columns), time_columns | other_columns, None
    ) == list(time_columns)


def test_notes_on_time_order_and_forecasts_beyond_horizon():
    table = create_tide_table(100)
    result = train(table, taps=4, horizon=2, **UNTRAINED_SETTINGS)
    assert "order" not in " ".join(result.notes)
    assert "row 2 of column 'when'" in train(table[::-1], taps=4, **UNTRAINED_SETTINGS).notes[0]
    assert "not in time order" in predict(result.model, table[::-1]).notes[0]
    assert predict(result.model, table.reindex(range(102))).notes == []
    assert "first in row 103" in predict(result.model, table.reindex(range(103))).notes[0]


@pytest.mark.parametrize("row_count", [200, 3000])
@pytest.mark.parametrize("patterns", [("%d.%m.%Y", "%H:%M"), ("%m/%d/%y %I:%M %p",)])
def test_reverse_time_order_is_noted_in_any_date_format(row_count, patterns):
    hours = pd.date_range("2024-01-01", periods=row_count, freq="h")
    table = pd.DataFrame({pattern: hours.strftime(pattern) for pattern in patterns})
    assert (
        check_time_order(table, patterns, None) == check_time_order(table[:0], patterns, None) == []
    )
    assert "not in time order" in check_time_order(table[::-1], patterns, None)[0]


def test_note_suggests_horizon():
    table = create_tide_table().assign(noise=np.random.default_rng(0).random(600))
    assert "add horizon=1" in train(table, "level", taps=3, **NO_SEARCH_SETTINGS).notes[-1]
    with pytest.raises(ValueError, match="horizon must be less than the table's 600 rows"):
        train(table, "level", horizon=600)


def test_note_suggests_group():
    def get_group_notes(table, **settings):
        notes = train(table, taps=2, **NO_SEARCH_SETTINGS, **settings).notes
        return [note for note in notes if "add group" in note]

    table = create_gesture_table().drop(columns="time")
    assert get_group_notes(table) == [
        "each value of 'take' is one contiguous segment of rows; if these are recordings, add group"
    ]
    assert not get_group_notes(table, group="take")
    assert not get_group_notes(create_plant_table())


def test_forecast_example(tmp_path, capsys):
    create_tide_table().to_csv(tmp_path / "tide.csv", index=False)
    main = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "forecast.py"))["main"]
    main(
        [str(tmp_path / "tide.csv"), "--taps", "8", "--plot", str(tmp_path / "plot.png"), "--json"]
    )
    scores = json.loads(capsys.readouterr().out)
    assert scores.pop("persistence") < 0.8 and len(scores) == 3 and min(scores.values()) > 0.95
    assert (tmp_path / "plot.png").stat().st_size > 10_000
