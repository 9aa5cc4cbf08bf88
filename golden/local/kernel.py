"""The local rule's arithmetic, vectorised. `reference.py` states it in plain numpy.

numba compiles this module. With NUMBA_DISABLE_JIT=1 it runs as Python, with identical results.
"""

from typing import NamedTuple

from numpy.typing import NDArray

from pdelta.golden.base.actions import FLUSH, LEARN, PREDICT
from pdelta.golden.base.jit import compile_kernel, inline_kernel
from pdelta.golden.base.simd import (
    PAIRS,
    assume,
    clip,
    fill,
    get_nonzero_mask,
    load_pairs,
    multiply_add_pairs,
    store,
    sum_lanes,
    widen,
)
from pdelta.golden.local.parameters import SLOPE_FRACTION

BLOCK_NEURONS = 4
"""The number of neurons that share each input load."""


class Constants(NamedTuple):
    """The members of `LocalParameters` that the kernel uses."""

    classes: int
    outputs: int
    full_target: int
    constant_input: int
    stage_samples: int
    weight_bits: int
    product_bits: int
    error_bits: int
    argument_shift: int
    slope_shift: int
    error_shift: int
    backward_shift: int
    step_exponent: int
    delta_shift: int


class Scalars(NamedTuple):
    """The scalars of `LocalState`."""

    tolerance: int
    halvings: int
    floor_halvings: int
    stage_position: int
    samples: int
    errors: int
    saturations: int


class Layers(NamedTuple):
    """One entry per layer."""

    neurons: NDArray
    inputs: NDArray
    delays: NDArray
    first_rows: NDArray
    """The layer's first row in `Arrays.weights`."""
    first_slots: NDArray
    """The layer's first row in the pending arrays."""
    oldest_slots: NDArray
    """The slot of the oldest pending sample. The slot before it receives the current sample."""


class Arrays(NamedTuple):
    """The arrays of `LocalState`, zero-padded to multiples of the vector and block sizes.

    A layer's pending samples form a ring buffer of delay + 1 slots.
    """

    weights: NDArray
    pending_inputs: NDArray
    pending_outputs: NDArray
    pending_desired: NDArray


class Scratch(NamedTuple):
    """The two lookup tables, and temporary buffers that are overwritten for each sample."""

    activations: NDArray
    slopes: NDArray
    dots: NDArray
    error_sums: NDArray


class Trace(NamedTuple):
    """Intermediate results, one row per sample. An array with no rows is not recorded."""

    predictions: NDArray
    votes: NDArray
    """The last layer's outputs."""
    dots: NDArray
    """`dots`, `outputs` and `desired` list all neurons by layer. Recorded with `weights`."""
    outputs: NDArray
    desired: NDArray
    """The desired output that each neuron received in this step, for an earlier sample."""
    weights: NDArray
    """The weights after the sample."""


@inline_kernel
def _truncate_weights(c: Constants, weights: NDArray) -> NDArray:
    """Return the `product_bits` most significant bits, which are all that is multiplied."""
    return weights >> (c.weight_bits - c.product_bits)


@inline_kernel
def _multiply_pairs(c: Constants, weights: NDArray, row: int, j: int, x: NDArray) -> NDArray:
    return multiply_add_pairs(_truncate_weights(c, load_pairs(weights, row, j)), x)


@inline_kernel
def _shift_rounded[T: (int, NDArray)](values: T, shift: int) -> T:
    """Shift right, rounding half away from zero. Rounding half up would bias the weights."""
    return (values + (1 << shift - 1) + (values >> 31)) >> shift


@inline_kernel
def _forward_layer(
    c: Constants, a: Arrays, row: int, neurons: int, inputs: int, slot: int, scratch: Scratch
) -> None:
    """Compute a layer's dot products and outputs for the inputs in `slot`."""
    for neuron in range(0, neurons, BLOCK_NEURONS):
        first = second = third = fourth = fill(0)
        for j in range(0, inputs, PAIRS):
            x, first_row = load_pairs(a.pending_inputs, slot, j), row + neuron
            first = first + _multiply_pairs(c, a.weights, first_row, j, x)
            second = second + _multiply_pairs(c, a.weights, first_row + 1, j, x)
            third = third + _multiply_pairs(c, a.weights, first_row + 2, j, x)
            fourth = fourth + _multiply_pairs(c, a.weights, first_row + 3, j, x)
        store(scratch.dots, 0, neuron, sum_lanes((first, second, third, fourth)))
    zero_index = scratch.activations.size >> 1
    for neuron in range(neurons):
        index = (scratch.dots[0, neuron] >> c.argument_shift) + zero_index
        index = max(0, min(2 * zero_index - 1, index))
        a.pending_outputs[slot, neuron] = scratch.activations[index]


@inline_kernel
def _compute_gradient(c: Constants, output: int, desired: int, slopes: NDArray) -> int:
    """Return (ŷ − y) · g′."""
    index = (output >> c.slope_shift) + (slopes.size >> 1)
    assume(index >= 0)
    error = desired - (output << c.error_shift)
    return _shift_rounded(error * int(slopes[index]), SLOPE_FRACTION)


@inline_kernel
def _update_layer(
    c: Constants,
    a: Arrays,
    layers: Layers,
    layer: int,
    slot: int,
    halvings: int,
    scratch: Scratch,
) -> bool:
    """Apply the update in `slot` and sum its input errors. Return whether a weight saturated."""
    row, inputs = layers.first_rows[layer], layers.inputs[layer]
    exponent, max_code = c.step_exponent - halvings, (1 << c.weight_bits - 1) - 1
    overflow = load_pairs(scratch.error_sums, 0, 0) & 0
    for j in range(0, inputs, PAIRS):
        store(scratch.error_sums, 0, j, overflow)
    for neuron in range(layers.neurons[layer]):
        output, desired = a.pending_outputs[slot, neuron], a.pending_desired[slot, neuron]
        gradient = _compute_gradient(c, int(output), int(desired), scratch.slopes)
        # A shift of 30 already rounds every step to 0.
        step = (
            gradient << exponent if exponent >= 0 else _shift_rounded(gradient, min(-exponent, 30))
        )
        for j in range(0, inputs if gradient else 0, PAIRS):
            weights = load_pairs(a.weights, row + neuron, j)
            if layer:
                errors = _truncate_weights(c, weights) * gradient
                store(scratch.error_sums, 0, j, load_pairs(scratch.error_sums, 0, j) + errors)
            x = widen(load_pairs(a.pending_inputs, slot, j))
            updated = weights + _shift_rounded(x * step, c.delta_shift)
            clipped = clip(updated, ~max_code, max_code)
            overflow = overflow | (updated ^ clipped)
            store(a.weights, row + neuron, j, clipped)
    return get_nonzero_mask(overflow, PAIRS) != 0


@inline_kernel
def _propagate_desired(
    c: Constants, a: Arrays, count: int, slot: int, previous_slot: int, error_sums: NDArray
) -> None:
    """Store the previous layer's desired outputs: each saved input plus its error term."""
    max_code = (1 << c.error_bits - 1) - 1
    for j in range(0, count, PAIRS):
        change = (load_pairs(error_sums, 0, j) + (1 << c.backward_shift - 1)) >> c.backward_shift
        desired = widen(load_pairs(a.pending_inputs, slot, j)) * (1 << c.error_shift) + change
        store(a.pending_desired, previous_slot, j, clip(desired, ~max_code, max_code))


@inline_kernel
def _compute_prediction(c: Constants, outputs: NDArray, slot: int) -> int:
    if c.outputs == 1:
        return int(outputs[slot, 0] >= 0) if c.classes else int(outputs[slot, 0])
    winner = 0
    for neuron in range(1, c.outputs):
        if outputs[slot, neuron] > outputs[slot, winner]:
            winner = neuron
    return winner


@inline_kernel
def _store_targets(c: Constants, desired: NDArray, slot: int, target: int, is_flush: bool) -> None:
    for neuron in range(c.outputs):
        value = target
        if c.classes:
            value = c.full_target if target == neuron + (c.classes == 2) else -c.full_target
        desired[slot, neuron] = 0 if is_flush else value << c.error_shift


@inline_kernel
def _get_slot(layers: Layers, layer: int, age: int) -> int:
    """Return the slot of the sample that is `age` training samples older than the current one."""
    index = layers.oldest_slots[layer] - 1 - age
    slot = layers.first_slots[layer] + (index if index >= 0 else index + layers.delays[layer] + 1)
    assume(slot >= 0)
    return slot


@inline_kernel
def _record_trace(a: Arrays, layers: Layers, t: int, trace: Trace) -> None:
    column = index = 0
    for layer in range(layers.first_rows.size):
        next_delay = layers.delays[layer + 1] if layer + 1 < layers.first_rows.size else 0
        output_slot = _get_slot(layers, layer, 0)
        desired_slot = _get_slot(layers, layer, next_delay)
        for neuron in range(layers.neurons[layer]):
            trace.outputs[t, column] = a.pending_outputs[output_slot, neuron]
            trace.desired[t, column] = a.pending_desired[desired_slot, neuron]
            column += 1
            for j in range(layers.inputs[layer]):
                trace.weights[t, index] = a.weights[layers.first_rows[layer] + neuron, j]
                index += 1


@compile_kernel(cache=True, nogil=True)
def run(
    c: Constants,
    layers: Layers,
    scalars: Scalars,
    a: Arrays,
    scratch: Scratch,
    inputs: NDArray,
    targets: NDArray,
    order: NDArray,
    actions: NDArray,
    trace: Trace,
) -> tuple[int, ...]:
    """Process the rows in `order`, and return the new scalars."""
    tolerance, halvings, floor, stage, samples, errors, saturations = scalars
    depth = layers.first_rows.size

    for t in range(order.size):
        row, action, saturated = order[t], actions[t], False
        assume(row >= 0)
        new_slot = column = 0
        for layer in range(depth):
            previous_slot, new_slot = new_slot, _get_slot(layers, layer, 0)
            neurons, width = layers.neurons[layer], layers.inputs[layer]
            source, source_row = (a.pending_outputs, previous_slot) if layer else (inputs, row)
            for j in range(0, width, PAIRS):
                store(a.pending_inputs, new_slot, j, load_pairs(source, source_row, j))
            a.pending_inputs[new_slot, width - 1] = c.constant_input
            _forward_layer(c, a, layers.first_rows[layer], neurons, width, new_slot, scratch)
            for neuron in range(neurons if action == FLUSH else 0):
                a.pending_outputs[new_slot, neuron] = 0
            for neuron in range(neurons if trace.weights.size else 0):
                trace.dots[t, column + neuron] = scratch.dots[0, neuron]
            column += neurons
            if action != PREDICT:
                delay = layers.delays[layer]
                old_slot = _get_slot(layers, layer, delay)
                saturated |= _update_layer(c, a, layers, layer, old_slot, halvings, scratch)
                if layer:
                    desired_slot = _get_slot(layers, layer - 1, delay)
                    _propagate_desired(c, a, width - 1, old_slot, desired_slot, scratch.error_sums)

        trace.predictions[t] = prediction = _compute_prediction(c, a.pending_outputs, new_slot)
        for neuron in range(c.outputs if trace.votes.size else 0):
            trace.votes[t, neuron] = a.pending_outputs[new_slot, neuron]
        target = prediction if targets[row] == c.classes > 0 else int(targets[row])
        if action != PREDICT:
            _store_targets(c, a.pending_desired, new_slot, target, action == FLUSH)
        if trace.weights.size:
            _record_trace(a, layers, t, trace)
        if action != PREDICT:
            saturations += saturated
            for layer in range(depth):
                slot = layers.oldest_slots[layer]
                layers.oldest_slots[layer] = slot + 1 if slot < layers.delays[layer] else 0
        if action == LEARN:
            samples += 1
            errors += abs(prediction - target) > (0 if c.classes else tolerance)
            stage += 1
            if stage == c.stage_samples:
                stage = 0
                halvings += halvings < floor

    return tolerance, halvings, floor, stage, samples, errors, saturations
