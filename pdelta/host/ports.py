"""Open a serial port or a virtual board."""

import errno
from contextlib import ExitStack

import numpy as np
import serial

from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.registry import get_kind
from pdelta.hdl.registry import get_circuit
from pdelta.hdl.replay.sample_memory import SampleMemory
from pdelta.host.session import LinkError, Session
from pdelta.sim.virtual_board import VirtualBoard

VIRTUAL_PORT = "sim"
_CLOCK_BUDGET_PER_BYTE = 20
"""Half of the clocks that a byte takes on the virtual line."""
_MAX_VIRTUAL_LANES = 16
_READ_TIMEOUT_SECONDS = 0.02
_MAX_QUEUED_BITS = 100_000
"""An upper bound on one write plus the operating system's transmit buffer."""
_MESSAGE_BY_ERRNO = {
    errno.ENOENT: "there is no such port; `python -m serial.tools.list_ports` lists them",
    errno.EACCES: "permission denied; on Linux, join the group that owns it, often dialout",
    errno.EAGAIN: "another program is using it",
    errno.EBUSY: "another program is using it",
}


def create_virtual_board(parameters: LearnerParameters, memory_rows: int = 0) -> VirtualBoard:
    """The weights are zero, so that one compiled design serves all models with `parameters`."""
    state = get_kind(parameters).state.start(parameters, np.zeros(parameters.weight_shape))
    # Fewer multipliers simulate faster, as long as the learner keeps up with the line.
    multiplications = parameters.weights * (1 + parameters.replay)
    lane_count = 1 + multiplications // (_CLOCK_BUDGET_PER_BYTE * (parameters.channels + 2))
    lane_count = min(parameters.inputs, lane_count, _MAX_VIRTUAL_LANES)
    folding = get_circuit(parameters).folding.create_narrow(parameters, lane_count)
    memory = SampleMemory(memory_rows) if memory_rows else None
    return VirtualBoard(parameters, state, folding, memory=memory)


def open_session(port: str | VirtualBoard, baud: int, timeout: float, stack: ExitStack) -> Session:
    """Connect to the board at `port`. A serial port that this opens is closed by `stack`."""
    if isinstance(port, VirtualBoard):
        return Session(port.port, port.baud, timeout, lambda: port.seconds)
    if not 0 < baud < 1 << 31:
        raise ValueError(f"baud must be from 1 to {(1 << 31) - 1:,}, not {baud}")
    write_timeout = abs(timeout) + _MAX_QUEUED_BITS / baud
    try:
        serial_port = serial.Serial(
            port, baud, timeout=_READ_TIMEOUT_SECONDS, write_timeout=write_timeout, exclusive=True
        )
    except serial.SerialException as error:
        reason = _MESSAGE_BY_ERRNO.get(error.errno, error)
        raise LinkError(f"cannot open {port}: {reason}") from error
    return Session(stack.enter_context(serial_port), baud, timeout)
