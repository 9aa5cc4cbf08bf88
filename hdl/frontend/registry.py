"""The circuit of each front end."""

from pdelta.golden.frontend.parameters import FrontEnd, Taps
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.frontend.delay_line import DelayLine
from pdelta.hdl.frontend.identity import FrontEndCircuit

_CIRCUITS: dict[type[FrontEnd], type[FrontEndCircuit]] = {
    FrontEnd: FrontEndCircuit,
    Taps: DelayLine,
}


def create_front_end(plan: LearnerPlan) -> FrontEndCircuit:
    return _CIRCUITS[type(plan.parameters.front_end)](plan)
