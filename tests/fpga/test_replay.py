"""The replay that a design gets, and the model that it then runs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pdelta.constraints import load_board
from pdelta.fpga.build import build
from pdelta.fpga.families import get_backend
from pdelta.fpga.flow import Netlist
from pdelta.fpga.planner import Limits, choose
from pdelta.fpga.record import read_built_plan
from pdelta.fpga.replay import ReplaySize, adapt_model, generate_replay_sizes
from pdelta.fpga.resources import estimate_learner, estimate_resources
from pdelta.golden.local.parameters import LocalParameters
from pdelta.golden.parameters import Parameters
from pdelta.verification import verify
from tests.helpers.builds import FakeFlow
from tests.helpers.exports import SENSOR_INPUTS, create_model

ICEBREAKER = load_board("icebreaker")
FULL_SIZE = ReplaySize(16, 256, 32)
PERCEPTRON = FULL_SIZE.apply(Parameters(features=60, classes=4, cores=7, delay=4))
NETWORK = FULL_SIZE.apply(LocalParameters(features=60, classes=4, layers=(16,)))


@pytest.mark.parametrize("parameters", [PERCEPTRON, NETWORK], ids=["perceptron", "network"])
def test_an_up5k_holds_a_large_buffer_in_its_spram(parameters):
    design = choose(parameters, ICEBREAKER, Limits(rate=1000))
    assert (design.replay, design.notes) == (FULL_SIZE, [])
    assert design.plan.folding.replay_spram and design.resources.sprams
    assert design.incoming_samples_per_second >= 1000
    training_rate = design.training_samples_per_second
    assert training_rate == 17 * design.incoming_samples_per_second < design.samples_per_second
    assert design.updates_per_second == training_rate * parameters.weights


def test_the_estimate_of_a_network_includes_its_deeper_target_fifo():
    design = choose(replace(NETWORK, layers=(8, 8), delays=(9, 5, 2)), ICEBREAKER)
    assert design.resources == estimate_resources(design.plan, get_backend("ice40"), link=True)
    plans = [
        replace(design.plan, parameters=replace(design.plan.parameters, replay=count))
        for count in (0, 1)
    ]
    without, with_replay = (
        estimate_learner(plan, get_backend("ice40"), link=True) for plan in plans
    )
    assert not with_replay.fits_within(without)


def test_without_spram_the_buffer_shrinks():
    design = choose(PERCEPTRON, load_board("ice40-hx8k"))
    assert 0 < design.replay.replay_depth < 256 and design.replay.class_memory > 0
    (note,) = design.notes
    assert str(design.replay) in note and str(FULL_SIZE) in note


def test_a_rate_lowers_the_count_only_as_far_as_necessary():
    design = choose(PERCEPTRON, ICEBREAKER, Limits(rate=20e3))
    assert 0 < design.replay.replay < 16 and design.incoming_samples_per_second >= 20e3
    parameters = replace(design.plan.parameters, replay=design.replay.replay + 1)
    assert (
        replace(
            design, plan=replace(design.plan, parameters=parameters)
        ).incoming_samples_per_second
        < 20e3
    )


def test_a_limit_that_leaves_nothing_for_replay_gives_the_design_without_it():
    parameters = Parameters(features=3, cores=3)
    fastest = choose(parameters, ICEBREAKER)
    smallest = choose(parameters, ICEBREAKER, Limits(rate=1))
    for limits in Limits(rate=fastest.samples_per_second), Limits(luts=smallest.resources.luts):
        design = choose(FULL_SIZE.apply(parameters), ICEBREAKER, limits)
        expected = choose(parameters, ICEBREAKER, limits)
        assert design.fits and design.to_dict() == expected.to_dict()
        assert "the design's replay is none" in design.notes[0]


def test_the_sizes_shrink_the_larger_part_first():
    assert list(generate_replay_sizes(ReplaySize(32, 64, 2), group_count=20)) == [
        (32, 64, 2),
        (8, 32, 2),
        (8, 32, 1),
        (4, 16, 1),
        (4, 16, 0),
    ]


@pytest.mark.parametrize(
    ("limits", "is_spram"), [(Limits(brams=9, sprams=0, rate=1), False), (Limits(rate=7e5), True)]
)
def test_a_build_with_less_replay_verifies_with_its_model(limits, is_spram, monkeypatch, tmp_path):
    model = create_model(SENSOR_INPUTS[:2], cores=1, replay=64, replay_depth=4096)
    model.state.replay, valid_count = 50, model.state.replay_valid.sum()
    FakeFlow(monkeypatch, tmp_path, fmax_mhz=99, luts=lambda plan: 1000)
    design = build(model, ICEBREAKER, tmp_path / "out", limits).design
    plan = read_built_plan(tmp_path / "out", model.parameters)
    assert plan.parameters == design.plan.parameters != model.parameters
    state = adapt_model(model, plan).state
    assert plan.folding.replay_spram == is_spram == (not state.replay_valid.any())
    assert state.replay == min(50, plan.parameters.replay)

    table = pd.DataFrame(np.random.default_rng(0).uniform(0, 3000, (20, 2)))
    table.columns, table["y"] = model.encoding.columns[:2], model.encoding.target.classes * 10
    notes = []
    assert verify(model, table, build=tmp_path / "out", tell=notes.append).mismatches == 0
    assert notes == design.notes
    assert (model.state.replay, model.state.replay_valid.sum()) == (50, valid_count)


def test_a_buffer_that_synthesises_too_large_is_left_out(monkeypatch, tmp_path):
    FakeFlow(monkeypatch, tmp_path, 99, luts=lambda plan: 9000 if plan.parameters.replay else 2000)
    model = create_model(SENSOR_INPUTS[:1], cores=1, replay=2, replay_depth=4)
    assert build(model, ICEBREAKER, tmp_path / "out", Limits(rate=1)).design.replay == ReplaySize()


def test_a_build_replaces_only_its_own_files(monkeypatch, tmp_path):
    flow, directory = FakeFlow(monkeypatch, tmp_path, fmax_mhz=99), tmp_path / "out"
    arguments = create_model(SENSOR_INPUTS[:1], cores=1), ICEBREAKER, directory, Limits(rate=1)
    directory.mkdir()
    (directory / "pdelta.bin").write_text("another design")
    with pytest.raises(FileExistsError, match=r"pdelta\.bin exists"):
        build(*arguments)
    assert not flow.plans
    build(*arguments, force=True)
    assert build(*arguments).bitstream.read_bytes() == b"bits"


def test_a_design_that_cannot_be_closed_with_replay_is_built_without(monkeypatch, tmp_path):
    flow = FakeFlow(monkeypatch, tmp_path, fmax_mhz=99)
    route = Netlist.route

    def route_slowly_with_replay(netlist, seed, placer):
        fmax_mhz = 30 if flow.plans[-1].parameters.replay else 99
        return replace(route(netlist, seed, placer), fmax_mhz=fmax_mhz)

    monkeypatch.setattr(Netlist, "route", route_slowly_with_replay)
    model = create_model(SENSOR_INPUTS[:1], cores=1, replay=2, replay_depth=4)
    design = build(model, ICEBREAKER, tmp_path / "out", Limits(clock_mhz=42, rate=1)).design
    assert design.replay == ReplaySize() and design.notes
