"""Selects the folding and the replay of a design."""

import math
from collections.abc import Iterator
from dataclasses import replace

from pdelta.fpga.estimate import Estimate, Estimator
from pdelta.fpga.families import get_backend
from pdelta.fpga.replay import ReplaySize, generate_replay_sizes
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.hdl.registry import make_plan

_SOFT_LIMIT_LUTS = 15_000
"""A larger design takes many minutes to route, so it needs `Limits.luts` or `Limits.rate`."""
_REPLAY_GROWTH_FACTOR = 1.3
"""By this factor, replay may enlarge a design that is near or above the soft limit without it."""
_MAX_REPLAY_UTILISATION = 0.97
_UNCONSTRAINED_MAX_MULTIPLIERS = 48
"""The size limit of a design with neither a board nor limits."""


def generate_fitting_designs(
    parameters: LearnerParameters, estimator: Estimator
) -> Iterator[Estimate]:
    """Yield the designs without replay that are within the budget, at any speed."""
    plans = estimator.generate_plans(ReplaySize().apply(parameters), estimator.budget)
    if estimator.is_unconstrained:
        all_plans = list(plans)
        min_multipliers = min(plan.multiplier_count for plan in all_plans)
        max_multipliers = max(_UNCONSTRAINED_MAX_MULTIPLIERS, min_multipliers)
        plans = (plan for plan in all_plans if plan.multiplier_count <= max_multipliers)
    estimates = map(estimator.estimate_plan, plans)
    return (design for design in estimates if design.resources.fits_within(estimator.budget))


def meets_rate(design: Estimate, estimator: Estimator) -> bool:
    return design.incoming_samples_per_second >= (estimator.limits.rate or 0)


def find_fastest(designs: list[Estimate], estimator: Estimator) -> Estimate:
    """A tie goes to the design without SPRAM, whose rows need no host, and then to the smaller."""
    return min(
        designs,
        key=lambda design: (
            -design.incoming_samples_per_second,
            design.resources.sprams,
            estimator.compute_area(design),
        ),
    )


def select_design(
    parameters: LearnerParameters, designs: list[Estimate], estimator: Estimator
) -> Estimate:
    """Return one of `designs`, which meet the limits, with as much replay as the limits allow."""
    limits = estimator.limits
    with_replay = _add_replay(parameters, designs, estimator) if parameters.replay else []
    designs = with_replay or designs
    if limits.luts is None and (limits.rate is None or with_replay):
        min_luts = min(design.resources.luts for design in designs)
        max_luts = max(_compute_soft_limit(estimator), min_luts)
        designs = [design for design in designs if design.resources.luts <= max_luts]
    if limits.rate is None:
        return find_fastest(designs, estimator)
    return min(designs, key=estimator.compute_area)


def _compute_soft_limit(estimator: Estimator) -> int:
    backend = get_backend(estimator.board.chip.family)
    return min(backend.get_routable_luts(estimator.board), _SOFT_LIMIT_LUTS)


def _add_replay(
    parameters: LearnerParameters, designs: list[Estimate], estimator: Estimator
) -> list[Estimate]:
    """Return the variants of `designs` that retain the most of the model's replay.

    The retention is the fraction of the count or of the rows, whichever is smaller; the other
    fraction breaks a tie.
    """
    max_luts: float = estimator.budget.luts
    if estimator.limits.luts is None:
        grown_luts = _REPLAY_GROWTH_FACTOR * min(design.resources.luts for design in designs)
        full_luts = _MAX_REPLAY_UTILISATION * estimator.board.chip.capacity.luts
        max_luts = max(_compute_soft_limit(estimator), min(grown_luts, full_luts))
    plans = [replace(design.plan, parameters=parameters) for design in designs]
    learners = [(plan, estimator.estimate_learner(plan)) for plan in plans]
    spram_choices = (False, True) if estimator.budget.sprams else (False,)
    model_size, group_count = ReplaySize.from_parameters(parameters), parameters.task.group_count

    def compute_retention(size: ReplaySize) -> list[float]:
        row_fraction = size.count_rows(group_count) / model_size.count_rows(group_count)
        return sorted((size.replay / model_size.replay, row_fraction))

    best_retention, best_designs = [0.0], list[Estimate]()
    for size in generate_replay_sizes(model_size, group_count):
        if compute_retention(size) <= best_retention:
            break
        sized_parameters, variants = size.apply(parameters), []
        for plan, learner in learners:
            for is_spram in spram_choices:
                folding = replace(plan.folding, replay_spram=is_spram)
                variant = estimator.estimate_plan(make_plan(sized_parameters, folding), learner)
                resources = variant.resources
                if resources.luts <= max_luts and resources.fits_within(estimator.budget):
                    variants.append((_compute_max_count(variant, estimator), variant))
        size = size._replace(replay=max((count for count, _ in variants), default=0))
        if size.replay > 0 and compute_retention(size) > best_retention:
            best_retention, sized_parameters = compute_retention(size), size.apply(parameters)
            best_designs = [
                replace(variant, plan=replace(variant.plan, parameters=sized_parameters))
                for count, variant in variants
                if count == size.replay
            ]
    return best_designs


def _compute_max_count(design: Estimate, estimator: Estimator) -> int:
    """Return the highest replay count, up to its own, at which `design` meets the rate."""
    plan, rate = design.plan, estimator.limits.rate
    if rate is None or meets_rate(design, estimator):
        return plan.parameters.replay
    excess_cycles = plan.cycles_per_labelled_sample - design.clock_mhz * 1e6 / rate
    pass_cycles = plan.cycles_per_sample / plan.passes_per_step
    return plan.parameters.replay - math.ceil(excess_cycles / pass_cycles)
