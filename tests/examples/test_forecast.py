import json
import runpy
from pathlib import Path

from tests.helpers.tables import create_tide_table


def test_both_learners_forecast_better_than_persistence(tmp_path, capsys):
    main = runpy.run_path(Path(__file__).parents[2] / "examples/forecast.py")["main"]
    data_path, plot_path = tmp_path / "tide.csv", tmp_path / "plot.png"
    create_tide_table().to_csv(data_path, index=False)
    main([str(data_path), "--taps", "8", "--plot", str(plot_path), "--json"])
    scores = json.loads(capsys.readouterr().out)
    assert min(scores["parallel perceptron"], scores["local rule"]) > scores["persistence"] > 0
    assert plot_path.stat().st_size > 10_000
