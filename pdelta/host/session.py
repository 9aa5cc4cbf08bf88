"""The host's transport layer: exactly-once, in-order requests over an unreliable serial line.

A window of frames is in flight, so the adapter's latency is paid once. Unacknowledged frames are
retransmitted: the chip executes only the next sequence number, and serves a duplicate from its log.
"""

import math
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from pdelta.hdl.serial import protocol
from pdelta.hdl.serial.protocol import (
    CHECKSUM_BYTES,
    HEADER_BYTES,
    IDLE_BYTE,
    WINDOW_FRAMES,
    WORD_BYTES,
    Command,
)

_RETRY_SECONDS = 0.1
_MIN_ATTEMPTS = 3
_MAX_QUEUED_SECONDS = 0.2
"""Bounds the chip's work in a window of over two frames, so that a stream can stop promptly."""
_SEQUENCE_COUNT = 1 << protocol.SEQUENCE_BITS
_WRITE_CHUNK_BYTES = 1024
"""Bounds the amount of data to which the port's write timeout applies."""
_PROBE_BYTES = WORD_BYTES - 1
_BITS_PER_BYTE = 10
_BITS_PER_REPLY_BYTE = 11
"""The chip may idle for one bit between two bytes."""
_BAUD_MARGIN = 1.04
"""Allows for the chip's baud rate being below the adapter's."""


class LinkError(OSError):
    """The board is unreachable, or has lost its state."""


class SerialPort(Protocol):
    """The part of `serial.Serial` that a session uses. `read` must have a short timeout."""

    @property
    def name(self) -> str | None: ...

    @property
    def in_waiting(self) -> int: ...

    def read(self, size: int, /) -> bytes: ...

    def write(self, data: bytes, /) -> int | None: ...


class Request(NamedTuple):
    """The contents of one frame: records of equal size, concatenated in `body`."""

    command: Command
    body: bytes
    record_count: int
    result_bytes_per_record: int
    clocks_per_record: int = 0
    replay_clocks: int = 0
    """The total time for which the records wait for the replay of earlier samples."""


@dataclass
class _Frame:
    header: int
    data: bytes
    result_bytes: int
    busy_bytes: int
    """The chip's processing time for this frame, in byte times of the line."""
    result: bytes | None = None
    is_sent: bool = False


type _ReplyHandler = Callable[[_Frame, int, bytes], None]
"""Receives the frame, the sequence number that the chip expects next, and the result."""


def _compute_checksum(data: bytes | bytearray) -> bytes:
    return zlib.crc32(data).to_bytes(CHECKSUM_BYTES, "little")


def encode_frame(header: int, result_bytes: int, body: bytes, unit_bits: int) -> bytes:
    """Return a request's bytes on the line. Those between length and checksum are reversed."""
    unit_count = -(-len(body) >> unit_bits)
    padded_body = body.ljust(unit_count << unit_bits, b"\0")
    content = (bytes([header, result_bytes - 1]) + padded_body)[::-1]
    return bytes([unit_count]) + content + _compute_checksum(content)


class Session:
    """A connection over `port`, opened with a HELLO request.

    A `LinkError` follows `timeout` seconds without progress, as measured by `clock`.
    """

    def __init__(
        self,
        port: SerialPort,
        baud: int,
        timeout: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        if not 0 < timeout < math.inf:
            raise ValueError(f"timeout must be a positive number of seconds, not {timeout}")
        self._port, self._baud, self._timeout, self.clock = port, baud, timeout, clock
        self._seconds_per_byte = _BITS_PER_BYTE / baud
        self._frames: deque[_Frame] = deque()
        self._receive_buffer = bytearray()
        self._next_sequence, self._window_size, self._previous_busy_bytes = 0, WINDOW_FRAMES, 0
        self._has_received_data = self._is_connected = self._is_synchronised = False
        self._unit_bits, self._clocks_per_bit = 1, 4
        self.retry_count = 0
        self.was_used = False
        """Whether another session has connected since the chip's last reset."""
        self.has_failed = False
        """Whether the last exchange raised a `LinkError`."""

        (result,) = self.exchange([Request(Command.HELLO, b"", 1, WORD_BYTES)])
        self.descriptor = protocol.DEVICE_DESCRIPTOR.from_bits(int.from_bytes(result))
        if self.descriptor.revision != protocol.REVISION:
            raise LinkError(
                f"the bitstream has protocol revision {self.descriptor.revision}, and this version "
                f"of pdelta requires {protocol.REVISION}: rebuild it"
            )
        self._unit_bits = self.descriptor.unit_bits
        self._clocks_per_bit = self.descriptor.clocks_per_bit
        self._is_connected = True

    @property
    def port_name(self) -> str | None:
        return self._port.name

    @property
    def clock_hz(self) -> float:
        """The chip's clock frequency, assuming that its baud rate equals the port's."""
        return self._baud * self._clocks_per_bit

    @property
    def clocks_per_byte(self) -> int:
        return _BITS_PER_BYTE * self._clocks_per_bit

    def exchange(self, requests: Iterable[Request]) -> Iterator[bytes]:
        """Yield the result of each request.

        If iteration stops early, any prefix of the requests in flight may have been executed.
        """
        try:
            if not self._is_synchronised:
                self._synchronise_sequence()
            self._is_synchronised = False
            yield from self._stream_requests(iter(requests))
            self._is_synchronised, self.has_failed = True, False
        except OSError as error:
            self.has_failed = True
            if isinstance(error, LinkError):
                raise
            raise LinkError(f"lost the connection to {self._port.name}: {error}") from error

    def _stream_requests(self, requests: Iterator[Request]) -> Iterator[bytes]:
        frames = self._frames
        while True:
            while self._has_window_credit() and (request := next(requests, None)):
                frames.append(self._create_frame(request))
            if not frames:
                return
            self._wait_for_oldest_reply(self._accept_if_executed)
            while frames and (result := frames[0].result) is not None:
                frames.popleft()
                self._window_size = min(WINDOW_FRAMES, self._window_size + 1)
                yield result

    def _has_window_credit(self) -> bool:
        frames = self._frames
        queued_seconds = sum(frame.busy_bytes for frame in frames) * self._seconds_per_byte
        return len(frames) < min(
            self._window_size, WINDOW_FRAMES if queued_seconds < _MAX_QUEUED_SECONDS else 2
        )

    def _synchronise_sequence(self) -> None:
        """Adopt the sequence number that the chip expects.

        The probe reads a partial word, so that no stale reply can have the length of its reply.
        """

        def adopt_sequence(frame: _Frame, expected_sequence: int, result: bytes) -> None:
            frame.result, self._next_sequence = result, expected_sequence

        self._frames.clear()
        self._frames.append(self._create_frame(Request(Command.READ, b"", 1, _PROBE_BYTES)))
        self._write_bytes(self._resync_padding)
        self._wait_for_oldest_reply(adopt_sequence)
        self._frames.clear()

    def _create_frame(self, request: Request) -> _Frame:
        header = request.command << protocol.SEQUENCE_BITS | self._next_sequence
        self._next_sequence = (self._next_sequence + 1) % _SEQUENCE_COUNT
        result_bytes = request.record_count * request.result_bytes_per_record
        # Only the last byte of a result is transmitted while the next record is processed.
        record_bits = max(_BITS_PER_REPLY_BYTE, request.clocks_per_record / self._clocks_per_bit)
        record_bits += (request.result_bytes_per_record - 1) * _BITS_PER_REPLY_BYTE
        busy_bits = request.record_count * record_bits
        busy_bits += request.replay_clocks / self._clocks_per_bit
        busy_bits += (HEADER_BYTES + CHECKSUM_BYTES + 1) * _BITS_PER_REPLY_BYTE
        busy_bytes = math.ceil(busy_bits * _BAUD_MARGIN / _BITS_PER_BYTE)
        data = encode_frame(header, result_bytes, request.body, self._unit_bits)
        return _Frame(header, data, result_bytes, busy_bytes)

    @property
    def _resync_padding(self) -> bytes:
        """Enough idle bytes to end any frame that the chip's receiver may be inside."""
        return bytes([IDLE_BYTE]) * (
            (1 << protocol.LENGTH_BITS + self._unit_bits) + 2 * CHECKSUM_BYTES
        )

    def _write_bytes(self, data: bytes) -> None:
        for start in range(0, len(data), _WRITE_CHUNK_BYTES):
            self._port.write(data[start : start + _WRITE_CHUNK_BYTES])

    def _send_window(self) -> float:
        """Send the window's unsent frames, and return the seconds until all replies are due.

        The chip drops a frame that ends while it processes the previous one, so idle bytes pad it.
        """
        output, outstanding_bytes = bytearray(), 0
        for frame in list(self._frames)[: self._window_size]:
            if frame.result is not None:
                continue
            if not frame.is_sent:
                if outstanding_bytes:
                    output += bytes([IDLE_BYTE]) * (self._previous_busy_bytes - len(frame.data))
                output += frame.data
                frame.is_sent, self._previous_busy_bytes = True, frame.busy_bytes
            outstanding_bytes += len(frame.data) + frame.busy_bytes
        self._write_bytes(bytes(output))
        return outstanding_bytes * self._seconds_per_byte

    def _wait_for_oldest_reply(self, handle_reply: _ReplyHandler) -> None:
        """Transmit and retransmit until the oldest frame has its result."""
        oldest_frame, elapsed_seconds, attempt_count = self._frames[0], 0.0, 0
        while True:
            attempt_timeout = _RETRY_SECONDS + self._send_window()
            attempt_timeout += len(self._resync_padding) * self._seconds_per_byte
            deadline = self.clock() + attempt_timeout
            while oldest_frame.result is None and self.clock() < deadline:
                self._receive_buffer += self._port.read(max(1, self._port.in_waiting))
                self._has_received_data |= bool(self._receive_buffer)
                self._parse_replies(handle_reply)
            self._parse_replies(handle_reply, discard_partial=oldest_frame.result is None)
            if oldest_frame.result is not None:
                return
            elapsed_seconds += attempt_timeout
            attempt_count += 1
            if elapsed_seconds >= self._timeout and attempt_count >= _MIN_ATTEMPTS:
                raise LinkError(self._describe_timeout(elapsed_seconds))
            self.retry_count += 1
            self._window_size = max(1, self._window_size // 4)
            for frame in self._frames:
                frame.is_sent = False
            self._write_bytes(self._resync_padding)

    def _parse_replies(self, handle_reply: _ReplyHandler, discard_partial: bool = False) -> None:
        """Consume the receive buffer, skipping bytes that belong to no valid reply.

        A possibly incomplete reply stays in the buffer, unless `discard_partial`.
        """
        data, start = self._receive_buffer, 0
        outstanding = {frame.header: frame for frame in self._frames if frame.result is None}
        while start < len(data):
            if frame := outstanding.get(data[start]):
                end = start + HEADER_BYTES + frame.result_bytes
                if end + CHECKSUM_BYTES > len(data) and not discard_partial:
                    break
                if data[end : end + CHECKSUM_BYTES] == _compute_checksum(data[start:end]):
                    status = protocol.STATUS.from_bits(data[start + 1])
                    if self._is_connected and not status.hello_received:
                        raise LinkError(
                            f"the board on {self._port.name} was reset or reprogrammed, and has "
                            "lost its learned state"
                        )
                    if not self._is_connected and frame.result_bytes == _PROBE_BYTES:
                        self.was_used = bool(status.hello_received)
                    handle_reply(frame, status.expected, bytes(data[start + HEADER_BYTES : end]))
                    start = end + CHECKSUM_BYTES - 1
            start += 1
        del data[:start]

    def _accept_if_executed(self, frame: _Frame, expected_sequence: int, result: bytes) -> None:
        """The chip also replies to a frame that follows a lost one, without executing it."""
        if (expected_sequence - frame.header - 1) % _SEQUENCE_COUNT < WINDOW_FRAMES:
            frame.result = result

    def _describe_timeout(self, elapsed_seconds: float) -> str:
        name, baud = self._port.name, self._baud
        if self._is_connected:
            return (
                f"nothing has come through from {name} for {elapsed_seconds:.1f} s: check the "
                "cable and the power, or build with a lower baud rate"
            )
        if self._has_received_data:
            return (
                f"{name} responds, but not as a pdelta board at {baud:,} baud: specify the baud "
                "rate of the build, and check that the bitstream is loaded"
            )
        return (
            f"no response from {name} in {elapsed_seconds:.1f} s: check that the bitstream is "
            f"loaded (pdelta load), that it was built for {baud:,} baud, and that this is the "
            "board's serial port, which is often the second of two"
        )
