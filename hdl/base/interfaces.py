"""The payloads and signatures of a learner's ports."""

from amaranth import Shape, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from pdelta.golden.base.parameters import LearnerParameters
from pdelta.hdl.base.bus_map import BUS_BITS
from pdelta.hdl.base.plan import LearnerPlan


def get_target_shape(parameters: LearnerParameters) -> Shape:
    return Shape(parameters.task.target_bits, parameters.task.is_signed)


def get_feature_layout(plan: LearnerPlan) -> data.StructLayout:
    """Return one beat into the datapath. `target` and `learn` are valid in a sample's last beat."""
    return data.StructLayout(
        {
            "inputs": data.ArrayLayout(signed(plan.parameters.input_bits), plan.features_per_beat),
            "target": get_target_shape(plan.parameters),
            "learn": 1,
        }
    )


def get_sample_layout(plan: LearnerPlan) -> data.StructLayout:
    """Return one beat of the `samples` port. A sequential front end adds the flag `first`."""
    inputs = data.ArrayLayout(signed(plan.parameters.input_bits), plan.inputs_per_beat)
    flags = {"first": 1} if plan.parameters.front_end.is_sequential else {}
    return data.StructLayout({**get_feature_layout(plan).members, "inputs": inputs, **flags})


def get_sideband(beat: data.View) -> Value:
    """Return the fields of `beat` that follow its inputs: `target`, `learn` and any `first`."""
    return beat.as_value()[beat.shape()["target"].offset :]


def get_prediction_layout(parameters: LearnerParameters) -> data.StructLayout:
    """`value` is the class index or the regression code; `vote` is that of the winning output."""
    votes = range(-parameters.full_vote, parameters.full_vote + 1)
    return data.StructLayout({"value": parameters.task.predictions, "vote": votes})


def get_bus_signature(plan: LearnerPlan) -> wiring.Signature:
    """Return classic Wishbone with 32-bit words, from the initiator's side."""
    return wiring.Signature(
        {
            "cyc": Out(1),
            "stb": Out(1),
            "we": Out(1),
            "adr": Out(plan.memory_map.layout.size),
            "dat_w": Out(BUS_BITS),
            "dat_r": In(BUS_BITS),
            "ack": In(1),
        }
    )


def get_access_signature(plan: LearnerPlan) -> wiring.Signature:
    """Return a bus access to a memory. `write` is a strobe; the rest is stable for the access."""
    layout = plan.memory_map.layout
    return wiring.Signature(
        {
            "region": Out(layout["region"].width),
            "part": Out(layout["part"].width),
            "data": Out(BUS_BITS),
            "write": Out(1),
        }
    )


def get_learner_signature(plan: LearnerPlan) -> wiring.Signature:
    """Return the ports of `LearnerPorts`, from the side that drives a learner."""
    return wiring.Signature(
        {
            "samples": Out(stream.Signature(get_sample_layout(plan))),
            "predictions": In(stream.Signature(get_prediction_layout(plan.parameters))),
            "bus": Out(get_bus_signature(plan)),
        }
    )
