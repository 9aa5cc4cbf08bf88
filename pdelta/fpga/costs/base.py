"""What the planner needs to know about a type of learner."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from pdelta.constraints import Resources
from pdelta.fpga.block_rams import BlockMemory
from pdelta.fpga.families import Backend
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.lib.register_memory import MemorySpec
from pdelta.support.messages import Option


class Reduction(NamedTuple):
    """A smaller learner, and the options that train it. They leave no size to the search."""

    parameters: LearnerParameters
    options: list[Option]


class LearnerCost[ParametersT: LearnerParameters, PlanT: LearnerPlan](ABC):
    """The design space and the part sizes of a type of learner."""

    name: ClassVar[str]
    """The key of its coefficients in `Backend.lut_weights`."""

    @abstractmethod
    def generate_plans(
        self, parameters: ParametersT, backend: Backend, budget: Resources
    ) -> Iterator[PlanT]:
        """Yield the plans that might fit `budget`, and always those of the smallest folding."""

    @abstractmethod
    def generate_reductions(self, parameters: ParametersT) -> Iterator[list[Reduction]]:
        """Yield series of smaller learners, the preferred series first, each in ascending size."""

    @abstractmethod
    def list_memories(self, plan: PlanT) -> list[MemorySpec]:
        """Return the writable memories."""

    @abstractmethod
    def list_roms(self, plan: PlanT) -> list[BlockMemory]:
        """Return the lookup tables in block RAM."""

    @abstractmethod
    def compute_part_sizes(self, plan: PlanT) -> dict[str, float]:
        """Return the sizes that `Backend.lut_weights` multiplies, beside the shared ones."""
