"""The local rule's golden model, which marshals the state for the SIMD kernel."""

from functools import lru_cache
from typing import NamedTuple, override

import numpy as np
from numpy.typing import NDArray

from pdelta.golden.base.buffers import allocate_aligned, round_up_to_pairs
from pdelta.golden.base.integers import ceil_div
from pdelta.golden.base.learner import Batch, GoldenLearner
from pdelta.golden.base.state import ArrayFormat
from pdelta.golden.local import kernel
from pdelta.golden.local.kernel import BLOCK_NEURONS, Arrays, Layers, Trace
from pdelta.golden.local.parameters import LocalParameters
from pdelta.golden.local.state import LocalState, get_layer_shapes


class _Segment(NamedTuple):
    """One layer's segment of a state array, and its rows in the kernel's matrix."""

    name: str
    layer: int
    span: slice
    shape: tuple[int, int]
    rows: slice


class _Layout(NamedTuple):
    """The kernel's constants and padded array sizes for one set of parameters."""

    constants: kernel.Constants
    tables: tuple[NDArray, NDArray]
    layers: Layers
    neuron_count: int
    column_count: int
    segments: list[_Segment]
    formats: dict[str, ArrayFormat]
    row_counts: dict[str, int]
    """The number of rows in each of the kernel's matrices."""


@lru_cache(maxsize=64)
def _compute_layout(p: LocalParameters) -> _Layout:
    neurons, inputs = np.array(p.shapes).T.copy()
    delays = np.array(p.delays)
    padded_neurons = [ceil_div(count, BLOCK_NEURONS) * BLOCK_NEURONS for count, _ in p.shapes]
    first_rows, first_slots = np.cumsum([0, *padded_neurons]), np.cumsum([0, *delays + 1])
    segments, row_counts = [], {}
    for name, shapes in get_layer_shapes(p).items():
        starts, size = (first_rows if name == "weights" else first_slots).tolist(), 0
        for layer, shape in enumerate(shapes):
            span = slice(size, size := size + shape[0] * shape[1])
            segments.append(_Segment(name, layer, span, shape, slice(*starts[layer : layer + 2])))
        row_counts[name] = starts[-1]
    return _Layout(
        kernel.Constants._make(getattr(p, name) for name in kernel.Constants._fields),
        (np.array(p.activations, np.int16), np.array(p.slopes, np.int16)),
        Layers(neurons, inputs, delays, first_rows[:-1], first_slots[:-1], np.zeros_like(delays)),
        int(neurons.sum()),
        round_up_to_pairs(int(max(*neurons, *inputs))),
        segments,
        LocalState.get_array_formats(p),
        row_counts,
    )


class LocalLearner(GoldenLearner[Trace]):
    """A multi-layer perceptron whose layers learn by Vlachos's rule, each with its own delay."""

    TRACE_FIELDS = Trace._fields
    parameters: LocalParameters
    state: LocalState

    @override
    def _run_kernel(self, batch: Batch) -> Trace:
        p, state, layout = self.parameters, self.state, _compute_layout(self.parameters)
        state.check_shapes(layout.formats)
        layers = layout.layers._replace(oldest_slots=layout.layers.oldest_slots.copy())
        changes_state = batch.changes_state
        trace = Trace(
            np.empty(len(batch.order), np.int32),
            batch.allocate_trace("votes", np.int32, p.outputs),
            batch.allocate_trace("dots", np.int32, layout.neuron_count),
            batch.allocate_trace("outputs", np.int32, layout.neuron_count),
            batch.allocate_trace("desired", np.int32, layout.neuron_count),
            batch.allocate_trace("weights", np.int32, p.weights),
        )
        arrays = self._pack_state(layout, include_pending=changes_state or trace.weights.size > 0)
        scalars = kernel.run(
            layout.constants,
            layers,
            kernel.Scalars(*(int(getattr(state, name)) for name in kernel.Scalars._fields)),
            arrays,
            kernel.Scratch(
                *layout.tables,
                *(allocate_aligned(1, layout.column_count, np.int32) for _ in range(2)),
            ),
            batch.inputs,
            batch.targets,
            batch.order,
            batch.actions,
            trace,
        )
        if changes_state:
            state.set_scalars(p, kernel.Scalars(*scalars)._asdict())
            self._unpack_state(layout, arrays, layers.oldest_slots)
        return trace

    def _pack_state(self, layout: _Layout, include_pending: bool) -> Arrays:
        """Return a copy of the state's arrays in the kernel's layout."""
        matrices = {
            name: allocate_aligned(
                row_count, layout.column_count, np.int32 if name == "weights" else np.int16
            )
            for name, row_count in layout.row_counts.items()
        }
        for name, _, span, shape, rows in layout.segments:
            if include_pending or name == "weights":
                matrix = matrices[name][rows]
                matrix[: shape[0], : shape[1]] = getattr(self.state, name)[span].reshape(shape)
                if name == "pending_inputs":
                    matrix[:, shape[1]] = layout.constants.constant_input
        return Arrays(**matrices)

    def _unpack_state(self, layout: _Layout, arrays: Arrays, oldest_slots: NDArray) -> None:
        for name, layer, span, (count, columns), rows in layout.segments:
            matrix = getattr(arrays, name)[rows, :columns]
            if name != "weights":
                oldest_slot = oldest_slots[layer]
                matrix = np.concatenate([matrix[oldest_slot:], matrix[:oldest_slot]])
            getattr(self.state, name)[span] = matrix[:count].ravel()
