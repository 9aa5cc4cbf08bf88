"""Layers and taps through the commands, and through the serial link to a virtual board."""

import json

import numpy as np
import pandas as pd
import pytest

import pdelta
from pdelta.cli import main
from pdelta.host.examples import train_as_chip
from pdelta.host.running import run_table

pytestmark = pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")


def run_cli(capsys, command, status=0):
    assert main(command.split()) == status
    stdout, stderr = capsys.readouterr()
    return json.loads(stdout) if "--json" in command else stdout + stderr * status


@pytest.fixture
def recordings(tmp_path, monkeypatch):
    """Two interleaved recordings of symbols with an echo."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    sent = rng.choice([-1, 1], 300)
    received = sent + np.roll(sent, 2) / 2 + rng.normal(size=300) / 10
    table = pd.DataFrame({"line": ["a", "b"] * 150, "received": received, "sent": sent})
    table.to_csv("d.csv", index=False)
    return table


def test_a_network_is_verified_planned_and_run_like_any_learner(recordings, capsys):
    run_cli(capsys, "train d.csv -o m.json --layers 3 --set samples=50 ramps=0 delays=3,1")
    assert run_cli(capsys, "verify m.json d.csv --json --rate 1")["mismatches"] == 0
    assert run_cli(capsys, "estimate m.json --board icebreaker --json")["fits"]
    model, table = pdelta.Model.load("m.json"), pdelta.read_table("d.csv")
    with pdelta.Device(model, "sim", sample_memory=512) as device:
        assert (device.predict(table) == model.predict(table)).all()
        device.upload(table)
        device.train(200)
        trained = train_as_chip(model, table, 200)
        assert device.checkpoint().state == trained.state
        device.flush()
        trained.learner.flush()
        assert (device.read_weights() * 2**13 == trained.state.weights).all()
        assert device.settings().margin is None
        with pytest.raises(ValueError, match="not 'margin'"):
            device.configure(margin=0.1)


def test_an_equaliser_learns_from_its_own_decisions_after_the_preamble(recordings, capsys):
    options = "--taps 3 --decision-delay 1 --group line --decision-directed --cores 3"
    run_cli(capsys, f"train d.csv -o m.json {options} --set samples=40 ramps=0 delay=2")
    expected = run_cli(capsys, "predict m.json d.csv")
    assert run_cli(capsys, "run m.json d.csv --port sim") == expected
    recordings.assign(sent=recordings.sent.where(recordings.index < 100)).to_csv(
        "field.csv", index=False
    )
    result = run_cli(capsys, "run m.json field.csv --port sim --learn -o n.json --json")

    model, order = (
        pdelta.Model.load("m.json"),
        np.argsort(recordings.line.to_numpy(), kind="stable"),
    )
    targets = np.where(recordings.index < 100, model.encode_targets(recordings), 2)
    codes = model.learner.train(model.encode_inputs(recordings), targets, order)
    assert np.array(result["predictions"])[order].tolist() == model.decode(codes).tolist()
    assert pdelta.Model.load("n.json").state == model.state
    assert "together" in run_cli(capsys, "run m.json d.csv --port sim --skip 40", status=1)
    assert (
        "all rows are one recording"
        in run_table(model, recordings.drop(columns="line"), "sim").notes[0]
    )
    assert "in order" in run_cli(capsys, "run m.json d.csv --port sim --samples 9", status=1)


def test_a_forecast_runs_as_predict_does_and_resumes_exactly(recordings):
    series = recordings[["received"]]
    settings = {"taps": 3, "horizon": 2, "cores": 3, "ramps": 0, "delay": 2, "samples": 40}
    model = pdelta.train(series, **settings).model
    assert (run_table(model, series, "sim").prediction.predictions == model.predict(series)).all()
    run_table(model, series, "sim", learn=True, output="full.json")
    run_table(model, series[:120], "sim", learn=True, output="part.json")
    resumed = run_table(
        pdelta.Model.load("part.json"), series, "sim", learn=True, skip=120, output="rest.json"
    )
    assert len(resumed.prediction.predictions) == 180
    model.learner.train(model.encode_inputs(series), model.encode_targets(series))
    assert (
        pdelta.Model.load("full.json").state == pdelta.Model.load("rest.json").state == model.state
    )
