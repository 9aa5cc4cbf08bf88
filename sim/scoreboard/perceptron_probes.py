"""The probes of a parallel perceptron."""

from collections.abc import Iterator

import numpy as np
from amaranth import Value
from numpy.typing import NDArray

from pdelta.golden.base.learner import LearnerTrace
from pdelta.golden.fixed.kernel import Trace
from pdelta.hdl.base.ports import LearnerPorts
from pdelta.hdl.perceptron.learner import Learner
from pdelta.hdl.perceptron.plan import Plan
from pdelta.sim.scoreboard.probes import Expectation, LearnerProbes, expect_strobes
from pdelta.sim.scoreboard.timing import Timetable


class PerceptronProbes(LearnerProbes):
    """Observes each broadcast, each core's dot product and each weight that is written."""

    plan: Plan

    def get_signals(self, learner: LearnerPorts) -> dict[str, list[Value]]:
        assert isinstance(learner, Learner)
        broadcasts, cores = learner.vote.pending, learner.cores
        return {
            "broadcast_written": [broadcasts.write_enable],
            "broadcasts": broadcasts.write_data,
            "weights_written": [core.weights.write_enable for core in cores],
            "dots": [core.dot for core in cores],
            "weights": [weight for core in cores for weight in core.weights.write_data],
        }

    def generate_expectations(
        self, table: Timetable, trace: LearnerTrace, updates: NDArray, flushes: NDArray
    ) -> Iterator[Expectation]:
        assert isinstance(trace, Trace)
        plan, clock_count = self.plan, len(table.reset)
        first_clocks = np.flatnonzero(table.started >= 0)[:, None] + 1
        slot_clocks = first_clocks + np.arange(plan.slot_count) * plan.slot_clocks
        group_ends = slot_clocks[:, plan.chunk_count - 1 :: plan.chunk_count]
        committee_ends = group_ends[:, plan.core_group_count - 1 :: plan.core_group_count]
        write_stage = plan.get_commit_stage(plan.write_stage) + plan.folding.spread
        weight_clocks = np.where(updates[:, None], slot_clocks + write_stage, -1)
        broadcast_stage = plan.get_commit_stage(plan.broadcast_stage)
        broadcast_clocks = np.where(updates[:, None], committee_ends + broadcast_stage, -1)
        enable_clocks = np.arange(clock_count) if plan.pass_clocks == 1 else weight_clocks.ravel()
        if plan.writes_by_adding:
            bus_clocks = np.flatnonzero(table.weight_written) + write_stage
            enable_clocks = np.append(enable_clocks, bus_clocks)

        yield expect_strobes("broadcast_written", clock_count, broadcast_clocks)
        yield expect_strobes(
            "weights_written", clock_count, enable_clocks, plan.physical_core_count
        )
        yield Expectation(
            "dots",
            group_ends + plan.dot_stage + plan.folding.spread,
            trace.dots,
            plan.core_grid,
            "dot product of core {index}",
        )
        yield Expectation(
            "broadcasts",
            broadcast_clocks,
            trace.broadcasts.astype(np.int32),
            plan.committee_grid,
            "broadcast of committee {index}",
        )
        yield Expectation(
            "weights",
            weight_clocks,
            trace.weights.reshape(len(slot_clocks), plan.parameters.weights),
            plan.weight_grid.reshape(plan.slot_count, -1),
            "weight {column} of core {row}",
            plan.parameters.inputs,
        )
