"""Combinational fixed-point rounding and saturation."""

from amaranth import Cat, Const, Mux, Value


def shift_with_rounding_bit(value: Value, shift: int) -> Value:
    """Return `value` >> `shift` above one more bit; adding that rounds halves away from zero."""
    rounds_up = value[shift - 1] & (~value[-1] | value[: shift - 1].any())
    return Cat(rounds_up, value.shift_right(shift)).as_signed()


def add_rounded(value: Value, addend: Value) -> Value:
    """Return `value` + `addend`, whose lowest bit is a rounding bit and enters as the carry.

    `addend` must be wide enough that the sum does not wrap in `len(addend) - 1` bits.
    """
    return (Cat(Const(1), value).as_signed() + addend)[1 : len(addend)].as_signed()


def saturate(value: Value, bits: int) -> tuple[Value, Value]:
    """Return `value` clamped to `signed(bits)`, and whether it was out of range."""
    is_negative, top_bits = value[-1], value[bits - 1 :]
    is_out_of_range = top_bits.any() & ~top_bits.all()
    limit = Cat((~is_negative).replicate(bits - 1), is_negative)
    return Mux(is_out_of_range, limit, value[:bits]).as_signed(), is_out_of_range
