"""The identity of a design: a checksum of what a model must share with it in order to run on it.

The learner, its front end and its task each contribute their own fields. An optional feature that
is not in use contributes none, so adding a feature changes no existing identity.
"""

import json
import zlib
from collections.abc import Collection, Sequence
from dataclasses import asdict, fields

from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.base.tasks import Classification, Task
from pdelta.golden.frontend.parameters import FrontEnd, SignalParameters, Taps

REVISION = 1
"""Part of the identity. It changes whenever a bus map or the arithmetic does."""
_RUN_TIME_FIELDS = ("tolerance", "rate_floor", "offline_halvings")
"""The parameters that only initialise a register."""
_DELEGATED_FIELDS = (
    *(field.name for field in fields(SignalParameters)),
    "decision_directed",
    "replay",
    "replay_depth",
    "class_memory",
)
"""The parameters that belong to the front end, the task or the replay buffer."""


def _get_front_end_fields(front_end: FrontEnd) -> dict[str, int]:
    """A decision delay is not among them, because it only shifts the targets on the host."""
    contributed = {}
    if isinstance(front_end, Taps):
        if front_end.taps > 1:
            contributed["taps"] = front_end.taps
        if front_end.horizon:
            contributed["horizon"] = front_end.horizon
    return contributed


def _get_task_fields(task: Task) -> dict[str, bool]:
    is_decision_directed = isinstance(task, Classification) and task.decision_directed
    return {"decision_directed": True} if is_decision_directed else {}


def _get_replay_fields(parameters: LearnerParameters) -> dict[str, int]:
    """The count is a register, so a buffer contributes only its sizes."""
    if not parameters.replay:
        return {}
    return {"replay_depth": parameters.replay_depth, "class_memory": parameters.class_memory}


def compute_design_checksum(
    parameters: LearnerParameters,
    excluded_fields: Collection[str] = (),
    steps: Sequence[float] = (),
) -> int:
    """Return the identity, without the learner's `excluded_fields` and with its rule's `steps`."""
    excluded = {*_RUN_TIME_FIELDS, *_DELEGATED_FIELDS, *excluded_fields}
    contributed = {
        name: value for name, value in asdict(parameters).items() if name not in excluded
    }
    contributed |= _get_front_end_fields(parameters.front_end) | _get_task_fields(parameters.task)
    contributed |= _get_replay_fields(parameters)
    normalised_steps = [step + 0.0 for step in steps]  # Converts integers and −0.0.
    contents = [REVISION, contributed, normalised_steps, parameters.halvings_bits]
    return zlib.crc32(json.dumps(contents, sort_keys=True).encode())
