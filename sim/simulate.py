"""Runs a learner's circuit against the golden model."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import BinaryIO

from pdelta.golden.base.state import LearnerState
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.registry import make_learner
from pdelta.sim.drivers.cocotb_driver import run_cocotb
from pdelta.sim.drivers.cxxrtl import CxxrtlSimulation
from pdelta.sim.drivers.netlist import NetlistHarness
from pdelta.sim.scoreboard.checker import Report, Scoreboard, create_harness
from pdelta.sim.scoreboard.operations import Operation, Traffic

SIMULATORS = ("cxxrtl", "icarus", "verilator")


def simulate(
    plan: LearnerPlan,
    state: LearnerState,
    operations: Iterable[Operation],
    *,
    simulator: str = "cxxrtl",
    synthesis: str | None = None,
    traffic: Traffic | None = None,
    waveform: BinaryIO | None = None,
    progress: Callable[[Report], None] = lambda report: None,
) -> Report:
    """Apply `operations` to a circuit and to the golden model, which both start in `state`.

    `waveform` receives a VCD. Only CXXRTL consumes `operations` lazily, in constant memory.
    If `synthesis` is a Yosys script, the iCE40 netlist that it produces is simulated.
    """
    if simulator not in SIMULATORS:
        raise ValueError(f"simulator must be one of {', '.join(SIMULATORS)}, not {simulator!r}")
    if synthesis and simulator == "cxxrtl":
        raise ValueError("a netlist is too large for the cxxrtl simulator: use icarus")
    learner = make_learner(plan, state)
    harness = create_harness(learner)
    if synthesis:
        harness = NetlistHarness(harness.design, harness.inputs, harness.outputs, synthesis)
    traffic = traffic or Traffic()
    if simulator != "cxxrtl":
        scoreboard = Scoreboard(learner, state, list(operations), traffic)
        return run_cocotb(simulator, harness, scoreboard, waveform, progress)
    scoreboard = Scoreboard(learner, state, operations, traffic)
    simulation = CxxrtlSimulation(harness, waveform)
    # While one block is simulated, the previous one is compared and the next one generated.
    with ThreadPoolExecutor(1) as simulator_thread:
        submitted = (
            (simulator_thread.submit(simulation.run_clocks, stimulus), compare)
            for stimulus, compare in scoreboard.generate_stimuli()
        )
        in_flight = deque(islice(submitted, 1))
        while in_flight and not scoreboard.report.mismatches:
            in_flight += islice(submitted, 1)
            observed, compare = in_flight.popleft()
            compare(observed.result())
            progress(scoreboard.report)
    return scoreboard.report
