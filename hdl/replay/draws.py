"""The pipeline that chooses the rows of a replay."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from pdelta.golden.base.integers import ceil_log2
from pdelta.golden.epochs import KEY_BITS
from pdelta.golden.replay.parameters import (
    KEY_GROUP_BIT,
    KEY_ROW_OFFSET,
    KEY_WIDTH_OFFSET,
    ReplayLayout,
)
from pdelta.hdl.lib.pipeline import add_capture_register, build_lookup, build_mux

DRAW_STAGES = 3
"""Advances from a `draw` to the `row` output."""


def get_class_row(layout: ReplayLayout, group: Value, key: Value) -> Value:
    """Return the row of the class memory of `group` that `key` selects."""
    return layout.depth + Cat(key[KEY_ROW_OFFSET:][: ceil_log2(layout.group_rows)], group)


class DrawPipeline(wiring.Component):
    """Turns the generator's keys into row indices. Its owner holds the key and the counters.

    Parameters:
        layout: The sizes of the buffer.

    Ports:
        advance: The clock enable of all stages.
        draw: Requests a row. `key` must hold that draw's key from the next advance on.
        is_newest: The requested row is the newest sample, and uses no key.
        is_balanced: Every draw goes to the class memory.
        key, position, next_group, presence: The state. `presence` has one bit per group.
        step_group: The strobe to increment `next_group`.
        row, valid: The result.

    Latency:
        `DRAW_STAGES` advances.
    """

    def __init__(self, layout: ReplayLayout) -> None:
        self._layout = layout
        super().__init__(
            {
                "advance": In(1),
                "draw": In(1),
                "is_newest": In(1),
                "is_balanced": In(1),
                "key": In(KEY_BITS),
                "position": In(ceil_log2(layout.depth)),
                "next_group": In(ceil_log2(layout.group_count)),
                "presence": In(layout.group_count),
                "step_group": Out(1),
                "row": Out(ceil_log2(layout.row_count)),
                "valid": Out(1),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        layout, key, age_bits = self._layout, self.key, len(self.position)

        def add_stage(value: Value, name: str) -> Signal:
            return add_capture_register(m, self.advance, value, name)

        has_key = add_stage(self.draw & ~self.is_newest, "has_key")
        valid = self.draw
        for _ in range(DRAW_STAGES):
            valid = add_stage(valid, "valid")
        mask = build_lookup(layout.age_masks, key[KEY_WIDTH_OFFSET:], age_bits)
        age = add_stage(Mux(has_key, key[:age_bits] & mask, 0), "age")
        row: Value = add_stage((self.position + ~age)[:age_bits], "recent_row")

        if layout.group_rows:
            uses_group = has_key & (self.is_balanced | key[KEY_GROUP_BIT])
            m.d.comb += self.step_group.eq(self.advance & uses_group)
            is_present = build_mux(list(self.presence), self.next_group) & ~self.is_balanced
            is_class_row = add_stage(add_stage(uses_group, "uses_group") & ~is_present, "is_class")
            class_row = get_class_row(layout, self.next_group, add_stage(key, "drawn_key"))
            row = Mux(is_class_row, add_stage(class_row, "class_row"), row)
        m.d.comb += [self.row.eq(row), self.valid.eq(valid)]
        return m
