"""From a model to a timing-closed bitstream."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pydantic import JsonValue

from pdelta.constraints import Board, Resources, load_board
from pdelta.fpga.baud import compute_baud_divisor
from pdelta.fpga.families import get_backend
from pdelta.fpga.flow import Netlist, RoutingResult, list_log_names
from pdelta.fpga.planner import Estimate, Limits, choose
from pdelta.fpga.record import RECORD_NAME
from pdelta.fpga.replay import ReplaySize, adapt_model
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.registry import compute_identity
from pdelta.hdl.replay.sample_memory import SampleMemory
from pdelta.hdl.serial.learner import SerialLearner
from pdelta.hdl.serial.protocol import DEFAULT_BAUD
from pdelta.model import Model
from pdelta.support.files import PathLike, write_files_atomically
from pdelta.support.messages import Message, Option
from pdelta.support.outputs import FileKind, check_outputs
from pdelta.support.processes import ToolError

_MAX_ATTEMPTS = 4
_RETRY_CLOCK_FACTOR = 0.94
"""After a timing failure, the next clock is this fraction of fmax, as placement will differ."""
_SLOW_ROUTING_LUTS = 8_000


@dataclass(frozen=True)
class Build:
    """A bitstream that meets its clock."""

    board: Board
    design: Estimate
    """Its resources and clock are those of the routed design."""
    fmax_mhz: float
    baud: int
    bitstream: Path

    def to_dict(self) -> dict[str, JsonValue]:
        return {
            "board": self.board.name,
            "programmer": self.board.programmer,
            "cable": self.board.cable,
            "fallback_cable": self.board.fallback_cable,
            "wired_to_flash": self.board.wired_to_flash,
            "bitstream": str(self.bitstream),
            "fmax_mhz": self.fmax_mhz,
            "baud": self.baud,
            "identity": compute_identity(self.design.plan.parameters),
            **self.design.to_dict(),
        }


def build(
    model: Model,
    board: Board | str,
    output_directory: PathLike,
    limits: Limits | None = None,
    *,
    baud: int = DEFAULT_BAUD,
    memory: SampleMemory | None = None,
    progress: Callable[[str], None] = lambda message: None,
    force: bool = False,
) -> Build:
    """Write the bitstream, build.json and the tools' logs into `output_directory`.

    A timing failure is retried: with another seed if `limits.clock_mhz` is set, and otherwise at
    a lower clock. If that does not help a design with replay, it is built without. No bitstream is
    written unless it meets its clock, and without `force` no file is replaced that pdelta did not
    write.
    """
    board = board if isinstance(board, Board) else load_board(board)
    limits, output_directory = limits or Limits(), Path(output_directory)
    check_build_outputs(board, output_directory, force)
    builder = _Builder(model, board, limits, baud, memory, progress)
    design = builder.choose_design(limits).require_fit()
    compute_baud_divisor(board, design.clock_mhz, baud)  # Fail before anything is created.
    output_directory.mkdir(parents=True, exist_ok=True)
    try:
        design, routed = builder.implement(design)
    except _ClosureError as error:
        if not design.replay.replay:
            raise
        progress(f"{error.cause} with replay; building it without")
        builder = replace(builder, has_replay=False)
        design, routed = builder.implement(builder.choose_design(limits).require_fit())
    bitstream = output_directory / _get_bitstream_name(board)
    result = Build(board, design, routed.fmax_mhz, baud, bitstream)
    _write_outputs(result, routed)
    return result


def check_build_outputs(board: Board, output_directory: PathLike, force: bool = False) -> None:
    """Raise OSError unless `build` may write its files into `output_directory`."""
    names = [RECORD_NAME, _get_bitstream_name(board), *list_log_names(board)]
    paths = [Path(output_directory, name) for name in names]
    check_outputs(paths, FileKind.BUILD, force=force, create_directory=True)


def _get_bitstream_name(board: Board) -> str:
    return f"pdelta{get_backend(board.chip.family).bitstream_suffix}"


class _ClosureError(ValueError):
    """No attempt has both fitted the budget and met its clock."""

    def __init__(self, cause: str, details: str) -> None:
        super().__init__(f"{cause}: {details}")
        self.cause = cause


@dataclass(frozen=True)
class _Builder:
    """The arguments of `build`, and whether the design may have the model's replay."""

    model: Model
    board: Board
    limits: Limits
    baud: int
    memory: SampleMemory | None
    progress: Callable[[str], None]
    has_replay: bool = True

    def choose_design(self, limits: Limits, estimate_error: Resources | None = None) -> Estimate:
        parameters = self.model.parameters
        design = choose(
            parameters if self.has_replay else ReplaySize().apply(parameters),
            self.board,
            limits,
            extra=estimate_error,
            memory=self.memory,
            ramps=self.model.encoding.ramp_count,
        )
        return replace(design, model_replay=ReplaySize.from_parameters(parameters))

    def implement(self, design: Estimate) -> tuple[Estimate, RoutingResult]:
        """Route `design` or, after a failure, a variant. Return the one that met its clock."""
        board, limits, progress = self.board, self.limits, self.progress
        backend = get_backend(board.chip.family)
        find_pll_setting = partial(backend.family.find_pll_setting, board.clock_mhz)
        estimate_error, best_fmax_mhz = Resources(), 0.0
        for seed in range(1, _MAX_ATTEMPTS + 1):
            pll = find_pll_setting(design.clock_mhz)
            progress(f"synthesising about {design.resources.luts:,} LUTs for {pll.mhz:g} MHz")
            netlist = Netlist(board, pll, self._create_learner(design.plan, pll.mhz))
            used = netlist.pack()
            if used.dsps != design.plan.dsps:
                raise ValueError(
                    f"synthesis made {used.dsps} DSP blocks; the plan has {design.plan.dsps}"
                )
            if not used.fits_within(limits.compute_budget(board)):
                estimate_error += used - design.resources
                smaller = self.choose_design(limits, estimate_error)
                if not smaller.fits and design.replay.replay:
                    break  # The error may have been the buffer's alone.
                design = smaller.require_fit()
                continue

            progress(_describe_routing(used.luts, limits))
            is_congested = used.luts > backend.get_routable_luts(board)
            placer = backend.select_placer(used.luts, is_congested=is_congested)
            try:
                routed = netlist.route(seed, placer)
            except ToolError:
                if not is_congested or (seed == _MAX_ATTEMPTS and not design.replay.replay):
                    raise
                progress(f"the chip is nearly full, and place and route failed with seed {seed}")
                continue
            design = replace(design, resources=routed.resources)
            best_fmax_mhz = max(best_fmax_mhz, routed.fmax_mhz)
            if routed.fmax_mhz >= pll.mhz:
                return design, routed

            progress(f"timing failed: the design reached {routed.fmax_mhz:.1f} MHz of {pll.mhz:g}")
            if limits.clock_mhz is None:
                lower_mhz = find_pll_setting(routed.fmax_mhz * _RETRY_CLOCK_FACTOR).mhz
                slower = replace(design, clock_mhz=lower_mhz)
                if slower.incoming_samples_per_second < (limits.rate or 0):
                    slower = self.choose_design(
                        replace(limits, clock_mhz=lower_mhz), estimate_error
                    )
                design = slower if slower.fits else design
        if not best_fmax_mhz:
            raise _ClosureError(f"the design does not fit {board.name}", f"synthesis gave {used}")
        raise _ClosureError(
            f"the design misses timing on {board.name}",
            f"{_MAX_ATTEMPTS} attempts reached {best_fmax_mhz:.1f} MHz of {pll.mhz:g}; request a "
            f"lower clock or rate (see {routed.bitstream.parent})",
        )

    def _create_learner(self, plan: LearnerPlan, clock_mhz: float) -> SerialLearner:
        return SerialLearner(
            plan.parameters,
            adapt_model(self.model, plan).state,
            plan.folding,
            clocks_per_bit=compute_baud_divisor(self.board, clock_mhz, self.baud),
            memory=self.memory,
        )


def _describe_routing(luts: int, limits: Limits) -> str:
    text = f"placing and routing {luts:,} LUTs"
    if luts > _SLOW_ROUTING_LUTS and limits.rate is None:
        return Message(t"{text}; this takes a while, and {Option('rate')} gives a smaller design")
    return text


def _write_outputs(result: Build, routed: RoutingResult) -> None:
    directory = result.bitstream.parent
    files = {directory / log.name: log.read_bytes() for log in routed.logs}
    files[result.bitstream] = routed.bitstream.read_bytes()
    record = result.to_dict() | {"bitstream": result.bitstream.name}
    files[directory / RECORD_NAME] = f"{json.dumps(record, indent=1)}\n".encode()
    write_files_atomically(files)
