"""The circuit classes of each kind of learner."""

from collections.abc import Callable
from dataclasses import dataclass

from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.base.state import LearnerState
from pdelta.golden.local.parameters import LocalParameters
from pdelta.golden.local.state import LocalState
from pdelta.golden.parameters import Parameters
from pdelta.golden.state import State
from pdelta.hdl.base.bus_map import BusMap
from pdelta.hdl.base.plan import LearnerFolding, LearnerPlan
from pdelta.hdl.base.ports import LearnerPorts
from pdelta.hdl.local.memory_map import LocalMap
from pdelta.hdl.local.network import LocalNetwork
from pdelta.hdl.local.plan import LocalFolding, LocalPlan
from pdelta.hdl.perceptron.learner import Learner
from pdelta.hdl.perceptron.memory_map import MemoryMap
from pdelta.hdl.perceptron.plan import Folding, Plan


def _require_type[T](name: str, value: object, expected: type[T]) -> T:
    if not isinstance(value, expected):
        raise ValueError(
            f"this kind of learner requires {name} of type {expected.__name__}, "
            f"not {type(value).__name__}"
        )
    return value


@dataclass(frozen=True)
class Circuit[P: LearnerParameters, S: LearnerState, F: LearnerFolding]:
    """The classes that belong together for one kind of learner."""

    parameters: type[P]
    state: type[S]
    folding: type[F]
    plan: Callable[[P, F], LearnerPlan]
    bus_map: type[BusMap]
    component: Callable[[P, S, F], LearnerPorts]

    def create_plan(self, parameters: LearnerParameters, folding: LearnerFolding) -> LearnerPlan:
        return self.plan(
            _require_type("parameters", parameters, self.parameters),
            _require_type("a folding", folding, self.folding),
        )

    def create_component(self, plan: LearnerPlan, state: LearnerState) -> LearnerPorts:
        return self.component(
            _require_type("parameters", plan.parameters, self.parameters),
            _require_type("a state", state, self.state),
            _require_type("a folding", plan.folding, self.folding),
        )


type RegisteredCircuit = (
    Circuit[Parameters, State, Folding] | Circuit[LocalParameters, LocalState, LocalFolding]
)

_CIRCUITS: tuple[RegisteredCircuit, ...] = (
    Circuit(Parameters, State, Folding, Plan, MemoryMap, Learner),
    Circuit(LocalParameters, LocalState, LocalFolding, LocalPlan, LocalMap, LocalNetwork),
)


def get_circuit(parameters: LearnerParameters) -> RegisteredCircuit:
    return next(circuit for circuit in _CIRCUITS if isinstance(parameters, circuit.parameters))


def compute_identity(parameters: LearnerParameters) -> int:
    """Return the checksum of the parameters that a model must share with a design to run on it."""
    return get_circuit(parameters).bus_map.compute_identity(parameters)


def make_plan(parameters: LearnerParameters, folding: LearnerFolding) -> LearnerPlan:
    return get_circuit(parameters).create_plan(parameters, folding)


def make_learner(plan: LearnerPlan, state: LearnerState) -> LearnerPorts:
    return get_circuit(plan.parameters).create_component(plan, state)
