import numpy as np
import pytest

from pdelta import evaluate_stream, score, train
from pdelta.training.plots import save_stream_plot
from tests.helpers.tables import create_gesture_table, create_hill_table, create_tide_table
from tests.training.test_field import CORES, both_learners, create_cluster_table


@both_learners
def test_rows_are_predicted_before_they_are_learned(learner):
    table = create_cluster_table(3000, noise=0.4, turns=1)
    result, later = evaluate_stream(table, **learner), table[300:]
    model = train(table[:300], **learner).model
    assert (result.warmup, result.model) == (300, model)
    assert result.frozen.score == score(model, later).score < 0.5
    predictions = model.learner.train(model.encode_inputs(later), model.encode_targets(later))
    assert result.online.score == np.mean(predictions == later.label) > 0.9
    assert result.online.previous == np.mean(table.label.shift()[300:] == later.label)
    assert result.to_dict()["frozen"] == result.frozen.score
    assert f"{result.online.score:.1%}" in str(result).splitlines()[1]


def test_class_that_the_warmup_lacks_is_learned():
    table = create_cluster_table(3000, noise=0.4).query("label == 0 or index > 600")
    result = evaluate_stream(table, warmup=100, **CORES)
    assert result.online.balanced > 0.9 and result.frozen.balanced < 0.6
    assert any("first occur after the warm-up" in note for note in result.notes)


def test_regression_tracks_an_offset(tmp_path):
    table = create_hill_table(3000).rename(columns={"height": "$height_$"})
    table.iloc[1000:, -1] -= 30
    result = evaluate_stream(table, layers=8, samples=20_000)
    assert result.online.score > 0.85 > 0.6 > result.frozen.score
    save_stream_plot(tmp_path / "stream.svg", result)
    assert f"frozen model: {result.frozen.score:.3f}" in (tmp_path / "stream.svg").read_text()


def test_forecast_uses_no_target_later_than_its_taps():
    table = create_tide_table()
    changed = table.assign(level=table.level.where(table.index < 400, 19.0))
    original, modified = (
        evaluate_stream(rows, warmup=200, taps=6, horizon=5, layers=8, samples=20_000).online
        for rows in (table, changed)
    )
    assert original.score > 0.8 > original.previous
    first_changed_row = 200 + np.flatnonzero(original.predicted != modified.predicted)[0]
    assert 400 + 5 <= first_changed_row < 410


def test_recordings_and_unlabelled_rows():
    table = create_gesture_table()
    table["gesture"] = table.gesture.where(table.index % 2 == 0)
    result = evaluate_stream(table, warmup=120, taps=4, group="take", layers=8, samples=20_000)
    assert len(result.online.actual) == 180 and result.online.score > 0.9


@pytest.mark.parametrize("warmup", [1, 50, 2.5])
def test_invalid_warmup_is_rejected(warmup):
    with pytest.raises(ValueError, match="warmup must be an integer from 2 to 49"):
        evaluate_stream(create_hill_table(50), warmup=warmup)
