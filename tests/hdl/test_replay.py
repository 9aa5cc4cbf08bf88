"""The replay buffer against the golden model, on every clock."""

from dataclasses import replace

import numpy as np
import pytest

from pdelta.golden.parameters import Parameters
from pdelta.golden.replay.contents import clear_replay_rows
from pdelta.hdl import Folding, Plan, Register
from pdelta.hdl.replay import draws
from pdelta.sim.scoreboard.operations import CheckState, Restore, Samples, SetRegister
from pdelta.sim.simulate import simulate
from tests.helpers.rtl import (
    STRESS_TRAFFIC,
    assert_matches_golden,
    create_random_local_plan,
    create_random_plan,
    create_random_samples,
    create_random_state,
    inject_fault,
)

PARAMETERS = Parameters(features=5, classes=3, replay=3, replay_depth=8, class_memory=2, delay=4)


def add_replay(plan, seed):
    """Return `plan` with a random buffer and, for some seeds, taps or its own decisions."""
    rng, parameters = np.random.default_rng(seed), plan.parameters
    changes = {
        "replay": rng.choice([1, 2, 7]),
        "replay_depth": rng.choice([4, 16, 128]),
        "class_memory": rng.choice([0, 1, 4, 4]),
    }
    if seed % 3 == 0:
        changes |= {"taps": parameters.features, "horizon": seed % 2}
    if seed % 2 and parameters.classes and parameters.rule != "window":
        changes["decision_directed"] = True
    return replace(plan, parameters=replace(parameters, **changes))


@pytest.mark.parametrize(
    ("create_plan", "seed"),
    [
        (create_random_plan, 1),
        (create_random_plan, 3),
        (create_random_local_plan, 0),
        (create_random_local_plan, 1),
    ],
)
def test_random_learners_match_the_golden_model(create_plan, seed):
    assert_matches_golden(add_replay(create_plan(seed), seed), "cxxrtl", samples=40)


def simulate_guards(plan):
    """Stream a long run of one class, a stuck sensor and an absent class, with stalls."""
    rng = np.random.default_rng(0)
    state = create_random_state(plan.parameters, rng)
    inputs, targets, *_ = vars(create_random_samples(plan.parameters, rng, 2600)).values()
    targets[:2200] = 1
    targets[2200:] %= 2
    inputs[2300:2330] = inputs[2300]
    inputs[2320:2325, -1] ^= 1
    operations = [Restore(state), Samples(inputs, targets), CheckState()]
    operations += [SetRegister(Register.REPLAY, 255), Samples(inputs[-3:], targets[-3:])]
    return simulate(
        plan, clear_replay_rows(state), [*operations, CheckState()], traffic=STRESS_TRAFFIC
    )


def test_the_guards_and_the_class_memory_match_in_spram():
    folding = Folding(lanes=2, cores=3, committees=3, lut_ram=False, replay_spram=True)
    report = simulate_guards(Plan(PARAMETERS, folding))
    assert (report.samples, report.first_mismatch) == (2603, None)


def test_a_wrong_row_of_the_class_memory_is_detected(monkeypatch):
    inject_fault(monkeypatch, draws, "get_class_row", lambda original, *args: original(*args) ^ 1)
    assert simulate_guards(Plan(PARAMETERS, Folding())).mismatches


def test_the_plan_predicts_both_rates():
    parameters = replace(PARAMETERS, replay=32, delay=16)
    plan, rng = Plan(parameters, Folding.parallel(parameters)), np.random.default_rng(0)
    samples = Samples(rng.integers(-128, 128, (50, 5)), rng.integers(3, size=50))
    report = simulate(plan, create_random_state(parameters, rng), [samples])
    assert report.first_mismatch is None
    assert report.cycles_per_sample == pytest.approx(plan.cycles_per_sample, rel=0.1)
    expected = plan.cycles_per_labelled_sample
    assert report.cycles_per_labelled_sample == pytest.approx(expected, rel=0.1)
