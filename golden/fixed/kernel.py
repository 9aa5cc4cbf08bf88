"""The parallel perceptron's arithmetic, vectorised. `reference.py` states it in plain numpy.

numba compiles this module. With NUMBA_DISABLE_JIT=1 it runs as Python, with identical results.
"""

from typing import Literal, NamedTuple, Protocol

from numpy.typing import NDArray

from pdelta.golden.base.actions import LEARN, PREDICT
from pdelta.golden.base.jit import compile_kernel, inline_kernel
from pdelta.golden.base.simd import (
    LANES,
    PAIRS,
    assume,
    clip,
    count_set_bits,
    fill,
    get_nonzero_mask,
    load,
    load_column,
    load_pairs,
    multiply_add_pairs,
    store,
    store_column,
    sum_lanes,
    widen,
)
from pdelta.golden.parameters import SCALE_SHIFTS, TARGET_FRACTION
from pdelta.golden.rules import Broadcast

_NEUTRAL, _UP, _DOWN = (int(code) for code in Broadcast)
_RECOVERY_ROW = len(Broadcast)
"""`steps` has a row per broadcast for the step table, and from here on for the recovery table."""
_MIN_SHIFT, _MAX_SHIFT = SCALE_SHIFTS[0], SCALE_SHIFTS[-1]


class VoteConstants(Protocol):
    """The constants of the vote block, which the analog kernel shares."""

    @property
    def classes(self) -> int: ...
    @property
    def committees(self) -> int: ...
    @property
    def resolution(self) -> int: ...
    @property
    def threshold_output(self) -> int: ...


class Constants(NamedTuple):
    """The members of `Parameters` that the kernel uses."""

    classes: int
    committees: int
    cores: int
    total_cores: int
    resolution: int
    threshold_output: int
    inputs: int
    weight_bits: int
    product_bits: int
    step_exponent: int
    stage_samples: int
    sweep_weights: int
    sweep_samples: int
    sweep_period: int
    square_fraction: int
    recovery: int
    nonzero_steps: int
    """Bit 4 · row + decision flags is set where that row of `steps` is not zero."""


class Scalars(NamedTuple):
    """The scalars of `State`."""

    margin: int
    tolerance: int
    halvings: int
    floor_halvings: int
    stage_position: int
    sweep_position: int
    samples: int
    errors: int
    saturations: int


class Arrays(NamedTuple):
    """The arrays of `State`, as matrices that are zero-padded to a multiple of the vector length.

    The pending arrays are ring buffers of D + 1 slots. The oldest update starts in slot 0, and the
    slot before the oldest receives the current sample. A slot's corrections are R rows, with one
    column per core.
    """

    weights: NDArray
    scales: NDArray
    squares: NDArray
    pending_inputs: NDArray
    pending_flags: NDArray
    pending_broadcasts: NDArray
    pending_positions: NDArray
    pending_corrections: NDArray


class Scratch(NamedTuple):
    """Temporary buffers, overwritten for each sample."""

    dots: NDArray
    votes: NDArray
    deltas: NDArray


class Trace(NamedTuple):
    """Intermediate results, one row per sample. An array with no rows is not recorded."""

    predictions: NDArray
    """The class, or in regression ρ times the squashed vote."""
    votes: NDArray
    """Per committee, unsquashed: positive cores minus negative cores."""
    dots: NDArray
    broadcasts: NDArray
    weights: NDArray
    """The weights after the sample. Recorded together with `dots`."""


@inline_kernel
def _multiply_pairs(c: Constants, weights: NDArray, core: int, j: int, z: NDArray) -> NDArray:
    """Multiply inputs by the `product_bits` most significant bits of a core's weights."""
    truncated = load_pairs(weights, core, j) >> (c.weight_bits - c.product_bits)
    return multiply_add_pairs(truncated, z)


@inline_kernel
def _squash(c: VoteConstants, vote: int) -> int:
    """Return ρ times the squashed vote."""
    if c.threshold_output:
        return 1 if vote >= 0 else -1
    return max(-c.resolution, min(c.resolution, vote))


@inline_kernel
def compute_prediction(c: VoteConstants, votes: NDArray) -> int:
    if c.classes == 0:
        return _squash(c, int(votes[0]))
    if c.classes == 2:
        return int(votes[0] >= 0)
    winner = 0
    for committee in range(1, c.committees):
        if votes[committee] > votes[winner]:
            winner = committee
    return winner


@inline_kernel
def compute_broadcast(
    c: VoteConstants, vote: int, committee: int, target: int, tolerance: int
) -> int:
    if c.classes:
        positive_class = 1 if c.classes == 2 else committee
        target = (c.resolution if target == positive_class else -c.resolution) << TARGET_FRACTION
    excess = (_squash(c, vote) << TARGET_FRACTION) - target
    if excess > tolerance:
        return _DOWN
    return _UP if excess < -tolerance else _NEUTRAL


@inline_kernel
def _compute_corrections(weights: NDArray, scales: NDArray) -> NDArray:
    """Return ±weight · 2⁻ᵏ, rounded to nearest, for a scale of ±k, and 0 for a scale of 0."""
    rounded = ((weights >> clip(abs(scales) - 1, 0, _MAX_SHIFT)) + 1) >> 1
    return rounded * clip(scales, -1, 1)


@inline_kernel
def _compute_squares(c: Constants, weights: NDArray) -> NDArray:
    """Return (m + ½)² − ¼, where m is a weight's magnitude truncated to `square_fraction`."""
    magnitude = (weights ^ (weights >> 31)) >> (c.weight_bits - 2 - c.square_fraction)
    magnitude = clip(magnitude, 0, (2 << c.square_fraction) - 1)
    return magnitude * (magnitude + 1)


@inline_kernel
def _saturate(c: Constants, weights: NDArray) -> NDArray:
    return clip(weights, -1 << (c.weight_bits - 1), (1 << (c.weight_bits - 1)) - 1)


@inline_kernel
def _compute_scale(c: Constants, squares: int) -> int:
    """Return ±k, where 2⁻ᵏ is |‖α‖² − 1| / 2 rounded down, signed to bring the norm towards 1."""
    excess = squares - (1 << 2 * c.square_fraction)
    magnitude = excess if excess >= 0 else ~excess
    for shift in range(_MIN_SHIFT, _MAX_SHIFT + 1):
        if magnitude >> (2 * c.square_fraction + 1 - shift):
            return -shift if excess >= 0 else shift
    return 0


@inline_kernel
def _compute_dots(c: Constants, weights: NDArray, inputs: NDArray, row: int, dots: NDArray) -> None:
    """Compute each core's α·z for one row of `inputs`. Four cores share each input load."""
    for core in range(0, c.total_cores, 4):
        first = second = third = fourth = fill(0)
        for j in range(0, c.inputs, PAIRS):
            z = load_pairs(inputs, row, j)
            first = first + _multiply_pairs(c, weights, core, j, z)
            second = second + _multiply_pairs(c, weights, core + 1, j, z)
            third = third + _multiply_pairs(c, weights, core + 2, j, z)
            fourth = fourth + _multiply_pairs(c, weights, core + 3, j, z)
        store(dots, 0, core, sum_lanes((first, second, third, fourth)))


@inline_kernel
def _count_vote(c: Constants, dots: NDArray, committee: int) -> int:
    negative_count, end = 0, (committee + 1) * c.cores
    for core in range(end - c.cores, end, LANES):
        negative_count += count_set_bits(
            get_nonzero_mask(load(dots, 0, core) < 0, min(LANES, end - core))
        )
    return c.cores - 2 * negative_count


@inline_kernel
def _store_decision_flags(
    c: Constants, a: Arrays, slot: int, margin: int, scratch: Scratch
) -> None:
    """Store each core's decision flags: dot product ≥ 0, and dot product inside the margin."""
    for core in range(0, c.total_cores, LANES):
        dots = load(scratch.dots, 0, core)
        store(a.pending_flags, slot, core, (dots >= 0) * 2 + (abs(dots) < margin))


@inline_kernel
def _get_sweep_range(c: Constants, position: int) -> tuple[int, int]:
    """Return the first index and the count of the weights at a sweep position."""
    first = position * c.sweep_weights
    return first, max(0, min(c.sweep_weights, c.inputs - first))


@inline_kernel
def _advance_sweep(c: Constants, a: Arrays, slot: int, position: int) -> None:
    """Compute the corrections at `position`, and accumulate the corrected weights' squares."""
    first, count = _get_sweep_range(c, position)
    for offset in range(count):
        for core in range(0, c.total_cores, LANES):
            weights = load_column(a.weights, core, first + offset)
            corrections = _compute_corrections(weights, load(a.scales, 0, core))
            store(a.pending_corrections, slot * c.sweep_weights + offset, core, corrections)
            store(
                a.squares,
                0,
                core,
                load(a.squares, 0, core) + _compute_squares(c, weights + corrections),
            )
    if position == c.sweep_samples - 1:
        for core in range(c.total_cores):
            a.scales[0, core], a.squares[0, core] = _compute_scale(c, int(a.squares[0, core])), 0


@inline_kernel
def _compute_deltas(
    c: Constants, a: Arrays, slot: int, step_size: int, exponent: int, deltas: NDArray
) -> None:
    """Set `deltas[0]` to step_size · z · 2^exponent, rounded, and `deltas[1]` to its negative."""
    gain = step_size << max(exponent, 0)
    shift = min(max(-exponent, 0), 30)  # A shift of 30 already rounds every delta to 0.
    for j in range(0, c.inputs, PAIRS):
        delta = (widen(load_pairs(a.pending_inputs, slot, j)) * gain + (1 << shift >> 1)) >> shift
        store(deltas, 0, j, delta)
        store(deltas, 1, j, delta * -1)


@inline_kernel
def _update_core(
    c: Constants, a: Arrays, slot: int, core: int, sign_index: int, deltas: NDArray
) -> bool:
    """Add a row of `deltas` and the corrections to a core. Return whether a weight saturated."""
    first, count = _get_sweep_range(c, int(a.pending_positions[slot, 0]))
    row, overflow = slot * c.sweep_weights, load_pairs(deltas, 0, 0) & 0
    for offset in range(count):
        deltas[sign_index, first + offset] += a.pending_corrections[row + offset, core]
    for j in range(0, c.inputs, PAIRS):
        updated = widen(load_pairs(a.weights, core, j)) + load_pairs(deltas, sign_index, j)
        overflow = overflow | (updated ^ _saturate(c, updated))
        store(a.weights, core, j, _saturate(c, updated))
    for offset in range(count):
        deltas[sign_index, first + offset] -= a.pending_corrections[row + offset, core]
        a.pending_corrections[row + offset, core] = 0
    return get_nonzero_mask(overflow, PAIRS) != 0


@inline_kernel
def _apply_steps(
    c: Constants,
    steps: NDArray,
    first_row: int,
    a: Arrays,
    slot: int,
    halvings: int,
    deltas: NDArray,
) -> bool:
    """Update the cores whose step in `slot` is nonzero. Return whether a weight saturated."""
    saturated, step_size = False, 0
    for committee in range(c.committees):
        row, end = first_row + int(a.pending_broadcasts[slot, committee]), (committee + 1) * c.cores
        nonzero_steps = c.nonzero_steps >> 4 * row & 15
        if not nonzero_steps:
            continue
        for start in range(end - c.cores, end, LANES):
            decision_flags = load(a.pending_flags, slot, start)
            active_cores = get_nonzero_mask(
                fill(nonzero_steps) >> decision_flags & 1, min(LANES, end - start)
            )
            while active_cores:
                core = start + count_set_bits(~active_cores & (active_cores - 1))
                active_cores &= active_cores - 1
                assume(core >= 0)
                step = int(steps[row, a.pending_flags[slot, core]])
                if abs(step) != step_size:
                    step_size = abs(step)
                    _compute_deltas(c, a, slot, step_size, c.step_exponent - halvings, deltas)
                saturated |= _update_core(c, a, slot, core, int(step < 0), deltas)
    return saturated


@inline_kernel
def _apply_corrections(c: Constants, a: Arrays, slot: int) -> bool:
    """Apply and clear the corrections of the other cores. Return whether a weight saturated."""
    first, count = _get_sweep_range(c, int(a.pending_positions[slot, 0]))
    saturated = False
    for offset in range(c.sweep_weights):
        for core in range(0, c.total_cores, LANES):
            corrections = load(a.pending_corrections, slot * c.sweep_weights + offset, core)
            store(a.pending_corrections, slot * c.sweep_weights + offset, core, fill(0))
            if offset < count and get_nonzero_mask(corrections, LANES):
                updated = load_column(a.weights, core, first + offset) + corrections
                store_column(a.weights, core, first + offset, _saturate(c, updated))
                saturated |= get_nonzero_mask(updated ^ _saturate(c, updated), LANES) != 0
    return saturated


@compile_kernel(inline="always")
def _assume_shape(c: Constants, a: Arrays, is_small: bool) -> None:
    """State invariants that let the compiler remove branches and, if `is_small`, inner loops."""
    assume(c.inputs > 0)
    assume(c.cores > 0)
    assume(c.total_cores > 0)
    assume(c.committees > 0)
    assume(c.sweep_weights > 0)
    if is_small:
        assume(c.committees == 1)
        assume(c.classes <= 2)
        assume(c.sweep_weights == 1)
        assume(c.inputs <= PAIRS)
        assume(c.total_cores <= LANES)
        assume(c.cores == c.total_cores)
        assume(a.weights.shape[1] == PAIRS)


@compile_kernel(cache=True, nogil=True)
def run(
    c: Constants,
    steps: NDArray,
    scalars: Scalars,
    a: Arrays,
    scratch: Scratch,
    inputs: NDArray,
    targets: NDArray,
    order: NDArray,
    actions: NDArray,
    trace: Trace,
    is_small: Literal[True] | None,
) -> tuple[tuple[int, ...], int]:
    """Process the rows in `order`. Return the new scalars and the slot of the oldest update.

    `is_small` does not affect the results. Its type selects a specialisation of the same source
    for learners that need no inner loops.
    """
    margin, tolerance, halvings, floor, stage, position, samples, errors, saturations = scalars
    _assume_shape(c, a, is_small is not None)
    delay = a.pending_positions.size - 1
    new_slot, old_slot, votes = delay, 0, scratch.votes

    for t in range(order.size):
        row, action = order[t], actions[t]
        assume(row >= 0)
        assume(new_slot >= 0)
        assume(old_slot >= 0)
        target, has_error = int(targets[row]), False
        for j in range(0, c.inputs, PAIRS):
            store(a.pending_inputs, new_slot, j, load_pairs(inputs, row, j))
        _compute_dots(c, a.weights, inputs, row, scratch.dots)

        # The renormaliser reads the same weights as the forward pass, before the oldest update.
        if action == LEARN:
            _advance_sweep(c, a, new_slot, position)
        if action != PREDICT:
            is_recovery = action == LEARN and c.recovery > 0 and stage & (c.recovery - 1) == 0
            saturations += _apply_steps(
                c, steps, _RECOVERY_ROW * is_recovery, a, old_slot, halvings, scratch.deltas
            ) | _apply_corrections(c, a, old_slot)

        for committee in range(c.committees):
            votes[committee] = _count_vote(c, scratch.dots, committee)
        trace.predictions[t] = prediction = compute_prediction(c, votes)
        if target == c.classes > 0:
            target = prediction
        for committee in range(c.committees):
            vote = int(votes[committee])
            code = compute_broadcast(c, vote, committee, target, tolerance)
            a.pending_broadcasts[new_slot, committee] = code
            has_error |= code != _NEUTRAL
            if trace.votes.size:
                trace.votes[t, committee] = vote
            if trace.broadcasts.size and action != PREDICT:
                trace.broadcasts[t, committee] = code

        if action != PREDICT:
            _store_decision_flags(c, a, new_slot, margin, scratch)
            a.pending_positions[new_slot, 0] = position
            new_slot, old_slot = old_slot, old_slot + 1 if old_slot < delay else 0
        if action == LEARN:
            samples += 1
            errors += prediction != target if c.classes else has_error
            position = position + 1 if position + 1 < c.sweep_period else 0
            stage += 1
            if stage == c.stage_samples:
                stage = 0
                halvings += halvings < floor
        if trace.weights.size:
            for core in range(c.total_cores):
                trace.dots[t, core] = scratch.dots[0, core]
                for j in range(c.inputs):
                    trace.weights[t, core, j] = a.weights[core, j]

    # A named tuple would be built by Python code, in which a pending Ctrl-C crashes numba.
    return (
        margin,
        tolerance,
        halvings,
        floor,
        stage,
        position,
        samples,
        errors,
        saturations,
    ), old_slot
