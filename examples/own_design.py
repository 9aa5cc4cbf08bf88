"""The learner inside your own Amaranth design.

An alarm monitors two sensors. It starts untrained, and learns while an operator holds `learn` and
supplies the correct output on `target`. Run this file to simulate it.
"""

import numpy as np
from amaranth import Module, signed
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator, SimulatorContext

from pdelta.golden.parameters import Parameters
from pdelta.golden.state import State
from pdelta.hdl import Learner
from pdelta.model import Model


class Alarm(wiring.Component):
    """Classifies pairs of sensor readings with the learner of `model`.

    `strobe` samples `sensors`, and also `target` and `learn`, which requests training on that
    sample. `alarm` holds the latest prediction, `learner.plan.latency` + 2 clocks after its
    `strobe`.
    """

    def __init__(self, model: Model) -> None:
        assert isinstance(model.parameters, Parameters) and isinstance(model.state, State)
        # Without a folding, each sample is a single transfer.
        self.learner = Learner(model.parameters, model.state)
        super().__init__(
            {
                "sensors": In(signed(8)).array(2),
                "strobe": In(1),
                "learn": In(1),
                "target": In(1),
                "alarm": Out(1),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.learner = self.learner
        samples, predictions = self.learner.samples, self.learner.predictions

        # A payload must be stable until it is accepted, so an earlier reading is dropped.
        with m.If(~samples.valid | samples.ready):
            m.d.sync += [
                samples.valid.eq(self.strobe),
                samples.payload.target.eq(self.target),
                samples.payload.learn.eq(self.learn),
            ]
            for port, sensor in zip(samples.payload.inputs, self.sensors, strict=True):
                m.d.sync += port.eq(sensor)

        m.d.comb += predictions.ready.eq(1)
        with m.If(predictions.valid):
            m.d.sync += self.alarm.eq(predictions.payload.value)
        return m


def main() -> list[float]:
    """Return the accuracy before and after training."""
    rng, scores = np.random.default_rng(0), []
    parameters = Parameters(features=2, cores=1, rule="pdelta", margin=0.02)
    design = Alarm(Model.from_weights(parameters, [[-0.6, 0.8, 0]]))  # Or Model.load("model.json").

    async def apply_sample(sim: SimulatorContext, learn: bool, wait_clocks: int) -> bool:
        left, right = rng.integers(-128, 128, 2).tolist()
        target = left - right > 30
        ports = (*design.sensors, design.target, design.learn, design.strobe)
        for port, value in zip(ports, (left, right, target, learn, 1), strict=True):
            sim.set(port, value)
        await sim.tick()
        sim.set(design.strobe, 0)
        await sim.tick().repeat(wait_clocks)
        return sim.get(design.alarm) == target

    async def run_testbench(sim: SimulatorContext) -> None:
        for sample_count in (0, 400):
            for _ in range(sample_count):
                await apply_sample(sim, learn=True, wait_clocks=1)
            is_correct = [
                await apply_sample(sim, False, design.learner.plan.latency + 2) for _ in range(40)
            ]
            scores.append(float(np.mean(is_correct)))
            print(f"after {sample_count} training samples: {scores[-1]:.0%} correct")

    simulator = Simulator(design)
    simulator.add_clock(1e-8)
    simulator.add_testbench(run_testbench)
    simulator.run()
    return scores


if __name__ == "__main__":
    main()
