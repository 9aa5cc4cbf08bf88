"""The RAM that holds rows, in the replay buffer and in the sample memory."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from numpy.typing import NDArray

from pdelta.golden.base.integers import ceil_log2
from pdelta.hdl.lib.memories import create_memory, pad_write_data
from pdelta.hdl.lib.packing import pack_fields
from pdelta.hdl.lib.pipeline import add_capture_register
from pdelta.hdl.lib.register_memory import SLICE_BITS, MemorySpec

_BLOCK_RAM: dict[str, str | int] = {"ram_style": "block", "no_rw_check": 1}


class RowMemory(wiring.Component):
    """A single-port RAM whose read pipeline can stall. A clock that writes does not read.

    Parameters:
        spec: The fields and the depth.
        latency: Enabled clocks from `address` to `read_data`.
        init: The initial contents as [word, field], or None for zeros.
        is_spram: Whether to use the iCE40's single-port RAMs, which have no initial contents.
        is_sliced: Whether each 32-bit slice of a word is a RAM that can be written by itself.

    Ports:
        address: For reading and for writing.
        enable: Advances the read pipeline.
        write_enable, write_data: One enable for each slice of a word, and the word.
        read_data: The word that was read.
    """

    def __init__(
        self,
        spec: MemorySpec,
        latency: int,
        init: NDArray | None,
        *,
        is_spram: bool = False,
        is_sliced: bool = True,
    ) -> None:
        self._spec, self._latency, self._is_spram = spec, latency, is_spram
        self._init = [] if init is None or is_spram else init.tolist()
        self._widths = spec.slice_widths if is_sliced else [spec.width]
        super().__init__(
            {
                "address": In(ceil_log2(spec.depth)),
                "enable": In(1),
                "write_enable": In(len(self._widths)),
                "write_data": In(spec.width),
                "read_data": Out(spec.width),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        words = [pack_fields(self._spec.fields, word) for word in self._init]
        attributes = {"ram_style": "huge"} if self._is_spram else _BLOCK_RAM
        slices = []
        for index, width in enumerate(self._widths):
            offset, write_enable = index * SLICE_BITS, self.write_enable[index]
            init = [word >> offset & (1 << width) - 1 for word in words]
            memory = create_memory(platform, width, self._spec.depth, init, attributes)
            m.submodules[f"slice{index}"] = memory
            reader, writer = memory.read_port(), memory.write_port()
            m.d.comb += [
                reader.addr.eq(self.address),
                reader.en.eq(self.enable & ~write_enable),
                writer.addr.eq(self.address),
                writer.data.eq(pad_write_data(self.write_data[offset : offset + width], writer)),
                writer.en.eq(write_enable),
            ]
            slices.append(reader.data[:width])
        word: Value = Cat(slices)
        for _ in range(self._latency - 1):
            word = add_capture_register(m, self.enable, word, "word")
        m.d.comb += self.read_data.eq(word)
        return m


def build_skid_buffer(
    m: Module, enable: Signal, valid: Value, payload: Value, ready: Value, *, reset_less: bool
) -> tuple[Value, Value]:
    """End a pipeline whose stages share `enable`; return the `valid` and `payload` of its stream.

    `enable`, which must start high, is driven from a flip-flop. The latency is one clock.
    """
    output = add_capture_register(m, enable, payload, "output")
    stalled_output = add_capture_register(m, enable, output, "stalled_output")
    has_output, output_valid = Signal(reset_less=reset_less), Signal(reset_less=reset_less)
    is_stalled = output_valid & ~ready
    with m.If(enable):
        m.d.sync += has_output.eq(valid)
    m.d.sync += [
        enable.eq(~is_stalled),
        output_valid.eq(is_stalled | Mux(enable, valid, has_output)),
    ]
    return output_valid, Mux(enable, output, stalled_output)
