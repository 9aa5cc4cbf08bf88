"""A board's top level, without its PLL and I/O buffers: a learner behind a serial link."""

from amaranth import Cat, Module
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.base.state import LearnerState
from pdelta.hdl.base.plan import LearnerFolding
from pdelta.hdl.registry import make_learner, make_plan
from pdelta.hdl.replay.sample_memory import SampleMemory
from pdelta.hdl.replay.trainer import Trainer
from pdelta.hdl.serial.link import Link


class SerialLearner(wiring.Component):
    """A learner, its serial link and an optional sample memory.

    Parameters:
        parameters, state, folding: The learner, its power-up state and its folding.
        clocks_per_bit: The UART's bit period.
        memory: The sample memory, if any.

    Ports:
        rx, tx: In, Out. The line levels.
        leds: Out. Activity and CRC error or, if `memory` has a self-test, pass and fail.

    Latency: see `Link`.
    """

    def __init__(
        self,
        parameters: LearnerParameters,
        state: LearnerState,
        folding: LearnerFolding,
        *,
        clocks_per_bit: int,
        memory: SampleMemory | None = None,
    ) -> None:
        self.learner = make_learner(make_plan(parameters, folding), state)
        self.link = Link(self.learner.plan, clocks_per_bit, sample_memory=memory is not None)
        self.trainer = Trainer(self.learner.plan, memory) if memory else None
        self._has_self_test = bool(memory and memory.self_test)
        super().__init__({"rx": In(1, init=1), "tx": Out(1, init=1), "leds": Out(2)})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.learner, m.submodules.link = learner, link = self.learner, self.link
        initiator, leds = link.learner, Cat(link.busy, link.crc_error)
        if trainer := self.trainer:
            m.submodules.trainer = trainer
            wiring.connect(m, link.learner, trainer.host)
            m.d.comb += trainer.selects_sample_memory.eq(link.selects_sample_memory)
            initiator, status = trainer.learner, trainer.status
            if learner.plan.parameters.replay:  # An epoch is already shuffled.
                m.d.comb += learner.bypass_replay.eq(status.busy)
            leds = Cat(status.passed, status.failed) if self._has_self_test else leds | status.busy
        for port in initiator.signature.members:
            wiring.connect(m, getattr(initiator, port), getattr(learner, port))
        m.d.comb += [link.rx.eq(self.rx), self.tx.eq(link.tx), self.leds.eq(leds)]
        return m
