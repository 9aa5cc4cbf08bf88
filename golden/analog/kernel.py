"""The behavioural model's compiled loop. It shares the vote with the fixed-point kernel."""

from collections import namedtuple
from dataclasses import fields
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdelta.golden.analog.imperfections import Imperfections
from pdelta.golden.base.jit import compile_kernel, get_python_function
from pdelta.golden.fixed import kernel
from pdelta.golden.floating import compute_learning_rate_jit
from pdelta.golden.rules import Broadcast

# numba takes named tuples but no dataclasses. This one has the fields of `Imperfections`.
if TYPE_CHECKING:
    ImperfectionTuple = Imperfections
else:
    ImperfectionTuple = namedtuple("ImperfectionTuple", [f.name for f in fields(Imperfections)])

CORE_MULTIPLE, INPUT_MULTIPLE = 4, 16
"""`EffectiveWeights.weights` is padded to multiples of these, so no loop has a remainder."""
_NEUTRAL, _BOTH_BITS = int(Broadcast.NEUTRAL), 3
_NOISE_SIGMAS = 5
"""Noise is drawn only for a dot product within this many standard deviations of a threshold."""
_LEAK_QUANTUM = 1e-4
"""Leakage is deferred until it can have changed a weight by this much."""

_FASTMATH_FLAGS = {"reassoc", "contract", "nsz"}
_inlined = compile_kernel(forceinline=True, no_cpython_wrapper=True, fastmath=_FASTMATH_FLAGS)
_entry_point = compile_kernel(cache=True, nogil=True, fastmath=_FASTMATH_FLAGS)


class Constants(NamedTuple):
    """The members of `Parameters` that the loop and the vote read."""

    classes: int
    committees: int
    cores: int
    resolution: int
    threshold_output: int
    tolerance_code: int
    stage_samples: int
    learning_rate: float
    rate_floor: float


class Mismatch(NamedTuple):
    """One chip's random deviations: per synapse, and from `dot_offset` onwards per core."""

    gain: NDArray
    weight_offset: NDArray
    input_offset: NDArray
    up_gain: NDArray
    down_gain: NDArray
    raise_injection: NDArray
    lower_injection: NDArray
    grow_gain: NDArray
    grow_offset: NDArray
    drift: NDArray
    dot_offset: NDArray
    margin_low: NDArray
    margin_high: NDArray
    min_square_sum: NDArray
    max_square_sum: NDArray
    """The normaliser is inactive from `min_square_sum` to `max_square_sum`."""


class EffectiveWeights(NamedTuple):
    """The weights after the multipliers' and squarers' errors, cached until a core changes."""

    weights: NDArray
    dot_offsets: NDArray
    square_sums: NDArray


class Samples(NamedTuple):
    inputs: NDArray
    effective_inputs: NDArray
    """The compressed inputs, padded with zeros like `EffectiveWeights.weights`."""
    targets: NDArray
    broadcasts: NDArray
    """Overrides the vote. Learning is off if both `targets` and `broadcasts` are empty."""
    order: NDArray


class Outputs(NamedTuple):
    """`predictions` has an entry per sample; `dots` and `votes` hold the current sample's."""

    predictions: NDArray
    dots: NDArray
    votes: NDArray


@_inlined
def _compress[T: (float, NDArray)](x: T, compression: float) -> T:
    return x / np.sqrt(1 + compression * x * x)


compress = get_python_function(_compress)
"""x / √(1 + compression · x²), uncompiled, for numbers and arrays."""


@_inlined
def _refresh_core(
    errors: ImperfectionTuple,
    mismatch: Mismatch,
    weights: NDArray,
    effective: EffectiveWeights,
    core: int,
) -> None:
    offset = square_sum = 0.0
    for j in range(weights.shape[1]):
        weight = weights[core, j]
        factor = mismatch.gain[core, j] * _compress(
            weight + mismatch.weight_offset[core, j], errors.weight_compression
        )
        effective.weights[core, j] = factor
        offset += factor * mismatch.input_offset[core, j]
        square_sum += _compress(weight * weight, errors.square_compression)
    effective.dot_offsets[core] = offset + mismatch.dot_offset[core]
    effective.square_sums[core] = square_sum


@_entry_point
def refresh_effective_weights(
    errors: ImperfectionTuple, mismatch: Mismatch, weights: NDArray, effective: EffectiveWeights
) -> None:
    for core in range(len(weights)):
        _refresh_core(errors, mismatch, weights, effective, core)


@_entry_point
def apply_leakage(
    errors: ImperfectionTuple,
    mismatch: Mismatch,
    weights: NDArray,
    effective: EffectiveWeights,
    seconds: float,
) -> None:
    lost_fraction = -np.expm1(-errors.leak_rate * seconds)
    drift_seconds = lost_fraction / errors.leak_rate if errors.leak_rate else seconds
    for core in range(len(weights)):
        for j in range(weights.shape[1]):
            weight = weights[core, j] * (1 - lost_fraction)
            weight += mismatch.drift[core, j] * drift_seconds
            weights[core, j] = min(max(weight, -errors.rail), errors.rail)
    refresh_effective_weights(errors, mismatch, weights, effective)


@_inlined
def _compute_dots(effective: EffectiveWeights, inputs: NDArray, row: int, dots: NDArray) -> None:
    """Four cores share a pass over the inputs, so that the CPU overlaps their accumulations."""
    weights = effective.weights
    for i in range(0, len(weights), CORE_MULTIPLE):
        first = second = third = fourth = 0.0
        for j in range(inputs.shape[1]):
            first += weights[i, j] * inputs[row, j]
            second += weights[i + 1, j] * inputs[row, j]
            third += weights[i + 2, j] * inputs[row, j]
            fourth += weights[i + 3, j] * inputs[row, j]
        dots[i], dots[i + 1], dots[i + 2], dots[i + 3] = first, second, third, fourth


@_inlined
def _compute_vote(
    errors: ImperfectionTuple,
    mismatch: Mismatch,
    effective: EffectiveWeights,
    core_range: tuple[int, int],
    dots: NDArray,
    rng: np.random.Generator,
) -> int:
    """Add offsets and noise to the dot products of `core_range`, and return the sum of signs."""
    start, stop = np.uint64(core_range[0]), np.uint64(core_range[1])  # Unsigned indices vectorise.
    near_count = 0
    for core in range(start, stop):
        dots[core] += effective.dot_offsets[core]
        near_count += _is_near_threshold(errors, mismatch, dots[core], core)
    if near_count:
        for core in range(start, stop):
            if _is_near_threshold(errors, mismatch, dots[core], core):
                dots[core] += errors.comparator_noise * rng.standard_normal()
    positive_count = 0
    for core in range(start, stop):
        positive_count += dots[core] >= 0
    return 2 * positive_count - (core_range[1] - core_range[0])


@_inlined
def _is_near_threshold(
    errors: ImperfectionTuple, mismatch: Mismatch, dot: float, core: int
) -> bool:
    radius = _NOISE_SIGMAS * errors.comparator_noise
    to_low, to_high = abs(dot - mismatch.margin_low[core]), abs(dot - mismatch.margin_high[core])
    return (abs(dot) < radius) | (to_low < radius) | (to_high < radius)


@_inlined
def _find_max_magnitude(steps: NDArray) -> float:
    magnitude = 0.0
    for step in steps.flat:
        magnitude = max(magnitude, abs(step))
    return magnitude


@_inlined
def _is_normaliser_idle(
    errors: ImperfectionTuple, mismatch: Mismatch, effective: EffectiveWeights
) -> bool:
    sums, outside_count = effective.square_sums, 0
    for core in range(len(sums)):
        is_low = sums[core] < mismatch.min_square_sum[core]
        outside_count += is_low | (sums[core] > mismatch.max_square_sum[core])
    return not (outside_count and errors.grow_step)


@_inlined
def _apply_step(
    errors: ImperfectionTuple,
    mismatch: Mismatch,
    weights: NDArray,
    core: int,
    inputs: NDArray,
    row: int,
    step: float,
) -> None:
    """The weights decay towards ±z / `step_decay` for the duration of the pulse."""
    size = abs(step) * (1 + errors.step_error) + errors.least_step
    if errors.step_decay:
        size = -np.expm1(-size * errors.step_decay) / errors.step_decay
    is_up = step > 0
    sign = 1.0 if is_up else -1.0
    for j in range(weights.shape[1]):
        delta = size * (sign * inputs[row, j] - errors.step_decay * weights[core, j])
        delta *= mismatch.up_gain[core, j] if delta > 0 else mismatch.down_gain[core, j]
        delta += mismatch.raise_injection[core, j] if is_up else mismatch.lower_injection[core, j]
        weights[core, j] += delta


@_inlined
def _trim_norm(
    errors: ImperfectionTuple,
    mismatch: Mismatch,
    weights: NDArray,
    core: int,
    size: float,
    should_grow: bool,
) -> None:
    shrink_factor = np.exp(-(size + errors.least_shrink) * errors.shrink_step)
    for j in range(weights.shape[1]):
        if should_grow:
            pull = _compress(weights[core, j], errors.grow_compression)
            pull += mismatch.grow_offset[core, j]
            weights[core, j] += (
                (size + errors.least_grow) * errors.grow_step * mismatch.grow_gain[core, j] * pull
            )
        else:
            weights[core, j] *= shrink_factor


@_inlined
def _constrain_weights(errors: ImperfectionTuple, weights: NDArray, core: int) -> None:
    """Normalise exactly if the chip has no analog normaliser, and saturate at the rails."""
    square_sum = 0.0
    if not errors.grow_step:
        for j in range(weights.shape[1]):
            square_sum += weights[core, j] ** 2
    scale = 1 / np.sqrt(square_sum) if square_sum > 0 else 1.0
    for j in range(weights.shape[1]):
        weights[core, j] = min(max(weights[core, j] * scale, -errors.rail), errors.rail)


@_entry_point
def run_samples(
    constants: Constants,
    errors: ImperfectionTuple,
    step_table: NDArray,
    mismatch: Mismatch,
    weights: NDArray,
    effective: EffectiveWeights,
    trained_count: int,
    samples: Samples,
    outputs: Outputs,
    rng: np.random.Generator,
) -> None:
    """Predict, and optionally train on, each sample. `trained_count` positions the schedule."""
    inputs, effective_inputs, targets, broadcasts, order = samples
    predictions, dots, votes = outputs
    leakage = errors.leak_rate + errors.leak_drift
    is_neutral_idle = not (errors.bit_error_rate or _find_max_magnitude(step_table[_NEUTRAL]))
    trim_size = _find_max_magnitude(step_table) or 1.0  # The longest pulse also trims the norm.
    rate = deferred_seconds = 0.0
    for t in range(len(order)):
        row = order[t]
        _compute_dots(effective, effective_inputs, row, dots)
        for committee in range(constants.committees):
            core_range = committee * constants.cores, (committee + 1) * constants.cores
            votes[committee] = _compute_vote(errors, mismatch, effective, core_range, dots, rng)
        predictions[t] = kernel.compute_prediction(constants, votes)
        if not (len(targets) or len(broadcasts)):
            continue

        if t == 0 or (trained_count + t) % constants.stage_samples == 0:
            rate = compute_learning_rate_jit(constants, trained_count + t)
        can_skip_neutral = is_neutral_idle and _is_normaliser_idle(errors, mismatch, effective)
        for committee in range(constants.committees):
            if len(broadcasts):
                sent = int(broadcasts[row, committee])
            else:
                sent = kernel.compute_broadcast(
                    constants, votes[committee], committee, targets[row], constants.tolerance_code
                )
            if can_skip_neutral and sent == _NEUTRAL:
                continue
            for core in range(committee * constants.cores, (committee + 1) * constants.cores):
                received, step = sent, 0.0
                if errors.bit_error_rate:
                    received ^= int(rng.random() < errors.bit_error_rate)
                    received ^= int(rng.random() < errors.bit_error_rate) << 1
                if received != _BOTH_BITS:
                    dot = dots[core]
                    inside = (mismatch.margin_low[core] < dot) & (dot < mismatch.margin_high[core])
                    step = step_table[received, int(dot >= 0), int(inside)]
                is_low = effective.square_sums[core] < mismatch.min_square_sum[core]
                needs_trim = errors.grow_step > 0 and (
                    is_low or effective.square_sums[core] > mismatch.max_square_sum[core]
                )
                if needs_trim:
                    _trim_norm(errors, mismatch, weights, core, rate * trim_size, is_low)
                if step:
                    _apply_step(errors, mismatch, weights, core, inputs, row, rate * step)
                if step or needs_trim:
                    _constrain_weights(errors, weights, core)
                    _refresh_core(errors, mismatch, weights, effective, core)
        deferred_seconds += errors.sample_seconds
        if deferred_seconds * leakage > _LEAK_QUANTUM or (leakage and t == len(order) - 1):
            apply_leakage(errors, mismatch, weights, effective, deferred_seconds)
            deferred_seconds = 0.0
