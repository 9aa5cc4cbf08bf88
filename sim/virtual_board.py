"""A board's top level, simulated at its serial pins and exposed as a pseudo-terminal."""

import os
import select
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

import numpy as np
import serial
from numpy.typing import NDArray

from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.base.state import LearnerState
from pdelta.hdl.base.plan import LearnerFolding
from pdelta.hdl.replay.sample_memory import SampleMemory
from pdelta.hdl.serial.learner import SerialLearner
from pdelta.hdl.serial.protocol import DEFAULT_BAUD
from pdelta.sim.drivers.cxxrtl import CxxrtlSimulation
from pdelta.sim.drivers.harness import Harness

_BITS_PER_BYTE = 10
_CHUNK_BYTES = 64
"""The maximum line time, in bytes, of one call to the simulator."""
_PTY_BYTES = 1024
"""Less than the buffer size of any system's pseudo-terminal."""
_READ_TIMEOUT_SECONDS = 0.02


class VirtualBoard:
    """A chip and its USB adapter, which delays each byte from the chip by `latency` seconds.

    `port` is a pyserial port on the terminal. Simulated time, `seconds`, advances only while it is
    read, so the host's computation takes none.
    Another program can open `path` during `serve_in_background`.
    `to_chip` and `to_host` filter the bytes on the line; replace them to inject faults.
    """

    def __init__(
        self,
        parameters: LearnerParameters,
        state: LearnerState,
        folding: LearnerFolding,
        *,
        memory: SampleMemory | None = None,
        baud: int = DEFAULT_BAUD,
        clocks_per_bit: int = 4,
        latency: float = 0.0,
    ) -> None:
        if sys.platform == "win32":
            raise OSError("the virtual board needs a pseudo-terminal: on Windows, use WSL")
        design = SerialLearner(
            parameters, state, folding, clocks_per_bit=clocks_per_bit, memory=memory
        )
        busy = design.link.busy | (design.trainer.status.busy if design.trainer else 0)
        outputs = {"tx": design.tx, "leds": design.leds, "busy": busy}
        self._simulation = CxxrtlSimulation(Harness(design, {"rx": design.rx}, outputs))
        self.baud, self._period, self.latency = baud, clocks_per_bit, latency
        self.to_chip: Callable[[bytes], bytes] = bytes
        self.to_host: Callable[[bytes], bytes] = bytes
        self.seconds = 0.0
        self.leds = 0
        self._rx_queue, self._tx_levels = bytearray(), np.ones(0, np.int32)
        self._tx_queue: deque[tuple[float, bytearray]] = deque()
        self._is_busy = True
        self._board_fd, self._host_fd = os.openpty()
        self.path = os.ttyname(self._host_fd)
        self.port = _SimulatedPort(self)
        self.reset()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._board_fd >= 0:
            self.port.close()
            os.close(self._host_fd)
            os.close(self._board_fd)
            self._board_fd = -1

    def reset(self) -> None:
        """Assert the reset, as a loss of PLL lock does."""
        self._drive_bits(np.ones(_BITS_PER_BYTE, np.int32), reset=True)
        self._is_busy = True

    def run_until_idle(self) -> None:
        """Run until all input is consumed and the chip is idle."""
        while self._rx_queue or self._is_busy:
            self._run_chunk()

    @contextmanager
    def serve_in_background(self) -> Iterator[str]:
        """Simulate in a background thread, and yield the `path` of the terminal."""
        stop = threading.Event()

        def serve_terminal() -> None:
            while not stop.is_set():
                timeout = 0.0 if self._rx_queue or self._is_busy or self._tx_queue else 0.01
                if select.select([self._board_fd], [], [], timeout)[0]:
                    self._read_host_bytes(_PTY_BYTES)
                self._advance_time(self.seconds + timeout + self.latency)

        thread = threading.Thread(target=serve_terminal)
        thread.start()
        try:
            yield self.path
        finally:
            stop.set()
            thread.join()

    def _read_host_bytes(self, max_bytes: int) -> int:
        """Queue up to `max_bytes` that the host has written, and return their count."""
        data = os.read(self._board_fd, max_bytes)
        self._rx_queue += self.to_chip(data)
        return len(data)

    def _advance_time(self, deadline: float) -> int:
        """Deliver bytes whose latency has elapsed and return their count, or advance the time."""
        if self._tx_queue and self._tx_queue[0][0] <= self.seconds:
            data = self._tx_queue[0][1]
            count = os.write(self._board_fd, data[:_PTY_BYTES])
            del data[:count]
            if not data:
                self._tx_queue.popleft()
            return count
        if self._rx_queue or self._is_busy:
            self._run_chunk()
        else:  # Skip the idle clocks.
            self.seconds = min(deadline, self._tx_queue[0][0]) if self._tx_queue else deadline
        return 0

    def _run_chunk(self) -> None:
        data = np.frombuffer(bytes(self._rx_queue[:_CHUNK_BYTES]), np.uint8)
        del self._rx_queue[:_CHUNK_BYTES]
        bits = np.ones((len(data) or _CHUNK_BYTES // 4, _BITS_PER_BYTE), np.int32)
        bits[: len(data), 0] = 0
        bits[: len(data), 1:-1] = np.unpackbits(data[:, None], axis=1, bitorder="little")
        self._drive_bits(bits.ravel())
        self._is_busy |= bool(len(data))

    def _drive_bits(self, bits: NDArray, reset: bool = False) -> None:
        stimulus = np.full((len(bits) * self._period, 2), reset, np.int32)
        stimulus[:, 0] = bits.repeat(self._period)
        tx, leds, busy = self._simulation.run_clocks(stimulus).T
        self.seconds += len(bits) / self.baud
        self.leds = int(leds[-1])
        if data := self.to_host(self._decode_tx(tx)):
            self._tx_queue.append((self.seconds + self.latency, bytearray(data)))
        self._is_busy = bool(
            busy[-2 * _BITS_PER_BYTE * self._period :].any() or len(self._tx_levels)
        )

    def _decode_tx(self, tx: NDArray) -> bytes:
        """Model the adapter's UART receiver. An incomplete byte's levels carry over."""
        levels, period = np.concatenate([self._tx_levels, tx]), self._period
        is_low, starts, offset = (levels == 0).tobytes(), [], 0
        while 0 <= (offset := is_low.find(1, offset)) <= len(is_low) - _BITS_PER_BYTE * period:
            starts.append(offset)
            offset += (_BITS_PER_BYTE - 1) * period + period // 2
        self._tx_levels = levels[offset:] if offset >= 0 else levels[:0]
        sample_times = np.add.outer(np.array(starts, int), np.arange(1, 9) * period + period // 2)
        return np.packbits(levels[sample_times], axis=1, bitorder="little").tobytes()


class _SimulatedPort(serial.Serial):
    """A pyserial port on the terminal, with a read timeout in simulated time."""

    def __init__(self, board: VirtualBoard) -> None:
        self._board, self._unread_count = board, 0
        super().__init__(board.path)

    def write(self, data: bytes) -> int:
        for start in range(0, len(data), _PTY_BYTES):
            count = super().write(data[start : start + _PTY_BYTES])
            while count:
                count -= self._board._read_host_bytes(count)
        return len(data)

    @property
    def in_waiting(self) -> int:
        return self._unread_count

    def read(self, size: int = 1) -> bytes:
        deadline = self._board.seconds + _READ_TIMEOUT_SECONDS
        while not self._unread_count and self._board.seconds < deadline:
            self._unread_count = self._board._advance_time(deadline)
        data = super().read(min(size, self._unread_count))
        self._unread_count -= len(data)
        return data
