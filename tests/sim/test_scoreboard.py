"""The scoreboard detects each fault that is injected into the circuit."""

import numpy as np
import pytest
from amaranth import Cat, Const

from pdelta.golden.parameters import Parameters
from pdelta.golden.state import State
from pdelta.hdl import Folding, Plan
from pdelta.hdl.base import ports
from pdelta.hdl.lib import register_memory
from pdelta.hdl.perceptron import core, renormaliser, update, vote
from pdelta.sim.scoreboard.operations import CheckState, Samples, Traffic
from pdelta.sim.simulate import simulate
from tests.helpers.rtl import create_random_samples, inject_fault

PARAMETERS = Parameters(
    features=2,
    cores=2,
    rule="pdelta",
    delay=2,
    learning_rate=0.25,
    stage_samples=12,
    input_bits=4,
    weight_bits=10,
    product_bits=4,
)


def run_scoreboard(simulator="icarus", **options):
    state = State.start(PARAMETERS, [[1.99, -0.5, 0.3], [0.4, -0.3, 0.2]])
    saturating_samples = Samples(np.array([[1, 7]] * 4), np.ones(4, int))
    samples = create_random_samples(PARAMETERS, np.random.default_rng(0), 120)
    operations = [saturating_samples, samples, CheckState()]
    plan = Plan(PARAMETERS, Folding(lanes=3))
    return simulate(
        plan, state, operations, simulator=simulator, traffic=Traffic(stall=0.92), **options
    )


# The module, the function to replace, and a replacement that receives the original first.
FAULTS = {
    "comparison": (
        core,
        "build_margin_comparator",
        lambda original, m, dot, margin: original(m, dot, margin + 1),
    ),
    "rounding": (
        update,
        "add_rounded",
        lambda original, weight, addend: original(weight, Cat(Const(0), addend[1:]).as_signed()),
    ),
    "saturation": (
        update,
        "saturate",
        lambda original, value, bits: (value[:bits], original(value, bits)[1]),
    ),
    "saturation count": (
        update,
        "saturate",
        lambda original, *args: (original(*args)[0], Const(0)),
    ),
    "broadcast": (vote, "encode_broadcast", lambda original, *args: original(*args)[::-1]),
    "tied vote": (
        vote,
        "squash_vote",
        lambda original, parameters, count: original(parameters, count & 2),
    ),
    "renormaliser's sum": (
        renormaliser,
        "compute_next_scale",
        lambda original, norm_error, fraction_bits: original(norm_error, fraction_bits + 1),
    ),
    "renormaliser's shift": (
        renormaliser,
        "build_correction",
        lambda original, m, weight, *args: original(m, weight.shift_right(1), *args),
    ),
    "flow control": (ports, "build_credit_counter", lambda *args, **options: Const(1)),
}
FIRST_MISMATCHED_SIGNALS = {
    "saturation count": "checkpoint saturations",
    "broadcast": "broadcast of committee 0",
    "tied vote": ("prediction.value", "broadcast of committee 0"),
    "flow control": "samples.ready",
}


def test_correct_circuit_has_no_mismatch():
    progress_reports = []
    report = run_scoreboard(progress=progress_reports.append)
    assert (report.samples, report.mismatches, report.first_mismatch) == (124, 0, None)
    assert progress_reports[-1] == report


@pytest.mark.parametrize("fault", FAULTS)
def test_injected_fault_is_detected(fault, monkeypatch):
    inject_fault(monkeypatch, *FAULTS[fault])
    report = run_scoreboard()
    first = report.first_mismatch
    assert report.mismatches > 0
    assert first.signal.startswith(FIRST_MISMATCHED_SIGNALS.get(fault, "weight "))
    assert first.expected != first.actual
    assert 0 < first.cycle < report.cycles


def test_drivers_report_the_same_first_mismatch(monkeypatch):
    inject_fault(monkeypatch, *FAULTS["rounding"])
    report = run_scoreboard("cxxrtl")
    assert report.mismatches > 0
    assert report == run_scoreboard("icarus")


def test_read_during_write_is_detected_only_by_the_collision_model(monkeypatch):
    """The fault rewrites each weight as it is read, which changes no contents but collides."""

    def rewrite_when_idle(elaborate, memory, platform):
        m = elaborate(memory, platform)
        if "bus" not in memory.signature.members:  # In this folding, only the weights.
            ram = m.submodules.slice0
            (reader,), (writer,) = ram.read_ports, ram.write_ports
            current = ram.read_port(domain="comb")
            m.d.comb += current.addr.eq(reader.addr)
            with m.If(~memory.write_enable):
                m.d.comb += [
                    writer.addr.eq(reader.addr),
                    writer.data.eq(current.data),
                    writer.en.eq(1),
                ]
        return m

    inject_fault(monkeypatch, register_memory.RegisterMemory, "elaborate", rewrite_when_idle)
    assert run_scoreboard().mismatches > 0
    monkeypatch.setattr(
        register_memory, "add_collision_model", lambda m, platform, reader, writer: reader.data
    )
    assert run_scoreboard().mismatches == 0
