"""Explains why no design meets the limits, and what would.

Each alternative is planned with the same limits and the same surrounding logic as the request.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace

from pdelta.constraints import list_board_names, load_board
from pdelta.constraints.devices import RESOURCE_LABELS
from pdelta.fpga.costs.registry import get_learner_cost
from pdelta.fpga.estimate import Estimate, Estimator
from pdelta.fpga.limits import Limits
from pdelta.fpga.replay import ReplaySize
from pdelta.fpga.search import find_fastest, generate_fitting_designs, meets_rate
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.hdl.replay.sample_memory import SampleMemory
from pdelta.support.messages import Message, Option, join_messages


def explain_rate(designs: list[Estimate], estimator: Estimator) -> Estimate:
    """Return the fastest of `designs`, none of which meets the rate, with its refusal."""
    fastest, board = find_fastest(designs, estimator), estimator.requested_board
    refusal = (
        f"no design {f'for {board.name} ' if board else ''}reaches {estimator.limits.rate:,.0f} "
        f"samples/s; the fastest that fits takes {int(fastest.samples_per_second):,}"
    )
    return replace(fastest, refusal=refusal)


def explain_misfit(
    parameters: LearnerParameters, estimator: Estimator, ramps: int | None
) -> Estimate:
    """Return the closest design, with a refusal that names the shortage and the alternatives."""
    parameters = ReplaySize().apply(parameters)
    closest, budget = _estimate_smallest(parameters, estimator), estimator.budget
    shortage = " and ".join(
        f"{getattr(closest.resources, name):,} {RESOURCE_LABELS[name]} "
        f"where there are {getattr(budget, name):,}"
        for name in closest.resources.find_excess(budget)
    )
    advice = "use fewer inputs or classes"
    if alternatives := list(_generate_alternatives(parameters, estimator, ramps)):
        advice = Message(t"what would fit: {join_messages(', or ', alternatives)}")
    elif _can_build(parameters, _remove_budget(estimator)):
        advice = "raise the limits"
    target = board.name if (board := estimator.requested_board) else "the budget"
    refusal = Message(t"the model does not fit {target}: it needs {shortage}; {advice}")
    return replace(closest, refusal=refusal)


def _remove_budget(estimator: Estimator) -> Estimator:
    limits = estimator.limits
    return replace(estimator, limits=Limits(rate=limits.rate, clock_mhz=limits.clock_mhz))


def _estimate_smallest(parameters: LearnerParameters, estimator: Estimator) -> Estimate:
    """Return the most folded design with the lowest peak utilisation of the budget."""

    def compute_peak_utilisation(estimate: Estimate) -> float:
        return max(
            getattr(estimate.resources, name) / (getattr(estimator.budget, name) + 1e-9)
            for name in RESOURCE_LABELS
        )

    plans = estimator.generate_plans(parameters, replace(estimator.budget, luts=0))
    return min(map(estimator.estimate_plan, plans), key=compute_peak_utilisation)


def _can_build(parameters: LearnerParameters, estimator: Estimator) -> bool:
    designs = generate_fitting_designs(parameters, estimator)
    return estimator.supports_clock and any(meets_rate(design, estimator) for design in designs)


def _generate_alternatives(
    parameters: LearnerParameters, estimator: Estimator, ramps: int | None
) -> Iterator[str]:
    """Yield the smallest change of the sample memory, of the model and of the board that fits."""
    if estimator.memory and _can_build(parameters, replace(estimator, memory=None)):
        has_smaller = _can_build(parameters, replace(estimator, memory=SampleMemory(1)))
        yield "a smaller sample memory or none" if has_smaller else "no sample memory"
    if options := _find_reduction(parameters, estimator):
        # For another size, training might otherwise select more inputs.
        options += [] if ramps is None else [Option("ramps", ramps)]
        yield Message(t"a model trained with {join_messages(' ', options)}")
    if estimator.requested_board:
        boards = sorted(map(load_board, list_board_names()), key=lambda b: b.chip.capacity.luts)
        for board in boards:
            if _can_build(parameters, replace(estimator, requested_board=board)):
                yield f"the board {board.name}"
                return


def _find_reduction(parameters: LearnerParameters, estimator: Estimator) -> list[Option]:
    """Return the options of the largest learner that fits, in the first series that has one."""
    for series in get_learner_cost(parameters).generate_reductions(parameters):
        if _can_build(series[0].parameters, estimator):
            fitting_count = bisect_left(
                series, True, lo=1, key=lambda item: not _can_build(item.parameters, estimator)
            )
            return series[fitting_count - 1].options
    return []
