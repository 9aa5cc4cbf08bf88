"""The scoreboard. It checks the handshakes on every clock, and the data whenever it is valid."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import numpy as np
from amaranth import Value
from numpy.typing import NDArray

from pdelta.golden.base.jit import njit
from pdelta.golden.base.state import LearnerState
from pdelta.hdl.base.ports import LearnerPorts
from pdelta.hdl.persistence import checkpoint
from pdelta.sim.drivers.harness import Harness
from pdelta.sim.scoreboard.operations import Operation, Traffic
from pdelta.sim.scoreboard.probes import Expectation, expect_values
from pdelta.sim.scoreboard.registry import get_checks
from pdelta.sim.scoreboard.schedule import PortTiming
from pdelta.sim.scoreboard.stimulus import build_stimulus, get_input_columns
from pdelta.sim.scoreboard.timing import FLUSH, READ, SAMPLE, Timetable, compute_timetable
from pdelta.sim.scoreboard.transactions import Block, TransactionGenerator


def _get_probes(learner: LearnerPorts) -> dict[str, list[Value]]:
    predictions = learner.predictions
    return {
        "samples.ready": [learner.samples.ready],
        "predictions.valid": [predictions.valid],
        "bus.ack": [learner.bus.ack],
        "prediction.value": [predictions.payload.value],
        "prediction.vote": [predictions.payload.vote],
        "bus.dat_r": [learner.bus.dat_r],
    } | get_checks(learner.plan).probes(learner.plan).get_signals(learner)


def create_harness(learner: LearnerPorts) -> Harness:
    """Return `learner` with the columns that the scoreboard drives and observes."""
    probed = [signal for signals in _get_probes(learner).values() for signal in signals]
    outputs = {f"column{index}": signal for index, signal in enumerate(probed)}
    return Harness(learner, get_input_columns(learner), outputs)


@njit(cache=True)
def _count_mismatches(
    observed: NDArray, first_column: int, clocks: NDArray, values: NDArray, grid: NDArray
) -> tuple[int, int, int, int, int]:
    """Return their count, then the first one's clock, `grid` entry, expected and actual value."""
    count, first = 0, (0, 0, 0, 0)
    for i in range(clocks.shape[0]):
        for j in range(clocks.shape[1]):
            clock = clocks[i, j]
            for k in range(grid.shape[1] if clock >= 0 else 0):
                index, actual = grid[j, k], int(observed[clock, first_column + k])
                if index >= 0 and values[i, index] != actual:
                    if not count:
                        first = clock, index, int(values[i, index]), actual
                    count += 1
    return count, first[0], first[1], first[2], first[3]


@dataclass(frozen=True)
class Mismatch:
    cycle: int
    signal: str
    expected: int | str
    actual: int | str

    def __str__(self) -> str:
        return f"cycle {self.cycle}: {self.signal} should be {self.expected}, but is {self.actual}"


@dataclass
class Report:
    """The result of a run, which ends after the first block of clocks that has a mismatch."""

    samples: int = 0
    cycles: int = 0
    mismatches: int = 0
    first_mismatch: Mismatch | None = None
    cycles_per_sample: float | None = None
    """The mean interval between training samples in the steady state, including stalls."""
    cycles_per_labelled_sample: float | None = None
    """The same between incoming samples, which includes their replay."""
    latency: int | None = None
    """The minimum, over the blocks, of the clocks from the first sample to its prediction."""


@dataclass
class _Mean:
    total: int = 0
    count: int = 0

    def add(self, values: NDArray) -> None:
        self.total += int(values.sum())
        self.count += len(values)

    @property
    def value(self) -> float | None:
        return self.total / self.count if self.count else None


class Scoreboard:
    """Generates the stimulus for `operations`, and accumulates the comparison in `report`.

    It keeps no reference to `learner`, so it can be pickled for a simulator's process.
    """

    def __init__(
        self,
        learner: LearnerPorts,
        state: LearnerState,
        operations: Iterable[Operation],
        traffic: Traffic,
    ) -> None:
        plan, probes = learner.plan, _get_probes(learner)
        first_columns = accumulate(map(len, probes.values()), initial=0)
        self._columns = dict(zip(probes, first_columns, strict=False))
        self._plan, self._state, self._operations, self._traffic = plan, state, operations, traffic
        self._checks = get_checks(plan)
        self._probes = self._checks.probes(plan)
        self._incoming_intervals, self._replayed_intervals = _Mean(), _Mean()
        # The checkpoints that are partly read, and the (word, cycle) of their reads so far.
        self._checkpoints: list[tuple[LearnerState, list[int]]] = []
        self._reads: list[tuple[int, int]] = []
        self.report = Report()

    def generate_stimuli(self) -> Iterator[tuple[NDArray, Callable[[NDArray], None]]]:
        """Yield each block's stimulus, and a callback that checks the resulting output rows."""
        plan, rng = self._plan, np.random.default_rng(self._traffic.seed)
        ports, layers = PortTiming.from_plan(plan), self._checks.get_layer_timing(plan)
        for block in TransactionGenerator(plan, self._state).generate_blocks(self._operations):
            kinds, rows, updates = map(np.concatenate, (block.kinds, block.rows, block.updates))
            replay_counts = np.concatenate(block.replay_counts)
            table = compute_timetable(
                ports, layers, kinds, replay_counts, updates, self._traffic, rng
            )
            stimulus = build_stimulus(plan, table, kinds, rows)
            yield stimulus, partial(self._check_block, block, table, kinds)
            if self.report.mismatches:
                return

    def _check_block(
        self, block: Block, table: Timetable, kinds: NDArray, observed: NDArray
    ) -> None:
        failures = [
            *self._check_signals(block, table, kinds, observed),
            *self._check_states(block, table, kinds, observed),
        ]
        report = self.report
        if failures:
            counts, mismatches = zip(*failures, strict=True)
            report.first_mismatch = min(mismatches, key=lambda mismatch: mismatch.cycle)
            report.mismatches += sum(counts)
        report.samples += int(np.sum(kinds == SAMPLE))
        report.cycles += len(observed)
        self._measure_performance(table, kinds, observed)

    def _measure_performance(self, table: Timetable, kinds: NDArray, observed: NDArray) -> None:
        """Update the latency and the throughput from the observed handshakes."""
        is_last_beat = (table.offered >= 0) & (table.beat == self._plan.beats - 1)
        is_ready = observed[:, self._columns["samples.ready"]] != 0
        accepted_at = np.flatnonzero(is_last_beat & is_ready)
        predicted_at = np.flatnonzero(observed[:, self._columns["predictions.valid"]])
        if len(accepted_at) and len(predicted_at):
            latency = int(predicted_at[0] - accepted_at[0])
            self.report.latency = min(latency, self.report.latency or latency)
        intervals = np.diff(accepted_at)
        if self._plan.parameters.replay:
            # The probes have checked these starts. The first interval of a replay is the longest.
            started_at = np.flatnonzero((table.started >= 0) & (kinds[table.started] != FLUSH))
            causes = table.started[started_at]
            self._replayed_intervals.add(np.diff(started_at)[1:][causes[2:] == causes[:-2]])
        else:
            period = self._plan.parameters.max_delay  # Of the intervals between samples.
            intervals = intervals[: len(intervals) // period * period]
        self._incoming_intervals.add(intervals)
        self.report.cycles_per_labelled_sample = self._incoming_intervals.value
        if (pass_cycles := self._replayed_intervals.value) is None:
            self.report.cycles_per_sample = self._incoming_intervals.value
        else:
            self.report.cycles_per_sample = pass_cycles * self._plan.passes_per_step

    def _generate_expectations(
        self, block: Block, table: Timetable, kinds: NDArray
    ) -> Iterator[Expectation]:
        clocks, trace = np.arange(len(table.reset)), block.concatenate_traces()
        started, valid_at = table.started[table.started >= 0], np.flatnonzero(table.prediction >= 0)
        passes = np.searchsorted(started, table.prediction[valid_at])
        yield expect_values("samples.ready", clocks, table.sample_ready)
        yield expect_values("predictions.valid", clocks, table.prediction >= 0)
        yield expect_values("bus.ack", clocks, table.acknowledged >= 0)
        yield expect_values("prediction.value", valid_at, trace.predictions[passes])
        yield expect_values("prediction.vote", valid_at, trace.votes.max(axis=1)[passes])
        updates, flushes = np.concatenate(block.updates), kinds[started] == FLUSH
        yield from self._probes.generate_expectations(table, trace, updates, flushes)

    def _check_signals(
        self, block: Block, table: Timetable, kinds: NDArray, observed: NDArray
    ) -> Iterator[tuple[int, Mismatch]]:
        """Yield the mismatch count and the first mismatch of each expectation that fails."""
        for expectation in self._generate_expectations(block, table, kinds):
            probe, clocks, values, grid, name_format, row_length = expectation
            count, clock, index, expected, actual = _count_mismatches(
                observed, self._columns[probe], clocks, values, grid
            )
            if count:
                row, column = divmod(index, row_length)
                name = (name_format or probe).format(index=index, row=row, column=column)
                yield count, Mismatch(self.report.cycles + clock, name, expected, actual)

    def _check_states(
        self, block: Block, table: Timetable, kinds: NDArray, observed: NDArray
    ) -> Iterator[tuple[int, Mismatch]]:
        """Collect the bus reads, and check each checkpoint that they complete."""
        read_at = np.flatnonzero((table.acknowledged >= 0) & (kinds[table.acknowledged] == READ))
        read_data = observed[read_at, self._columns["bus.dat_r"]].view(np.uint32)
        self._checkpoints += block.checkpoints
        self._reads += zip(read_data.tolist(), (read_at + self.report.cycles).tolist(), strict=True)
        while self._checkpoints and len(self._reads) >= len(self._checkpoints[0][1]):
            state, addresses = self._checkpoints.pop(0)
            values, cycles = zip(*self._reads[: len(addresses)], strict=True)
            del self._reads[: len(addresses)]
            words = defaultdict(int, zip(addresses, values, strict=True))
            yield from self._check_checkpoint(state, words, cycles[-1])

    def _check_checkpoint(
        self, expected_state: LearnerState, words: Mapping[int, int], cycle: int
    ) -> Iterator[tuple[int, Mismatch]]:
        try:
            actual_state = checkpoint.decode_checkpoint(self._plan, words)
        except ValueError as error:
            yield 1, Mismatch(cycle, "the checkpoint", "a valid state", f"not: {error}")
            return
        for name, value in vars(expected_state).items():
            expected, actual = np.asarray(value), np.asarray(getattr(actual_state, name))
            if len(indices := np.argwhere(expected != actual)):
                index = tuple(indices[0].tolist())
                signal = f"checkpoint {name}{list(index) or ''}"
                mismatch = Mismatch(cycle, signal, int(expected[index]), int(actual[index]))
                yield len(indices), mismatch
