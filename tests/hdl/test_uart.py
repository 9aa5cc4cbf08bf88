"""The UART receiver, driven at a baud rate that differs from its own."""

import numpy as np
import pytest
from amaranth.sim import Simulator

from pdelta.hdl.serial.uart import UartReceiver


@pytest.mark.parametrize("clocks_per_bit", [4, 5, 6, 13])
@pytest.mark.parametrize("rate_error", [-0.02, 0.02])
def test_receives_consecutive_bytes_despite_rate_error(clocks_per_bit, rate_error):
    data = [0, 255, 0x55, 0x80, *np.random.default_rng(0).integers(256, size=20).tolist()]
    frames = ([0, *(byte >> index & 1 for index in range(8)), 1] for byte in data)
    bits = [1, 1, *(bit for frame in frames for bit in frame), 1, 1]
    receiver, received = UartReceiver(clocks_per_bit), []

    async def drive_pin(context):
        for time in np.arange(0, len(bits), (1 + rate_error) / clocks_per_bit):
            context.set(receiver.pin, bits[int(time)])
            *_, is_valid, byte = await context.tick().sample(receiver.byte_valid, receiver.byte)
            received.extend([byte] * is_valid)

    simulator = Simulator(receiver)
    simulator.add_clock(1e-6)
    simulator.add_testbench(drive_pin)
    simulator.run()
    assert received == data
