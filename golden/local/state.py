"""The state of a multi-layer learner."""

import math
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from pdelta.golden.base.state import ArrayFormat, LearnerState, get_signed_limits
from pdelta.golden.local.parameters import LocalParameters


def get_layer_shapes(p: LocalParameters) -> dict[str, list[tuple[int, int]]]:
    """Return the shape of each layer's segment, for each array of the state."""
    layers = list(zip(p.shapes, p.delays, p.desired_counts, strict=True))
    return {
        "weights": list(p.shapes),
        "pending_inputs": [(delay, inputs - 1) for (_, inputs), delay, _ in layers],
        "pending_outputs": [(delay, neurons) for (neurons, _), delay, _ in layers],
        "pending_desired": [(count, neurons) for (neurons, _), _, count in layers],
    }


@dataclass(kw_only=True, eq=False)
class LocalState(LearnerState[LocalParameters]):
    """Each array is flat, in layer order from the input. `by_layer` splits it.

    A layer always has as many pending samples as its delay, oldest first. An all-zero sample has
    no effect. A new or flushed learner holds only such samples.
    """

    PARAMETERS_TYPE = LocalParameters

    pending_inputs: NDArray
    pending_outputs: NDArray
    pending_desired: NDArray
    """Only for the pending samples whose update the next layer has already applied."""

    @classmethod
    def get_datapath_formats(cls, parameters: LocalParameters) -> dict[str, ArrayFormat]:
        p = parameters
        widths = (p.weight_bits, p.input_bits, p.input_bits, p.error_bits)
        return {
            name: ArrayFormat((sum(map(math.prod, shapes)),), np.int32, get_signed_limits(bits))
            for (name, shapes), bits in zip(get_layer_shapes(p).items(), widths, strict=True)
        }

    def by_layer(self, parameters: LocalParameters, name: str = "weights") -> list[NDArray]:
        """Return a view of array `name` per layer, with a row per neuron or pending sample."""
        shapes = get_layer_shapes(parameters)[name]
        segments = np.split(getattr(self, name), list(accumulate(map(math.prod, shapes[:-1]))))
        return [segment.reshape(shape) for segment, shape in zip(segments, shapes, strict=True)]
