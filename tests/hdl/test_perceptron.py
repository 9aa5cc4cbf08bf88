"""The parallel perceptron's circuit, compared with the golden model on every clock."""

import io
import itertools

import numpy as np
import pytest
from amaranth.back import rtlil

from pdelta.golden.fixed import FixedLearner
from pdelta.golden.parameters import Parameters
from pdelta.golden.state import State
from pdelta.hdl import Folding, Learner, Plan, Register
from pdelta.hdl.persistence import checkpoint
from pdelta.sim.scoreboard.operations import CheckState, Restore, Samples, SetRegister
from pdelta.sim.simulate import simulate
from pdelta.support.processes import ToolError
from pdelta.support.tools import run_yosys
from tests.helpers.rtl import (
    assert_matches_golden,
    create_random_plan,
    create_random_samples,
    create_random_state,
)

ICE40 = {"lut_ram": False, "block_depth": 2}
PLANS = {
    "one core, one multiplier": Plan(
        Parameters(features=3, cores=1, rule="pdelta", stage_samples=20), Folding(**ICE40)
    ),
    "even cores, a sample per clock": Plan(
        Parameters(features=2, cores=4, rule="pdelta", margin_step=0.5, stage_samples=30),
        Folding(lanes=3, cores=4, dsps=5),
    ),
    "recovery, a sample per clock": Plan(
        Parameters(features=1, cores=2, margin=0.1, stage_samples=11, recovery=4),
        Folding(lanes=2, cores=2),
    ),
    "padding in every dimension": Plan(
        Parameters(
            features=6, classes=5, cores=3, resolution=2, delay=3, sweep_weights=2, recovery=4
        ),
        Folding(lanes=3, cores=2, committees=2, block_depth=2, spread=True),
    ),
    "regression, not pipelined": Plan(
        Parameters(features=2, classes=0, cores=6, resolution=4, tolerance=0.1, delay=2),
        Folding(lanes=2, cores=5, dsps=0, pipelined=False, **ICE40),
    ),
    "more lanes than one multiplexer level selects": Plan(
        Parameters(features=17, cores=1, input_bits=4, weight_bits=13, product_bits=7, delay=1),
        Folding(lanes=18, dsps=0),
    ),
}


def create_small_plans(count, first_seed, max_clocks):
    plans = map(create_random_plan, itertools.count(first_seed))
    small_plans = (
        plan
        for plan in plans
        if plan.physical_core_count * (plan.folding.lanes + 2 * plan.parameters.sweep_weights) <= 20
        and plan.pass_clocks <= max_clocks
        and plan.parameters.total_cores * plan.parameters.delay <= 3 * max_clocks
    )
    return list(itertools.islice(small_plans, count))


@pytest.mark.parametrize("name", PLANS)
def test_corner_case_designs_on_cxxrtl(name):
    assert_matches_golden(PLANS[name], "cxxrtl")


@pytest.mark.parametrize("plan", create_small_plans(5, 0, 400), ids=range(5))
def test_random_designs_on_cxxrtl(plan):
    assert_matches_golden(plan, "cxxrtl")


@pytest.mark.parametrize("plan", create_small_plans(3, 100, 6), ids=range(3))
def test_random_designs_on_icarus(plan):
    assert_matches_golden(plan, "icarus", samples=20)


def test_random_design_on_verilator():
    assert_matches_golden(create_small_plans(1, 200, 12)[0], "verilator")


def test_dot_products_of_zero_and_at_the_margin():
    plan = PLANS["even cores, a sample per clock"]
    parameters = plan.parameters
    # One LSB of the first input changes these dot products by 1, -1, 2 and 0.
    state = State.start(
        parameters, np.outer([1, -1, 2, 0], [2.0 ** (2 - parameters.product_bits), 0, 0])
    )
    inputs = np.c_[np.arange(-6, 7), np.zeros(13, int)]
    samples = Samples(inputs, np.arange(13) % 2)
    golden = FixedLearner(parameters, State.from_dict(parameters, vars(state)))
    assert {-5, -4, -3, 0, 3, 4, 5} <= set(golden.trace(inputs, samples.targets).dots.ravel())
    operations = []
    for margin in (0, 1, 4):
        operations += [Restore(state), SetRegister(Register.MARGIN, margin), samples, CheckState()]
    assert simulate(plan, state, operations).first_mismatch is None


@pytest.mark.parametrize(("delay", "cycles"), [(16, 1), (4, 3)])
def test_measured_throughput_and_latency_match_the_plan(delay, cycles):
    parameters, rng = Parameters(features=3, delay=delay), np.random.default_rng(0)
    plan = Plan(parameters, Folding.parallel(parameters))
    samples = create_random_samples(parameters, rng, 100)
    report = simulate(plan, create_random_state(parameters, rng), [samples], simulator="icarus")
    assert report.mismatches == 0
    assert report.cycles_per_sample == plan.cycles_per_sample == cycles
    assert report.latency == plan.latency == 12


@pytest.mark.parametrize("simulator", ["cxxrtl", "icarus"])
def test_waveform_contains_the_cores(simulator):
    parameters, rng = Parameters(features=1, cores=1), np.random.default_rng(0)
    plan, waveform = Plan(parameters, Folding()), io.BytesIO()
    operations = [create_random_samples(parameters, rng, 20)]
    report = simulate(
        plan,
        create_random_state(parameters, rng),
        operations,
        simulator=simulator,
        waveform=waveform,
    )
    text = waveform.getvalue().decode()
    assert report.mismatches == 0
    assert "$scope module core0 $end" in text
    assert text.count("\n#") >= 2 * report.cycles - 1


@pytest.mark.parametrize("seed", range(25))
def test_checkpoint_round_trip_for_any_folding_and_oldest_row(seed):
    plan = create_random_plan(seed)
    parameters, rng = plan.parameters, np.random.default_rng(seed)
    state, oldest_row = create_random_state(parameters, rng), int(rng.integers(parameters.delay))
    words = checkpoint.encode_checkpoint(plan, state, oldest_row) | {Register.OLDEST: oldest_row}
    assert set(words) == set(checkpoint.get_checkpoint_addresses(plan))
    assert checkpoint.decode_checkpoint(plan, words) == state


def test_core_depends_on_the_target_and_other_cores_only_through_the_broadcast(tmp_path):
    parameters = Parameters(features=2, cores=2)
    learner = Learner(parameters, create_random_state(parameters, np.random.default_rng(0)))
    members = learner.cores[0].signature.members
    assert (members["positive"].shape, members["broadcast"].shape) == (1, 2)

    def assert_independent(cut_points):
        cone = f"w:core0.dot w:core0.saturated %u %ci*{''.join(f':{name}' for name in cut_points)}"
        sources = "w:vote.target w:core1.dot %u"
        script = f"proc; flatten; memory_collect; select -assert-count 2 {sources}; "
        run_yosys(design, f"{script}select -assert-none {cone} {sources} %i", tmp_path)

    design = rtlil.convert(learner, emit_src=False)
    assert_independent(["core0.broadcast", "controller.access__data", "controller.data_register"])
    with pytest.raises(ToolError, match="selection is not empty"):
        assert_independent(["controller.access__data", "controller.data_register"])


@pytest.mark.parametrize("size", [{"lanes": 0}, {"lanes": 4}, {"cores": 4}, {"committees": 2}])
def test_folding_out_of_range_is_rejected(size):
    with pytest.raises(ValueError, match=f"{next(iter(size))} must be from 1 to"):
        Plan(Parameters(features=2), Folding(**size))
