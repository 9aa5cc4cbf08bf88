"""The signatures of the connections between layers."""

from amaranth import signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from pdelta.golden.base.integers import ceil_log2
from pdelta.golden.local.parameters import LocalParameters
from pdelta.hdl.base.bus_map import BUS_BITS


def get_metadata_layout(parameters: LocalParameters) -> data.StructLayout:
    """Return a sample's metadata. Each layer ORs its own flag into `saturated`.

    A flush sample has both `update` and `flush`, and no beats.
    """
    return data.StructLayout(
        {"update": 1, "flush": 1, "halvings": parameters.halvings_bits, "saturated": 1}
    )


def get_forward_signature(
    parameters: LocalParameters, width: int, beat_count: int
) -> wiring.Signature:
    """Return a link with credit-based flow control, for samples of `beat_count` beats.

    A sample's metadata arrives with its last beat or later. The sender holds a credit for each
    entry of the receiver's buffer, and each `released` strobe returns one.
    """
    values = data.ArrayLayout(signed(parameters.input_bits), width)
    beat = data.StructLayout({"values": values, "index": ceil_log2(beat_count)})
    return wiring.Signature(
        {
            "beats": Out(stream.Signature(beat, always_ready=True)),
            "metadata": Out(stream.Signature(get_metadata_layout(parameters), always_ready=True)),
            "released": In(1),
        }
    )


def get_desired_signature(parameters: LocalParameters, width: int) -> stream.Signature:
    """Return a stream of desired outputs. Each has a pending sample's entry, so none stalls."""
    values = data.ArrayLayout(signed(parameters.error_bits), width)
    return stream.Signature(values, always_ready=True)


def get_layer_access_signature(address: data.StructLayout) -> wiring.Signature:
    """Return a bus access, which is `granted` only while no sample is in the network."""
    return wiring.Signature(
        {"address": Out(address), "data": Out(BUS_BITS), "granted": Out(1), "write": Out(1)}
    )
