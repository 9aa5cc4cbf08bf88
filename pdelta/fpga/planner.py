"""Chooses a design for a board, from estimates alone."""

from dataclasses import replace

from pdelta.constraints import Board, Resources
from pdelta.fpga.estimate import Estimate, Estimator, ExtraResources
from pdelta.fpga.limits import Limits
from pdelta.fpga.refusals import explain_misfit, explain_rate
from pdelta.fpga.replay import ReplaySize
from pdelta.fpga.search import generate_fitting_designs, meets_rate, select_design
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.hdl.replay.sample_memory import SampleMemory, require_unordered_rows

__all__ = ["Estimate", "Limits", "choose"]


def choose(
    parameters: LearnerParameters,
    board: Board | None,
    limits: Limits | None = None,
    *,
    link: bool = True,
    extra: ExtraResources | None = None,
    memory: SampleMemory | None = None,
    ramps: int | None = None,
) -> Estimate:
    """Return the design to build; if none meets `limits`, its `refusal` says why.

    Replay never causes a refusal: the design's `plan.parameters` has less of it, or none.
    `link` includes the serial link in the estimate, and `extra` any other logic. Without a board,
    the estimates are those of a large ECP5; without limits too, the design is kept small.
    `ramps` is the model's `encoding.ramp_count`, which a refusal adds to its training options.
    """
    if memory:
        require_unordered_rows(parameters)
    estimator = Estimator(board, limits or Limits(), memory, link, extra or Resources())
    if not estimator.supports_clock:
        raise ValueError(
            f"the clock {f'of the {board.device} ' if board else ''}must be "
            f"{estimator.board.chip.max_mhz:g} MHz at most, not {estimator.limits.clock_mhz:g}"
        )
    designs = list(generate_fitting_designs(parameters, estimator))
    if not designs:
        return explain_misfit(parameters, estimator, ramps)
    sufficient = [design for design in designs if meets_rate(design, estimator)]
    if not sufficient:
        return explain_rate(designs, estimator)
    design = select_design(parameters, sufficient, estimator)
    return replace(design, model_replay=ReplaySize.from_parameters(parameters))
