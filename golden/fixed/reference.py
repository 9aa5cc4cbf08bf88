"""The parallel perceptron's fixed-point arithmetic in plain numpy: the specification.

The SIMD kernel and the hardware must match it bit for bit. It favours clarity over speed, and
computes in 64 bits, so that a match also shows that the kernel's 32 bits never overflow.
"""

import numpy as np
from numpy.typing import NDArray

from pdelta.golden.base.actions import FLUSH, LEARN, PREDICT
from pdelta.golden.base.reference import count_saturation, count_training_sample, shift_and_append
from pdelta.golden.base.state import get_signed_limits
from pdelta.golden.base.tasks import Classification
from pdelta.golden.fixed.kernel import Trace
from pdelta.golden.parameters import SCALE_SHIFTS, TARGET_FRACTION, Parameters
from pdelta.golden.rules import STEP_FRACTION, Broadcast, StepTable
from pdelta.golden.state import State


def process_sample(
    parameters: Parameters, state: State, features: NDArray, target: int, action: int
) -> Trace:
    """Apply `action` to one sample, updating `state`. Return one row of the trace.

    A flush is `parameters.delay` calls with `FLUSH`, zero features and a target of 0.
    """
    p = parameters
    inputs = np.append(features, 0 if action == FLUSH else p.constant_input).astype(np.int64)

    # Forward pass. Only the top `product_bits` of each weight are multiplied.
    dots = (state.weights >> (p.weight_bits - p.product_bits)) @ inputs
    votes = np.where(dots >= 0, 1, -1).reshape(p.committees, p.cores).sum(axis=1)
    if p.threshold_output:
        outputs = np.where(votes >= 0, 1, -1)
    else:
        outputs = votes.clip(-p.resolution, p.resolution)

    if isinstance(p.task, Classification):
        prediction = votes[0] >= 0 if p.classes == 2 else votes.argmax()
        target = int(prediction) if target == p.own_decision else target
        committee_classes = np.array([1]) if p.classes == 2 else np.arange(p.classes)
        desired = np.where(committee_classes == target, p.full_target, -p.full_target)
        is_error = prediction != target
    else:
        prediction, desired = outputs[0], np.array([target])
        is_error = abs((prediction << TARGET_FRACTION) - target) > state.tolerance

    broadcasts = np.full(p.committees, Broadcast.NEUTRAL)
    if action != PREDICT:
        errors = (outputs << TARGET_FRACTION) - desired
        broadcasts[errors < -state.tolerance] = Broadcast.UP
        broadcasts[errors > state.tolerance] = Broadcast.DOWN

        # The renormaliser reads the same weights as the forward pass.
        corrections = np.zeros((p.total_cores, p.sweep_weights), np.int64)
        if action == LEARN:
            _renormalise(p, state, corrections)

        is_recovery = action == LEARN and p.recovery > 0 and state.stage_position % p.recovery == 0
        _apply_oldest_update(p, state, p.recovery_table if is_recovery else p.step_table)
        shift_and_append(state.pending_inputs, inputs)
        shift_and_append(state.pending_marks, 2 * (dots >= 0) + (abs(dots) < state.margin))
        shift_and_append(state.pending_broadcasts, broadcasts)
        shift_and_append(state.pending_positions, state.sweep_position)
        shift_and_append(state.pending_corrections, corrections)

    if action == LEARN:
        state.sweep_position = (state.sweep_position + 1) % p.sweep_period
        count_training_sample(p, state, bool(is_error))
    return Trace(np.array(prediction, int), votes, dots, broadcasts, state.weights.copy())


def _apply_oldest_update(p: Parameters, state: State, table: StepTable) -> None:
    """α ← saturate(α + η · step · z + corrections), with η at its current value."""
    step_codes = (np.array(table) * 2**STEP_FRACTION).astype(np.int64)
    flags = state.pending_marks[0]
    steps = step_codes[state.pending_broadcasts[0].repeat(p.cores), flags >> 1, flags & 1]

    # The step's sign is applied after rounding, so opposite steps give opposite deltas.
    products = np.outer(abs(steps), state.pending_inputs[0])
    deltas = np.sign(steps)[:, None] * _scale_rounded(products, p.step_exponent - state.halvings)

    columns = _get_sweep_columns(p, int(state.pending_positions[0]))
    deltas[:, columns] += state.pending_corrections[0][:, : len(columns)]

    updated = state.weights + deltas
    state.weights[:] = updated.clip(*get_signed_limits(p.weight_bits))
    count_saturation(p, state, bool((state.weights != updated).any()))


def _renormalise(p: Parameters, state: State, corrections: NDArray) -> None:
    """Fill `corrections` for the current sweep position, and accumulate the squared norms."""
    columns = _get_sweep_columns(p, state.sweep_position)
    for core in range(p.total_cores):
        scale, weights = int(state.scales[core]), state.weights[core, columns].astype(np.int64)
        deltas = np.sign(scale) * _scale_rounded(weights, -abs(scale))
        corrections[core, : len(columns)] = deltas

        # A truncated magnitude m represents m + ½, whose square is about m · (m + 1).
        magnitudes = _get_magnitude(weights + deltas) >> (p.weight_fraction - p.square_fraction)
        magnitudes = np.minimum(magnitudes, (2 << p.square_fraction) - 1)
        state.squares[core] += (magnitudes * (magnitudes + 1)).sum()

        if state.sweep_position == p.sweep_samples - 1:
            state.scales[core] = _compute_scale(p, int(state.squares[core]))
            state.squares[core] = 0


def _compute_scale(p: Parameters, squared_norm: int) -> int:
    """Return ±k for the largest 2⁻ᵏ ≤ |‖α‖² − 1| / 2, or 0. Negative means that α shrinks."""
    one = 1 << 2 * p.square_fraction
    distance = _get_magnitude(np.array(squared_norm - one))
    for shift in SCALE_SHIFTS:
        if distance >= 2 * one >> shift:
            return -shift if squared_norm >= one else shift
    return 0


def _get_sweep_columns(p: Parameters, position: int) -> range:
    """Return the weight indices at a sweep position. It is empty between sweeps."""
    return range(p.inputs)[position * p.sweep_weights : (position + 1) * p.sweep_weights]


def _scale_rounded(values: NDArray, exponent: int) -> NDArray:
    """Return values · 2^exponent, rounding half up."""
    if exponent >= 0:
        return values << exponent
    return ((values >> (-exponent - 1)) + 1) >> 1


def _get_magnitude(values: NDArray) -> NDArray:
    """Return the ones' complement absolute value, which needs no carry chain in hardware."""
    return np.where(values >= 0, values, ~values)
