"""The serial link's wire formats, shared by the circuit and the host (docs/serial.md)."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from amaranth.lib import data

from pdelta.golden.base.integers import ceil_div, ceil_log2
from pdelta.hdl.base.bus_map import BUS_BITS
from pdelta.hdl.base.interfaces import get_prediction_layout
from pdelta.hdl.base.plan import LearnerPlan

REVISION = 1
DEFAULT_BAUD = 1_000_000
IDLE_BYTE = 0xFF
"""The padding byte between frames. It has `is_idle` set, so it cannot start a frame."""
LENGTH_BITS = 7
HEADER_BYTES = 2
CHECKSUM_BYTES = 4
WORD_BYTES = BUS_BITS // 8
WINDOW_FRAMES = 32
"""The number of frames in the chip's result log, and so the maximum number in flight."""
MAX_RESULT_BYTES = 32
"""The maximum size of one frame's results."""
SEQUENCE_BITS = ceil_log2(2 * WINDOW_FRAMES)
STEP_CLOCKS = 4
"""Clocks between the link's state transitions. They hide its memory and comparator latencies."""


class Command(IntEnum):
    HELLO = 0
    READ = 1
    WRITE = 2
    SAMPLES = 3


COMMAND_FLAGS = data.StructLayout({"reads_learner": 1, "writes_learner": 1})
"""The bits of a `Command`."""
LENGTH = data.StructLayout({"unit_count": LENGTH_BITS, "is_idle": 1})
"""The first byte of a request."""
HEADER = data.StructLayout({"sequence": SEQUENCE_BITS, "command": COMMAND_FLAGS.size})
STATUS = data.StructLayout({"expected": SEQUENCE_BITS, "hello_received": 1})
"""The next sequence number to execute, and whether a HELLO was executed since the last reset."""
DEVICE_DESCRIPTOR = data.StructLayout(
    {
        "clocks_per_bit": 19,
        "address_bytes": 3,
        "unit_bits": 3,
        "pipelined": 1,
        "sample_memory": 1,
        "revision": 5,
    }
)
"""The result of HELLO."""


@dataclass(frozen=True)
class RecordFormat:
    """The record sizes of one design."""

    plan: LearnerPlan

    @cached_property
    def address_bits(self) -> int:
        """The learner's address bits, and a top bit that selects the sample memory."""
        return self.plan.memory_map.layout.size + 1

    @cached_property
    def address_bytes(self) -> int:
        return ceil_div(self.address_bits, 8)

    @cached_property
    def beat_bits(self) -> int:
        return self.plan.inputs_per_beat * self.plan.parameters.input_bits

    @cached_property
    def target_offset(self) -> int:
        """The bit offset in the last beat of the target, which `learn` and the flags follow."""
        parameters = self.plan.parameters
        return parameters.channels * parameters.input_bits - (self.plan.beats - 1) * self.beat_bits

    @cached_property
    def beat_bytes(self) -> int:
        return ceil_div(self.beat_bits, 8)

    @cached_property
    def last_beat_bits(self) -> int:
        flag_bits = 1 + self.plan.parameters.front_end.flag_bits
        return self.target_offset + self.plan.target_bits + flag_bits

    @cached_property
    def last_beat_bytes(self) -> int:
        return ceil_div(self.last_beat_bits, 8)

    @cached_property
    def sample_bytes(self) -> int:
        return (self.plan.beats - 1) * self.beat_bytes + self.last_beat_bytes

    @cached_property
    def prediction_bytes(self) -> int:
        return 1 << ceil_log2(ceil_div(get_prediction_layout(self.plan.parameters).size, 8))

    @cached_property
    def unit_bits(self) -> int:
        """log₂ of the bytes in a length unit, which is large enough that a sample fits a frame."""
        return max(1, ceil_log2(ceil_div(self.sample_bytes, (1 << LENGTH_BITS) - 1)))

    @cached_property
    def buffer_bytes(self) -> int:
        return 1 << LENGTH_BITS + self.unit_bits
