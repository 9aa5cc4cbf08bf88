"""The transistor-level cores in ngspice. The benchmarks run the long versions."""

import json
import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from amaranth.sim import Simulator

from pdelta import Model, Parameters
from pdelta.analog.circuit import cosimulate
from pdelta.analog.fidelity import measure_curve_error, measure_weight_errors
from pdelta.analog.files import read_imperfections
from pdelta.analog.pdk import find_process
from pdelta.cli import main
from pdelta.golden.fixed import FixedLearner
from pdelta.golden.state import State
from pdelta.hdl.analog.chip import build_netlist, derive_step_terms, get_step_sizes
from pdelta.hdl.analog.design import Design
from pdelta.hdl.analog.process import Process
from pdelta.hdl.analog.voter import Voter
from pdelta.sim.ngspice_characterise import characterise
from pdelta.sim.spice import cells as ngspice_cells
from pdelta.sim.spice.chip import simulate_open_loop
from pdelta.support.processes import ToolError

XOR = np.array([[-1, -1, 0], [-1, 1, 1], [1, -1, 1], [1, 1, 0]])
ONE_CORE = Parameters(features=1, cores=1, learning_rate=2**-4)


@pytest.fixture(scope="module")
def process():
    return find_process()


def test_netlist_has_no_behavioural_source():
    lines = build_netlist(Parameters(features=3, classes=3, rule="pdelta"), Design()).splitlines()
    assert {line[0] for line in lines if line} == set("*.xrc")
    assert sum(line.startswith("xcore") for line in lines) == 9
    assert sum(line.endswith("pdelta_synapse") for line in lines) == 4


@pytest.mark.parametrize("seed", range(20))
def test_step_gates_implement_any_step_table(seed):
    steps = np.random.default_rng(seed).choice([-1, -0.5, 0, 1, 1], (3, 2, 2))
    parameters = replace(ONE_CORE, rule="custom", steps=steps)
    thresholds = {"low": -parameters.margin, "zero": 0, "high": parameters.margin}
    for broadcast, name in enumerate(("neutral", "up", "down")):
        for dot in (-0.5, -0.1, 0.1, 0.5):
            low_nodes = {
                f"{'below' if dot > level else 'above'}_{threshold}"
                for threshold, level in thresholds.items()
            }
            asserted_steps = [
                direction * size
                for direction in (1, -1)
                for index, size in enumerate(get_step_sizes(parameters))
                for term in derive_step_terms(parameters, direction)
                if set(term) <= low_nodes | {f"{name}{index}_n"}
            ]
            assert (asserted_steps or [0]) == [
                steps[broadcast, int(dot > 0), int(abs(dot) < parameters.margin)]
            ]


@pytest.mark.parametrize(("classes", "resolution"), [(2, 1), (5, 2), (0, 4)])
def test_vote_block_settles_within_latency(classes, resolution):
    parameters = Parameters(
        features=1, cores=6, classes=classes, resolution=resolution, tolerance=0.1
    )
    voter, rng = Voter(parameters), np.random.default_rng(0)

    async def run_testbench(context):
        for _ in range(15):
            signs, target = (
                rng.integers(2, size=parameters.total_cores),
                rng.choice(parameters.task.targets, 1),
            )
            state = State.start(parameters, np.outer(1 - 2 * signs, [0, 1]))
            expected = FixedLearner(parameters, state).trace(np.zeros((1, 1), int), target)
            context.set(voter.positive, sum(int(bit) << i for i, bit in enumerate(signs)))
            context.set(voter.target, int(target[0]))
            await context.tick().repeat(voter.latency)
            up, down = context.get(voter.up), context.get(voter.down)
            broadcasts = [(up >> c & 1) + 2 * (down >> c & 1) for c in range(parameters.committees)]
            assert broadcasts == expected.broadcasts[0].tolist()
            assert context.get(voter.prediction) == expected.predictions[0]

    simulator = Simulator(voter)
    simulator.add_clock(1e-8)
    simulator.add_testbench(run_testbench)
    simulator.run()


def test_three_cores_learn_xor_in_closed_loop(process):
    parameters = Parameters(features=2, rule="pdelta", margin=0.2, learning_rate=2**-2)
    weights = np.random.default_rng(25).normal(size=(3, 3))
    model = Model.from_weights(parameters, weights / np.linalg.norm(weights, axis=1, keepdims=True))
    assert np.sum(model.predict(XOR) == XOR[:, -1]) <= 2
    result = cosimulate(model, XOR, process, samples=8, chip=1)
    outcome, targets = result.outcome, XOR[result.rows, -1]
    assert result.score.score == 1
    assert (outcome.predictions == (outcome.cores.positive.sum(axis=1) >= 2)).all()
    expected_broadcasts = np.where(outcome.predictions == targets, 0, 2 - targets)
    assert (outcome.broadcasts[:, 0] == expected_broadcasts).all() and {1, 2} <= set(
        expected_broadcasts
    )
    assert outcome.cores.before[0] == pytest.approx(model.state.weights / 2**14, abs=0.01)
    assert outcome.cores.after[-1] == pytest.approx(outcome.cores.after[7], abs=0.01)
    assert 3e-11 < result.to_dict()["supply_joules_per_sample"] < 3e-10


def test_behavioural_model_matches_circuit(process):
    """The normaliser is disabled, since its steps would mask a small error."""
    imperfections = replace(read_imperfections(), norm_band=0.9)
    assert measure_curve_error(process, imperfections) < 0.02
    wide_band = replace(process, design=Design(norm_band=0.9))
    error, displacement = measure_weight_errors(
        replace(ONE_CORE, margin=3), wide_band, imperfections, 10, seed=0
    )
    assert error < 0.005 and displacement > 0.1


def test_normaliser_restores_low_and_high_norms(process):
    parameters, initial = replace(ONE_CORE, cores=2), np.array([[0.5], [1.5]]) * [0.6, -0.8]
    cores = simulate_open_loop(parameters, process, initial, np.zeros((5, 1)), [0] * 5, 0.3, seed=1)
    norms = np.linalg.norm(cores.after[-1], axis=1, keepdims=True)
    assert abs(norms - 1).max() < 0.12
    assert cores.after[-1] / norms == pytest.approx(np.array([[0.6, -0.8]] * 2), abs=0.05)


def test_stored_imperfections_match_circuit(process):
    measured, stored = characterise(process, copies=2, seed=1), read_imperfections()
    assert vars(measured.to_nominal()) == pytest.approx(
        vars(stored.to_nominal()), rel=0.25, abs=0.03
    )
    for name, value in vars(stored).items():  # Two copies give only the order of magnitude.
        assert value / 30 <= getattr(measured, name) <= value * 30 or value < 0, name


def test_corner_temperature_and_supply_affect_gain(process):
    def measure_gain(**design):
        return ngspice_cells.measure_curves(find_process(Design(**design)), point_count=2).products[
            0, -1
        ]

    for design in ({"corner": "ss"}, {"temperature": 100}, {"supply": 1.3}):
        assert 0 < measure_gain(**design) < 0.99 * measure_gain()


def test_seed_determines_mismatch(process):
    first, repeated, other = (
        ngspice_cells.measure_curves(process, point_count=2, seed=seed).products
        for seed in (0, 0, 1)
    )
    assert (first == repeated).all() and (first != other).all()


def test_ngspice_error_is_one_line():
    with pytest.raises(ToolError, match=r"ngspice failed: .*unknown subckt[^\n]*$"):
        ngspice_cells.measure_rail(Process(Design(), "* no models"))


def test_exported_bench_passes_and_detects_swapped_pins(tmp_path, capsys):
    Model.from_weights(ONE_CORE, np.array([[0.96, 0.28]])).save(tmp_path / "model")
    output_directory = tmp_path / "with space"
    arguments = [
        "export",
        str(tmp_path / "model"),
        "-o",
        str(output_directory),
        "--analog",
        "--name",
        "one",
    ]
    assert main([*arguments, "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)["files"]) == 4
    subprocess.run(["iverilog", "-tnull", "one_vote.v"], cwd=output_directory, check=True)

    def run_bench():
        command = ["ngspice", "-b", "one_tb.cir"]
        return subprocess.run(command, cwd=output_directory, capture_output=True, text=True)

    passed = run_bench()
    assert passed.returncode == 0 and "PASS" in passed.stdout
    read_volts = float(re.search(r"read0 += +(\S+)", passed.stdout)[1])
    assert read_volts == pytest.approx(0.96 * 0.28 * 1.75, rel=0.15)
    netlist = output_directory / "one.spice"
    netlist.write_text(netlist.read_text().replace("xproduct wp wn", "xproduct wn wp"))
    failed = run_bench()
    assert failed.returncode == 1 and "FAIL" in failed.stdout
