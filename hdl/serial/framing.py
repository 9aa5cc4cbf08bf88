"""Request and reply framing. The CRCs are bit-serial, so they cost only their flip-flops."""

from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory, WritePort
from amaranth.lib.wiring import In, Out

from pdelta.golden.base.integers import ceil_log2
from pdelta.golden.epochs import POLYNOMIAL
from pdelta.hdl.lib.pipeline import add_delay
from pdelta.hdl.lib.simulation import add_collision_model
from pdelta.hdl.serial.protocol import CHECKSUM_BYTES, HEADER_BYTES, LENGTH, RecordFormat
from pdelta.hdl.serial.uart import UartReceiver, UartTransmitter, decrement_or_load


def _add_crc(m: Module, enable: Value, bit: Value, shift_out: Value) -> Value:
    """Accumulate zlib's CRC-32 of `bit`, or with `shift_out` emit it. Return its next bit.

    Shifting out all 32 bits reinitialises the register.
    """
    state = Signal(32, init=-1, name="crc")
    feedback = (state[0] ^ bit) & ~shift_out
    with m.If(enable):
        m.d.sync += state.eq(Cat(state[1:], shift_out) ^ feedback.replicate(32) & POLYNOMIAL)
    return ~state[0]


class ByteCounter(data.View):
    """Counts a frame's bytes down to `index` 0, then underflows to count the checksum's bytes."""

    def __init__(self, index_bits: int, name: str) -> None:
        layout = data.StructLayout({"index": index_bits, "in_checksum": 1})
        super().__init__(layout, Signal(layout.size, name=name, reset_less=True))

    @property
    def is_last_byte(self) -> Value:
        return self.in_checksum & (self.index[: ceil_log2(CHECKSUM_BYTES)] == 0)


class ByteMemory(NamedTuple):
    write_port: WritePort
    read_address: Value
    read_data: Value


def add_byte_memory(m: Module, platform: Platform | None, depth: int, latency: int) -> ByteMemory:
    """Add a block RAM of `depth` bytes, with a read latency of `latency` clocks."""
    attributes = {"ram_style": "block", "no_rw_check": 1}
    m.submodules.memory = memory = Memory(shape=8, depth=depth, init=[], attrs=attributes)
    read_port, write_port = memory.read_port(), memory.write_port()
    read_data = add_collision_model(m, platform, read_port, write_port)
    return ByteMemory(write_port, read_port.addr, add_delay(m, read_data, latency - 1, "read_data"))


class FrameReceiver(wiring.Component):
    """Receives requests into a double buffer.

    The buffers swap only for a frame with a valid CRC that ends while `full` is low. A frame is
    written at descending addresses, so that one counter is both its length and its address.

    Parameters:
        record_format: The design's record sizes.
        clocks_per_bit: The UART's bit period.

    Ports:
        pin: In. The line level.
        full: Out. The read buffer holds a frame.
        release: In. Clears `full`.
        address: In. The read address; 0 is the frame's header.
        byte: Out. The read data.
        crc_error: Out. The last frame's CRC was wrong.

    Latency: `plan.block_ram_latency` clocks from `address` to `byte`.
    """

    def __init__(self, record_format: RecordFormat, clocks_per_bit: int) -> None:
        self._format, self._uart = record_format, UartReceiver(clocks_per_bit)
        super().__init__(
            {
                "pin": In(1, init=1),
                "full": Out(1),
                "release": In(1),
                "address": In(range(record_format.buffer_bytes)),
                "byte": Out(8),
                "crc_error": Out(1),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.uart = uart = self._uart
        remaining, length = ByteCounter(len(self.address), "remaining"), LENGTH(uart.byte)
        with m.FSM() as fsm:
            with m.State("LENGTH"), m.If(uart.byte_valid & ~length.is_idle):
                m.next = "BODY"
            with m.State("BODY"), m.If(uart.byte_valid & remaining.is_last_byte):
                m.next = "LENGTH"
        in_body = fsm.ongoing("BODY")
        last_index = Cat(Const(HEADER_BYTES - 1, self._format.unit_bits), length.unit_count)
        with m.If(uart.byte_valid):
            m.d.sync += remaining.eq(decrement_or_load(remaining.as_value(), ~in_body, last_index))

        write_buffer = Signal()
        memory = add_byte_memory(
            m, platform, 2 * self._format.buffer_bytes, self._format.plan.block_ram_latency
        )
        m.d.comb += [
            uart.pin.eq(self.pin),
            memory.write_port.addr.eq(Cat(remaining.index, write_buffer)),
            memory.write_port.data.eq(uart.byte),
            memory.write_port.en.eq(uart.byte_valid & in_body & ~remaining.in_checksum),
            memory.read_address.eq(Cat(self.address, ~write_buffer)),
            self.byte.eq(memory.read_data),
        ]

        bit_valid, bit = uart.bit_valid & in_body, uart.byte[-1]
        crc_bit = _add_crc(m, bit_valid, bit, remaining.in_checksum)
        with m.If(bit_valid):
            has_error = self.crc_error | (crc_bit != bit)
            m.d.sync += self.crc_error.eq(remaining.in_checksum & has_error)

        frame_end = Signal()
        accepted = frame_end & ~self.crc_error & ~self.full
        m.d.sync += [
            frame_end.eq(uart.byte_valid & in_body & remaining.is_last_byte),
            write_buffer.eq(write_buffer ^ accepted),
            self.full.eq(accepted | self.full & ~self.release),
        ]
        return m


class ReplyTransmitter(wiring.Component):
    """Transmits bytes and their CRC.

    Parameters:
        clocks_per_bit: The UART's bit period.

    Ports:
        pin, byte, start, ready: As in `UartTransmitter`.
        send_checksum: In. With `start`, transmit the next CRC byte instead of `byte`.

    Latency: as `UartTransmitter`.
    """

    def __init__(self, clocks_per_bit: int) -> None:
        self._uart = UartTransmitter(clocks_per_bit)
        super().__init__(
            {
                "pin": Out(1, init=1),
                "byte": In(8),
                "send_checksum": In(1),
                "start": In(1),
                "ready": Out(1),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.uart = uart = self._uart
        in_checksum = Signal(reset_less=True)
        with m.If(uart.ready):
            m.d.sync += in_checksum.eq(self.send_checksum)
        crc_bit = _add_crc(m, uart.shift, uart.bit, in_checksum)
        m.d.comb += [
            uart.byte.eq(self.byte),
            uart.start.eq(self.start),
            uart.level.eq(Mux(in_checksum, crc_bit, uart.bit)),
            self.ready.eq(uart.ready),
            self.pin.eq(uart.pin),
        ]
        return m
