"""A memory of multi-field words, in flip-flops, LUT RAM or block RAM according to its depth."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from amaranth import Cat, Module, Mux, Shape, Signal, Value
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from numpy.typing import NDArray

from pdelta.golden.base.integers import ceil_log2
from pdelta.hdl.lib.memories import create_memory, pad_write_data
from pdelta.hdl.lib.packing import pack_fields
from pdelta.hdl.lib.pipeline import add_delay, build_mux
from pdelta.hdl.lib.simulation import add_collision_model

SLICE_BITS = 32
"""A word is stored in slices of this width, each of which the bus can write by itself."""


@dataclass(frozen=True)
class MemorySpec:
    """`copies` memories, each of `depth` words that consist of `fields`."""

    fields: tuple[Shape, ...]
    depth: int
    copies: int = 1

    @property
    def width(self) -> int:
        return sum(field.width for field in self.fields)

    @property
    def slice_widths(self) -> list[int]:
        return [min(SLICE_BITS, self.width - low) for low in range(0, self.width, SLICE_BITS)]


class RamPolicy(Protocol):
    """The settings that select a memory's implementation. Every folding has them."""

    @property
    def lut_ram(self) -> bool: ...

    @property
    def block_depth(self) -> int: ...


def get_ram_style(policy: RamPolicy, depth: int) -> str:
    """Return Yosys's `ram_style` attribute. Setting it makes the planner's RAM count exact."""
    if depth >= max(2, policy.block_depth):
        return "block"
    return "distributed" if policy.lut_ram and depth > 1 else "logic"


def _split_word(word: Value) -> list[Value]:
    return [word[low : low + SLICE_BITS] for low in range(0, len(word), SLICE_BITS)]


class RegisterMemory(wiring.Component):
    """A memory with one read port and one write port, and no bypass.

    The read data is undefined if its address is written in the clock of the read.

    Parameters:
        policy: Selects flip-flops, LUT RAM or block RAM.
        spec: The fields and the depth. A memory of depth 1 is a register.
        latency: Clocks from `read_address` to `read_data`. Only a register may have 0.
        init: The initial contents as [word, field]; zeros by default.
        has_bus_port: Whether `bus` exists.

    Ports:
        read_address, read.field*: The read port. The list `read_data` holds its fields.
        write_address, write_enable, write.field*: The write port. `write_data` holds its fields.
        bus: Access to the slice `slice_index` of the words at the same two addresses. Its
            `write_enable` takes priority over the write port's.
    """

    def __init__(
        self,
        policy: RamPolicy,
        spec: MemorySpec,
        latency: int,
        init: NDArray | None = None,
        *,
        has_bus_port: bool = False,
    ) -> None:
        self._policy, self._spec, self._latency = policy, spec, latency
        self._init = np.zeros((1, len(spec.fields)), int) if init is None else init
        self._has_bus_port = has_bus_port
        fields = wiring.Signature({f"field{i}": Out(shape) for i, shape in enumerate(spec.fields)})
        members = {
            "read_address": In(ceil_log2(spec.depth)),
            "read": Out(fields),
            "write_address": In(ceil_log2(spec.depth)),
            "write_enable": In(1),
            "write": In(fields),
        }
        if has_bus_port:
            bus = {
                "slice_index": Out(ceil_log2(len(spec.slice_widths))),
                "write_enable": Out(1),
                "write_data": Out(spec.slice_widths[0]),
                "read_data": In(spec.slice_widths[0]),
            }
            members["bus"] = In(wiring.Signature(bus))
        super().__init__(members)
        self.read_data: list[Signal] = [getattr(self.read, name) for name in fields.members]
        self.write_data: list[Signal] = [getattr(self.write, name) for name in fields.members]

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        words = [pack_fields(self._spec.fields, word) for word in self._init]
        slices = []
        for index, data in enumerate(_split_word(Cat(self.write_data))):
            enable: Value = self.write_enable
            if self._has_bus_port:
                data = Mux(self.bus.write_enable, self.bus.write_data[: len(data)], data)
                enable |= self.bus.write_enable & (self.bus.slice_index == index)
            init = [word >> SLICE_BITS * index & (1 << len(data)) - 1 for word in words]
            slices.append(self._build_slice(m, platform, data, enable, init, f"slice{index}"))
        m.d.comb += Cat(self.read_data).eq(Cat(slices))
        if self._has_bus_port:
            selected = build_mux(_split_word(Cat(self.read_data)), self.bus.slice_index)
            m.d.comb += self.bus.read_data.eq(selected)
        return m

    def _build_slice(
        self,
        m: Module,
        platform: Platform | None,
        data: Value,
        enable: Value,
        init: list[int],
        name: str,
    ) -> Value:
        """Store one slice of each word, and return its read data."""
        depth = self._spec.depth
        if depth == 1:
            register = Signal(len(data), name=name, init=init[0], reset_less=True)
            with m.If(enable):
                m.d.sync += register.eq(data)
            return add_delay(m, register, self._latency, name)
        style = get_ram_style(self._policy, depth)
        attributes: dict[str, str | int] = {"ram_style": style, "no_rw_check": 1}
        m.submodules[name] = memory = create_memory(platform, len(data), depth, init, attributes)
        reader, writer = memory.read_port(), memory.write_port()
        m.d.comb += [
            reader.addr.eq(self.read_address),
            writer.addr.eq(self.write_address),
            writer.data.eq(pad_write_data(data, writer)),
            writer.en.eq(enable),
        ]
        read_data = add_collision_model(m, platform, reader, writer)
        return add_delay(m, read_data[: len(data)], self._latency - 1, name)


def connect_bus_port(
    m: Module, memory: RegisterMemory, write_enable: Value, slice_index: Value, write_data: Value
) -> Value:
    """Drive the inputs of `memory.bus`, and return its read data."""
    m.d.comb += [
        memory.bus.write_enable.eq(write_enable),
        memory.bus.slice_index.eq(slice_index),
        memory.bus.write_data.eq(write_data),
    ]
    return memory.bus.read_data
