"""The replay buffer, between a learner's front end and its datapath (docs/replay.md)."""

from amaranth import Cat, Const, Module, Mux, ResetSignal, Signal, Value
from amaranth.build import Platform
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from pdelta.golden.base.integers import ceil_log2
from pdelta.golden.base.state import REPLAY_COUNTERS, LearnerState
from pdelta.golden.epochs import KEY_STEP
from pdelta.golden.replay.parameters import (
    BALANCED_RUN,
    LEARNED_RUN,
    MAX_REPEATS,
    MAX_REPLAY,
    MEMORISED_RUN,
    PRESENCE_PERIOD,
    RUN_PERIOD,
)
from pdelta.hdl.base.bus_map import BUS_BITS
from pdelta.hdl.base.interfaces import get_feature_layout, get_target_shape
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.base.replay_map import ReplayArea, ReplayMap
from pdelta.hdl.lib.pipeline import Counter, add_capture_register, add_register, build_mux
from pdelta.hdl.replay.draws import DrawPipeline, get_class_row
from pdelta.hdl.replay.row_memory import RowMemory, build_skid_buffer


def create_replay_buffer(plan: LearnerPlan, state: LearnerState) -> ReplayBuffer | None:
    """Return the buffer of `plan`, or None if it has no replay."""
    replay_map = plan.memory_map.replay_map
    return ReplayBuffer(plan, replay_map, state) if replay_map else None


class ReplayBuffer(wiring.Component):
    """Forwards each sample and, after a labelled one, sends the training samples of its replay.

    A labelled sample is forwarded for its prediction only, and kept in a scratch row. The buffer
    then compares that row with the newest one, copies it to the ring and to the class memory, and
    sends it and `count` drawn rows. An empty row is sent as zeros, with `learn` low. A reset drops
    a partly received sample, but does not interrupt a replay.

    Parameters:
        plan: The learner's plan.
        replay_map: The memories and their addresses.
        state: The power-up contents. With `replay_spram` in the folding, its rows must be empty.

    Ports:
        incoming, samples: The streams from the front end, and to the datapath.
        count: The REPLAY register. With 0, samples pass unchanged.
        busy: From the clock after a labelled sample until the last beat of its replay. The
            samples sent meanwhile are replayed ones, whose predictions the learner discards.
        hold: A bus access is waiting or in progress, and no beat is accepted.
        address, write, write_data, read_data: The bus access to the replay region.

    Latency:
        None for an incoming sample. `plan.replay_clocks` from it to the first replayed beat.
    """

    def __init__(self, plan: LearnerPlan, replay_map: ReplayMap, state: LearnerState) -> None:
        self._plan, self._map, self._layout = plan, replay_map, replay_map.layout
        image, specs = replay_map.to_memory_image(state), replay_map.memories
        is_spram, latency = plan.folding.replay_spram, plan.block_ram_latency
        if is_spram and state.replay_valid.any():
            raise ValueError("replay_spram has no initial contents, so the state may hold no rows")
        self._inputs = RowMemory(
            specs[ReplayArea.INPUTS], latency, image[ReplayArea.INPUTS], is_spram=is_spram
        )
        self._targets = RowMemory(specs[ReplayArea.TARGETS], latency, image[ReplayArea.TARGETS])
        self._draws = DrawPipeline(self._layout)
        names = [*REPLAY_COUNTERS, *(f"presence{i}" for i in range(self._layout.group_count))]
        shapes, values = specs[ReplayArea.COUNTERS].fields, image[ReplayArea.COUNTERS][0].tolist()
        self._counters = [
            Signal(shape, name=name, init=value, reset_less=True)
            for name, shape, value in zip(names, shapes, values, strict=True)
        ]
        self._key, self._position, self._next_group, *others = self._counters
        self._last_group, self._run, self._repeats, *self._presence = others
        samples = stream.Signature(get_feature_layout(plan))
        super().__init__(
            {
                "incoming": In(samples),
                "samples": Out(samples),
                "count": In(range(MAX_REPLAY + 1)),
                "busy": Out(1),
                "hold": In(1),
                "address": In(replay_map.address_layout),
                "write": In(1),
                "write_data": In(BUS_BITS),
                "read_data": Out(BUS_BITS),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.inputs, m.submodules.targets = self._inputs, self._targets
        m.submodules.draws = self._draws
        plan, incoming = self._plan, self.incoming
        self._busy = busy = Signal(name="busy", reset_less=True)
        self._enable = Signal(name="enable", init=1, reset_less=True)
        self._row = Signal(range(self._map.row_count), init=self._layout.row_count, reset_less=True)
        self._word = Signal(self._inputs.write_data.shape(), name="word", reset_less=True)
        self._target = Signal(get_target_shape(plan.parameters), name="target", reset_less=True)
        self._is_own_decision = Signal(name="is_own_decision", reset_less=True)
        self._write_row = Signal(name="write_row", reset_less=True)

        # One beat counter serves the three activities in turn: receiving, storing and replaying.
        received, step_beat = incoming.valid & incoming.ready, Signal()
        clear = ResetSignal(allow_reset_less=True) & ~busy
        self._beat = beat = Counter(m, plan.feature_beat_count, step_beat, "beat", clear=clear)
        beat_offset = Signal.like(self._inputs.address, reset_less=True)
        with m.If(clear | step_beat):
            next_offset = beat_offset + self._map.row_count
            m.d.sync += beat_offset.eq(Mux(clear | beat.last, 0, next_offset))

        is_enabled = self.count != 0
        start = received & beat.last & incoming.payload.learn & is_enabled
        is_own_decision: Value = Const(0)
        if plan.parameters.decision_directed:
            is_own_decision = incoming.payload.target == plan.parameters.own_decision
        with m.If(~busy):
            m.d.sync += [
                self._word.eq(incoming.payload.inputs),
                self._target.eq(incoming.payload.target),
                self._is_own_decision.eq(is_own_decision),
            ]
        stored_beat, write_copy, is_decided, is_skipped = self._store_sample(m, start)
        is_reading, is_done = self._replay_rows(m, is_decided & ~is_skipped)
        finished = is_decided & is_skipped | is_done
        m.d.comb += [
            step_beat.eq(received | stored_beat | is_reading & self._enable),
            self.busy.eq(busy),
            incoming.ready.eq(self.samples.ready & ~busy & ~self.hold),
        ]
        m.d.sync += [busy.eq(start | busy & ~finished), self._write_row.eq(received | write_copy)]
        with m.If(is_decided):
            m.d.sync += self._row.eq(self._layout.row_count)
        with m.If(~busy):
            m.d.comb += [
                self.samples.valid.eq(incoming.valid & ~self.hold),
                self.samples.payload.eq(incoming.payload),
                self.samples.payload.learn.eq(
                    incoming.payload.learn & (~is_enabled | is_own_decision)
                ),
            ]
        self._connect_memories(m, beat_offset)
        return m

    def _store_sample(self, m: Module, start: Value) -> tuple[Value, Value, Value, Value]:
        """Copy the scratch row beat by beat, and decide whether the sample is learned.

        Return the strobes that end a beat, that request a write, and that mark the decision; and
        whether the sample is skipped.
        """
        layout, beat, latency = self._layout, self._beat, self._plan.block_ram_latency
        phase = Signal(self._plan.replay_store_clocks, reset_less=True)
        m.d.sync += phase.eq(Cat(start | phase[-1] & ~beat.last, phase))
        has_newest, has_scratch = phase[2 + latency], phase[3 + latency]
        head = self._position[: ceil_log2(layout.depth)]
        offset_target = self._target + layout.group_offset
        group = add_register(m, offset_target >> layout.group_shift, "group", len(self._last_group))
        is_labelled = ~self._is_own_decision

        with m.If(phase[0]):
            m.d.sync += self._row.eq((head - 1)[: len(head)])
        with m.If(phase[1]):
            m.d.sync += self._row.eq(layout.row_count)
        with m.If(phase[1] & beat.first & is_labelled):
            longer_run = (self._run + 1) | self._run & RUN_PERIOD
            m.d.sync += [
                self._run.eq(Mux(group == self._last_group, longer_run, 0)),
                self._last_group.eq(group),
            ]
        with m.If(has_newest):
            m.d.sync += self._row.eq(head)
        with m.If(has_newest | has_scratch):
            m.d.sync += self._word.eq(self._inputs.read_data)
        write: Value = has_scratch
        if layout.group_rows:
            with m.If(has_scratch):
                m.d.sync += self._row.eq(get_class_row(layout, group, self._key))
            is_memorised = is_labelled & (self._run < MEMORISED_RUN) & (self._repeats == 0)
            write |= phase[-1] & add_register(m, is_memorised, "is_memorised")

        is_compared = add_register(m, phase[-1] & beat.last, "is_compared")
        is_repeat = self._compare_rows(m, has_newest, phase[-1])
        with m.If(is_compared & is_labelled):
            more_repeats = self._repeats + (self._repeats != MAX_REPEATS)
            m.d.sync += self._repeats.eq(Mux(is_repeat, more_repeats, 0))
        is_thinned = (self._run >= LEARNED_RUN) & (self._run != RUN_PERIOD)
        is_ignored = add_register(m, is_thinned, "is_thinned") | (self._repeats == MAX_REPEATS)
        is_decided = add_register(m, is_compared, "is_decided")
        with m.If(is_decided & is_labelled & ~is_ignored):
            m.d.sync += self._position.eq(self._position + 1)
            starts_period = self._position[: ceil_log2(PRESENCE_PERIOD)] == 0
            for index, bits in enumerate(self._presence):
                m.d.sync += bits.eq(Mux(starts_period, bits << 1, bits) | (group == index))
        return phase[-1], write, is_decided, Mux(is_labelled, is_ignored, not layout.group_rows)

    def _compare_rows(self, m: Module, has_newest: Value, ends_beat: Value) -> Value:
        """Return whether the newest row is valid, and equal to the scratch row so far."""
        plan, bits = self._plan, self._plan.parameters.input_bits
        difference = self._word ^ self._inputs.read_data
        lanes = [difference.word_select(lane, bits) for lane in range(plan.features_per_beat)]
        lane_differs = add_register(m, Cat(lane.any() for lane in lanes), "lane_differs")
        last_lane_count = (plan.parameters.features - 1) % plan.features_per_beat + 1
        differs = lane_differs[:last_lane_count].any() | lane_differs.any() & ~self._beat.last
        is_repeat = Signal(reset_less=True)
        with m.If(has_newest & self._beat.first):
            m.d.sync += is_repeat.eq(self._targets.read_data[-1])
        with m.If(ends_beat & differs):
            m.d.sync += is_repeat.eq(0)
        return is_repeat

    def _replay_rows(self, m: Module, start: Value) -> tuple[Value, Value]:
        """Send the drawn rows. Return whether rows are being read, and the last beat's strobe."""
        draws, enable, samples = self._draws, self._enable, self.samples
        is_reading, is_first = Signal(reset_less=True), Signal(reset_less=True)
        advance = is_reading & enable & self._beat.last
        draws_left, beats_done = (
            Signal(range(-1, MAX_REPLAY + 1), init=-1, reset_less=True),
            Signal(),
        )
        passes_left = Signal(range(-1, MAX_REPLAY), reset_less=True)
        with m.If(start):
            count = Mux(self._is_own_decision, 0, self.count)
            m.d.sync += [draws_left.eq(count), passes_left.eq(count - 1), is_first.eq(1)]
        with m.Elif(advance & draws.draw):
            m.d.sync += [draws_left.eq(draws_left - 1), is_first.eq(0)]
        with m.If(advance & draws.draw & ~draws.is_newest):
            m.d.sync += self._key.eq(self._key + KEY_STEP)
        with m.If(draws.step_group):
            is_last_group = self._next_group == self._layout.group_count - 1
            m.d.sync += self._next_group.eq(Mux(is_last_group, 0, self._next_group + 1))
        is_balanced = self._is_own_decision | (self._run >= BALANCED_RUN)
        m.d.comb += [
            draws.advance.eq(advance),
            draws.draw.eq(~draws_left[-1]),
            draws.is_newest.eq(is_first & ~self._is_own_decision),
            draws.is_balanced.eq(add_register(m, is_balanced, "is_balanced")),
            draws.key.eq(self._key),
            draws.position.eq(self._position),
            draws.next_group.eq(self._next_group),
            draws.presence.eq(Cat(bits.any() for bits in self._presence)),
        ]
        with m.If(advance):
            m.d.sync += self._row.eq(Mux(draws.valid, draws.row, self._layout.row_count))

        valid = add_capture_register(m, advance, draws.valid, "row_valid")
        m.d.sync += is_reading.eq(start | is_reading & ~(advance & valid & ~draws.valid))
        for _ in range(1 + self._plan.block_ram_latency):
            valid = add_capture_register(m, enable, valid, "word_valid")
        row = Cat(self._inputs.read_data, self._targets.read_data)
        row = Mux(row[-1], row, 0)  # The valid bit becomes `learn`.
        valid, payload = build_skid_buffer(m, enable, valid, row, samples.ready, reset_less=True)
        m.d.comb += [samples.valid.eq(valid), samples.payload.eq(payload)]
        sent_beat = Counter(m, self._plan.feature_beat_count, valid & samples.ready, "sent_beat")
        m.d.comb += beats_done.eq(valid & samples.ready & sent_beat.last)
        with m.If(beats_done):
            m.d.sync += passes_left.eq(passes_left - 1)
        return is_reading, beats_done & passes_left[-1]

    def _connect_memories(self, m: Module, beat_offset: Value) -> None:
        """Drive the memories' single ports, for the buffer itself or for the bus."""
        inputs, targets, address = self._inputs, self._targets, self.address
        is_granted = self.hold & ~self._busy
        for memory, own_address in ((inputs, beat_offset + self._row), (targets, self._row)):
            next_address = Mux(is_granted, address.word, own_address)[: len(memory.address)]
            m.d.comb += [
                memory.address.eq(add_capture_register(m, self._enable, next_address, "address")),
                memory.enable.eq(self._enable),
            ]
        with m.If(is_granted):
            m.d.sync += self._word.eq(self.write_data.replicate(len(inputs.write_enable)))

        def select_slice(area: ReplayArea, index: int) -> Value:
            return self.write & (address.area == area) & (address.part == index)

        for index, enable in enumerate(inputs.write_enable):
            is_written = add_register(m, select_slice(ReplayArea.INPUTS, index), "write_inputs")
            m.d.comb += enable.eq(self._write_row | is_written)
        writes_target = add_register(m, select_slice(ReplayArea.TARGETS, 0), "write_target")
        m.d.comb += [
            inputs.write_data.eq(self._word),
            targets.write_enable.eq(self._write_row | writes_target),
            targets.write_data.eq(Mux(writes_target, self.write_data, Cat(self._target, Const(1)))),
        ]
        words = [Cat(self._counters), targets.read_data, inputs.read_data]
        slices = [
            [word[low:][:BUS_BITS] for low in range(0, len(word), BUS_BITS)] for word in words
        ]
        for index, counters in enumerate(slices[ReplayArea.COUNTERS]):
            with m.If(add_register(m, select_slice(ReplayArea.COUNTERS, index), "write_counters")):
                m.d.sync += counters.eq(self.write_data)
        selected = build_mux([build_mux(parts, address.part) for parts in slices], address.area)
        m.d.comb += self.read_data.eq(add_register(m, selected, "read_data"))
