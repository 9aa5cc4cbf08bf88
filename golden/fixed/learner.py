"""The parallel perceptron's golden model, which marshals the state for the SIMD kernel."""

from functools import lru_cache
from typing import Literal, NamedTuple, override

import numpy as np
from numpy.typing import NDArray

from pdelta.golden.base.buffers import allocate_aligned, copy_padded, round_up_to_pairs
from pdelta.golden.base.integers import ceil_div
from pdelta.golden.base.learner import Batch, GoldenLearner
from pdelta.golden.base.simd import LANES, PAIRS
from pdelta.golden.base.state import ArrayFormat
from pdelta.golden.fixed import kernel
from pdelta.golden.fixed.kernel import Trace
from pdelta.golden.parameters import Parameters
from pdelta.golden.rules import STEP_FRACTION
from pdelta.golden.state import State


class _Layout(NamedTuple):
    """The kernel's constants and padded array sizes for one set of parameters."""

    constants: kernel.Constants
    steps: NDArray
    padded_inputs: int
    padded_cores: int
    """Large enough for a vector that starts at the last core."""
    is_small: Literal[True] | None
    formats: dict[str, ArrayFormat]


@lru_cache(maxsize=256)
def _compute_layout(p: Parameters) -> _Layout:
    tables = np.array([p.step_table, p.recovery_table])
    steps = (tables * 2**STEP_FRACTION).astype(np.int32).reshape(-1, 4)
    values = [int(getattr(p, name)) for name in kernel.Constants._fields[:-1]]
    nonzero_steps = sum(1 << int(index) for index in np.flatnonzero(steps))
    constants = kernel.Constants._make([*values, nonzero_steps])
    is_small = p.committees == p.sweep_weights == 1 and p.inputs <= PAIRS and p.cores <= LANES
    inputs, cores = round_up_to_pairs(p.inputs), (ceil_div(p.total_cores, LANES) + 1) * LANES
    is_small &= p.weight_bits <= 16
    return _Layout(constants, steps, inputs, cores, is_small or None, State.get_array_formats(p))


class FixedLearner(GoldenLearner[Trace]):
    """A parallel perceptron."""

    TRACE_FIELDS = Trace._fields
    parameters: Parameters
    state: State

    def __init__(self, parameters: Parameters, state: State) -> None:
        super().__init__(parameters, state)
        self._layout = _compute_layout(parameters)

    @override
    def _run_kernel(self, batch: Batch) -> Trace:
        p, layout = self.parameters, self._layout
        self.state.check_shapes(layout.formats)
        trace = Trace(
            np.empty(len(batch.order), np.int32),
            batch.allocate_trace("votes", np.int32, p.committees),
            batch.allocate_trace("dots", np.int32, p.total_cores),
            batch.allocate_trace("broadcasts", np.uint8, p.committees),
            batch.allocate_trace("weights", self.state.weights.dtype, p.total_cores, p.inputs),
        )
        arrays = self._pack_state()
        scalars, oldest_slot = kernel.run(
            layout.constants,
            layout.steps,
            kernel.Scalars(*(int(getattr(self.state, name)) for name in kernel.Scalars._fields)),
            arrays,
            kernel.Scratch(
                allocate_aligned(1, layout.padded_cores, np.int32),
                np.empty(p.committees, np.int32),
                allocate_aligned(2, layout.padded_inputs, np.int32),
            ),
            batch.inputs,
            batch.targets,
            batch.order,
            batch.actions,
            trace,
            layout.is_small,
        )
        if batch.changes_state:
            self._unpack_state(kernel.Scalars(*scalars), arrays, oldest_slot)
        return trace

    def _pack_state(self) -> kernel.Arrays:
        """Return a copy of the state's arrays in the kernel's layout."""
        p, state = self.parameters, self.state
        cores, inputs, slots = self._layout.padded_cores, self._layout.padded_inputs, p.delay + 1
        corrections = state.pending_corrections.swapaxes(1, 2).reshape(-1, p.total_cores)
        return kernel.Arrays(
            copy_padded(state.weights, cores, inputs, state.weights.dtype),
            copy_padded(state.scales[None], 1, cores, np.int32),
            copy_padded(state.squares[None], 1, cores, np.int32),
            copy_padded(state.pending_inputs, slots, inputs, np.int16),
            copy_padded(state.pending_marks, slots, cores, np.int32),
            copy_padded(state.pending_broadcasts, slots, p.committees, np.uint8),
            copy_padded(state.pending_positions[:, None], slots, 1, np.int32),
            copy_padded(corrections, slots * p.sweep_weights, cores, np.int32),
        )

    def _unpack_state(
        self, scalars: kernel.Scalars, arrays: kernel.Arrays, oldest_slot: int
    ) -> None:
        p, state = self.parameters, self.state
        state.set_scalars(p, scalars._asdict())
        cores, slots = p.total_cores, np.arange(oldest_slot, oldest_slot + p.delay) % (p.delay + 1)
        corrections = arrays.pending_corrections.reshape(p.delay + 1, p.sweep_weights, -1)
        state.weights[:] = arrays.weights[:cores, : p.inputs]
        state.scales[:] = arrays.scales[0, :cores]
        state.squares[:] = arrays.squares[0, :cores]
        state.pending_inputs[:] = arrays.pending_inputs[slots, : p.inputs]
        state.pending_marks[:] = arrays.pending_flags[slots, :cores]
        state.pending_broadcasts[:] = arrays.pending_broadcasts[slots]
        state.pending_positions[:] = arrays.pending_positions[slots, 0]
        state.pending_corrections[:] = corrections[slots, :, :cores].swapaxes(1, 2)
