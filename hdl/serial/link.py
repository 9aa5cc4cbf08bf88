"""Executes a host's requests on a learner's ports, each exactly once."""

from collections.abc import Callable

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from pdelta.golden.base.integers import ceil_log2
from pdelta.hdl.base.bus_map import BUS_BITS
from pdelta.hdl.base.interfaces import get_learner_signature, get_sideband
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.lib.pipeline import add_register, build_lookup
from pdelta.hdl.serial import protocol
from pdelta.hdl.serial.framing import ByteCounter, FrameReceiver, ReplyTransmitter, add_byte_memory
from pdelta.hdl.serial.protocol import (
    MAX_RESULT_BYTES,
    WINDOW_FRAMES,
    WORD_BYTES,
    Command,
    RecordFormat,
)
from pdelta.hdl.serial.uart import decrement_or_load

MIN_CLOCKS_PER_BIT = 4
MAX_CLOCKS_PER_BIT = (1 << protocol.DEVICE_DESCRIPTOR["clocks_per_bit"].width) - 1


class Link(wiring.Component):
    """The chip's end of the serial protocol.

    Every result is transmitted from a log. A frame that is out of sequence passes through the same
    states without accessing the learner, so a retransmitted request gets its original results.

    Parameters:
        plan: The learner's plan.
        clocks_per_bit: The UART's bit period.
        sample_memory: Whether the device descriptor reports a sample memory.

    Ports:
        rx, tx: In, Out. The line levels.
        learner: Out. Drives the learner's streams and bus.
        selects_sample_memory: Out. The address bit above `learner.bus.adr`.
        busy: Out. A frame is being processed.
        crc_error: Out. The last frame's CRC was wrong.

    Latency: `STEP_CLOCKS` clocks per state, plus the time of the learner and of the UART.
    """

    def __init__(
        self, plan: LearnerPlan, clocks_per_bit: int, *, sample_memory: bool = False
    ) -> None:
        if not MIN_CLOCKS_PER_BIT <= clocks_per_bit <= MAX_CLOCKS_PER_BIT:
            raise ValueError(
                f"clocks_per_bit must be from {MIN_CLOCKS_PER_BIT} to {MAX_CLOCKS_PER_BIT}, "
                f"not {clocks_per_bit}"
            )
        self._format = RecordFormat(plan)
        self._descriptor = protocol.DEVICE_DESCRIPTOR.const(
            {
                "clocks_per_bit": clocks_per_bit,
                "address_bytes": self._format.address_bytes,
                "unit_bits": self._format.unit_bits,
                "pipelined": plan.folding.pipelined,
                "sample_memory": sample_memory,
                "revision": protocol.REVISION,
            }
        )
        self._receiver = FrameReceiver(self._format, clocks_per_bit)
        self._transmitter = ReplyTransmitter(clocks_per_bit)
        super().__init__(
            {
                "rx": In(1, init=1),
                "tx": Out(1, init=1),
                "learner": Out(get_learner_signature(plan)),
                "selects_sample_memory": Out(1),
                "busy": Out(1),
                "crc_error": Out(1),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.receiver = receiver = self._receiver
        m.submodules.transmitter = transmitter = self._transmitter
        phase = Signal(2)  # A Johnson counter with a period of STEP_CLOCKS.
        m.d.sync += phase.eq(Cat(~phase[1], phase[0]))
        tick = add_register(m, phase == 0, "tick")

        header = Signal(protocol.HEADER, reset_less=True)
        remaining = ByteCounter(ceil_log2(MAX_RESULT_BYTES), "remaining")
        is_ongoing, is_last_beat = self._add_state_machine(m, tick, header.command, remaining)

        def decode_states(*names: str) -> Value:
            """A pipelined design registers the result, which is valid by the next `tick`."""
            decoded = Signal(name="_or_".join(names).lower())
            domain = "sync" if self._format.plan.folding.pipelined else "comb"
            m.d[domain] += decoded.eq(Cat(map(is_ongoing, names)).any())
            return decoded

        is_reading_count = decode_states("READ_COUNT")
        is_sending_header = decode_states("SEND_HEADER")
        is_sending_result = decode_states("SEND_RESULT")

        status, is_in_sequence = Signal(protocol.STATUS), Signal(reset_less=True)
        with m.If(decode_states("READ_HEADER")):
            m.d.sync += header.eq(receiver.byte)
        with m.If(is_reading_count):
            m.d.sync += is_in_sequence.eq(header.sequence == status.expected)
        with m.If(tick & is_sending_header & transmitter.ready & is_in_sequence):
            m.d.sync += [
                status.expected.eq(status.expected + 1),
                status.hello_received.eq(status.hello_received | (header.command == Command.HELLO)),
            ]
        with m.If(tick & (is_reading_count | is_sending_result & transmitter.ready)):
            last_index = receiver.byte[: len(remaining.index)]
            m.d.sync += remaining.eq(
                decrement_or_load(remaining.as_value(), is_reading_count, last_index)
            )

        address = Signal.like(receiver.address, reset_less=True)
        is_idle = decode_states("IDLE")
        is_reading = decode_states("READ_HEADER", "READ_COUNT", "READ_RECORD")
        with m.If(tick):
            m.d.sync += address.eq(Mux(is_idle, 0, address + is_reading))

        result_byte = self._drive_learner(
            m,
            header.command,
            execute=tick & decode_states("EXECUTE") & is_in_sequence,
            shift=tick & decode_states("READ_RECORD", "LOG_RESULT"),
            is_last_beat=is_last_beat,
        )

        log = add_byte_memory(
            m, platform, WINDOW_FRAMES * MAX_RESULT_BYTES, self._format.plan.block_ram_latency
        )
        is_sending = decode_states("SEND_HEADER", "SEND_STATUS", "SEND_RESULT")
        m.d.comb += [
            log.read_address.eq(Cat(remaining.index, header.sequence[: ceil_log2(WINDOW_FRAMES)])),
            log.write_port.addr.eq(log.read_address),
            log.write_port.data.eq(result_byte),
            log.write_port.en.eq(
                is_ongoing("LOG_RESULT") & is_in_sequence & ~remaining.in_checksum
            ),
            receiver.pin.eq(self.rx),
            receiver.address.eq(address),
            transmitter.byte.eq(
                Mux(is_sending_result, log.read_data, Mux(is_sending_header, header, status))
            ),
            transmitter.send_checksum.eq(remaining.in_checksum),
            transmitter.start.eq(tick & is_sending),
            self.tx.eq(transmitter.pin),
            self.busy.eq(receiver.full),
            self.crc_error.eq(receiver.crc_error),
        ]
        return m

    def _add_state_machine(
        self, m: Module, tick: Value, command: Value, remaining: ByteCounter
    ) -> tuple[Callable[[str], Value], Value]:
        """Return the state decoder, and whether the current beat is the last of its sample.

        It advances only on `tick`, so its conditions can be registered.
        """
        sizes, receiver, learner = self._format, self._receiver, self.learner
        beat = Signal(range(sizes.plan.beats))
        is_last_beat = add_register(m, beat == sizes.plan.beats - 1, "is_last_beat")
        has_next_beat = add_register(
            m, (command == Command.SAMPLES) & ~is_last_beat, "has_next_beat"
        )

        # The lookup tables are in `Command` order.
        bus_bytes = [sizes.address_bytes, sizes.address_bytes, sizes.address_bytes + WORD_BYTES]
        beat_bytes = sizes.beat_bytes if sizes.plan.beats > 1 else 1
        record_bytes = [*bus_bytes, beat_bytes, *bus_bytes, sizes.last_beat_bytes]
        byte_index = Signal(range(max(record_bytes)), reset_less=True)
        last_index = build_lookup(
            [count - 1 for count in record_bytes], Cat(command, is_last_beat), byte_index.shape()
        )
        is_record_read = add_register(m, byte_index == last_index, "is_record_read")

        result_bytes = [WORD_BYTES, WORD_BYTES, 1, sizes.prediction_bytes]
        mask = build_lookup([count - 1 for count in result_bytes], command, range(WORD_BYTES))
        ends_result = ~remaining.in_checksum & (remaining.index & mask == 0)
        has_next_record = add_register(m, ends_result & (remaining.index != 0), "has_next_record")
        ends_reply = add_register(m, remaining.is_last_byte, "ends_reply")
        is_outstanding = learner.samples.valid | learner.predictions.ready | learner.bus.cyc
        is_complete = add_register(m, ~is_outstanding, "is_complete")
        is_sent = self._transmitter.ready

        with m.If(tick):
            m.d.sync += byte_index.eq(0)
            with m.FSM() as fsm:
                with m.State("IDLE"), m.If(receiver.full):
                    m.next = "READ_HEADER"
                with m.State("READ_HEADER"):
                    m.next = "READ_COUNT"
                with m.State("READ_COUNT"):
                    m.next = "SEND_HEADER"
                with m.State("SEND_HEADER"), m.If(is_sent):
                    m.next = "SEND_STATUS"
                with m.State("SEND_STATUS"), m.If(is_sent):
                    m.next = "READ_RECORD"
                with m.State("READ_RECORD"):
                    m.d.sync += byte_index.eq(byte_index + 1)
                    with m.If(is_record_read):
                        m.next = "EXECUTE"
                with m.State("EXECUTE"):
                    m.next = "WAIT"
                with m.State("WAIT"), m.If(is_complete):
                    with m.If(has_next_beat):
                        m.d.sync += beat.eq(beat + 1)
                        m.next = "READ_RECORD"
                    with m.Else():
                        m.d.sync += beat.eq(0)
                        m.next = "LOG_RESULT"
                with m.State("LOG_RESULT"):
                    m.next = "SEND_RESULT"
                with m.State("SEND_RESULT"), m.If(is_sent):
                    with m.If(ends_reply):
                        m.d.comb += receiver.release.eq(1)
                        m.next = "IDLE"
                    with m.Elif(has_next_record):
                        m.next = "READ_RECORD"
                    with m.Else():
                        m.next = "LOG_RESULT"
        return fsm.ongoing, is_last_beat

    def _drive_learner(
        self, m: Module, command: Value, *, execute: Value, shift: Value, is_last_beat: Value
    ) -> Value:
        """Shift a record in and its result out of one register. Return the next result byte."""
        sizes, bus = self._format, self.learner.bus
        samples, predictions = self.learner.samples, self.learner.predictions
        flags = protocol.COMMAND_FLAGS(command)
        access_layout = data.StructLayout({"address": 8 * sizes.address_bytes, "word": BUS_BITS})
        record_bits = max(access_layout.size, sizes.beat_bits, sizes.last_beat_bits)
        record = Signal(record_bits, reset_less=True)
        access = access_layout(record[: access_layout.size])
        m.d.comb += [
            Cat(bus.adr, self.selects_sample_memory).eq(access.address),
            bus.dat_w.eq(access.word),
            bus.we.eq(flags.writes_learner),
            bus.stb.eq(bus.cyc),
            samples.payload.inputs.eq(record),
            get_sideband(samples.payload).eq(record[sizes.target_offset :]),
        ]

        is_sample = command == Command.SAMPLES
        ends_sample = samples.valid & samples.ready & is_last_beat
        m.d.sync += [
            bus.cyc.eq(execute & ~is_sample | bus.cyc & ~bus.ack),
            samples.valid.eq(execute & is_sample | samples.valid & ~samples.ready),
            predictions.ready.eq(ends_sample | predictions.ready & ~predictions.valid),
        ]

        # A prediction occupies the top bytes. Its padding bits and a write's result are undefined.
        read_word = Mux(flags.reads_learner, bus.dat_r, self._descriptor)
        prediction = predictions.payload.as_value()
        start = BUS_BITS - 8 * sizes.prediction_bytes
        end = start + len(prediction)
        shared_bits = Mux(flags.writes_learner, prediction, read_word[start:end])
        with m.If(shift):
            m.d.sync += record.eq(Cat(self._receiver.byte, record))
        with m.Elif(predictions.ready | bus.cyc & ~bus.we):
            m.d.sync += access.word.eq(Cat(read_word[:start], shared_bits, read_word[end:]))
        return access.word[-8:]
