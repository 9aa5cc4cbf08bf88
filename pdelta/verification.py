"""Verifies that a model's circuit learns from a table bit for bit as its golden model does."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from pdelta.constraints import Board, Resources, load_board
from pdelta.data.table import TableLike
from pdelta.fpga.estimate import Estimate
from pdelta.fpga.flow import synthesis_script
from pdelta.fpga.planner import Limits, choose
from pdelta.fpga.record import read_built_clock, read_built_plan
from pdelta.fpga.replay import ReplaySize, adapt_model, describe_reduction
from pdelta.golden.frontend.base import Steps
from pdelta.hdl.base.plan import LearnerFolding
from pdelta.hdl.registry import make_plan
from pdelta.host.examples import encode_training_rows
from pdelta.model import Model
from pdelta.sim.scoreboard.checker import Report
from pdelta.sim.scoreboard.operations import CheckState, Operation, Samples, Traffic
from pdelta.sim.simulate import simulate
from pdelta.support.files import PathLike, open_atomically
from pdelta.support.parallel import create_progress_bar

_BATCH_SIZE = 1 << 16


@dataclass(kw_only=True)
class Verification(Report):
    """The scoreboard's report, with the design's replay and its planned rates at `clock_mhz`.

    The clock and the rates are None for an explicit folding.
    """

    replay: int
    replay_depth: int
    class_memory: int
    clock_mhz: float | None = None
    incoming_samples_per_second: float | None = None
    training_samples_per_second: float | None = None


def verify(
    model: Model,
    table: TableLike,
    *,
    board: Board | str | None = None,
    limits: Limits | None = None,
    folding: LearnerFolding | None = None,
    build: PathLike | None = None,
    simulator: str | None = None,
    netlist: bool = False,
    samples: int | None = None,
    stalls: float = 0.0,
    vcd: PathLike | None = None,
    progress: bool = False,
    tell: Callable[[str], None] = lambda note: None,
) -> Verification:
    """Stream `samples` incoming samples, cycling through `table`, then compare the full state.

    The design is that of the output directory `build`; or has `folding` and the model's replay; or
    is the planner's choice for `board` and `limits`. `tell` is called if it has less replay than
    the model. `stalls` is the per-clock probability that the source is idle, and that the sink
    stalls. With `netlist`, the circuit is first synthesised for an iCE40 board, by default the
    iCEBreaker. `vcd` is the path of a waveform to write. `model` is not modified.
    """
    parameters, steps = model.parameters, encode_training_rows(model, table).steps
    if not parameters.front_end.is_sequential:
        steps = Steps(*(column[steps.learn] for column in steps))
    samples = len(steps.learn) if samples is None else samples
    if not len(steps.learn):
        raise ValueError("table must have at least one labelled row")
    if samples < 1:
        raise ValueError(f"samples must be at least 1, not {samples}")
    traffic = Traffic(idle=stalls, stall=stalls)
    board = board or ("icebreaker" if netlist else None)
    board = load_board(board) if isinstance(board, str) else board
    if netlist and board and board.chip.family != "ice40":
        raise ValueError(
            f"only iCE40 cells have simulation models, and the family of {board.name} "
            f"is {board.chip.family.upper()}"
        )
    if build is not None:
        plan, clock_mhz = read_built_plan(build, parameters), read_built_clock(build)
    elif folding:
        plan, clock_mhz = make_plan(parameters, folding), None
    else:
        design = choose(parameters, board, limits, ramps=model.encoding.ramp_count)
        plan, clock_mhz = design.require_fit().plan, design.clock_mhz
    for note in describe_reduction(ReplaySize.from_parameters(parameters), plan):
        tell(note)
    with (
        open_atomically(vcd) if vcd else nullcontext() as waveform,
        create_progress_bar("verifying" if progress else None, samples, "sample") as bar,
    ):
        report = simulate(
            plan,
            adapt_model(model, plan).state,
            _generate_operations(steps, samples),
            simulator=simulator or ("icarus" if netlist else "cxxrtl"),
            synthesis=format_ice40_synthesis(board.device) if netlist and board else None,
            traffic=traffic,
            waveform=waveform,
            progress=lambda report: bar.update(report.samples - bar.n),
        )
    result = Verification(**vars(report), **ReplaySize.from_parameters(plan.parameters)._asdict())
    if clock_mhz:
        rates, result.clock_mhz = Estimate(plan, Resources(), clock_mhz), clock_mhz
        result.incoming_samples_per_second = rates.incoming_samples_per_second
        result.training_samples_per_second = rates.training_samples_per_second
    return result


def format_ice40_synthesis(device: str = "") -> str:
    """Return the Yosys commands of a build for `device`, for the simulation harness."""
    return "{}\nsynth_ice40 {}".format(*synthesis_script("ice40", "harness", device))


def _generate_operations(steps: Steps, sample_count: int) -> Iterator[Operation]:
    for start in range(0, sample_count, _BATCH_SIZE):
        rows = np.arange(start, min(start + _BATCH_SIZE, sample_count)) % len(steps.learn)
        yield Samples(*(column[rows] for column in steps))
    yield CheckState()
