"""The cocotb testbench. It runs in the simulator's process, in the directory of `JOB_FILE`."""

import pickle
from pathlib import Path
from typing import Protocol

import cocotb
import numpy as np
from cocotb.handle import LogicArrayObject, LogicObject
from cocotb.triggers import Timer

from pdelta.sim.drivers.harness import WORD_BITS
from pdelta.sim.drivers.progress import publish_progress
from pdelta.sim.scoreboard.checker import Scoreboard

JOB_FILE, REPORT_FILE = Path("scoreboard.pickle"), Path("report.pickle")
_UNKNOWN_WORD = "1" + "0" * (WORD_BITS - 1)
"""Replaces a word that contains an X or a Z, so that any comparison of that word fails."""


class _HarnessPorts(Protocol):
    clk: LogicObject
    stimulus: LogicArrayObject
    observed: LogicArrayObject


def _parse_bits(bits: str) -> int:
    if not bits.isdigit():
        words = (bits[i : i + WORD_BITS] for i in range(0, len(bits), WORD_BITS))
        bits = "".join(word if word.isdigit() else _UNKNOWN_WORD for word in words)
    return int(bits, 2)


@cocotb.test()
async def run_scoreboard(dut: _HarnessPorts) -> None:
    scoreboard: Scoreboard = pickle.loads(JOB_FILE.read_bytes())
    half_period, row_bytes = Timer(5, "ns"), len(dut.observed) // 8
    for stimulus, compare in scoreboard.generate_stimuli():
        observed = bytearray()
        for row in stimulus.astype("<i4"):
            dut.clk.value = 0
            dut.stimulus.value = int.from_bytes(row.tobytes(), "little")
            await half_period
            observed += _parse_bits(str(dut.observed.value)).to_bytes(row_bytes, "little")
            dut.clk.value = 1
            await half_period
        compare(np.frombuffer(observed, "<i4").reshape(len(stimulus), -1))
        publish_progress(scoreboard.report)
    REPORT_FILE.write_bytes(pickle.dumps(scoreboard.report))
