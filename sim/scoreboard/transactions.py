"""Expands operations into blocks of transactions, with the golden model's results for each."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdelta.golden.base.actions import LEARN
from pdelta.golden.base.integers import ceil_div
from pdelta.golden.base.learner import LearnerTrace
from pdelta.golden.base.state import LearnerState
from pdelta.golden.frontend.base import Steps
from pdelta.golden.frontend.registry import create_golden_front_end
from pdelta.golden.registry import copy_state, get_kind
from pdelta.hdl.base.bus_map import Register
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.persistence import checkpoint
from pdelta.sim.scoreboard import timing
from pdelta.sim.scoreboard.operations import (
    BusOperation,
    CheckState,
    Flush,
    Operation,
    Restore,
    Samples,
    SetRegister,
    SetWeight,
)

BLOCK_WORDS = 1 << 20
"""The approximate number of words recorded per block, which bounds a run's memory use."""


class _Batch(NamedTuple):
    """Consecutive transactions of one operation."""

    kinds: NDArray
    rows: NDArray
    replay_counts: NDArray
    clock_count: int


@dataclass
class Block:
    """Transactions that are simulated together. The arrays of each list are to be concatenated."""

    kinds: list[NDArray] = field(default_factory=list)
    rows: list[NDArray] = field(default_factory=list)
    """Per transaction: target and flags, or address and data; then the inputs."""
    replay_counts: list[NDArray] = field(default_factory=list)
    """Per transaction: the passes that the replay buffer adds, or `timing.NO_REPLAY`."""
    traces: list[LearnerTrace] = field(default_factory=list)
    updates: list[NDArray] = field(default_factory=list)
    """Per pass, like `traces`: whether it updates the weights."""
    checkpoints: list[tuple[LearnerState, list[int]]] = field(default_factory=list)
    """The expected state and the addresses of each checkpoint whose first read is in this block."""
    clock_count: int = 0
    """The approximate duration without stalls."""

    def concatenate_traces(self) -> LearnerTrace:
        if len(self.traces) == 1:
            return self.traces[0]
        trace_type: Callable[..., LearnerTrace] = type(self.traces[0])
        return trace_type(*map(np.concatenate, zip(*self.traces, strict=True)))


class TransactionGenerator:
    """Applies operations to a golden model that starts in `state`, and records the results."""

    def __init__(self, plan: LearnerPlan, state: LearnerState) -> None:
        self._plan, parameters = plan, plan.parameters
        self._front_end = create_golden_front_end(parameters.front_end)
        self._weight_addresses = plan.memory_map.get_weight_addresses()
        self._golden = get_kind(parameters).learner(parameters, copy_state(parameters, state))
        self._max_block_clocks = BLOCK_WORDS // (plan.weight_lane_count + 16)
        self._oldest_row = 0
        self._block = Block()

    def generate_blocks(self, operations: Iterable[Operation]) -> Iterator[Block]:
        for operation in operations:
            if isinstance(operation, Samples):
                batches = self._expand_samples(operation)
            else:
                batches = self._expand_accesses(operation)
            for batch in batches:
                self._block.kinds.append(batch.kinds)
                self._block.rows.append(batch.rows)
                self._block.replay_counts.append(batch.replay_counts)
                self._block.clock_count += batch.clock_count
                if self._block.clock_count >= self._max_block_clocks:
                    yield self._finish_block()
        if self._block.kinds:
            yield self._finish_block()

    def _finish_block(self) -> Block:
        if not self._block.traces:
            empty = np.zeros((0, self._plan.parameters.features), int)
            self._record_passes(self._golden.trace(empty, empty[:, 0]), np.zeros(0, bool))
        block, self._block = self._block, Block()
        return block

    def _record_passes(self, trace: LearnerTrace, updates: NDArray) -> None:
        self._block.traces.append(trace)
        self._block.updates.append(updates)
        row_count = self._plan.parameters.max_delay
        self._oldest_row = (self._oldest_row + int(updates.sum())) % row_count

    def _expand_samples(self, samples: Samples) -> Iterator[_Batch]:
        plan, step_count = self._plan, len(samples.inputs)
        samples_per_step = plan.parameters.front_end.samples_per_step
        flags = (
            np.broadcast_to(flag, step_count).astype(bool)
            for flag in (samples.learn, samples.first)
        )
        columns = (samples.inputs, samples.targets, *flags)
        batch_size = ceil_div(self._max_block_clocks, plan.pass_clocks * samples_per_step)
        batch_size = max(2 * plan.parameters.max_delay + 1, batch_size)
        batch_size = ceil_div(batch_size, 1 + self._golden.state.replay)
        for start in range(0, step_count, batch_size):
            steps = Steps(*(column[start : start + batch_size] for column in columns))
            inputs, targets, learn, is_reported = self._front_end.process_steps(steps)
            trace, passes = self._golden.trace_passes(inputs, targets, learn)
            self._record_passes(trace, passes.actions == LEARN)
            replay_counts = np.diff(passes.incoming, append=len(passes.order)) - 1
            replay_counts[~learn | (self._golden.state.replay == 0)] = timing.NO_REPLAY
            rows = np.column_stack([steps.targets, steps.learn + 2 * steps.first, steps.channels])
            rows = rows.astype(np.int32).repeat(samples_per_step, axis=0)
            kinds = np.where(is_reported, timing.SAMPLE, timing.TRAINING_ONLY)
            yield _Batch(kinds, rows, replay_counts, len(passes.order) * plan.pass_clocks)

    def _expand_accesses(self, operation: BusOperation) -> Iterator[_Batch]:
        kind, words = self._apply_bus_operation(operation)
        kinds, accesses = np.broadcast_to(kind, len(words)), np.array(list(words.items()), np.int64)
        access_clocks = 2 * self._plan.settle_clocks
        batch_size = ceil_div(self._max_block_clocks, access_clocks)
        for start in range(0, len(words), batch_size):
            batch = slice(start, start + batch_size)
            rows = np.pad(accesses[batch], ((0, 0), (0, self._plan.parameters.channels)))
            no_replay = np.full(len(rows), timing.NO_REPLAY)
            yield _Batch(kinds[batch], rows.astype(np.int32), no_replay, len(rows) * access_clocks)

    def _apply_bus_operation(self, operation: BusOperation) -> tuple[int | NDArray, dict[int, int]]:
        """Update the golden model. Return the kinds of the accesses, and their data by address."""
        plan, parameters, golden = self._plan, self._plan.parameters, self._golden
        match operation:
            case SetRegister(register, value):
                changes = {plan.memory_map.state_fields[register]: value}
                golden.state = copy_state(parameters, golden.state, **changes)
                return timing.WRITE, {register: value}
            case SetWeight(index, value):
                golden.state.weights.flat[index] = value
                return timing.WRITE_WEIGHT, {self._weight_addresses[index]: value}
            case Flush():
                self._record_passes(golden.flush(), np.ones(parameters.max_delay, bool))
                return timing.FLUSH, {Register.FLUSH: 0}
            case CheckState():
                addresses = checkpoint.get_checkpoint_addresses(plan)
                if replay_map := plan.memory_map.replay_map:
                    header = replay_map.encode_state(golden.state)
                    addresses += checkpoint.get_replay_row_addresses(plan, header)
                self._block.checkpoints.append((copy_state(parameters, golden.state), addresses))
                return timing.READ, dict.fromkeys(addresses, 0)
            case Restore(state):
                golden.state = copy_state(parameters, state)
                words = checkpoint.encode_checkpoint(plan, state, self._oldest_row)
                is_weight = np.isin(list(words), self._weight_addresses)
                return np.where(is_weight, timing.WRITE_WEIGHT, timing.WRITE), words
        raise ValueError(f"operations must contain only Operation objects, not {operation!r}")
