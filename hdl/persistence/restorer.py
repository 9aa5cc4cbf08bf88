"""Flush and factory reset without a processor: a small bus initiator with a ROM.

Counters iterate over the memory map, so the ROM holds only data and no addresses.
"""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from amaranth import Cat, Const, Module, Mux, Signal, Value, unsigned
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from pdelta.golden.base.integers import ceil_div
from pdelta.golden.base.state import LearnerState
from pdelta.hdl.base.bus_map import ADDRESS_FIELDS, BUS_BITS, BusMap, Register
from pdelta.hdl.base.interfaces import get_bus_signature
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.lib.packing import unpack_fields
from pdelta.hdl.lib.pipeline import Counter, add_register, build_lookup
from pdelta.hdl.lib.rom import build_rom
from pdelta.hdl.persistence.checkpoint import encode_checkpoint

_PADDING_ENTRIES = 2
"""All zeros and all ones, so that synthesis finds no constant bit and keeps the ROM's shape."""


class _Segment(NamedTuple):
    """Consecutive words of the ROM: the registers, a region, or an area of the replay buffer."""

    extents: tuple[int, ...]
    """The range of each of the `ADDRESS_FIELDS`."""
    slice_count: int
    """ROM entries per bus word. An entry is as wide as a weight."""
    addresses: list[int]


def _list_segments(bus_map: BusMap) -> list[_Segment]:
    """Return the registers, then each region at its own index, then the replay buffer's areas."""
    entry_bits, replay_map = bus_map.plan.parameters.weight_bits, bus_map.replay_map
    word_slices = ceil_div(BUS_BITS, entry_bits)
    registers = list(
        range(Register.MARGIN, 1 + (Register.REPLAY if replay_map else Register.SWEEP))
    )
    segments = [_Segment((1, 1, 1, len(registers)), word_slices, registers)]
    for region, extents in bus_map.extents.items():
        index, row, core, part = np.indices(extents[::-1]).reshape(len(extents), -1)
        word = index << bus_map.row_bits | row if bus_map.is_pending_region(region) else index
        addresses = bus_map.get_address(region, core, word, part).tolist()
        slice_count = 1 if bus_map.is_weight_region(region) else word_slices
        segments.append(_Segment(extents, slice_count, addresses))
    if replay_map:
        for area, spec in replay_map.memories.items():
            extents = len(spec.slice_widths), 1, 1, spec.depth
            addresses = replay_map.list_addresses(area, np.arange(spec.depth))
            segments.append(
                _Segment(extents, ceil_div(spec.slice_widths[0], entry_bits), addresses)
            )
    return segments


def get_rom_depth(bus_map: BusMap) -> int:
    segments = _list_segments(bus_map)
    return _PADDING_ENTRIES + sum(
        len(segment.addresses) * segment.slice_count for segment in segments
    )


def _generate_rom_entries(bus_map: BusMap, state: LearnerState) -> Iterator[int]:
    """Yield the checkpoint's words in address order, each most significant slice first."""
    words = encode_checkpoint(bus_map.plan, state, 0)
    entry_shape = unsigned(bus_map.plan.parameters.weight_bits)
    for _, slice_count, addresses in _list_segments(bus_map):
        for address in addresses:
            slices = list(unpack_fields([entry_shape] * slice_count, words.get(address, 0)))
            yield from reversed(slices)


class _State(IntEnum):
    """Not an `m.FSM`, whose state a reset would clear. The top bit is the bus request."""

    IDLE = 0
    FETCH = 1
    SHIFT = 2
    FLUSH = 4
    READ_OLDEST = 5
    WRITE = 6


class Restorer(wiring.Component):
    """Flushes a learner, or restores its state from a ROM. A reset interrupts neither.

    Parameters:
        plan: The learner's plan.
        state: The ROM's contents. With None there is no ROM, and `restore` must stay low.

    Ports:
        flush: In. A rising edge applies the pending updates.
        restore: In. A rising edge writes all of `state`.
        granted: In. Allows a requested operation to start.
        busy: Out. An operation is pending or in progress.
        bus: Out. The learner's bus.

    Latency: `busy` rises 1 clock after the edge. A restore takes one bus write per word.
    """

    def __init__(self, plan: LearnerPlan, state: LearnerState | None) -> None:
        self._plan, self._rom_state, self._map = plan, state, plan.memory_map
        flags = {"flush": In(1), "restore": In(1), "granted": In(1), "busy": Out(1)}
        super().__init__(flags | {"bus": Out(get_bus_signature(plan))})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        state, bus = Signal(_State, reset_less=True), self.bus
        flush_pending = Signal(reset_less=True)
        restore_pending = Signal(reset_less=True)
        flush_edge = self.flush & ~add_register(m, self.flush, "previous_flush")
        restore_edge = self.restore & ~add_register(m, self.restore, "previous_restore")

        with m.If((state == _State.IDLE) & self.granted):
            with m.If(restore_pending):
                m.d.sync += [state.eq(_State.READ_OLDEST), restore_pending.eq(0)]
            with m.Elif(flush_pending):
                m.d.sync += [state.eq(_State.FLUSH), flush_pending.eq(0)]
        with m.If((state == _State.FLUSH) & bus.ack):
            m.d.sync += state.eq(_State.IDLE)
        with m.If(restore_edge):  # A pending flush must not be applied to the restored state.
            m.d.sync += [restore_pending.eq(1), flush_pending.eq(0)]
        with m.If(flush_edge):
            m.d.sync += flush_pending.eq(1)

        busy = flush_edge | restore_edge | flush_pending | restore_pending | (state != _State.IDLE)
        bus_request = state[-1]
        m.d.comb += [
            self.busy.eq(add_register(m, busy, "busy")),
            bus.cyc.eq(bus_request),
            bus.stb.eq(bus_request),
            bus.we.eq(state != _State.READ_OLDEST),
            bus.adr.eq(Mux(state == _State.FLUSH, Register.FLUSH, Register.OLDEST)),
        ]
        if self._rom_state:
            entries = list(_generate_rom_entries(self._map, self._rom_state))
            self._add_restore_states(m, platform, state, entries)
        return m

    def _add_restore_states(
        self, m: Module, platform: Platform | None, state: Signal, entries: list[int]
    ) -> None:
        segments = _list_segments(self._map)
        bus, segment = self.bus, Signal(range(len(segments)), reset_less=True)
        width = self._plan.parameters.weight_bits
        slice_counts = [segment.slice_count for segment in segments]
        word = Signal(BUS_BITS, reset_less=True)
        slice_index = Signal(range(max(slice_counts)), reset_less=True)
        entry = Counter(m, len(entries), state == _State.SHIFT, "entry")
        padded_entries = [*entries, 0, (1 << width) - 1]
        rom_data = build_rom(m, platform, padded_entries, width, entry.value, 1, "rom")
        m.d.comb += bus.dat_w.eq(word)

        address, is_last_address = self._add_address_counter(
            m,
            segments,
            segment,
            increment=(state == _State.WRITE) & bus.ack,
            load_row=(state == _State.READ_OLDEST) & bus.ack,
        )
        with m.Switch(state):
            with m.Case(_State.READ_OLDEST), m.If(bus.ack):
                m.d.sync += state.eq(_State.FETCH)
            with m.Case(_State.FETCH):
                m.d.sync += state.eq(_State.SHIFT)
            with m.Case(_State.SHIFT):
                last_indices = [count - 1 for count in slice_counts]
                is_last_slice = slice_index == build_lookup(last_indices, segment, len(slice_index))
                m.d.sync += [
                    word.eq(Cat(rom_data, word)),
                    slice_index.eq(Mux(is_last_slice, 0, slice_index + 1)),
                    state.eq(Mux(is_last_slice, _State.WRITE, _State.FETCH)),
                ]
            with m.Case(_State.WRITE):
                m.d.comb += bus.adr.eq(address)
                with m.If(bus.ack):
                    m.d.sync += state.eq(Mux(is_last_address, _State.IDLE, _State.FETCH))

    def _add_address_counter(
        self,
        m: Module,
        segments: list[_Segment],
        segment: Signal,
        *,
        increment: Value,
        load_row: Value,
    ) -> tuple[Value, Value]:
        """Return the write address, and whether it is the last one."""
        layout, delay = self._map.layout, self._plan.parameters.max_delay
        fields: dict[str, Value] = {}
        carry: Value = Const(1)
        # The pending updates are a ring buffer: the ROM's row 0 goes to the learner's oldest row.
        ring_row = Signal(self._map.row_bits, reset_less=True)
        regions = range(len(segments))
        pending = [
            index in self._map.memories and self._map.is_pending_region(index) for index in regions
        ]
        is_ring = build_lookup(pending, segment, 1)
        field_extents = zip(*(segment.extents for segment in segments), strict=True)
        for name, extents in zip(ADDRESS_FIELDS, field_extents, strict=True):
            fields[name] = count = Signal(range(max(extents)), name=name, reset_less=True)
            last_count = build_lookup([extent - 1 for extent in extents], segment, len(count))
            is_last = add_register(m, count == last_count, f"{name}_last")
            with m.If(increment & carry):
                m.d.sync += count.eq(Mux(is_last, 0, count + 1))
                if name == "row":
                    with m.If(is_ring):
                        m.d.sync += ring_row.eq(Mux(ring_row == delay - 1, 0, ring_row + 1))
            carry &= is_last
        with m.If(load_row):
            m.d.sync += ring_row.eq(self.bus.dat_r)
        with m.If(increment & carry):
            m.d.sync += segment.eq(Mux(segment == regions[-1], 0, segment + 1))

        fields |= {"row": Mux(is_ring, ring_row, 0), "region": segment}
        memory_address = Cat(
            Cat(fields[name], Const(0, field.width))[: field.width] for name, field in layout
        )
        address = Mux(segment == 0, fields["index"] + Register.MARGIN, memory_address)
        if replay_map := self._map.replay_map:
            replay_address = Signal(replay_map.address_layout)
            m.d.comb += [
                replay_address.part.eq(fields["part"]),
                replay_address.word.eq(fields["index"]),
                replay_address.area.eq(segment - self._map.replay_region),
            ]
            replay_word = self._map.get_replay_address() | replay_address.as_value()
            address = Mux(segment >= self._map.replay_region, replay_word, address)
        return add_register(m, address, "address"), carry & (segment == regions[-1])
