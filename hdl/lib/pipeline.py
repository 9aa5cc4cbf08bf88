"""Registers, trees and counters for a pipeline that never stalls and is never reset."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_

from amaranth import Array, Const, Module, Mux, Signal, Value, signed
from amaranth.hdl import ShapeLike, ValueLike

from pdelta.golden.base.integers import ceil_div, ceil_log2

MUX_RADIX = 16
"""The number of inputs of the widest multiplexer between two registers."""


def add_register(m: Module, value: ValueLike, name: str, shape: ShapeLike | None = None) -> Signal:
    """Return `value` one clock later, truncated or extended to `shape` if that is given."""
    value = Value.cast(value)
    register = Signal(value.shape() if shape is None else shape, name=name, reset_less=True)
    m.d.sync += register.eq(value)
    return register


def add_replica(m: Module, value: Value, name: str) -> Signal:
    """Add a register that synthesis does not merge with duplicates, to be placed near its load."""
    register = Signal(value.shape(), name=name, reset_less=True, attrs={"replica": 1})
    m.d.sync += register.eq(value)
    return register


def add_capture_register(m: Module, enable: ValueLike, value: ValueLike, name: str) -> Signal:
    """Return `value` as it was when `enable` was last high, from the following clock."""
    register = Signal.like(value, name=name, reset_less=True)
    with m.If(enable):
        m.d.sync += register.eq(value)
    return register


def add_delay(m: Module, value: ValueLike, clocks: int, name: str) -> Value:
    """Return `value` after `clocks` registers."""
    return ShiftRegister(m, value, name)[clocks]


class ShiftRegister:
    """`shift_register[stage]` is `value` delayed by `stage` clocks. Stages are built on demand.

    A value that `is_static` outlasts its last use, so it serves every stage without registers.
    """

    def __init__(
        self,
        m: Module,
        value: ValueLike,
        name: str,
        *,
        is_static: bool = False,
        reset_less: bool = True,
    ) -> None:
        self._m, self._name, self._reset_less = m, name, reset_less
        self._is_static, self._taps = is_static, [Value.cast(value)]

    def __getitem__(self, stage: int) -> Value:
        if stage < 0:
            raise IndexError(f"the stage of {self._name} must not be negative, but is {stage}")
        if self._is_static:
            return self._taps[0]
        while len(self._taps) <= stage:
            name = f"{self._name}_s{len(self._taps)}"
            tap = Signal(self._taps[0].shape(), name=name, reset_less=self._reset_less)
            self._m.d.sync += tap.eq(self._taps[-1])
            self._taps.append(tap)
        return self._taps[stage]


def reduce_pairs[T](items: Sequence[T], combine: Callable[[Sequence[T], str], T], name: str) -> T:
    """Reduce `items` in a binary tree of ⌈log₂ n⌉ levels.

    `combine` receives two adjacent items, or the unpaired last one, and a name for the node.
    """
    for level in range(ceil_log2(len(items))):
        items = [
            combine(items[i : i + 2], f"{name}_{level}_{i // 2}") for i in range(0, len(items), 2)
        ]
    return items[0]


def build_adder_tree(m: Module, terms: Sequence[Value], name: str) -> Value:
    """Return the sum of `terms` after ⌈log₂ n⌉ clocks."""

    def add_pair(pair: Sequence[Value], node_name: str) -> Value:
        return add_register(m, sum(pair[1:], pair[0]), node_name)

    return reduce_pairs(terms, add_pair, name)


def build_or_tree(m: Module, terms: Sequence[Value], name: str) -> Value:
    """Return the bitwise OR of `terms` after ⌈log₄ n⌉ clocks."""
    while len(terms) > 1:
        groups = (terms[i : i + 4] for i in range(0, len(terms), 4))
        terms = [add_register(m, reduce(or_, group), name) for group in groups]
    return terms[0]


def build_argmax(
    m: Module, entries: Sequence[tuple[Value, Value]], name: str
) -> tuple[Value, Value]:
    """Return the first (index, value) of `entries` with the largest value after ⌈log₂ n⌉ clocks."""

    def select_larger(pair: Sequence[tuple[Value, Value]], node_name: str) -> tuple[Value, Value]:
        (index, value), (other_index, other_value) = pair[0], pair[-1]
        is_other_larger = other_value > value if len(pair) > 1 else Const(0)
        return (
            add_register(m, Mux(is_other_larger, other_index, index), f"{node_name}_index"),
            add_register(m, Mux(is_other_larger, other_value, value), f"{node_name}_value"),
        )

    return reduce_pairs(entries, select_larger, name)


def build_mux(options: Sequence[Value], index: Value) -> Value:
    """Return `options[index]`. An index out of range selects any option, which saves logic."""
    if len(options) == 1:
        return options[0]
    bit = ceil_log2(len(options)) - 1
    return Mux(
        index[bit], build_mux(options[1 << bit :], index), build_mux(options[: 1 << bit], index)
    )


def get_mux_tree_latency(option_count: int) -> int:
    """Return the clocks that `build_mux_tree` takes, including the caller's output register."""
    return max(1, ceil_div(ceil_log2(option_count), ceil_log2(MUX_RADIX)))


def build_mux_tree(m: Module, options: Sequence[Value], index: Value, name: str) -> Value:
    """Return `options[index]` from a pipelined tree. The caller registers the last level."""
    for level in range(get_mux_tree_latency(len(options)) - 1):
        options = [
            add_register(m, build_mux(options[i : i + MUX_RADIX], index), f"{name}_{level}_{i}")
            for i in range(0, len(options), MUX_RADIX)
        ]
        index = add_register(m, index[ceil_log2(MUX_RADIX) :], f"{name}_{level}_index")
    return build_mux(options, index)


def build_lookup(values: Sequence[int], index: Value, shape: ShapeLike) -> Value:
    """Return the constant `values[index]`: for a short index one LUT per bit, with no carries."""
    return Value.cast(Array(Const(value, shape) for value in values)[index])


def build_accumulator(
    m: Module, term: Value, restart: Value, enable: ValueLike, shape: ShapeLike, name: str
) -> Signal:
    """Return the sum of each enabled `term` from the last `restart` on, one clock later."""
    total = Signal(shape, name=name, reset_less=True)
    with m.If(enable):
        m.d.sync += total.eq(Mux(restart, term, total + term))
    return total


class Counter:
    """Counts the clocks with `enable` modulo `modulus`.

    `value` is the count. The flags `first` and `last` come directly from flip-flops. `clear`
    restarts the count.
    """

    def __init__(
        self,
        m: Module,
        modulus: int,
        enable: Value,
        name: str,
        *,
        reset_less: bool = True,
        clear: Value | None = None,
    ) -> None:
        self.value: Value = Const(0, 0)
        self.first: Value = Const(1)
        self.last: Value = Const(1)
        if modulus > 1:
            self.value = Signal(range(modulus), name=name, reset_less=reset_less)
            self.first = Signal(init=1, name=f"{name}_first", reset_less=reset_less)
            self.last = Signal(name=f"{name}_last", reset_less=reset_less)
            next_value = self.value + 1
            if modulus != 1 << len(self.value):
                next_value = Mux(self.last, 0, next_value)
            with m.If(enable):
                m.d.sync += [
                    self.value.eq(next_value),
                    self.first.eq(self.last),
                    self.last.eq(self.value == modulus - 2),
                ]
            if clear is not None:
                with m.If(clear):
                    m.d.sync += [self.value.eq(0), self.first.eq(1), self.last.eq(0)]


def build_credit_counter(
    m: Module,
    initial_count: int,
    acquire: Value,
    release: Value,
    name: str,
    *,
    reset_less: bool,
    max_count: int = 0,
) -> Value:
    """Return whether a credit is available, directly from a flip-flop.

    The number of credits never exceeds the larger of `initial_count` and `max_count`.
    """
    count_minus_one = Signal(
        signed(ceil_log2(max(initial_count, max_count)) + 1),
        init=initial_count - 1,
        name=name,
        reset_less=reset_less,
    )
    with m.If(acquire != release):
        m.d.sync += count_minus_one.eq(count_minus_one + Mux(release, 1, -1))
    return ~count_minus_one[-1]


def build_interval_timer(m: Module, start: Value, clocks: int, name: str) -> Value:
    """Return whether `clocks` have elapsed since the last `start`, directly from a flip-flop."""
    remaining = Signal(range(-1, clocks - 1), init=-1, name=name, reset_less=True)
    has_elapsed = remaining[-1]
    with m.If(start):
        m.d.sync += remaining.eq(clocks - 2)
    with m.Elif(~has_elapsed):
        m.d.sync += remaining.eq(remaining - 1)
    return has_elapsed


def build_sticky_flag(m: Module, flag: Value, clear: Value, name: str) -> Value:
    """Return whether `flag` is high, or has been since the clock after the last `clear`."""
    was_set = Signal(name=name, reset_less=True)
    is_set = was_set | flag
    m.d.sync += was_set.eq(is_set & ~clear)
    return is_set
