"""Behaviour that exists only in simulation, where it checks what synthesis is told to assume."""

from amaranth import Module, Mux, Value
from amaranth.build import Platform
from amaranth.lib.memory import ReadPort, WritePort

from pdelta.hdl.lib.pipeline import add_capture_register


class SimulationPlatform:
    """The `platform` with which a design is elaborated for behavioural simulation."""


def add_collision_model(
    m: Module, platform: Platform | SimulationPlatform | None, reader: ReadPort, writer: WritePort
) -> Value:
    """Return the read data of a memory that has the attribute `no_rw_check`.

    In hardware, that data is undefined if the same address is written in the clock of the read.
    A `SimulationPlatform` inverts it, so that a design which uses it fails. Any other platform gets
    `reader.data` and no logic.
    """
    if not isinstance(platform, SimulationPlatform):
        return reader.data
    collides = writer.en.any() & (reader.addr == writer.addr)
    collided = add_capture_register(m, reader.en, collides, "collided")
    return Mux(collided, ~reader.data, reader.data)
