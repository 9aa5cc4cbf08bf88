"""The timing model: the expected clock of each handshake and each pass.

It needs only the kinds of the transactions and the length of each replay, not their data. It also
models the testbench's side of the ports, which fixes the stimulus before the circuit runs.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdelta.golden.base.jit import njit
from pdelta.sim.scoreboard.operations import Traffic
from pdelta.sim.scoreboard.schedule import (
    NEVER,
    LayerTiming,
    PassHistory,
    PortTiming,
    schedule_pass,
)

SAMPLE, TRAINING_ONLY, READ, WRITE, WRITE_WEIGHT, FLUSH = range(6)
"""Transaction kinds. TRAINING_ONLY is a forecaster's first sample, whose prediction is dropped."""
NO_REPLAY = -1
"""The replay count of a transaction that does not make the replay buffer busy."""


class Timetable(NamedTuple):
    """One entry per clock. A transaction is given by its index, or −1 for none."""

    reset: NDArray
    offered: NDArray
    """The transaction on the sample stream."""
    beat: NDArray
    sample_ready: NDArray
    started: NDArray
    """The transaction for which a pass starts; its first slot is issued on the next clock."""
    prediction: NDArray
    """The transaction whose prediction is valid."""
    prediction_ready: NDArray
    requested: NDArray
    """The transaction on the bus."""
    acknowledged: NDArray
    weight_written: NDArray
    """Whether the bus issues a slot that writes a weight."""
    layer_starts: NDArray
    """Not per clock: the start clock of each [layer, pass] of a network."""


_PER_CLOCK_FIELDS = len(Timetable._fields) - 1
_LATER = -NEVER


def compute_timetable(
    ports: PortTiming,
    layers: LayerTiming,
    kinds: NDArray,
    replay_counts: NDArray,
    updates: NDArray,
    traffic: Traffic,
    rng: np.random.Generator,
) -> Timetable:
    """Model the transactions `kinds`, from an idle learner until it is idle again.

    `replay_counts` has the passes that the replay buffer adds after each transaction, and
    `updates` flags each pass that updates the weights.
    """
    starts = np.empty((1 + len(layers.credits), len(updates)), np.int64)
    history = PassHistory(starts[0], starts[1:], np.flatnonzero(updates))
    probabilities = float(traffic.idle), float(traffic.stall), float(traffic.reset)
    seed = int(rng.integers(2**31))
    rows = _simulate_clocks(
        ports, layers, history, kinds, replay_counts, updates, *probabilities, seed
    )
    return Timetable._make([*np.ascontiguousarray(rows.T), history.layer_starts])


@njit(cache=True)
def _simulate_clocks(
    ports: PortTiming,
    layers: LayerTiming,
    history: PassHistory,
    kinds: NDArray,
    replay_counts: NDArray,
    updates: NDArray,
    idle_probability: float,
    stall_probability: float,
    reset_probability: float,
    seed: int,
) -> NDArray:
    """Return one row per clock, with the per-clock fields of `Timetable`."""
    np.random.seed(seed)  # Seeds numba's own generator, not numpy's global one.
    rows = np.empty((1024, _PER_CLOCK_FIELDS), np.int32)
    pass_count = update_count = next_start_at = 0
    busy_until = NEVER
    # The outstanding predictions are queue[head:tail].
    queue, valid_at = np.empty(len(kinds), np.int64), np.empty(len(kinds), np.int64)
    head = tail = 0
    previous_outstanding = 0  # The queue's length on the previous clock.
    next_index, offered, beat = 0, -1, 0
    requested = -1  # The access that the testbench drives on the bus.
    active = -1  # The access that the learner has latched, which blocks samples.
    executes_at = ends_at = flush_passes = 0
    ack_pending = False
    is_waiting = False  # The active access waits for the end of a replay.
    draining = False  # After a reset, a network accepts no sample until it is empty.
    forecast_pending = False  # A step's training pass has started, and its forecast has not.
    replayed = -1  # The transaction whose replay is in progress.
    replay_passes = replay_beat = replay_at = 0
    replay_busy_until = NEVER
    clock = 0

    while True:
        has_next = next_index < len(kinds)
        is_replaying = replay_passes > 0 or clock <= replay_busy_until
        is_settled = not is_replaying and clock > busy_until + ports.settle_clocks
        if not has_next and requested < 0 and active < 0 and head == tail and is_settled:
            return rows[:clock]
        if clock == len(rows):
            rows = np.concatenate((rows, rows))
        reset = reset_probability > 0 and np.random.random() < reset_probability
        source_ready = idle_probability == 0 or np.random.random() >= idle_probability
        sink_ready = stall_probability == 0 or np.random.random() >= stall_probability
        prediction = queue[head] if head < tail and clock >= valid_at[head] else -1

        # The sample stream.
        if offered < 0 and source_ready and has_next and kinds[next_index] <= TRAINING_ONLY:
            offered = next_index
        has_credit = previous_outstanding < ports.outstanding
        is_free = clock >= next_start_at and not draining
        may_start = is_free and has_credit and active < 0
        is_blocked = reset or (ports.has_replay and (is_replaying or active >= 0))
        previous_outstanding = 0 if reset else tail - head
        draining = len(layers.credits) > 0 and (reset or (draining and clock <= busy_until))
        is_last_beat = beat == ports.feature_beats - 1
        datapath_ready = port_ready = not is_blocked and (not is_last_beat or may_start)
        port_sample, port_beat, started = offered, beat, -1
        if ports.is_sequential:  # A step is one transfer, accepted with its samples' last beat.
            is_last_sample = forecast_pending or ports.samples_per_step == 1
            port_ready, port_beat = datapath_ready and is_last_beat and is_last_sample, 0
        if offered >= 0 and datapath_ready:
            beat = 0 if is_last_beat else beat + 1
            if is_last_beat:
                started, forecast_pending = offered, kinds[offered] == TRAINING_ONLY
                next_index += 1
            offered = -1 if port_ready else next_index

        # The replay buffer.
        if started >= 0 and replay_counts[started] != NO_REPLAY:
            replayed, replay_passes = started, replay_counts[started]
            replay_at = clock + ports.replay_clocks
            replay_busy_until = clock + ports.replay_decision_clocks
        elif replay_passes and clock >= replay_at and not reset:
            if replay_beat < ports.feature_beats - 1:
                replay_beat += 1
            elif is_free:
                started, replay_beat, replay_busy_until = replayed, 0, clock
                replay_passes -= 1

        # The start of a pass.
        if flush_passes and clock > executes_at + 1 and clock >= next_start_at:
            started = active
            flush_passes -= 1
        if started >= 0:
            prediction_at, busy_until, next_start_at = schedule_pass(
                ports, layers, history, pass_count, update_count, clock
            )
            update_count += updates[pass_count]
            pass_count += 1
            if started == active:
                ends_at = busy_until + ports.settle_clocks + 2
            elif not is_replaying:
                queue[tail], valid_at[tail] = started, prediction_at
                tail += 1

        # The bus.
        has_next = next_index < len(kinds)
        if requested < 0 and source_ready and has_next and kinds[next_index] > TRAINING_ONLY:
            requested = next_index
        on_bus = requested
        written = active >= 0 and kinds[active] == WRITE_WEIGHT and clock == executes_at + 1
        access_ends = active >= 0 and not flush_passes and clock == ends_at
        acknowledged = active if access_ends and ack_pending else -1
        if active < 0 and requested >= 0 and not reset:
            active, ack_pending = requested, True
            next_index += 1
            is_waiting, executes_at, ends_at = True, _LATER, _LATER
        if is_waiting and not replay_passes:
            is_waiting = False
            executes_at = max(clock, busy_until, replay_busy_until) + ports.settle_clocks + 2
            ends_at = executes_at + (1 if kinds[active] == READ else ports.settle_clocks + 3)
            flush_passes = ports.delay if kinds[active] == FLUSH else 0
        if acknowledged >= 0:
            requested = -1
        if access_ends:
            active = -1

        # The prediction stream, and the reset.
        is_dropped = prediction >= 0 and kinds[prediction] == TRAINING_ONLY
        head += prediction >= 0 and (sink_ready or is_dropped)
        prediction = -1 if is_dropped else prediction
        if reset:
            head, offered, beat = tail, -1, 0
            if active >= 0 and ack_pending and kinds[active] == READ:
                next_index = active  # The read data is lost, so the testbench retries.
            requested, ack_pending = -1, False

        row = rows[clock]
        row[0], row[1], row[2], row[3], row[4] = reset, port_sample, port_beat, port_ready, started
        row[5], row[6], row[7], row[8] = prediction, sink_ready, on_bus, acknowledged
        row[9] = written
        clock += 1
