"""`train`, `predict` and `evaluate`, from the command line."""

import csv
import io
import json
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster

from pdelta import Model, evaluate, evaluate_stream, train
from pdelta.cli import main
from tests.helpers.tables import (
    NO_SEARCH_SETTINGS,
    create_gesture_table,
    create_hill_table,
    create_plant_table,
    create_tide_table,
)

SET_ARGUMENTS = ["--set", *(f"{name}={value}" for name, value in NO_SEARCH_SETTINGS.items())]


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    create_plant_table().to_csv("plants.csv", index=False)

    def run_and_capture(*arguments, status=0):
        """Return stderr if the command fails, and otherwise stdout, parsed if it is JSON."""
        assert main(arguments) == status
        stdout, stderr = capsys.readouterr()
        if status:
            return stderr
        return json.loads(stdout) if "--json" in arguments else stdout

    return run_and_capture


def test_train_then_predict(run_cli):
    result = run_cli("train", "plants.csv", "-o", "model", "--seed", "2", "--json")
    model = Model.load("model")
    assert model == train(create_plant_table(), seed=2).model
    assert result["metric"] == "accuracy" and result["score"] > 0.9 > result["baseline"]
    new_rows = create_plant_table(50, seed=1)
    new_rows[["soil", "heat", "size"]].to_csv("new.csv", sep=";", decimal=",", index=False)
    expected = model.predict(new_rows).tolist()
    assert run_cli("predict", "model", "new.csv").splitlines() == ["prediction", *expected]
    assert run_cli("predict", "model", "new.csv", "--json")["predictions"] == expected


def test_resume(run_cli):
    settings = [*SET_ARGUMENTS, "stage_samples=500"]
    run_cli("train", "plants.csv", "-o", "full", *settings)
    run_cli("train", "plants.csv", "-o", "part", *settings, "samples=1500")
    run_cli("train", "plants.csv", "-o", "part", "--resume", "part", "--set", "samples=2500")
    assert Model.load("part") == Model.load("full")


def test_layers(run_cli, tmp_path):
    options = ["--layers", "8,4", "--rule", "half", "--set", "delays=10,6,2", "samples=6000"]
    result = run_cli("train", "plants.csv", "-o", "model", *options, "--plot", "plot.svg", "--json")
    assert (result["layers"], result["delays"], result["rule"]) == ([8, 4], [10, 6, 2], "half")
    assert result["validation_score"] > 0.9 and (tmp_path / "plot.svg").exists()
    resumed = run_cli("train", "plants.csv", "-o", "model", "--resume", "model", *options)
    assert "-8-4-3 with" in resumed and "12,000 samples" in resumed
    assert run_cli("evaluate", "plants.csv", *options, "--folds", "2", "--json")["score"] > 0.9


def test_a_series_is_forecast_beyond_its_last_row(run_cli, tmp_path):
    level = create_tide_table(301)[["level"]]
    level[:300].to_csv("tide.csv", index=False)
    assert "--taps" in run_cli("train", "tide.csv", "-o", "model", status=1)
    output = run_cli("train", "tide.csv", "-o", "model", "--taps", "8", "--plot", "plot.png")
    assert "horizon 1" in output and "persistence" in output and "later stretches" in output
    with (tmp_path / "tide.csv").open("a") as file:
        file.write("?\n")
    predictions = run_cli("predict", "model", "tide.csv", "--json")["predictions"]
    assert len(predictions) == 301 and predictions[-1] == pytest.approx(level.level[300], abs=0.3)


def test_recordings(run_cli):
    create_gesture_table().to_csv("gestures.csv", index=False)
    options = [
        "gestures.csv",
        "--taps",
        "4",
        "--decision-delay",
        "2",
        "--group",
        "take",
        *SET_ARGUMENTS,
    ]
    result = run_cli("evaluate", *options, "--json")
    assert result["held_out"] == "held-out recordings" and result["rows"] == 600
    assert result["previous"] == pytest.approx(595 / 600)
    assert (
        run_cli("train", *options, "-o", "model", "--decision-directed", "--json")["rule"]
        == "pdelta"
    )
    run_cli("train", *options, "-o", "model", "--rule", "pdelta")
    run_cli("train", "gestures.csv", "--resume", "model", "--decision-directed", "-o", "model")
    model = Model.load("model")
    assert model.parameters.decision_directed and model.parameters.decision_delay == 2
    create_gesture_table().rename(columns={"take": "run"}).to_csv("runs.csv", index=False)
    predictions = run_cli("predict", "model", "runs.csv", "--group", "run", "--json")["predictions"]
    assert predictions == model.predict(create_gesture_table()).tolist()


def test_a_rule_from_a_file_is_stored_in_the_model(run_cli, tmp_path):
    rule = {
        "down": {"positive": {"inside": -1, "outside": -0.25}, "negative": [0, -1]},
        "neutral": [[0, 0], [0, 0]],
        "up": [[0.25, 1], [0, 1]],
    }
    (tmp_path / "rule.json").write_text(json.dumps(rule))
    result = run_cli(
        "train", "plants.csv", "-o", "model", "--rule", "rule.json", *SET_ARGUMENTS, "--json"
    )
    assert result["rule"] == "custom" and result["score"] > 0.85
    assert Model.load("model").parameters.steps[1:] == (((0.25, 1), (0, 1)), ((0, -1), (-0.25, -1)))


def test_class_names_are_escaped_in_predictions_and_plots(run_cli, tmp_path):
    names = {"oak": "=SUM(A1)", "fern": 'a,"b"', "moss": r"$\broken{$ <b>"}
    create_plant_table().replace(names).to_csv("special.csv", index=False)
    run_cli("train", "special.csv", "-o", "model", "--plot", "plot.svg", *SET_ARGUMENTS)
    rows = list(csv.reader(io.StringIO(run_cli("predict", "model", "special.csv"))))
    assert {cell for (cell,) in rows[1:]} == {"'=SUM(A1)", names["fern"], names["moss"]}
    svg = (tmp_path / "plot.svg").read_text()
    assert "broken{" in svg and "<b>" not in svg


def test_evaluate_a_regression(run_cli, tmp_path):
    create_hill_table().to_csv("hill.csv", index=False)
    result = run_cli("evaluate", "hill.csv", "--folds", "3", "--plot", "fit.png", "--json")
    assert (result["metric"], len(result["folds"]), result["rows"]) == ("r2", 3, 300)
    assert result["score"] > 0.93
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_memorised_noise_cross_validates_at_chance_level():
    random = np.random.default_rng(0)
    table = np.column_stack([random.normal(size=(200, 60)), random.integers(2, size=200)])
    assert train(table, **NO_SEARCH_SETTINGS).training.score > 0.9
    assert evaluate(table, **NO_SEARCH_SETTINGS).overall.score < 0.6


def test_a_cluster_gives_the_same_results_as_one_process(run_cli):
    commands = [["evaluate", "plants.csv", *SET_ARGUMENTS], ["train", "plants.csv", "-o", "model"]]
    local_results = [run_cli(*command, "--jobs", "1", "--json") for command in commands]
    model = Model.load("model")
    options = {"threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, **options) as cluster:
        for command, expected in zip(commands, local_results, strict=True):
            task_count = cluster.scheduler.n_tasks
            assert run_cli(*command, "--scheduler", cluster.scheduler_address, "--json") == expected
            assert cluster.scheduler.n_tasks > task_count
    assert Model.load("model") == model


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train absent.csv -o model", "absent.csv"),
        ("train plants.csv -o plants.csv", "is the data file"),
        ("train plants.csv -o absent/model", "existing directory"),
        ("train plants.csv -o model --target colour", "no column 'colour'"),
        ("train plants.csv -o model --set margin", "NAME=VALUE"),
        ("train plants.csv -o model --set learning_rate=0.01", "power of two"),
        ("train plants.csv -o model --rule widow", "there is no 'widow'"),
        ("train plants.csv -o model --rule plants.csv", "not a step table"),
        ("train plants.csv -o model --plot plot.txt", ".png"),
        ("train plants.csv -o model --seed -1", "seed must be"),
        ("train absent.csv -o model --cores 5000", "from 1 to 1023"),
        ("train absent.csv -o model --layers 8x8", "such as 8,8"),
        ("train absent.csv -o model --layers 8 --cores 3", "belongs to the parallel perceptron"),
        ("train absent.csv -o model --rule half", "add --layers"),
        ("train absent.csv -o model --set delays=6,2", "add --layers"),
        ("train absent.csv -o model --taps 3 --decision-delay 3", "less than taps"),
        ("train plants.csv -o model --layers 8 --rule window", "linear, half"),
        ("train plants.csv -o model --layers 8 --set delays=4,4", "strictly decrease"),
        ("train plants.csv -o model --taps 1000", "limit is 4,095"),
        ("train plants.csv -o model --group kind --target kind", "both the target and the group"),
        ("train plants.csv -o model --group size", "of column 'size' names no recording"),
        ("evaluate plants.csv --taps 280", "too few"),
        ("evaluate plants.csv --folds 1", "folds must be"),
        ("predict plants.csv plants.csv", "not a model file"),
    ],
)
def test_invalid_input_gives_one_error_line_and_no_output_file(run_cli, tmp_path, command, message):
    error = run_cli(*command.split(), status=1)
    assert message in error and error.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["plants.csv"]


def test_the_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert capsys.readouterr().out == f"pdelta {project['version']}\n"


def test_predict_imports_nothing_that_only_training_needs():
    stored_directory = Path(__file__).parents[1] / "stored"
    code = (
        "import sys, pdelta.cli; pdelta.cli.main(sys.argv[1:]); "
        "print({'joblib', 'matplotlib', 'sklearn', 'amaranth'} & set(sys.modules))"
    )
    paths = [stored_directory / "tide.json", stored_directory / "tide.csv"]
    command = [sys.executable, "-c", code, "predict", *paths]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert lines[0] == "prediction" and lines[-1] == "set()"


def test_the_command_line_starts_without_the_heavy_libraries():
    code = "import sys, pdelta.cli; print({'numpy', 'pandas', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_evaluate_stream_prints_and_plots_the_scores_of_the_api(run_cli):
    command = ["evaluate", "plants.csv", "--stream", "--warmup", "60", *SET_ARGUMENTS]
    result = run_cli(*command, "--plot", "p.svg", "--json")
    expected = evaluate_stream(create_plant_table(), warmup=60, **NO_SEARCH_SETTINGS).to_dict()
    for key in ("score", "frozen", "previous", "baseline"):
        assert result[key] == expected[key]
    assert "<svg" in Path("p.svg").read_text()
    assert "frozen model" in run_cli(*command)
    assert "--folds cannot" in run_cli(*command, "--folds", "3", status=1)
    assert "needs --stream" in run_cli("evaluate", "plants.csv", "--warmup", "9", status=1)


@pytest.mark.parametrize("command", ["train plants.csv -o m.json", "evaluate plants.csv"])
@pytest.mark.parametrize("option", ["--target", "--group"])
def test_a_repeated_column_option_is_an_error(run_cli, command, option):
    stderr = run_cli(*command.split(), option, "soil", option, "heat", status=1)
    assert f"{option} takes one column, but was given for 'soil', 'heat'" in stderr


def test_train_reports_more_samples_than_the_counter_holds(run_cli):
    command = ["train", "plants.csv", "-o", "m.json"]
    options = [*SET_ARGUMENTS, "counter_bits=8", "samples=700"]
    assert run_cli(*command, *options, "--json")["samples"] == 700
    assert " 800 samples" in run_cli(*command, "--resume", "m.json", "--set", "samples=100")


def test_resume_reports_saturated_inputs(run_cli, capsys):
    run_cli("train", "plants.csv", "-o", "m.json", *SET_ARGUMENTS)
    table = create_plant_table()
    table.assign(heat=table.heat * 1000).to_csv("hot.csv", index=False)
    result = run_cli("train", "hot.csv", "-o", "m.json", "--resume", "m.json", "--json")
    assert any("'heat'" in note for note in result["notes"])
