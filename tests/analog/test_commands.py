"""The `analog` command, and invalid input to all analog commands. No test starts ngspice."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pdelta import Model, train
from pdelta.analog.batch import find_tolerated_level, simulate_chips
from pdelta.analog.circuit import export_analog
from pdelta.analog.dataset import AnalogDataset
from pdelta.analog.pdk import find_process
from pdelta.analog.sweep import sweep, sweep_batch
from pdelta.cli import main
from pdelta.golden.analog.imperfections import Imperfections
from pdelta.golden.local.parameters import LocalParameters
from pdelta.hdl.analog.design import Design
from tests.helpers.tables import NO_SEARCH_SETTINGS, create_hill_table, create_plant_table

ANALOG = ["analog", "model", "plants.csv", "--chips", "3", "--folds", "3", "--jobs", "1"]


@pytest.fixture(scope="module")
def model():
    return train(create_plant_table(), **NO_SEARCH_SETTINGS).model


@pytest.fixture
def run_cli(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    create_plant_table().to_csv("plants.csv", index=False)
    model.save("model")

    def run_cli(*arguments, status=0):
        assert main(arguments) == status
        stdout, stderr = capsys.readouterr()
        if status:
            return stderr
        return json.loads(stdout) if "--json" in arguments else stdout

    return run_cli


def test_on_chip_training_compensates_mismatch(run_cli):
    ideal_report = run_cli(*ANALOG, "--mismatch", "0", "--json")
    assert (
        ideal_report["ideal"] > 0.9
        and ideal_report["yield"] == 1
        and ideal_report["retention_seconds"] is None
    )
    assert (
        ideal_report["on_chip_scores"]
        == ideal_report["transferred_scores"]
        == [ideal_report["ideal"]] * 3
    )
    report = run_cli(*ANALOG, "--mismatch", "0.5", "--yield-at", "0.9", "--json")
    assert report["transferred"] + 0.05 < report["on_chip"] > report["ideal"] - 0.04
    assert report["yield"] == np.mean(np.array(report["on_chip_scores"]) >= 0.9)
    assert report["transferred_yield"] < report["yield"]
    assert report == run_cli(
        *ANALOG, "--mismatch", "0.5", "--yield-at", "0.9", "--json", "--jobs", "2"
    )


def test_default_chip_is_characterised_circuit(run_cli):
    report = run_cli(*ANALOG, "--json")
    assert report["imperfections"]["step_decay"] == pytest.approx(0.28 / 0.8, rel=0.05)
    assert report["on_chip"] > report["ideal"] - 0.03
    assert f"{report['retention_seconds']:g} s within one point" in run_cli(*ANALOG)


def test_retention_scales_with_custom_leakage(run_cli):
    retention_times = []
    for drift in (1, 0.01):
        Path("leaky.json").write_text(json.dumps({"leak_drift": drift}), encoding="utf-8-sig")
        report = run_cli(*ANALOG, "--imperfections", "leaky.json", "--json")
        assert report["retention"][-1]["score"] < report["on_chip"] - 0.1
        retention_times.append(report["retention_seconds"])
    assert 0 < 30 * retention_times[0] < retention_times[1]


def test_sweep_finds_tolerated_level(run_cli):
    report = run_cli(*ANALOG, "--sweep", "comparator_noise", "--plot", "sweep.svg", "--json")
    curve = report["sweep"]["comparator_noise"]
    count, scores = curve["levels"].index(curve["tolerated"]) + 1, curve["on_chip"]
    assert min(scores[:count]) >= report["on_chip"] - 0.01 > scores[count]
    assert "comparator_noise" in Path("sweep.svg").read_text(encoding="utf-8")
    assert find_tolerated_level([1, 2, 3], [0.9, 0.8, 0.9], 0.9) == 1


def test_sweep_of_batch_equals_standalone_sweep(model):
    options = {"chips": 2, "folds": 2, "seed": 3}
    batch = simulate_chips(model, create_plant_table(), **options)
    assert sweep_batch(batch, ["rail"]) == sweep(
        model, create_plant_table(), names=["rail"], **options
    )


def test_scores_exclude_training_rows():
    """A learner that can memorise its rows must not beat chance on rng labels."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(100, 60))).assign(label=rng.integers(2, size=100))
    trained = train(table, **NO_SEARCH_SETTINGS | {"ramps": 0})
    batch = simulate_chips(trained.model, table, Imperfections(), chips=1)
    assert trained.training.score > 0.85 and batch.on_chip[0] < 0.65


def test_regression_and_forecast():
    regressor = train(
        create_hill_table(), **NO_SEARCH_SETTINGS | {"cores": 31, "resolution": 15}
    ).model
    batch = simulate_chips(regressor, create_hill_table(), chips=1, folds=2)
    assert batch.ideal.metric == "r2" and min(batch.ideal.score, batch.on_chip[0]) > 0.7
    wave = pd.DataFrame({"level": np.sin(np.arange(400) / 3)})
    forecaster = train(wave, taps=4, horizon=1, **NO_SEARCH_SETTINGS | {"ramps": 0}).model
    for fold in AnalogDataset(forecaster, wave).create_folds(3, 0):
        assert fold.train_order.max() < fold.validation_rows.min()
    batch = simulate_chips(forecaster, wave, chips=1, folds=2)
    assert batch.on_chip[0] > 0.7
    assert batch.ideal.previous == pytest.approx(2 * np.cos(1 / 3) - 1, abs=0.01)


def test_folds_keep_recordings_intact_without_taps():
    rng, subject = np.random.default_rng(0), np.arange(300) // 10
    table = pd.DataFrame(rng.normal(size=(30, 8))[subject]).add_prefix("x")
    table = table.assign(subject=subject, y=rng.integers(2, size=30)[subject])
    dataset = AnalogDataset(train(table, group="subject", **NO_SEARCH_SETTINGS).model, table)
    for fold in dataset.create_folds(3, 0):
        assert not set(subject[fold.train_order]) & set(subject[fold.validation_rows])


def test_export_rejects_unknown_corner(tmp_path):
    model = train(create_hill_table(), **NO_SEARCH_SETTINGS).model
    with pytest.raises(OSError, match="check the PDK, devices and corner"):
        export_analog(model, tmp_path, design=Design(corner="SS"))


@pytest.mark.parametrize(
    ("arguments", "content", "message"),
    [
        ([*ANALOG, "--mismatch", "-1"], "", "from 0 to 10, not -1"),
        ([*ANALOG, "--chips", "0"], "", "at least 1, not 0"),
        ([*ANALOG, "--folds", "1"], "", "folds must be from 2"),
        ([*ANALOG, "--yield-at", "95"], "", "such as 0.95"),
        ([*ANALOG, "--sweep", "noise"], "", "cannot sweep 'noise'; choose from gain_mismatch"),
        (
            [*ANALOG, "--imperfections", "file"],
            '{"leak": 1}',
            "file: the key 'leak' is unknown; choose from",
        ),
        ([*ANALOG, "--imperfections", "file"], "[1", "file: Expecting"),
        ([*ANALOG, "--imperfections", "file"], "[1]", "file: the top level must be an object"),
        ([*ANALOG, "--imperfections", "file"], f'{{"rail": {10**400}}}', "file: rail must be"),
        (["characterise", "-o", "out", "--design", "file"], '{"supply": Infinity}', "finite"),
        (["characterise", "-o", "out", "--design", "file"], '{"supply": 0.5}', "below supply"),
        (["characterise", "-o", "file", "--design", "file"], "{}", "choose another output"),
        (
            ["characterise", "-o", "out", "--design", "file"],
            '{"switch": 1}',
            "a width and a length",
        ),
        (
            ["characterise", "-o", "out", "--design", "file"],
            '{"nfet": "a\\n.end"}',
            "nfet must match",
        ),
        (["characterise", "-o", "out", "--design", "file"], '{"corner": "xx"}', "has no sky130"),
        (["characterise", "-o", "out", "--pdk", "nowhere"], "", "there is no PDK at nowhere"),
        (["export", "model", "-o", "out", "--analog", "--raw"], "", "--raw is for an FPGA"),
        (["export", "model", "-o", "out", "--pdk", "file"], "", "need --analog"),
    ],
)
def test_invalid_input_prints_one_line(run_cli, arguments, content, message):
    Path("file").write_text(content)
    error = run_cli(*arguments, status=1)
    assert message in error and error.count("\n") == 1 and not Path("out").exists()


def test_layered_model_is_rejected(run_cli):
    parameters = LocalParameters(features=2)
    Model.from_weights(parameters, np.zeros(parameters.weight_shape)).save("model")
    for arguments in (ANALOG, ["export", "model", "-o", "out", "--analog"]):
        assert "train without --layers" in run_cli(*arguments, status=1)


def test_missing_tool_prints_install_hint(run_cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "ngspice was not found: install it" in run_cli("characterise", "-o", "out", status=1)
    monkeypatch.delenv("PDELTA_PDK", raising=False)
    monkeypatch.setitem(sys.modules, "sky130", None)
    assert "pip install --no-deps" in run_cli("characterise", "-o", "out", status=1)


def test_configured_pdk_overrides_package(tmp_path, monkeypatch):
    for line in find_process(Design(corner="ss")).models.splitlines():
        (tmp_path / Path(line.split('"')[1]).name).touch()
    monkeypatch.setenv("PDELTA_PDK", str(tmp_path))
    models = find_process(Design(corner="ss")).models
    assert models.count(str(tmp_path)) == len(models.splitlines()) and models.count("__ss.") == 2
    library = tmp_path / "lod.spice"
    assert find_process(Design(corner="hot"), library).models == f'.lib "{library}" hot'
