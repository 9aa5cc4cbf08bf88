"""The state of a learner, as integer codes in an order that does not depend on folding."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.base.validation import check_codes
from pdelta.golden.epochs import KEY_BITS
from pdelta.golden.replay.parameters import MAX_REPEATS, MAX_REPLAY, RUN_PERIOD

COUNTERS = ("samples", "errors", "saturations")
REPLAY_COUNTERS = tuple(
    f"replay_{name}" for name in ("key", "position", "next_group", "last_group", "run", "repeats")
)
"""The scalars that the replay buffer changes."""

type StateValue = int | list[int] | list[list[int]] | list[list[list[int]]]
"""A field of a state, as a model file stores it."""


class ArrayFormat(NamedTuple):
    shape: tuple[int, ...]
    dtype: type[np.integer]
    limits: tuple[int, int]
    """The minimum and maximum value."""


def get_signed_limits(bits: int) -> tuple[int, int]:
    """Return the minimum and maximum of a two's complement number."""
    return -1 << (bits - 1), (1 << (bits - 1)) - 1


@dataclass(kw_only=True, eq=False)
class LearnerState[P: LearnerParameters](ABC):
    """The fields that all learners share. Field names are model-file keys."""

    PARAMETERS_TYPE: ClassVar[type[LearnerParameters]]

    weights: NDArray
    tolerance: int
    halvings: int
    """η is the initial learning rate halved this many times."""
    floor_halvings: int
    """The value at which the schedule stops incrementing `halvings`."""
    stage_position: int
    """Training samples since the current stage of the schedule began."""
    samples: int
    """Training samples seen."""
    errors: int
    """Training samples that were misclassified or, in regression, outside the tolerance."""
    saturations: int
    """Updates in which at least one weight saturated."""
    replay: int
    """Stored samples that are learned after each labelled one. With 0 the buffer is bypassed."""
    replay_inputs: NDArray
    """The rows of the buffer; see `ReplayLayout`. An empty row holds zeros."""
    replay_targets: NDArray
    replay_valid: NDArray
    """Per row: 1 unless it is empty. The row at the head of the ring is always empty."""
    replay_presence: NDArray
    """Per group: bit 0 if it was stored in this period, bit 1 if it was in the last."""
    replay_key: int
    """The state of the generator from which rows are drawn."""
    replay_position: int
    """Samples stored, modulo `ReplayLayout.position_period`."""
    replay_next_group: int
    """The round-robin counter of the draws from the class memory."""
    replay_last_group: int
    replay_run: int
    """Labelled samples of `replay_last_group` in a row, less one. Its top bit is sticky."""
    replay_repeats: int
    """Labelled samples in a row whose inputs equalled those of the newest stored sample."""

    @classmethod
    def get_scalar_limits(cls, parameters: P) -> dict[str, int]:
        """Return the maximum of each scalar field. The minimum is 0."""
        max_halvings = (1 << parameters.halvings_bits) - 1
        return (
            _get_replay_limits(parameters)
            | {
                "tolerance": (1 << parameters.full_target.bit_length()) - 1,
                "halvings": max_halvings,
                "floor_halvings": max_halvings,
                "stage_position": parameters.stage_samples - 1,
            }
            | dict.fromkeys(COUNTERS, (1 << parameters.counter_bits) - 1)
        )

    @classmethod
    def get_array_formats(cls, parameters: P) -> dict[str, ArrayFormat]:
        """Return the format of each array field."""
        return cls.get_datapath_formats(parameters) | _get_replay_formats(parameters)

    @classmethod
    @abstractmethod
    def get_datapath_formats(cls, parameters: P) -> dict[str, ArrayFormat]:
        """Return the formats of the weights and of this kind of learner's own arrays."""

    @classmethod
    def start(cls, parameters: P, weights: ArrayLike) -> Self:
        """Return the initial state, with real-valued `weights` of `parameters.weight_shape`."""
        codes = np.rint(np.asarray(weights, dtype=float) * 2**parameters.weight_fraction)
        if np.isnan(codes).any():
            raise ValueError("weights must not be NaN")
        values: dict[str, ArrayLike] = dict.fromkeys(cls.get_scalar_limits(parameters), 0)
        for name, (shape, dtype, _) in cls.get_array_formats(parameters).items():
            values[name] = np.zeros(shape, dtype)
        values["weights"] = codes.clip(*get_signed_limits(parameters.weight_bits)).astype(np.int32)
        values["tolerance"] = parameters.tolerance_code
        values["floor_halvings"] = parameters.floor_halvings
        values["replay"] = parameters.replay
        return cls.from_dict(parameters, values)

    @classmethod
    def from_dict(cls, parameters: P, values: Mapping[str, ArrayLike]) -> Self:
        """Return a state with a copy of `values`, which must be valid for `parameters`."""
        names = {field.name for field in fields(cls)}
        if missing := names - set(values):
            raise ValueError(f"the state has missing fields: {', '.join(sorted(missing))}")
        if unknown := set(values) - names:
            raise ValueError(f"the state has unknown fields: {', '.join(sorted(unknown))}")
        arrays = {name: np.asarray(value) for name, value in values.items()}
        for name, (shape, dtype, _) in cls.get_array_formats(parameters).items():
            if not shape[0] and not arrays[name].size:  # An empty list has no shape or dtype.
                arrays[name] = np.zeros(shape, dtype)
        cls._check_values(parameters, arrays)
        converted: dict = {name: int(arrays[name]) for name in cls.get_scalar_limits(parameters)}
        for name, array_format in cls.get_array_formats(parameters).items():
            converted[name] = arrays[name].astype(array_format.dtype, order="C")
        return cls(**converted)

    def to_dict(self) -> dict[str, StateValue]:
        """Return the fields as built-in integers and nested lists."""
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    def validate(self, parameters: P) -> None:
        """Raise `ValueError` unless the class, shapes, ranges and dtypes match `parameters`.

        It accepts only states that `from_dict` can restore, and copies no array.
        """
        if not isinstance(parameters, self.PARAMETERS_TYPE):
            raise ValueError(
                f"state is a {type(self).__name__}, which requires "
                f"{self.PARAMETERS_TYPE.__name__}, not {type(parameters).__name__}"
            )
        arrays = {name: np.asarray(value) for name, value in vars(self).items()}
        self._check_values(parameters, arrays)
        for name, (_, dtype, _) in self.get_array_formats(parameters).items():
            if not np.can_cast(dtype, arrays[name].dtype):
                raise ValueError(
                    f"state.{name} has dtype {arrays[name].dtype}; "
                    f"the parameters require {np.dtype(dtype)}"
                )

    def check_shapes(self, formats: Mapping[str, ArrayFormat]) -> None:
        """Check only the array shapes, on which the memory safety of the kernels depends."""
        for name, array_format in formats.items():
            _check_field_shape(name, getattr(self, name), array_format.shape)

    @classmethod
    def _check_values(cls, parameters: P, arrays: Mapping[str, NDArray]) -> None:
        for name, (shape, _, (low, high)) in cls.get_array_formats(parameters).items():
            _check_field_shape(name, arrays[name], shape)
            check_codes(f"state.{name}", arrays[name], range(low, high + 1))
        for name, high in cls.get_scalar_limits(parameters).items():
            _check_field_shape(name, arrays[name], ())
            if arrays[name].dtype.kind not in "iu" or not 0 <= int(arrays[name]) <= high:
                raise ValueError(
                    f"state.{name} must be an integer from 0 to {high}, not {arrays[name].item()!r}"
                )

    def set_scalars(self, parameters: P, values: Mapping[str, int]) -> None:
        """Set scalar fields. Counters saturate."""
        max_count = (1 << parameters.counter_bits) - 1
        for name, value in values.items():
            setattr(self, name, int(min(value, max_count) if name in COUNTERS else value))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LearnerState) and self.to_dict() == other.to_dict()


def get_empty_replay_fields(parameters: LearnerParameters) -> dict[str, int | NDArray]:
    """Return the fields of a state that belong to the replay buffer, when that is empty."""
    formats = _get_replay_formats(parameters).items()
    arrays = {name: np.zeros(shape, dtype) for name, (shape, dtype, _) in formats}
    return {"replay": parameters.replay, **dict.fromkeys(REPLAY_COUNTERS, 0), **arrays}


def _get_replay_limits(parameters: LearnerParameters) -> dict[str, int]:
    layout = parameters.replay_layout
    limits = {
        "replay": MAX_REPLAY,
        "replay_key": (1 << KEY_BITS) - 1,
        "replay_position": layout.position_period - 1 if layout else 0,
        "replay_next_group": parameters.task.group_count - 1,
        "replay_last_group": parameters.task.group_count - 1,
        "replay_run": 2 * RUN_PERIOD - 1,
        "replay_repeats": MAX_REPEATS,
    }
    return limits if layout else dict.fromkeys(limits, 0)


def _get_replay_formats(parameters: LearnerParameters) -> dict[str, ArrayFormat]:
    layout, targets = parameters.replay_layout, parameters.task.targets
    row_count, group_count = (layout.row_count, layout.group_count) if layout else (0, 0)
    input_limits = get_signed_limits(parameters.input_bits)
    return {
        "replay_inputs": ArrayFormat((row_count, parameters.features), np.int16, input_limits),
        "replay_targets": ArrayFormat((row_count,), np.int32, (targets[0], targets[-1])),
        "replay_valid": ArrayFormat((row_count,), np.uint8, (0, 1)),
        "replay_presence": ArrayFormat((group_count,), np.uint8, (0, 3)),
    }


def _check_field_shape(name: str, array: NDArray, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise ValueError(f"state.{name} has shape {array.shape}; the parameters require {shape}")
