"""The golden model's test oracle: both rules in floating point, with exact normalisation.

It shares no table and no arithmetic with the fixed-point learner, so that each checks the other.
"""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pdelta.golden.base.jit import get_python_function, njit
from pdelta.golden.base.tasks import Classification, Regression
from pdelta.golden.base.validation import (
    check_finite,
    check_order,
    check_shape,
    require_finite_matrix,
)
from pdelta.golden.parameters import Parameters

_ROUNDING_SLACK = 1e-12
"""Makes an output exactly ε from its target count as correct, however p/ρ and o + ε round."""


class Schedule(Protocol):
    """The members of `Parameters` that define the learning-rate schedule."""

    @property
    def learning_rate(self) -> float: ...
    @property
    def rate_floor(self) -> float: ...
    @property
    def stage_samples(self) -> int: ...


class _Settings(NamedTuple):
    classes: int
    cores: int
    resolution: int
    threshold_output: bool
    margin: float
    margin_step: float
    tolerance: float
    learning_rate: float
    rate_floor: float
    stage_samples: int
    recovery: int


@njit(cache=True)
def compute_learning_rate_jit(settings: Schedule, sample_count: int) -> float:
    """Return η after `sample_count` training samples."""
    halved = settings.learning_rate * 0.5 ** (sample_count // settings.stage_samples)
    return max(settings.rate_floor, halved)


compute_learning_rate = get_python_function(compute_learning_rate_jit)
"""The uncompiled `compute_learning_rate_jit`, for `Parameters`, which numba cannot type."""


@njit(cache=True, inline="always")
def squash(vote: int, resolution: int, threshold: bool) -> float:
    """Return the paper's s (a threshold) or s_ρ (piecewise linear)."""
    if threshold:
        return 1.0 if vote >= 0 else -1.0
    return max(-1.0, min(1.0, vote / resolution))


@njit(cache=True, inline="always")
def compute_error_sign(output: float, target: float, tolerance: float) -> int:
    """Return +1 if ô > o + ε, −1 if ô < o − ε, otherwise 0."""
    slack = tolerance + _ROUNDING_SLACK
    return int(output > target + slack) - int(output < target - slack)


@njit(cache=True, inline="always")
def compute_pdelta_step(dot: float, error_sign: int, margin: float, margin_step: float) -> float:
    """Return the factor of η·z in Figure 1 of Auer, Burgsteiner and Maass, case by case."""
    if error_sign > 0 and dot >= 0:
        return -1.0
    if error_sign < 0 and dot < 0:
        return 1.0
    if error_sign <= 0 and 0 <= dot < margin:
        return margin_step
    if error_sign >= 0 and -margin < dot < 0:
        return -margin_step
    return 0.0


@njit(cache=True, inline="always")
def compute_window_step(
    dot: float, error_sign: int, margin: float, is_recovery: bool = False
) -> float:
    """Return the factor of η·z in the window rule."""
    is_wrong_side = (dot >= 0) == (error_sign > 0)
    return -float(error_sign) if abs(dot) < margin or (is_recovery and is_wrong_side) else 0.0


@njit(cache=True, inline="always")
def _get_committee_target(settings: _Settings, target: float, committee: int) -> float:
    if settings.classes == 0:
        return target
    return 1.0 if target == (1 if settings.classes == 2 else committee) else -1.0


@njit(cache=True, nogil=True)
def _train(
    settings: _Settings,
    is_window_rule: bool,
    normalise: bool,
    weights: NDArray,
    pending_inputs: NDArray,
    pending_steps: NDArray,
    sample_count: int,
    inputs: NDArray,
    targets: NDArray,
    order: NDArray,
    votes: NDArray,
) -> None:
    cores, width = weights.shape
    dots = np.zeros(cores)
    slot_count = len(pending_steps)
    for t in range(order.size):
        z, newest, oldest = (
            inputs[order[t]],
            (sample_count + t) % slot_count,
            (sample_count + t + 1) % slot_count,
        )
        for core in range(cores):
            dot = 0.0
            for j in range(width):
                dot += weights[core, j] * z[j]
            dots[core] = dot
            votes[t, core // settings.cores] += 1 if dot >= 0 else -1

        for j in range(width):
            pending_inputs[newest, j] = z[j]
        # The position in the stage at which this sample's update will be applied.
        stage_position = (sample_count + t + slot_count - 1) % settings.stage_samples
        is_recovery = settings.recovery > 0 and stage_position % settings.recovery == 0
        for core in range(cores):
            output = squash(
                votes[t, core // settings.cores], settings.resolution, settings.threshold_output
            )
            error_sign = compute_error_sign(
                output,
                _get_committee_target(settings, targets[order[t]], core // settings.cores),
                settings.tolerance,
            )
            pending_steps[newest, core] = (
                compute_window_step(dots[core], error_sign, settings.margin, is_recovery)
                if is_window_rule
                else compute_pdelta_step(
                    dots[core], error_sign, settings.margin, settings.margin_step
                )
            )

        rate = compute_learning_rate_jit(settings, sample_count + t)
        for core in range(cores):
            step = rate * pending_steps[oldest, core]
            if step == 0 and sample_count + t > 0:
                continue
            squares = 0.0
            for j in range(width):
                weights[core, j] += step * pending_inputs[oldest, j]
                squares += weights[core, j] ** 2
            if normalise and squares > 0:
                for j in range(width):
                    weights[core, j] /= np.sqrt(squares)


class FloatLearner:
    """A parallel perceptron on real numbers, with the interface of `FixedLearner`.

    `weights` has one row per core, with the threshold last, and is copied. `inputs` and regression
    `targets` are real values, not codes. A prediction is a class index, or ρ times the squashed
    vote. As in the paper, each update is applied immediately and followed by α ← α/‖α‖.
    `delayed` defers it as the hardware does, and `normalise=False` omits the normalisation.
    """

    def __init__(
        self,
        parameters: Parameters,
        weights: ArrayLike,
        *,
        delayed: bool = False,
        normalise: bool = True,
    ) -> None:
        p = self.parameters = parameters
        if p.rule == "custom":
            raise ValueError("FloatLearner supports the rules 'window' and 'pdelta', not 'custom'")
        self.weights = np.array(weights, dtype=float, order="C")
        check_shape("weights", self.weights, p.weight_shape)
        check_finite("weights", self.weights)
        self.samples = 0
        self._normalise = normalise
        slot_count = 1 + (p.delay if delayed else 0)
        self._pending_inputs = np.zeros((slot_count, p.inputs))
        self._pending_steps = np.zeros((slot_count, p.total_cores))

    def votes(self, inputs: ArrayLike) -> NDArray:
        """Return each committee's unsquashed vote."""
        p = self.parameters
        signs = np.where(self._append_constant(inputs) @ self.weights.T >= 0, 1, -1)
        return signs.reshape(-1, p.committees, p.cores).sum(axis=2)

    def predict(self, inputs: ArrayLike) -> NDArray:
        return self._compute_predictions(self.votes(inputs))

    def train(
        self, inputs: ArrayLike, targets: ArrayLike, order: ArrayLike | None = None
    ) -> NDArray:
        """Train on the rows in `order` (default: all). Return the prediction before each update."""
        p = self.parameters
        z, target_values = self._append_constant(inputs), np.array(targets, dtype=float)
        check_shape("targets", target_values, (len(z),))
        self._check_targets(target_values)
        rows = np.arange(len(z)) if order is None else np.asarray(order)
        check_order(rows, len(z))
        votes = np.zeros((len(rows), p.committees), np.int32)
        _train(
            _Settings(*(getattr(p, name) for name in _Settings._fields)),
            p.rule == "window",
            self._normalise,
            self.weights,
            self._pending_inputs,
            self._pending_steps,
            self.samples,
            z,
            target_values,
            rows.astype(np.int64),
            votes,
        )
        self.samples += len(rows)
        return self._compute_predictions(votes)

    def _check_targets(self, targets: NDArray) -> None:
        match self.parameters.task:
            case Classification(class_count):
                is_valid = np.isin(targets, range(class_count))
                constraint = f"integers from 0 to {class_count - 1}"
            case _:
                is_valid, constraint = abs(targets) <= 1, "real numbers from -1 to 1"
        if not is_valid.all():
            raise ValueError(f"targets must be {constraint}, not {targets[~is_valid][0]:g}")

    def _append_constant(self, inputs: ArrayLike) -> NDArray:
        values = require_finite_matrix("inputs", inputs, self.parameters.features)
        return np.ascontiguousarray(np.column_stack([values, np.full(len(values), -1.0)]))

    def _compute_predictions(self, votes: NDArray) -> NDArray:
        p = self.parameters
        if isinstance(p.task, Regression):
            return votes[:, 0].clip(-p.resolution, p.resolution)
        return (votes[:, 0] >= 0).astype(int) if p.classes == 2 else votes.argmax(axis=1)
