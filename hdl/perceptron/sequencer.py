"""The control unit of a parallel perceptron."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from pdelta.golden.base.integers import ceil_log2
from pdelta.hdl.base.bus_map import Register
from pdelta.hdl.base.registers import get_update_signature
from pdelta.hdl.lib.pipeline import Counter, add_delay, build_credit_counter, build_lookup
from pdelta.hdl.perceptron.plan import Plan
from pdelta.hdl.perceptron.slot import get_slot_signature


class Sequencer(wiring.Component):
    """Issues the slots of each pass, and advances the renormaliser's sweep.

    Parameters:
        plan: The sizes and stages.

    Ports:
        ready, start: A pass may `start` while the sequencer is `ready`.
        learn, flush: The kind of pass, valid with `start`.
        slot: The control signals of the current slot.
        ending: No slot of the current pass is issued after this clock.
        sample_trained: A strobe with the last slot of each training sample.
        oldest_row: The row of the oldest pending update.
        sweep, sweep_update: The SWEEP register and its write port.
        stage: The STAGE register, whose low bits schedule the recovery updates.
        address, write_weight: The bus access, which controls `slot` between passes.

    Latency:
        The first slot is issued one clock after `start`.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan, memory_map = plan, plan.memory_map
        super().__init__(
            {
                "ready": Out(1),
                "start": In(1),
                "learn": In(1),
                "flush": In(1),
                "slot": Out(get_slot_signature(plan)),
                "ending": Out(1),
                "sample_trained": Out(1),
                "oldest_row": Out(memory_map.row_bits),
                "sweep": In(memory_map.sweep_layout),
                "sweep_update": Out(get_update_signature(memory_map.sweep_layout.size)),
                "stage": In(memory_map.registers[Register.STAGE].bits),
                "address": In(memory_map.layout),
                "write_weight": In(1),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        plan, slot = self._plan, self.slot
        busy = Signal(reset_less=True)
        update = Signal(reset_less=True)
        learn = Signal(reset_less=True)
        flush = Signal(reset_less=True)
        with m.If(self.ending):
            m.d.sync += [
                busy.eq(self.start),
                update.eq(self.start & (self.learn | self.flush)),
                learn.eq(self.start & self.learn & ~self.flush),
                flush.eq(self.start & self.flush),
            ]

        tick, is_bus_write, next_slot = self._build_slot_timer(m, busy)
        word = Counter(m, plan.slot_count, next_slot, "word")
        chunk = Counter(m, plan.chunk_count, next_slot, "chunk")
        next_group = next_slot & chunk.last
        group = Counter(m, plan.group_count, next_group, "group")
        core_group = Counter(m, plan.core_group_count, next_group, "core_group")
        committee_group = Counter(
            m, plan.committee_group_count, next_group & core_group.last, "committee_group"
        )
        row = Counter(m, plan.parameters.delay, update & next_slot & word.last, "row")

        def select_address(pass_address: Value, bus_address: Value) -> Value:
            return Mux(busy, pass_address, bus_address[: len(pass_address)])

        m.d.comb += [
            slot.busy.eq(busy),
            slot.update.eq(update),
            slot.learn.eq(learn),
            slot.flush.eq(flush),
            slot.write.eq(update | is_bus_write),
            slot.tick.eq(tick),
            slot.first_chunk.eq(chunk.first),
            slot.last_chunk.eq(chunk.last),
            slot.first_core_group.eq(core_group.first),
            slot.last_core_group.eq(core_group.last),
            slot.first_committee_group.eq(committee_group.first),
            slot.last_committee_group.eq(committee_group.last),
            slot.last_slot.eq(word.last),
            slot.word.eq(select_address(word.value, self.address.index)),
            slot.chunk.eq(select_address(chunk.value, self.address.index)),
            slot.group.eq(select_address(group.value, self.address.index)),
            slot.committee_group.eq(select_address(committee_group.value, self.address.index)),
            slot.row.eq(select_address(row.value, self.address.row)),
            self.oldest_row.eq(row.value),
            self.sample_trained.eq(learn & next_slot & word.last),
        ]
        self._build_handshake(m, word)
        self._build_sweep(m, chunk.value)
        if plan.parameters.recovery:
            low_bits = self.stage[: ceil_log2(plan.parameters.recovery)]
            stage_start = plan.memory_map.convert_stage(0) % (1 << len(low_bits))
            m.d.comb += slot.recover.eq(learn & (low_bits == stage_start))
        return m

    def _build_slot_timer(self, m: Module, busy: Value) -> tuple[Value, Value, Value]:
        """Return three flags: a slot's first clock, a bus write, and a busy slot's last clock."""
        if self._plan.folding.pipelined:
            return Const(1), self.write_weight, busy
        slot_issued, is_bus_write = Signal(reset_less=True), Signal(reset_less=True)
        tick = slot_issued | self.write_weight
        slot_done = add_delay(m, tick, self._plan.last_stage, "tick")
        m.d.sync += [
            slot_issued.eq(self.start | slot_done & busy & ~self.slot.last_slot),
            is_bus_write.eq(self.write_weight | is_bus_write & ~slot_done),
        ]
        return tick, is_bus_write, slot_done & busy

    def _build_handshake(self, m: Module, word: Counter) -> None:
        """Drive `ending` and `ready` from flip-flops, as the stream handshake depends on them."""
        plan, delay = self._plan, self._plan.parameters.delay
        ending: Value = Const(1)
        if plan.pass_clocks > 1:
            ending = Signal(init=1, name="is_ending", reset_less=True)
            if plan.folding.pipelined:
                ends_next_clock = word.value == plan.slot_count - 2
            else:
                late_tick = add_delay(m, self.slot.tick, plan.last_stage - 1, "tick")
                ends_next_clock = word.last & late_tick
            m.d.sync += ending.eq(Mux(ending, ~self.start, ends_next_clock))
        ready = ending
        if delay * plan.pass_clocks < plan.update_clocks:
            retired = add_delay(m, self.slot.busy & word.last, plan.retire_stage - 1, "retired")
            ready &= build_credit_counter(
                m, delay, self.start, retired, "update_credits", reset_less=True
            )
        m.d.comb += [self.ending.eq(ending), self.ready.eq(ready)]

    def _build_sweep(self, m: Module, slot_chunk: Value) -> None:
        """Select the weights that the renormaliser scales, and advance the SWEEP register."""
        parameters, lane_count = self._plan.parameters, self._plan.folding.lanes
        slot, lane, chunk = self.slot, self.sweep.lane, self.sweep.chunk

        def add_offset(weight_count: int) -> tuple[Value, Value]:
            """Return the lane and chunk that are `weight_count` weights past the sweep's."""
            if not weight_count:
                return lane, chunk
            sums = (divmod(start + weight_count, lane_count) for start in range(lane_count))
            carries, lanes = zip(*sums, strict=True)
            carry = build_lookup(carries, lane, range(carries[-1] + 1))
            return build_lookup(lanes, lane, len(lane)), chunk + carry

        def is_at_position(position: int) -> Value:
            expected_chunk, expected_lane = divmod(position * parameters.sweep_weights, lane_count)
            return (chunk == expected_chunk) & (lane == expected_lane)

        wraps = is_at_position(parameters.sweep_period - 1)
        is_last_sample = is_at_position(parameters.sweep_samples - 1)
        m.d.comb += [
            self.sweep_update.enable.eq(self.sample_trained),
            self.sweep_update.data.eq(Mux(wraps, 0, Cat(add_offset(parameters.sweep_weights)))),
            slot.ends_sweep.eq(slot.learn & slot.last_chunk & is_last_sample),
        ]
        for index in range(parameters.sweep_weights):
            hit_lane, hit_chunk = add_offset(index)
            hit = slot.learn & (hit_chunk == slot_chunk)
            if index == 0:  # Between passes, the bus reads a weight through the first selector.
                hit, hit_lane = hit | ~slot.busy, Mux(slot.busy, hit_lane, self.address.part)
            m.d.comb += [
                getattr(slot, f"hit{index}").eq(hit),
                getattr(slot, f"lane{index}").eq(hit_lane),
            ]
