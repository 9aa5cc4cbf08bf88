"""The input columns of a learner's harness, and their values on each clock."""

import numpy as np
from amaranth import Value
from numpy.typing import NDArray

from pdelta.hdl.base.interfaces import get_sideband
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.base.ports import LearnerPorts
from pdelta.sim.scoreboard.timing import READ, Timetable

_VALID, _READY, _CYC, _STB, _WE, _ADR, _DAT_W, _TARGET, _FLAGS, _INPUTS = range(10)
"""Column indices, in the order of `get_input_columns`. The reset follows the inputs."""


def get_input_columns(learner: LearnerPorts) -> dict[str, Value]:
    sample, bus = learner.samples.payload, learner.bus
    return {
        "valid": learner.samples.valid,
        "ready": learner.predictions.ready,
        "cyc": bus.cyc,
        "stb": bus.stb,
        "we": bus.we,
        "adr": bus.adr,
        "dat_w": bus.dat_w,
        "target": sample.target,
        "flags": get_sideband(sample)[len(sample.target) :],
    } | {f"input{index}": signal for index, signal in enumerate(sample.inputs)}


def build_stimulus(plan: LearnerPlan, table: Timetable, kinds: NDArray, rows: NDArray) -> NDArray:
    """Return one row of input words per clock, for the transactions `kinds` and their `rows`.

    An idle port carries the data of an unrelated transaction, which the circuit must ignore.
    """
    clock_count = len(table.reset)
    unrelated = np.arange(clock_count) % len(rows)
    sample = np.where(table.offered < 0, unrelated, table.offered)
    access = np.where(table.requested < 0, unrelated, table.requested)
    labelled = np.where(table.beat == plan.beats - 1, sample, unrelated)
    beats = np.full((len(rows), plan.beats * plan.inputs_per_beat), -1, np.int32)
    beats[:, : plan.parameters.channels] = rows[:, 2:]
    headers = rows[:, :2].copy()

    stimulus = np.empty((clock_count, _INPUTS + plan.inputs_per_beat + 1), np.int32)
    stimulus[:, _VALID] = table.offered >= 0
    stimulus[:, _READY] = table.prediction_ready
    stimulus[:, _CYC] = (table.requested >= 0) | ((unrelated & 3) == 1)
    stimulus[:, _STB] = (table.requested >= 0) | ((unrelated & 3) == 2)
    stimulus[:, _WE] = kinds[access] != READ
    stimulus[:, _ADR : _DAT_W + 1] = headers.take(access, axis=0)
    stimulus[:, _TARGET : _FLAGS + 1] = headers.take(labelled, axis=0)
    stimulus[:, _INPUTS:-1] = beats.reshape(-1, plan.inputs_per_beat).take(
        sample * plan.beats + table.beat, axis=0
    )
    stimulus[:, -1] = table.reset
    return stimulus
