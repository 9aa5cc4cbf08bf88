"""The digital learner's vote block, wired for fully parallel analog cores."""

from dataclasses import replace

import numpy as np
from amaranth import Cat, Module, Value
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from pdelta.golden.parameters import Parameters
from pdelta.hdl.perceptron.plan import Folding, Plan
from pdelta.hdl.perceptron.vote import Vote


class Voter(wiring.Component):
    """Computes the prediction and the broadcasts from the cores' sign bits.

    Parameters:
        parameters: The perceptron's size, task and tolerance.

    Ports:
        positive (in): A bit per core, high if its dot product is at least 0.
        target (in): The target code.
        up, down (out): The broadcast, a bit of each per committee.
        prediction (out): The prediction code.

    Latency: the outputs are valid after the inputs have been stable for `latency` cycles.
    """

    def __init__(self, parameters: Parameters) -> None:
        parameters = replace(parameters, delay=1)
        plan = Plan(parameters, Folding.parallel(parameters))
        self._tolerance = parameters.tolerance_code
        self._vote = Vote(plan, np.zeros((1, parameters.committees), int))
        self.latency = max(plan.broadcast_stage + 1 + plan.dequeue_stage, plan.prediction_stage)
        super().__init__(
            {
                "positive": In(parameters.total_cores),
                "target": In(self._vote.target.shape()),
                "up": Out(parameters.committees),
                "down": Out(parameters.committees),
                "prediction": Out(self._vote.prediction.value.shape()),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.vote = vote = self._vote
        # Without folding, each cycle is both the first and the last slot of a pass.
        for name in vote.slot.signature.members:
            if name in ("busy", "tick", "update", "learn") or name.startswith(("first_", "last_")):
                m.d.comb += getattr(vote.slot, name).eq(1)
        broadcasts: list[Value] = vote.broadcasts
        m.d.comb += [
            Cat(vote.positive).eq(self.positive),
            vote.target.eq(self.target),
            vote.tolerance.eq(self._tolerance),
            self.up.eq(Cat(bits[0] for bits in broadcasts)),
            self.down.eq(Cat(bits[1] for bits in broadcasts)),
            self.prediction.eq(vote.prediction.value),
        ]
        return m
