"""A layer's sample storage: a buffer for waiting samples, and ring buffers for pending ones."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.build import Platform
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from numpy.typing import NDArray

from pdelta.golden.base.integers import ceil_log2
from pdelta.hdl.base.bus_map import BUS_BITS
from pdelta.hdl.lib.pipeline import Counter, add_register, build_credit_counter
from pdelta.hdl.lib.register_memory import MemorySpec, RegisterMemory, connect_bus_port
from pdelta.hdl.local.interfaces import (
    get_forward_signature,
    get_layer_access_signature,
    get_metadata_layout,
)
from pdelta.hdl.local.memory_map import LocalMap
from pdelta.hdl.local.plan import LayerPlan


def get_buffer_specs(plan: LayerPlan, depth: int) -> tuple[MemorySpec, MemorySpec]:
    """Return the memories of a `SampleBuffer`: that of the values and that of the metadata."""
    beat_fields = (signed(plan.parameters.input_bits),) * plan.shape.input_width
    return (
        MemorySpec(beat_fields, depth * plan.shape.input_beat_count),
        MemorySpec((data.Layout.cast(get_metadata_layout(plan.parameters)).as_shape(),), depth),
    )


class SampleBuffer(wiring.Component):
    """A FIFO of samples, each of which can be read repeatedly until it is released.

    Parameters:
        plan: The layer's sizes and stages.
        depth: The capacity in samples.

    Ports:
        inputs: The arriving samples.
        valid, next_metadata, dequeue: A sample is waiting, its metadata, and the strobe to take it.
        read, values: Each `read` requests the oldest unreleased sample's next beat, cyclically.
        release, is_flush: The strobe that frees that sample's entry, and whether it had no beats.

    Latency:
        `plan.read_latency` clocks from `read` to `values`.
    """

    def __init__(self, plan: LayerPlan, depth: int) -> None:
        parameters, shape = plan.parameters, plan.shape
        self._depth, self._beat_count = depth, shape.input_beat_count
        values_spec, metadata_spec = get_buffer_specs(plan, depth)
        self._values = RegisterMemory(plan.folding, values_spec, plan.read_latency)
        self._metadata = RegisterMemory(plan.folding, metadata_spec, 1)
        inputs = get_forward_signature(parameters, shape.input_width, shape.input_beat_count)
        super().__init__(
            {
                "inputs": In(inputs),
                "valid": Out(1),
                "next_metadata": Out(get_metadata_layout(parameters)),
                "dequeue": In(1),
                "read": In(1),
                "values": Out(signed(parameters.input_bits)).array(shape.input_width),
                "release": In(1),
                "is_flush": In(1),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.value_memory = values = self._values
        m.submodules.metadata_memory = metadata = self._metadata
        beats, arrival = self.inputs.beats, self.inputs.metadata

        def add_pointer(increment: Value, name: str) -> Value:
            return Counter(m, self._depth, increment, name).value

        # A flush occupies no row of values, where part of the next sample may already be.
        write_row = add_pointer(arrival.valid & ~arrival.payload.flush, "write_row")
        read_row = add_pointer(self.release & ~self.is_flush, "read_row")
        read_beat = Counter(m, self._beat_count, self.read, "read_beat").value
        has_sample = build_credit_counter(
            m, 0, self.dequeue, arrival.valid, "level", reset_less=True, max_count=self._depth
        )
        m.d.comb += [
            values.write_address.eq(Cat(write_row, beats.payload.index)),
            values.write_enable.eq(beats.valid),
            Cat(values.write_data).eq(beats.payload["values"]),
            values.read_address.eq(Cat(read_row, read_beat)),
            Cat(self.values).eq(Cat(values.read_data)),
            metadata.write_address.eq(add_pointer(arrival.valid, "write_pointer")),
            metadata.write_enable.eq(arrival.valid),
            metadata.write_data[0].eq(arrival.payload),
            metadata.read_address.eq(add_pointer(self.dequeue, "read_pointer")),
            self.next_metadata.eq(metadata.read_data[0]),
            self.valid.eq(has_sample),
            self.inputs.released.eq(self.release),
        ]
        return m


class RingBuffer(wiring.Component):
    """One array of a layer's pending samples, with a row of beats for each sample.

    Parameters:
        plan: The layer's sizes and stages.
        memory_map, region: The bus map, and this memory's region in it.
        init: The power-up contents.
        initial_level: The number of rows that are occupied at power-up.

    Ports:
        read, oldest: Each `read` requests the oldest row's next beat, cyclically.
        retire: The strobe that discards the oldest row.
        write, newest: Each `write` appends a beat to the newest row.
        row_complete: High with the `write` of a row's last beat.
        access, read_data: Bus access by age. `read_data` is 0 unless `region` is addressed.

    Latency:
        `plan.read_latency` clocks from `read` to `oldest`.
    """

    def __init__(
        self, plan: LayerPlan, memory_map: LocalMap, region: int, init: NDArray, initial_level: int
    ) -> None:
        spec = memory_map.memories[region]
        self._row_count, self._beat_count = plan.row_count, spec.depth // plan.row_count
        self._initial_level, self._region = initial_level, region
        self._memory = RegisterMemory(
            plan.folding, spec, plan.read_latency, init, has_bus_port=True
        )
        super().__init__(
            {
                "read": In(1),
                "oldest": Out(spec.fields[0]).array(len(spec.fields)),
                "retire": In(1),
                "write": In(1),
                "newest": In(spec.fields[0]).array(len(spec.fields)),
                "row_complete": Out(1),
                "access": In(get_layer_access_signature(memory_map.layout)),
                "read_data": Out(BUS_BITS),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.memory = memory = self._memory
        access, address, row_bits = self.access, self.access.address, ceil_log2(self._row_count)
        read_beat = Counter(m, self._beat_count, self.read, "read_beat")
        write_beat = Counter(m, self._beat_count, self.write, "write_beat")
        read_row = Counter(m, self._row_count, self.retire, "read_row").value
        write_row = Signal(row_bits, init=self._initial_level % self._row_count, reset_less=True)
        with m.If(self.row_complete):
            m.d.sync += write_row.eq(write_row + 1)

        selected = add_register(m, access.granted & (address.region == self._region), "selected")
        age, beat = address.index[:row_bits], address.index[row_bits:]
        bus_address = Cat((read_row + age)[:row_bits], beat)[: len(memory.read_address)]
        bus_address = add_register(m, bus_address, "bus_address")
        bus_write = add_register(m, access.write & selected, "bus_write")
        word = connect_bus_port(m, memory, bus_write, address.part, access.data)
        m.d.comb += [
            memory.read_address.eq(Mux(selected, bus_address, Cat(read_row, read_beat.value))),
            memory.write_address.eq(Mux(selected, bus_address, Cat(write_row, write_beat.value))),
            memory.write_enable.eq(self.write),
            Cat(memory.write_data).eq(Cat(self.newest)),
            Cat(self.oldest).eq(Cat(memory.read_data)),
            self.row_complete.eq(self.write & write_beat.last),
            self.read_data.eq(Mux(selected, word, 0)),
        ]
        return m
