"""The planner's choice of folding, and its refusals."""

import re
from dataclasses import replace

import pytest

from pdelta.constraints import Resources, list_board_names, load_board
from pdelta.fpga.block_rams import BlockMemory
from pdelta.fpga.costs.perceptron import NARROW_WIDTHS
from pdelta.fpga.families import get_backend
from pdelta.fpga.planner import Limits, choose
from pdelta.golden.local.parameters import LocalParameters
from pdelta.golden.parameters import Parameters
from pdelta.support.messages import Option

ULX3S, ICEBREAKER, ICESTICK = map(load_board, ("ulx3s-85f", "icebreaker", "icestick"))
SMALL, MEDIUM = Parameters(features=15), Parameters(features=30, cores=15, delay=8)


def test_a_small_learner_on_a_large_chip_takes_a_sample_per_clock():
    design = choose(SMALL, ULX3S)
    assert (design.plan.cycles_per_sample, design.resources.dsps) == (1, 45)


def test_a_rate_gives_a_smaller_design_that_reaches_it():
    designs = [choose(MEDIUM, ULX3S, Limits(rate=rate)) for rate in (1e3, 2e5, 3e6)]
    designs.append(choose(MEDIUM, ULX3S))
    assert designs[1].samples_per_second >= 2e5 and designs[2].samples_per_second >= 3e6
    luts = [design.resources.luts for design in designs]
    assert luts == sorted(set(luts))
    assert not designs[0].plan.folding.pipelined


@pytest.mark.parametrize(
    ("limits", "budget"),
    [
        (Limits(leave=0.4), Resources(3168, 4, 18, 2)),
        (Limits(luts=3000, dsps=1), Resources(3000, 1, 30)),
        (Limits(brams=15), Resources(5280, 8, 15)),
    ],
)
def test_budgets_are_met(limits, budget):
    assert not choose(MEDIUM, ICEBREAKER).resources.fits_within(budget)
    design = choose(MEDIUM, ICEBREAKER, limits)
    assert design.fits
    assert design.resources.fits_within(budget)


def test_an_unreachable_rate_is_refused_with_the_highest_reachable():
    design = choose(MEDIUM, ICEBREAKER, Limits(rate=1e8))
    assert f"the fastest that fits takes {int(design.samples_per_second):,}" in design.refusal


def get_advised_options(design):
    return {part.name: part.value for part in design.refusal.parts if isinstance(part, Option)}


@pytest.mark.parametrize("limits", [Limits(), Limits(leave=0.3, rate=3e4)])
def test_a_misfit_names_the_exceeded_resource_and_the_largest_model_that_fits(limits):
    parameters = Parameters(features=99, cores=127, delay=4)
    design = choose(parameters, ICEBREAKER, limits, ramps=2)
    assert "block RAMs where there are" in design.refusal
    options = get_advised_options(design)
    assert (options.pop("ramps"), options["delay"]) == (2, 4)
    assert choose(replace(parameters, **options), ICEBREAKER, limits).fits
    assert not choose(replace(parameters, cores=options["cores"] + 1), ICEBREAKER, limits).fits
    board = load_board(re.search(r"the board (\S+)", design.refusal)[1])
    assert choose(parameters, board, limits).fits
    with pytest.raises(ValueError, match="does not fit icebreaker"):
        design.require_fit()


def test_the_advice_for_a_network_is_the_widest_layer_that_fits():
    parameters = LocalParameters(features=250, layers=(30,))
    options = get_advised_options(choose(parameters, ICEBREAKER))
    assert choose(replace(parameters, **options), ICEBREAKER).fits
    assert not choose(replace(parameters, layers=(options["layers"][0] + 1,)), ICEBREAKER).fits


@pytest.mark.parametrize("limits", [Limits(luts=100), Limits(rate=1e10), Limits(brams=0)], ids=str)
def test_a_refusal_without_a_board_names_none(limits):
    refusal = choose(SMALL, None, limits).refusal
    assert refusal and not any(name in refusal for name in list_board_names())


def test_the_largest_default_models_fit_the_up5k():
    for features, classes, cores in ((16, 10, 23), (300, 2, 13), (63, 2, 63)):
        parameters = Parameters(features=features, classes=classes, cores=cores, delay=4)
        assert choose(parameters, ICEBREAKER).fits


def test_a_lut_budget_overrides_the_soft_limit():
    assert choose(MEDIUM, ULX3S).resources.luts <= 15_000
    assert choose(MEDIUM, ULX3S, Limits(luts=80_000)).plan.slot_count <= 2


def test_narrow_words_are_suggested_for_the_icestick_and_do_fit():
    assert Option("input_bits", 4) in choose(Parameters(features=9), ICESTICK).refusal.parts
    assert choose(Parameters(features=9, **NARROW_WIDTHS), ICESTICK).fits


def test_an_up5k_is_never_clocked_beyond_what_can_be_timed():
    assert choose(SMALL, ICEBREAKER).clock_mhz <= 48
    with pytest.raises(ValueError, match="48 MHz at most"):
        choose(SMALL, ICEBREAKER, Limits(clock_mhz=50))


@pytest.mark.parametrize(
    "arguments",
    [{"rate": 0}, {"rate": float("nan")}, {"luts": -1}, {"leave": 1}, {"clock_mhz": -3}],
)
def test_invalid_limits_are_rejected(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        Limits(**arguments)


@pytest.mark.parametrize(
    ("family", "width", "depth", "expected"),
    [("ice40", 16, 256, 1), ("ice40", 17, 16, 2), ("ice40", 16, 4000, 16), ("ecp5", 32, 513, 2)],
)
def test_the_block_ram_count(family, width, depth, expected):
    assert BlockMemory(width, depth).count_blocks(get_backend(family)) == expected
