"""The cost models of the front ends."""

from pdelta.fpga.families import Backend
from pdelta.hdl.base.plan import LearnerPlan

_LUTS_PER_MUX_INPUT = 0.7
"""For each input bit of a multiplexer beyond the first."""


class FrontEndCost:
    """The cost of the identity front end, and the base class of the others."""

    def estimate_luts(self, plan: LearnerPlan, backend: Backend) -> float:
        return 0


class TapsCost(FrontEndCost):
    """A shift register, and a multiplexer that selects one beat of its taps."""

    def estimate_luts(self, plan: LearnerPlan, backend: Backend) -> float:
        front_end = plan.parameters.front_end
        stored_values = front_end.channels * front_end.history_steps
        mux_inputs = front_end.features * front_end.samples_per_step - plan.features_per_beat
        return plan.parameters.input_bits * (
            backend.luts_per_flip_flop * stored_values
            + _LUTS_PER_MUX_INPUT * mux_inputs
            + plan.features_per_beat
        )
