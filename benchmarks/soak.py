"""100 million clocks of random samples, stalls, resets and bus accesses, with no mismatch."""

import argparse
import sys
import time
from collections.abc import Callable, Iterator

import numpy as np

from pdelta.golden.parameters import Parameters
from pdelta.golden.state import State
from pdelta.hdl import Folding, Plan, Register
from pdelta.sim.scoreboard.checker import Report
from pdelta.sim.scoreboard.operations import (
    CheckState,
    Flush,
    Operation,
    Samples,
    SetRegister,
    Traffic,
)
from pdelta.sim.simulate import simulate

PARAMETERS = Parameters(features=3, cores=3, delay=4, stage_samples=1024)
PLAN = Plan(PARAMETERS, Folding(lanes=2))
TRAFFIC = Traffic(idle=0.5, stall=0.8, reset=1e-5)
BATCH_SIZE = 20_000


def generate_operations(
    rng: np.random.Generator, is_finished: Callable[[], bool]
) -> Iterator[Operation]:
    """Yield batches, each with a new concept and a reset learning rate, so that updates go on."""
    limit, feature_count = -PARAMETERS.constant_input, PARAMETERS.features
    while not is_finished():
        inputs = rng.integers(-limit, limit, (BATCH_SIZE, feature_count))
        targets = (inputs @ rng.normal(size=feature_count) > 0) ^ (rng.random(BATCH_SIZE) < 0.1)
        yield Samples(inputs, targets.astype(np.int32), rng.random(BATCH_SIZE) < 0.9)
        yield CheckState()
        yield SetRegister(Register.HALVINGS, 0)
        if rng.random() < 0.5:
            yield Flush()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clocks", type=int, default=100_000_000)
    requested_cycles, rng, cycles = parser.parse_args().clocks, np.random.default_rng(0), 0

    def report_progress(report: Report) -> None:
        nonlocal cycles
        if report.cycles // 10**7 > cycles // 10**7:
            print(f"{report.cycles:,} clocks, {report.mismatches} mismatches", file=sys.stderr)
        cycles = report.cycles

    weights = rng.normal(size=(PARAMETERS.cores, PARAMETERS.inputs)) / 2
    state = State.start(PARAMETERS, weights)
    operations = generate_operations(rng, lambda: cycles >= requested_cycles)
    report = simulate(PLAN, state, operations, traffic=TRAFFIC, progress=report_progress)
    print(f"clocks      {report.cycles:,}")
    print(f"mismatches  {report.mismatches} {report.first_mismatch or ''}")
    print(f"samples     {report.samples:,}, in {time.process_time():.0f} s of CPU time")
    return int(report.mismatches > 0 or report.cycles < requested_cycles)


if __name__ == "__main__":
    sys.exit(main())
