"""verify, estimate, build, boards and demo, as users call them. Each family gets a real build."""

import json
from dataclasses import replace

import pytest
from amaranth import Cat, Const
from sklearn.datasets import make_moons

import pdelta
from pdelta.cli import main
from pdelta.fpga import flow
from pdelta.hdl.perceptron import update
from tests.helpers.builds import FakeFlow

# The stub of the toolchain never elaborates the designs that it is given.
pytestmark = pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")

ICE40_PREAMBLE, ECP5_PREAMBLE = bytes.fromhex("7eaa997e"), bytes.fromhex("ffffbdb3")


@pytest.fixture
def project_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = zip(*make_moons(60, noise=0.1, random_state=0), strict=True)
    (tmp_path / "d.csv").write_text("a,b,c\n" + "".join(f"{a},{b},{c}\n" for (a, b), c in rows))
    settings = {"cores": 2, "ramps": 0, "samples": 100}
    pdelta.train(pdelta.read_table("d.csv"), **settings).model.save("m.json")
    return tmp_path


def run_cli(capsys, command, status=0):
    assert main(command.split()) == status
    stdout, stderr = capsys.readouterr()
    return json.loads(stdout) if "--json" in command else stdout + stderr


def test_the_demo_goes_from_bundled_data_to_an_ice40_bitstream(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run_cli(capsys, "demo --json")
    assert result["score"] > 0.93
    assert result["mismatches"] == 0 and result["cycles"] > result["samples"] >= 1000
    assert result["training_samples_per_second"] > result["incoming_samples_per_second"] >= 20_000
    assert result["clock_mhz"] <= min(48, result["fmax_mhz"])
    assert result["dsps"] == result["folding"]["dsps"] > 0
    assert ICE40_PREAMBLE in (tmp_path / result["bitstream"]).read_bytes()[:64]
    assert pdelta.Model.load("build/demo/model.json").parameters.weights == result["weights"]


def test_an_ecp5_build_closes_timing_matches_its_estimate_and_is_cached(
    project_directory, capsys, monkeypatch
):
    options = "m.json --board ulx3s-12f --rate 5M --json"
    estimated, built = (
        run_cli(capsys, f"estimate {options}"),
        run_cli(capsys, f"build {options} -o out"),
    )
    assert estimated["fits"] and built["fmax_mhz"] >= built["clock_mhz"] > 60
    assert built["clock_mhz"] / built["cycles_per_sample"] >= 5
    assert (estimated["dsps"], estimated["brams"]) == (built["dsps"], built["brams"])
    assert estimated["luts"] == pytest.approx(built["luts"], rel=0.15)
    bitstream = (project_directory / "out/pdelta.bit").read_bytes()
    assert ECP5_PREAMBLE in bitstream[:128]
    assert json.loads((project_directory / "out/build.json").read_text())["programmer"] == "ulx3s"
    routing_log = (project_directory / "out/nextpnr-ecp5.log").read_text()
    assert f"(PASS at {built['clock_mhz']:.0f}." in routing_log  # nextpnr derives it from the PLL.

    monkeypatch.setattr(flow, "run_tool", None)
    run_cli(capsys, f"build {options} -o again")
    assert (project_directory / "again/pdelta.bit").read_bytes() == bitstream


def test_a_default_build_lowers_its_clock_after_a_timing_failure(
    project_directory, capsys, monkeypatch
):
    tools = FakeFlow(monkeypatch, project_directory, fmax_mhz=33)
    built = run_cli(capsys, "build m.json --board icebreaker -o out --json")
    assert tools.clocks[0] > 33 > tools.clocks[1] == built["clock_mhz"] > 30


def test_the_requested_rate_is_kept_when_the_clock_is_lowered(
    project_directory, capsys, monkeypatch
):
    tools = FakeFlow(monkeypatch, project_directory, fmax_mhz=33)
    built = run_cli(capsys, "build m.json --board icebreaker --rate 6M -o out --json")
    assert built["clock_mhz"] < 33 and built["samples_per_second"] >= 6e6
    assert tools.plans[-1].slot_count < tools.plans[0].slot_count


def test_a_timing_failure_at_a_requested_clock_is_an_error(project_directory, capsys, monkeypatch):
    FakeFlow(monkeypatch, project_directory, fmax_mhz=33)
    message = run_cli(capsys, "build m.json --board icebreaker --clock 48 -o out", status=1)
    assert "misses timing on icebreaker" in message and "33.0 MHz of 48" in message
    assert not list(project_directory.glob("out/*"))


def test_a_design_that_synthesises_too_large_is_folded_further(
    project_directory, capsys, monkeypatch
):
    tools = FakeFlow(
        monkeypatch, project_directory, 60, luts=lambda plan: 5400 if plan.slot_count == 1 else 3000
    )
    run_cli(capsys, "build m.json --board icebreaker -o out")
    assert tools.plans[-1].slot_count > 1


@pytest.mark.parametrize(("luts", "placer"), [(2000, "heap"), (12_000, "static"), (20_000, "heap")])
def test_only_a_large_design_at_moderate_utilisation_uses_the_static_placer(
    project_directory, capsys, monkeypatch, luts, placer
):
    tools = FakeFlow(monkeypatch, project_directory, 200, luts=lambda plan: luts)
    run_cli(capsys, "build m.json --board ulx3s-25f -o out")
    assert tools.placers == [placer]


def test_an_oversized_design_is_rejected_before_any_tool_runs(
    project_directory, capsys, monkeypatch
):
    model = pdelta.Model.load("m.json")
    parameters = replace(model.parameters, cores=1000, delay=64)
    weights = [[0.5] * parameters.inputs] * 1000
    pdelta.Model.from_weights(parameters, weights, model.encoding).save("m.json")
    monkeypatch.setattr(flow, "run_tool", None)
    assert run_cli(capsys, "estimate m.json --board icebreaker --json")["fits"] is False
    assert "block RAMs where" in run_cli(capsys, "build m.json --board icebreaker -o out", status=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [("--baud 20000000", "cannot make 20,000,000 baud"), ("--clock 400", "48 MHz at most")],
)
def test_an_unachievable_clock_or_baud_rate_is_rejected(
    project_directory, capsys, options, message
):
    assert message in run_cli(capsys, f"build m.json --board icebreaker -o out {options}", status=1)


def test_an_environment_variable_overrides_a_tool(project_directory, capsys, monkeypatch):
    tool = project_directory / "my-yosys"
    tool.write_text("#!/bin/sh\necho 'ERROR: from the stub'\nexit 1\n")
    tool.chmod(0o755)
    monkeypatch.setenv("YOSYS", str(tool))
    assert "yosys failed: ERROR: from the stub" in run_cli(capsys, "verify m.json d.csv", status=1)
    monkeypatch.setenv("YOSYS", "no-such-yosys")
    assert "correct or unset YOSYS" in run_cli(capsys, "verify m.json d.csv", status=1)


def test_verify_learns_every_row_and_does_not_modify_the_model(project_directory, capsys):
    # A replay outlasts the stalls, and would hide them.
    run_cli(capsys, "train d.csv -o m.json --cores 2 --set ramps=0 samples=100 replay=0")
    original_bytes = (project_directory / "m.json").read_bytes()
    result = run_cli(capsys, "verify m.json d.csv --json")
    assert (result["samples"], result["mismatches"]) == (60, 0)
    stalled = run_cli(capsys, "verify m.json d.csv --samples 70000 --stalls 0.3 --json")
    assert (stalled["samples"], stalled["mismatches"]) == (70_000, 0)
    assert stalled["cycles_per_sample"] > result["cycles_per_sample"]
    assert (project_directory / "m.json").read_bytes() == original_bytes


def test_verify_fails_and_shows_the_first_mismatch(project_directory, capsys, monkeypatch):
    original = update.add_rounded
    monkeypatch.setattr(
        update,
        "add_rounded",
        lambda weight, delta: original(weight, Cat(Const(1), delta[1:]).as_signed()),
    )
    text = run_cli(capsys, "verify m.json d.csv --simulator icarus --vcd w.vcd", status=1)
    assert "the first is at cycle " in text and "of core" in text and "should be" in text
    assert "$enddefinitions" in (project_directory / "w.vcd").read_text()


def test_boards_lists_the_built_in_boards(capsys):
    names = {board["name"] for board in run_cli(capsys, "boards --json")["boards"]}
    assert {"icebreaker", "icestick", "upduino", "ulx3s-12f", "ulx3s-85f"} <= names
