"""`pdelta reproduce local`."""

import json

import numpy as np
import pytest

from pdelta.cli import main
from pdelta.paper.local import EXPERIMENTS, Network, Runs, train_network


def test_command_reports_and_plots_six_networks(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["reproduce", "local", "--samples", "1200", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert list(report["maximum"]) == ["G(3,6,1)", "L(LC,3,4,2,1)", "L(LC,3,2,3,2,1)"]
    assert list(report["xor"]) == ["G(2,4,1)", "L(1/2,2,2,2,1)", "L(LC,2,2,2,1)"]
    assert (tmp_path / report["plot"]).read_bytes().startswith(b"\x89PNG")
    for metrics in (*report["maximum"].values(), *report["xor"].values()):
        assert len(set(metrics["r2"])) > 1
        assert metrics["converged"] == sum(r2 >= 0.9 for r2 in metrics["r2"]) / 20
        assert metrics["median_error"][-1] < metrics["median_error"][0] / 2
    wide, half, linear = report["xor"].values()
    assert wide["converged"] >= 0.9
    assert 0.3 < linear["converged"] < 1
    assert half["converged"] == half["converged_by_backpropagation"]


def test_text_report_and_plot_path(tmp_path, capsys):
    options = "--samples", "3", "--repetitions", "2"
    assert main(["reproduce", "local", *options, "--plot", str(tmp_path / "curves.svg")]) == 0
    assert capsys.readouterr().out.count("0 of 2") == 12
    assert "L(1/2,2,2,2,1): 0 of 2 converge" in (tmp_path / "curves.svg").read_text()


def test_linear_rule_learns_maximum():
    runs = train_network(EXPERIMENTS["maximum"], Network("linear", (3, 4, 2, 1)), range(5), 20_000)
    assert np.median(runs.r2) > 0.9


def test_run_depends_only_on_its_seed():
    experiment = EXPERIMENTS["xor"]
    single, batch = (
        train_network(experiment, experiment.networks[2], seeds, 80)
        for seeds in (range(2, 3), range(4))
    )
    np.testing.assert_allclose(single.errors[:, 0], batch.errors[:, 2])


def test_convergence_requires_final_score():
    errors = np.array([[1, 1, 1], [0.05, 0.5, 0.05], [0.01, 0.09, 0.2]])
    runs = Runs(np.array([0, 100, 200]), errors, 1 - errors, variance=1.0)
    assert runs.converged.tolist() == [True, True, False]
    assert runs.samples_to_converge == 150


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("local --repetitions 0", "repetitions must be from 1"),
        ("local --samples 0", "samples must be from 1"),
        ("local --seed -1", "seed must be from 0"),
        ("local --plot curves.doc", "must end in .png"),
        ("local --plot absent/curves.png", "existing directory"),
        ("local --folds 3", "--folds belongs to `reproduce table1`"),
        ("table1 --plot curves.png", "--plot belongs to `reproduce local`"),
    ],
)
def test_invalid_options_print_one_error_line(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["reproduce", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())
