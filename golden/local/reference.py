"""The local rule's fixed-point arithmetic in plain numpy: the specification.

The SIMD kernel and the hardware must match it bit for bit. It favours clarity over speed, and
computes in 64 bits, so that a match also shows that the kernel's 32 bits never overflow.
"""

import numpy as np
from numpy.typing import NDArray

from pdelta.golden.base.actions import FLUSH, LEARN, PREDICT
from pdelta.golden.base.reference import count_saturation, count_training_sample, shift_and_append
from pdelta.golden.base.state import get_signed_limits
from pdelta.golden.base.tasks import Classification
from pdelta.golden.local.parameters import SLOPE_FRACTION, LocalParameters
from pdelta.golden.local.state import LocalState


def process_sample(
    parameters: LocalParameters, state: LocalState, features: NDArray, target: int, action: int
) -> tuple[int, NDArray]:
    """Apply `action` to one sample, updating `state`. Return the prediction and the votes.

    A flush is `parameters.max_delay` calls with `FLUSH`, zero features and a target of 0.
    """
    p = parameters

    # Forward pass. `values[m]` is the input of layer m and the output of layer m − 1.
    values = [features.astype(np.int64)]
    for weights in state.by_layer(p):
        dots = _truncate_weights(p, weights) @ np.append(values[-1], p.constant_input)
        outputs = _look_up(p.activations, dots >> p.argument_shift)
        values.append(np.zeros_like(outputs) if action == FLUSH else outputs)
    votes = values[-1]

    if isinstance(p.task, Classification):
        prediction = int(votes[0] >= 0 if p.classes == 2 else votes.argmax())
        target = prediction if target == p.own_decision else target
        neuron_classes = np.array([1]) if p.classes == 2 else np.arange(p.classes)
        desired = np.where(neuron_classes == target, p.full_target, -p.full_target)
        is_error = prediction != target
    else:
        prediction, desired = int(votes[0]), np.array([target])
        is_error = abs(prediction - target) > state.tolerance

    if action != PREDICT:
        desired = np.zeros_like(desired) if action == FLUSH else desired << p.error_shift
        _update_layers(p, state, values, desired)
    if action == LEARN:
        count_training_sample(p, state, is_error)
    return prediction, votes


def _update_layers(
    p: LocalParameters, state: LocalState, values: list[NDArray], new_desired: NDArray
) -> None:
    """Apply each layer's oldest pending update, and enqueue the current sample."""
    saturated = False
    for layer in reversed(range(len(p.shapes))):
        weights, inputs, outputs, desired = (
            state.by_layer(p, name)[layer]
            for name in ("weights", "pending_inputs", "pending_outputs", "pending_desired")
        )
        # (ŷ − y) · g′ for the oldest sample.
        errors = desired[0] - (outputs[0] << p.error_shift)
        slopes = _look_up(p.slopes, outputs[0] >> p.slope_shift)
        gradients = _scale_rounded(errors * slopes, -SLOPE_FRACTION)

        # The previous layer's desired output uses the old weights, and rounds half up.
        error_sums = gradients @ _truncate_weights(p, weights)[:, :-1]
        input_errors = (error_sums + (1 << (p.backward_shift - 1))) >> p.backward_shift
        previous_desired = (inputs[0] << p.error_shift) + input_errors

        steps = _scale_rounded(gradients, p.step_exponent - state.halvings)
        products = np.outer(steps, np.append(inputs[0], p.constant_input))
        updated = weights + _scale_rounded(products, -p.delta_shift)
        weights[:] = updated.clip(*get_signed_limits(p.weight_bits))
        saturated |= bool((weights != updated).any())

        shift_and_append(inputs, values[layer])
        shift_and_append(outputs, values[layer + 1])
        shift_and_append(desired, new_desired)
        new_desired = previous_desired.clip(*get_signed_limits(p.error_bits))
    count_saturation(p, state, saturated)


def _truncate_weights(p: LocalParameters, weights: NDArray) -> NDArray:
    """Return the top `product_bits` of each weight, which are all that is multiplied."""
    return weights.astype(np.int64) >> (p.weight_bits - p.product_bits)


def _look_up(table: tuple[int, ...], signed_indices: NDArray) -> NDArray:
    """Index `table` from its midpoint. Indices beyond its ends saturate."""
    return np.take(table, signed_indices + len(table) // 2, mode="clip")


def _scale_rounded(values: NDArray, exponent: int) -> NDArray:
    """Return values · 2^exponent, rounding half away from zero."""
    if exponent >= 0:
        return values << exponent
    return np.sign(values) * (((np.abs(values) >> (-exponent - 1)) + 1) >> 1)
