import runpy
from pathlib import Path


def test_online_learning_tracks_the_drifting_sensor(tmp_path):
    main = runpy.run_path(Path(__file__).parents[2] / "examples/drift.py")["main"]
    results = main(tmp_path / "drift.png", rtl_samples=0)
    assert results["accuracy at the end"]["frozen"] < 50
    assert results["accuracy at the end"]["retrained"] > 90
    sparse = results["slow, 1% labelled: maximum lag in points"]
    recovery = results["abrupt change: samples until within 3 points"]
    recall = results["rare gas recall, after a million samples without it"]
    fast = results["fast drift: maximum lag in points"]
    assert fast["layers"] <= 2 and sparse["layers"] <= 5
    for learner in ("default", "layers"):
        assert results["slow drift: maximum lag in points"][learner] <= 3
        assert fast[learner] < fast["replay=0"] / 4
        assert sparse[learner] < sparse["replay=0"] / 10
        assert recovery[learner] < recovery["replay=0"] / 10
        assert recall[learner] > 70 > recall["replay=0"]
    assert (tmp_path / "drift.png").stat().st_size > 10_000
