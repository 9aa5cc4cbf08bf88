"""The learner-specific parts of the scoreboard."""

from collections.abc import Callable
from dataclasses import dataclass

from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.local.plan import LocalPlan
from pdelta.hdl.perceptron.plan import Plan
from pdelta.sim.scoreboard.local_probes import LocalProbes
from pdelta.sim.scoreboard.perceptron_probes import PerceptronProbes
from pdelta.sim.scoreboard.probes import LearnerProbes
from pdelta.sim.scoreboard.schedule import (
    LayerTiming,
    get_empty_layer_timing,
    get_local_layer_timing,
)


@dataclass(frozen=True)
class LearnerChecks[P: LearnerPlan]:
    probes: type[LearnerProbes]
    get_layer_timing: Callable[[P], LayerTiming]


_CHECKS: dict[type[LearnerPlan], LearnerChecks] = {
    Plan: LearnerChecks(PerceptronProbes, get_empty_layer_timing),
    LocalPlan: LearnerChecks(LocalProbes, get_local_layer_timing),
}


def get_checks(plan: LearnerPlan) -> LearnerChecks:
    return _CHECKS[type(plan)]
