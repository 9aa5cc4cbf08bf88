"""The registry of learner kinds. A new learner adds one entry to `KINDS`."""

from typing import NamedTuple

from numpy.typing import ArrayLike

from pdelta.golden.base.learner import GoldenLearner
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.base.state import LearnerState
from pdelta.golden.fixed import FixedLearner
from pdelta.golden.local.fixed import LocalLearner
from pdelta.golden.local.parameters import LocalParameters
from pdelta.golden.local.state import LocalState
from pdelta.golden.parameters import Parameters
from pdelta.golden.state import State


class LearnerKind(NamedTuple):
    """The classes that implement one kind of learner."""

    name: str
    """The value of `kind` in a model file."""
    parameters: type[LearnerParameters]
    state: type[LearnerState]
    learner: type[GoldenLearner]


KINDS = (
    LearnerKind("parallel-perceptron", Parameters, State, FixedLearner),
    LearnerKind("local-mlp", LocalParameters, LocalState, LocalLearner),
)


def get_kind(parameters: LearnerParameters) -> LearnerKind:
    for kind in KINDS:
        if isinstance(parameters, kind.parameters):
            return kind
    raise TypeError(f"no learner is registered for {type(parameters).__name__}")


def copy_state(
    parameters: LearnerParameters, state: LearnerState, **changes: ArrayLike
) -> LearnerState:
    """Return a copy of `state` with `changes` applied, validated against `parameters`."""
    return get_kind(parameters).state.from_dict(parameters, vars(state) | changes)
