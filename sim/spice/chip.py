"""Open-loop simulation of the chip in ngspice: the caller supplies the broadcasts."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pdelta.golden.parameters import Parameters
from pdelta.hdl.analog.bench import Bench
from pdelta.hdl.analog.process import Process
from pdelta.sim.spice.ngspice import Ngspice, start_ngspice


class Trajectory(NamedTuple):
    """Per sample: the weights `before` and `after` the update, and each core's sign bit."""

    before: NDArray
    after: NDArray
    positive: NDArray


def read_trajectory(ngspice: Ngspice, bench: Bench) -> Trajectory:
    """Sample the weights and signs of a finished transient."""
    parameters, design = bench.parameters, bench.process.design
    _, decision_times, end_times = np.transpose(bench.sample_times)
    weight_table = ngspice.read_vectors(bench.weight_vectors)

    def sample_weights(times: NDArray) -> NDArray:
        shape = len(times), parameters.total_cores, parameters.inputs, 2
        volts = _interpolate_vectors(weight_table, times).reshape(shape)
        return (volts[..., 0] - volts[..., 1]) / design.weight_volts

    sign_volts = _interpolate_vectors(ngspice.read_vectors(bench.sign_vectors), decision_times)
    return Trajectory(
        sample_weights(decision_times), sample_weights(end_times), sign_volts > design.supply / 2
    )


def simulate_open_loop(
    parameters: Parameters,
    process: Process,
    weights: ArrayLike,
    inputs: ArrayLike,
    broadcasts: ArrayLike,
    rates: ArrayLike,
    seed: int | None = None,
) -> Trajectory:
    """Load `weights`, and train on each row at its rate. Without a `seed` there is no mismatch."""
    bench, rows = Bench(parameters, process), np.asarray(inputs, float)
    bench.load_weights(weights)
    for row, row_broadcasts, rate in zip(
        rows, np.asarray(broadcasts), np.broadcast_to(rates, len(rows)), strict=True
    ):
        bench.add_sample(row, rate, row_broadcasts)
    with start_ngspice(bench.build_deck(mismatch=seed is not None), seed) as ngspice:
        ngspice.save_vectors(bench.weight_vectors + bench.sign_vectors)
        ngspice.execute(bench.transient_command)
        return read_trajectory(ngspice, bench)


def _interpolate_vectors(table: NDArray, times: NDArray) -> NDArray:
    return np.transpose([np.interp(times, table[0], vector) for vector in table[1:]])
