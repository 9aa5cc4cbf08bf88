"""The interface through which the scoreboard observes a learner's internal signals."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from amaranth import Value
from numpy.typing import NDArray

from pdelta.golden.base.learner import LearnerTrace
from pdelta.hdl.base.plan import LearnerPlan
from pdelta.hdl.base.ports import LearnerPorts
from pdelta.sim.scoreboard.timing import Timetable


class Expectation(NamedTuple):
    """On clock `clocks[i, j]`, column k of `probe` must equal `values[i, grid[j, k]]`.

    An entry of −1 in `clocks` or `grid` is not checked. `signal` is the name for a mismatch. It may
    contain the fields `{index}`, from the grid, or `{row}` and `{column}` of that index in a matrix
    with rows of `row_length`.
    """

    probe: str
    clocks: NDArray
    values: NDArray
    grid: NDArray
    signal: str = ""
    row_length: int = 1


def expect_values(
    probe: str, clocks: NDArray, values: NDArray, column_count: int = 1
) -> Expectation:
    """Expect `values[i]` on clock `clocks[i]`, in each of the probe's columns."""
    grid = np.zeros((1, column_count), int)
    return Expectation(probe, clocks[:, None], values.astype(np.int32)[:, None], grid)


def expect_strobes(
    probe: str, clock_count: int, clocks: NDArray, column_count: int = 1
) -> Expectation:
    """Expect the probe to be high on `clocks`, and low on the rest of `clock_count` clocks."""
    is_high = np.zeros(clock_count, bool)
    is_high[clocks[clocks >= 0]] = True
    return expect_values(probe, np.arange(clock_count), is_high, column_count)


class LearnerProbes(ABC):
    """The observed signals inside a learner, and their expected values.

    It holds only the `plan`, because the scoreboard is pickled for a simulator's process.
    """

    def __init__(self, plan: LearnerPlan) -> None:
        self.plan = plan

    @abstractmethod
    def get_signals(self, learner: LearnerPorts) -> dict[str, list[Value]]:
        """Return the columns of each probe."""

    @abstractmethod
    def generate_expectations(
        self, table: Timetable, trace: LearnerTrace, updates: NDArray, flushes: NDArray
    ) -> Iterator[Expectation]:
        """Yield the expectations for one block of clocks.

        `trace` has a row for each pass. `updates` and `flushes` flag the passes that update the
        weights and those that belong to a flush.
        """
