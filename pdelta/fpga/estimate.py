"""The resources and the speed of a plan on a board."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace

from pydantic import JsonValue

from pdelta.constraints import Board, Resources, load_board
from pdelta.fpga.costs.registry import get_learner_cost
from pdelta.fpga.costs.replay import estimate_replay_buffer
from pdelta.fpga.costs.sample_memory import estimate_sample_memory
from pdelta.fpga.families import get_backend
from pdelta.fpga.limits import Limits
from pdelta.fpga.replay import ReplaySize, describe_reduction
from pdelta.fpga.resources import estimate_learner
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.replay.sample_memory import SampleMemory

_UNLIMITED_BLOCK_RAMS = 1 << 20

type ExtraResources = Resources | Callable[[LearnerPlan, Board | None], Resources]


@dataclass(frozen=True)
class Estimate:
    """A plan with its resources and its clock on one board."""

    plan: LearnerPlan
    resources: Resources
    clock_mhz: float
    refusal: str = ""
    """Why no design meets the limits, and what would. The other fields describe the closest."""
    model_replay: ReplaySize | None = None
    """The model's replay. That of `plan.parameters` may be less."""

    @property
    def fits(self) -> bool:
        return not self.refusal

    def require_fit(self) -> Estimate:
        """Return this estimate, or raise its `refusal` as a ValueError."""
        if self.refusal:
            raise ValueError(self.refusal)
        return self

    @property
    def replay(self) -> ReplaySize:
        return ReplaySize.from_parameters(self.plan.parameters)

    @property
    def notes(self) -> list[str]:
        """The warning that the design has less replay than its model, if it does."""
        return describe_reduction(self.model_replay, self.plan) if self.model_replay else []

    @property
    def samples_per_second(self) -> float:
        """The rate of samples that cause no replay."""
        return self.clock_mhz * 1e6 / self.plan.cycles_per_sample

    @property
    def incoming_samples_per_second(self) -> float:
        """The rate of labelled samples, each of which is followed by its replay."""
        return self.clock_mhz * 1e6 / self.plan.cycles_per_labelled_sample

    @property
    def training_samples_per_second(self) -> float:
        """The rate of labelled and replayed samples together."""
        return self.incoming_samples_per_second * self.plan.training_passes

    @property
    def updates_per_second(self) -> float:
        return self.training_samples_per_second * self.plan.parameters.weights

    def to_dict(self) -> dict[str, JsonValue]:
        plan = self.plan
        return {
            "fits": self.fits,
            "folding": asdict(plan.folding) | {"dsps": plan.dsps},
            **self.replay._asdict(),
            "clock_mhz": self.clock_mhz,
            "cycles_per_sample": plan.cycles_per_sample,
            "cycles_per_labelled_sample": plan.cycles_per_labelled_sample,
            "latency_cycles": plan.latency,
            "weights": plan.parameters.weights,
            "samples_per_second": self.samples_per_second,
            "incoming_samples_per_second": self.incoming_samples_per_second,
            "training_samples_per_second": self.training_samples_per_second,
            "updates_per_second": self.updates_per_second,
            **asdict(self.resources),
        }


@dataclass(frozen=True)
class Estimator:
    """Estimates plans for one board, within one set of limits."""

    requested_board: Board | None
    limits: Limits
    memory: SampleMemory | None
    link: bool
    extra: ExtraResources

    @property
    def board(self) -> Board:
        return self.requested_board or load_reference_board()

    @property
    def is_unconstrained(self) -> bool:
        return self.requested_board is None and self.limits == Limits()

    @functools.cached_property
    def budget(self) -> Resources:
        budget = self.limits.compute_budget(self.board)
        return replace(budget, brams=_UNLIMITED_BLOCK_RAMS) if self.is_unconstrained else budget

    @property
    def supports_clock(self) -> bool:
        return (self.limits.clock_mhz or 0) <= self.board.chip.max_mhz

    def generate_plans(
        self, parameters: LearnerParameters, budget: Resources
    ) -> Iterator[LearnerPlan]:
        backend = get_backend(self.board.chip.family)
        return get_learner_cost(parameters).generate_plans(parameters, backend, budget)

    def estimate_plan(self, plan: LearnerPlan, learner: Resources | None = None) -> Estimate:
        """`learner` is `estimate_learner` of `plan` with a buffer of any size, if that is known."""
        backend = get_backend(self.board.chip.family)
        resources = learner or self.estimate_learner(plan)
        resources += estimate_replay_buffer(plan, backend)
        resources += self.extra(plan, self.requested_board) if callable(self.extra) else self.extra
        resources += estimate_sample_memory(plan, backend, self.memory)
        max_mhz = self.limits.clock_mhz or backend.estimate_clock_mhz(
            self.board, plan, resources.luts
        )
        clock_mhz = _find_clock_mhz(self.board.chip.family, self.board.clock_mhz, max_mhz)
        return Estimate(plan, resources, clock_mhz)

    def estimate_learner(self, plan: LearnerPlan) -> Resources:
        return estimate_learner(plan, get_backend(self.board.chip.family), link=self.link)

    def compute_area(self, estimate: Estimate) -> float:
        """Return the sum of the fractions that `estimate` uses of the chip's resources."""
        used, capacity = vars(estimate.resources), vars(self.board.chip.capacity)
        return sum(used[name] / capacity[name] for name in used if capacity[name])


@functools.cache
def load_reference_board() -> Board:
    """Return the board whose estimates apply when none is given."""
    return load_board("ulx3s-85f")


@functools.cache
def _find_clock_mhz(family_name: str, input_mhz: float, max_mhz: float) -> float:
    return get_backend(family_name).family.find_pll_setting(input_mhz, max_mhz).mhz
