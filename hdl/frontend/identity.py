"""The ports of every front end circuit, and the identity front end."""

from amaranth import Module
from amaranth.build import Platform
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from pdelta.hdl.base.interfaces import get_feature_layout, get_prediction_layout, get_sample_layout
from pdelta.hdl.base.plan import LearnerPlan


class FrontEndCircuit(wiring.Component):
    """The identity front end, which is only wires, and the base class of the others.

    Parameters:
        plan: The learner's plan. `plan.parameters.front_end` selects the subclass.

    Ports:
        steps: In. The stream from the learner's `samples` port.
        samples: Out. The stream of features into the datapath.
        sample_predictions: In. The datapath's predictions, one per sample.
        step_predictions: Out. The stream to the learner's `predictions` port, one per step.

    Latency: 0 clocks.
    """

    def __init__(self, plan: LearnerPlan) -> None:
        self._plan = plan
        predictions = stream.Signature(get_prediction_layout(plan.parameters))
        super().__init__(
            {
                "steps": In(stream.Signature(get_sample_layout(plan))),
                "samples": Out(stream.Signature(get_feature_layout(plan))),
                "sample_predictions": In(predictions),
                "step_predictions": Out(predictions),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        wiring.connect(m, wiring.flipped(self.steps), wiring.flipped(self.samples))
        wiring.connect(
            m, wiring.flipped(self.sample_predictions), wiring.flipped(self.step_predictions)
        )
        return m
