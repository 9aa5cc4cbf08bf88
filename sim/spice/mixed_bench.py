"""The cocotb side of `run_mixed_signal`.

ngspice pauses once per sample, after the comparators have resolved. The vote block is clocked on
their signs, and its broadcast sets two ngspice sources per committee.
"""

import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, FallingEdge
from numpy.typing import NDArray

from pdelta.hdl.analog.bench import Bench
from pdelta.sim.drivers.progress import publish_progress
from pdelta.sim.spice.chip import read_trajectory
from pdelta.sim.spice.mixed import JOB_FILE, RESULT_FILE, MixedSignalJob, MixedSignalResult
from pdelta.sim.spice.ngspice import Ngspice, start_ngspice
from pdelta.support.processes import ToolError

type _Dut = Any
"""cocotb resolves the ports, and their types, at run time."""


def _list_power_vectors(pins: Sequence[str]) -> list[str]:
    """Return the voltage and the current of the source on each pin."""
    return [vector for pin in pins for vector in (f"v({pin})", f"i(v{pin})")]


def _read_energy(ngspice: Ngspice, bench: Bench, pins: Sequence[str]) -> NDArray:
    """Return the joules that the sources on `pins` deliver during each sample."""
    table = ngspice.read_vectors(_list_power_vectors(pins))
    times, watts = table[0], (-table[1::2] * table[2::2]).clip(min=0).sum(axis=0)
    joules = np.append(0, np.cumsum(np.diff(times) * (watts[1:] + watts[:-1]) / 2))
    start_times, _, end_times = np.transpose(bench.sample_times)
    return np.interp(end_times, times, joules) - np.interp(start_times, times, joules)


async def _run_closed_loop(dut: _Dut, job: MixedSignalJob, ngspice: Ngspice) -> MixedSignalResult:
    bench = job.bench
    parameters, supply = bench.parameters, bench.process.design.supply
    ngspice.execute("option bypass=1")  # Most transistors are quiescent at any time.
    power_vectors = _list_power_vectors(["vdd", *bench.driven_pins])
    ngspice.save_vectors(bench.weight_vectors + bench.sign_vectors + power_vectors)
    broadcasts, predictions = np.zeros((len(job.targets), parameters.committees), int), []
    for index, (times, target) in enumerate(zip(bench.sample_times, job.targets, strict=True)):
        ngspice.run_transient(bench.transient_command, until=times.signs_valid)
        positive_cores = np.flatnonzero(ngspice.read_last_values(bench.sign_vectors) > supply / 2)
        dut.positive.value = sum(1 << int(core) for core in positive_cores)
        dut.target.value = int(target) % (1 << len(dut.target))
        await ClockCycles(dut.clk, job.latency)
        await FallingEdge(dut.clk)
        code, width = int(dut.prediction.value), len(dut.prediction)
        is_negative = parameters.task.is_signed and code >> (width - 1)
        predictions.append(code - (1 << width) if is_negative else code)
        for bit_index, port in enumerate(("up", "down")):
            word = int(dut[port].value)
            bits = [word >> committee & 1 for committee in range(parameters.committees)]
            broadcasts[index] += np.array(bits) << bit_index
            ngspice.execute(*(f"alter v{port}{i} dc={supply * bit}" for i, bit in enumerate(bits)))
        publish_progress(index + 1)
    ngspice.run_transient(bench.transient_command, until=None)
    return MixedSignalResult(
        cores=read_trajectory(ngspice, bench),
        broadcasts=broadcasts,
        predictions=np.array(predictions),
        supply_joules=_read_energy(ngspice, bench, ["vdd"]),
        source_joules=_read_energy(ngspice, bench, bench.driven_pins),
    )


@cocotb.test()
async def run_job(dut: _Dut) -> None:
    job: MixedSignalJob = pickle.loads(Path(JOB_FILE).read_bytes())
    dut.rst.value = 0
    Clock(dut.clk, 10, "ns").start(start_high=False)
    result: MixedSignalResult | ToolError
    try:
        deck = job.bench.build_deck(mismatch=job.seed is not None)
        with start_ngspice(deck, job.seed) as ngspice:
            result = await _run_closed_loop(dut, job, ngspice)
    except ToolError as error:
        result = error
    Path(RESULT_FILE).write_bytes(pickle.dumps(result))
