"""Row indices in the order of `pdelta.golden.epochs`, one per clock."""

from amaranth import Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from pdelta.golden.epochs import KEY_BITS, KEY_ROTATIONS, KEY_STEP
from pdelta.hdl.lib.pipeline import add_register

_ROUND_STAGES = 3
LATENCY = 1 + _ROUND_STAGES * len(KEY_ROTATIONS)


class Shuffler(wiring.Component):
    """A pipelined, keyed permutation of the positions in an epoch.

    At most one epoch boundary is in flight, so epochs shorter than the pipeline cause bubbles.

    Parameters:
        row_bits: The width of a row index.
        last_row, key, position: Their power-up values.

    Ports:
        last_row: In. The highest row index. After a change it needs `row_bits` clocks to settle.
        write_data, write_key, write_position: In. Load the key or the position.
        idle: In. Must be high while `last_row`, the key or the position changes.
        advance: In. The pipeline's clock enable.
        request: In. Requests the next position.
        accepted: Out. A position enters the pipeline on this clock.
        row, valid: Out. The permuted row index.

    Latency: `LATENCY` clocks with `advance` high.
    """

    def __init__(self, row_bits: int, last_row: int, key: int, position: int) -> None:
        self._last_row, self._key, self._position = last_row, key, position
        super().__init__(
            {
                "last_row": In(row_bits),
                "write_data": In(KEY_BITS),
                "write_key": In(1),
                "write_position": In(1),
                "idle": In(1),
                "advance": In(1),
                "request": In(1),
                "accepted": Out(1),
                "row": Out(row_bits),
                "valid": Out(1),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        row_bits = len(self.row)
        key, position = Signal(KEY_BITS, init=self._key), Signal(row_bits, init=self._position)
        mask = Signal(row_bits, init=(1 << self._last_row.bit_length()) - 1 >> 1, reset_less=True)
        m.d.sync += mask.eq((self.last_row | mask) >> 1)
        penultimate_row = add_register(m, self.last_row - 1, "penultimate_row", row_bits)
        is_last, boundary_in_flight = Signal(), Signal()
        input_valid = self.request & ~(is_last & boundary_in_flight)
        m.d.comb += self.accepted.eq(input_valid & self.advance)
        with m.If(self.accepted):
            has_one_row = add_register(m, self.last_row == 0, "has_one_row")
            m.d.sync += [
                position.eq(Mux(is_last, 0, position + 1)),
                is_last.eq(Mux(is_last, has_one_row, position == penultimate_row)),
            ]
        with m.Elif(self.idle):
            m.d.sync += is_last.eq(position == self.last_row)
        with m.If(self.write_position):
            m.d.sync += position.eq(self.write_data)

        row = self._add_stage(m, position, "position")
        valid = self._add_flag_stages(m, input_valid, 1, "valid")
        ends_epoch = self._add_flag_stages(m, input_valid & is_last, 1, "ends_epoch")
        with m.If(add_register(m, self.accepted & is_last, "next_epoch")):
            m.d.sync += key.eq(key + KEY_STEP)
        with m.If(self.write_key):
            m.d.sync += key.eq(self.write_data)
        for rotation in KEY_ROTATIONS:
            # A round holds its key until the epoch's last row has passed it.
            round_key = Signal(row_bits + 1, reset_less=True)
            ends_epoch = self._add_flag_stages(m, ends_epoch, 1, "ends_epoch")
            with m.If(self.idle | self.advance & ends_epoch):
                m.d.sync += round_key.eq(key.rotate_right(rotation))
            row = self._add_round(m, row, mask, round_key)
            ends_epoch = self._add_flag_stages(m, ends_epoch, _ROUND_STAGES - 1, "ends_epoch")
            valid = self._add_flag_stages(m, valid, _ROUND_STAGES, "valid")
        with m.If(self.advance):
            m.d.sync += boundary_in_flight.eq(
                input_valid & is_last | boundary_in_flight & ~ends_epoch
            )
        m.d.comb += [self.row.eq(row), self.valid.eq(valid)]
        return m

    def _add_stage(self, m: Module, value: Value, name: str, *, reset_less: bool = True) -> Value:
        result = Signal(len(value), name=name, reset_less=reset_less)
        with m.If(self.advance):
            m.d.sync += result.eq(value)
        return result

    def _add_flag_stages(self, m: Module, flag: Value, stage_count: int, name: str) -> Value:
        for _ in range(stage_count):
            flag = self._add_stage(m, flag, name, reset_less=False)
        return flag

    def _add_round(self, m: Module, index: Value, mask: Value, key: Value) -> Value:
        """Scramble an `index` within `mask`, then map its parity to one end of the range."""
        width = len(index)
        in_mask = self._add_stage(m, index & ~mask == 0, "in_mask")
        index = self._add_stage(m, index, "index")
        keyed = (index ^ key[1:])[:width]
        scrambled = Mux(in_mask, (keyed + (keyed << 2)) & mask, index)
        index = self._add_stage(m, scrambled[:width], "scrambled")
        in_mask, flip = self._add_stage(m, in_mask, "in_mask"), self._add_stage(m, key[0], "flip")
        index = index ^ Mux(in_mask, index >> 3, 0)
        permuted = Mux(index[0] ^ flip, self.last_row - index[1:], index[1:])
        return self._add_stage(m, permuted[:width], "permuted")
