"""The cost model that belongs to each type of learner and of front end."""

from pdelta.fpga.costs.base import LearnerCost
from pdelta.fpga.costs.front_end import FrontEndCost, TapsCost
from pdelta.fpga.costs.local import LocalCost
from pdelta.fpga.costs.perceptron import PerceptronCost
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.frontend.parameters import FrontEnd, Taps
from pdelta.golden.local.parameters import LocalParameters
from pdelta.golden.parameters import Parameters

_LEARNER_COSTS: dict[type[LearnerParameters], LearnerCost] = {
    Parameters: PerceptronCost(),
    LocalParameters: LocalCost(),
}
_FRONT_END_COSTS: dict[type[FrontEnd], FrontEndCost] = {FrontEnd: FrontEndCost(), Taps: TapsCost()}


def get_learner_cost(parameters: LearnerParameters) -> LearnerCost:
    return _LEARNER_COSTS[type(parameters)]


def get_front_end_cost(front_end: FrontEnd) -> FrontEndCost:
    return _FRONT_END_COSTS[type(front_end)]
