"""The scoreboard on a synthesised iCE40 netlist."""

import numpy as np
import pytest

from pdelta.golden.parameters import Parameters
from pdelta.hdl import Folding, Plan
from pdelta.model import Model
from pdelta.sim.drivers import netlist
from pdelta.sim.scoreboard.operations import CheckState, Flush, SetWeight, Traffic
from pdelta.sim.simulate import simulate
from pdelta.support.cache import get_cache_directory
from pdelta.verification import format_ice40_synthesis, verify
from tests.helpers.rtl import create_random_samples, create_random_state

PARAMETERS = Parameters(features=3, cores=2, delay=2, stage_samples=16, counter_bits=8)
PLAN = Plan(PARAMETERS, Folding(lanes=2, lut_ram=False, block_depth=2))


def simulate_netlist(operations, synthesis=None):
    rng = np.random.default_rng(0)
    return simulate(
        PLAN,
        create_random_state(PARAMETERS, rng),
        [create_random_samples(PARAMETERS, rng, 60), *operations],
        simulator="icarus",
        synthesis=synthesis or format_ice40_synthesis(),
        traffic=Traffic(idle=0.2, stall=0.2, reset=0.002),
    )


def test_netlist_with_dsps_and_rams_matches_golden_model():
    """Several of these RAMs are partly used, the case in which Yosys can lose initial values."""
    report = simulate_netlist([SetWeight(5, -20_000), Flush(), CheckState()])
    assert report.first_mismatch is None
    assert report.samples == 60
    cells = "".join(path.read_text() for path in get_cache_directory().glob("icarus/*/netlist.v"))
    assert "SB_MAC16 #(" in cells
    assert "SB_RAM40_4K #(" in cells


def test_default_platform_and_script_preserve_initial_values(monkeypatch):
    monkeypatch.setattr(netlist._GenericIce40Platform, "defines_unused_ram", False)
    assert simulate_netlist([CheckState()], "synth_ice40").first_mismatch is None


def test_dsp_signedness_fault_is_detected(monkeypatch, tmp_path):
    def run_yosys_with_unsigned_dsp(rtlil, script, directory):
        fault = "setparam -set A_SIGNED 1'0 t:SB_MAC16; splitnets"
        run_yosys(rtlil, script.replace("splitnets", fault), directory)

    run_yosys = netlist.run_yosys
    monkeypatch.setattr(netlist, "run_yosys", run_yosys_with_unsigned_dsp)
    monkeypatch.setenv("PDELTA_CACHE", str(tmp_path))
    assert simulate_netlist([]).first_mismatch.signal.startswith("dot product")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"board": "ulx3s-85f"}, "only iCE40"), ({"simulator": "cxxrtl"}, "use icarus")],
)
def test_unsupported_netlist_options_are_rejected(options, message):
    model = Model.from_weights(PARAMETERS, np.ones((PARAMETERS.cores, PARAMETERS.inputs)))
    with pytest.raises(ValueError, match=message):
        verify(model, np.zeros((1, 4)), netlist=True, **options)
