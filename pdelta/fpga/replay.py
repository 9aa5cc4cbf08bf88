"""The replay of a design, which may be less than that of its model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, Self

from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.replay.contents import clear_replay_rows, resize_replay
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.model import Model

_MIN_REDUCED_DEPTH = 16
_MIN_ROWS_PER_REPLAY = 4
"""In a reduced ring, a higher count would fit the learner to its last few samples."""


class ReplaySize(NamedTuple):
    """The parameters of a replay buffer. All are 0 if there is none."""

    replay: int = 0
    replay_depth: int = 0
    class_memory: int = 0

    @classmethod
    def from_parameters(cls, parameters: LearnerParameters) -> Self:
        if not parameters.replay:
            return cls()
        return cls(parameters.replay, parameters.replay_depth, parameters.class_memory)

    def apply[P: LearnerParameters](self, parameters: P) -> P:
        """Return `parameters` with this replay."""
        if not self.replay:
            return replace(parameters, replay=0)
        count, depth, class_memory = self
        return replace(parameters, replay=count, replay_depth=depth, class_memory=class_memory)

    def count_rows(self, group_count: int) -> int:
        return self.replay_depth + group_count * self.class_memory

    def __str__(self) -> str:
        if not self.replay:
            return "none"
        return (
            f"{self.replay} per labelled sample, from {self.replay_depth:,} recent samples and "
            f"{self.class_memory} per class"
        )


def generate_replay_sizes(size: ReplaySize, group_count: int) -> Iterator[ReplaySize]:
    """Yield `size`, then halve the ring or the class memory, whichever has more rows."""
    count, depth, class_memory = size
    while True:
        yield ReplaySize(count, depth, class_memory)
        if depth > max(_MIN_REDUCED_DEPTH, group_count * class_memory):
            depth //= 2
            count = min(count, depth // _MIN_ROWS_PER_REPLAY)
        elif class_memory:
            class_memory //= 2
        else:
            return


def describe_reduction(model_size: ReplaySize, plan: LearnerPlan) -> list[str]:
    """Return a note if the replay of `plan` is not the model's."""
    size = ReplaySize.from_parameters(plan.parameters)
    if size == model_size:
        return []
    return [f"to meet its limits, the design's replay is {size}; the model's is {model_size}"]


def adapt_model(model: Model, plan: LearnerPlan) -> Model:
    """Return `model` as the design `plan` powers up with it. The result may share its arrays.

    The buffer has the sizes of `plan.parameters`, and no rows if it is in SPRAM.
    """
    size, state = ReplaySize.from_parameters(plan.parameters), model.state
    if size != ReplaySize.from_parameters(model.parameters):
        changes = size._asdict() if size.replay else {"replay": 0}
        _, state = resize_replay(model.parameters, state, **changes)
        state.replay = min(model.state.replay, size.replay)
    if plan.folding.replay_spram:
        state = clear_replay_rows(state)
    return replace(model, parameters=plan.parameters, state=state)
