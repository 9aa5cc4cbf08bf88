"""Pipelined signed multipliers, in DSP blocks or in LUTs."""

from collections.abc import Sequence
from typing import NamedTuple

from amaranth import Cat, Module, Mux, Value, signed

from pdelta.golden.base.integers import ceil_log2
from pdelta.hdl.lib.dsp import DSP_LATENCY, DspMultiplier
from pdelta.hdl.lib.pipeline import add_register, add_replica, reduce_pairs


class _PartialProduct(NamedTuple):
    total: Value
    row_count: int
    is_negative: bool
    """Whether `total` is still to be negated, as the row of the sign bit is."""


def get_lut_multiplier_latency(multiplier_bits: int, registers_operands: bool) -> int:
    """Return the clocks that `build_multiplier` takes in LUTs, for a `b` of `multiplier_bits`."""
    return ceil_log2(multiplier_bits) + registers_operands


def build_lut_multiplier(m: Module, a: Value, b: Value, name: str) -> Value:
    """Return `a` × `b` after ⌈log₂ len(b)⌉ clocks, from an adder tree with a row per bit of `b`."""

    def add_pair(pair: Sequence[_PartialProduct], node_name: str) -> _PartialProduct:
        low, high = pair[0], pair[-1]
        if len(pair) == 1:
            return low._replace(total=add_register(m, low.total, node_name))
        upper = low.total.shift_right(low.row_count)
        upper = upper - high.total if high.is_negative else upper + high.total
        total = Cat(low.total[: low.row_count], upper).as_signed()
        row_count = low.row_count + high.row_count
        shape = signed(len(a) + row_count)
        return _PartialProduct(add_register(m, total, node_name, shape), row_count, False)

    rows = [
        _PartialProduct(Mux(b[index], a, 0)[: len(a)].as_signed(), 1, index == len(b) - 1)
        for index in range(len(b))
    ]
    return reduce_pairs(rows, add_pair, name).total


def build_multiplier(
    m: Module, a: Value, b: Value, uses_dsp: bool, registers_operands: bool, name: str
) -> tuple[Value, int]:
    """Return `a` × `b` and its latency. A DSP block registers its operands in any case."""
    if uses_dsp:
        m.submodules[name] = block = DspMultiplier(a, b)
        return block.product, DSP_LATENCY
    if registers_operands:
        a, b = add_register(m, a, f"{name}_a"), add_replica(m, b, f"{name}_b")
    latency = get_lut_multiplier_latency(len(b), registers_operands)
    return build_lut_multiplier(m, a, b, name), latency
