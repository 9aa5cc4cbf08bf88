"""The Amaranth platform of a board."""

from amaranth.build import Attrs, Clock, Pins, Platform, Resource, Subsignal

from pdelta.constraints import Board
from pdelta.constraints.boards import import_platform_class
from pdelta.fpga.families import get_backend


def create_platform(board: Board) -> Platform:
    """Return a new platform with the resources `default_clk` and "uart", the LEDs and "high"."""
    backend = get_backend(board.chip.family)
    io_attributes = Attrs(**backend.io_attributes)
    members = {
        "device": board.device,
        "package": board.package,
        "speed": board.speed,
        "default_rst": None,
        "defines_unused_ram": True,  # See pdelta.hdl.lib.memories.
    }
    resources = [
        Resource("led", index, Pins(pin, dir="o", invert=board.leds_active_low), io_attributes)
        for index, pin in enumerate(board.leds.split())
    ]
    resources += [
        Resource("high", index, Pins(pin, dir="o"), io_attributes)
        for index, pin in enumerate(board.high_pins.split())
    ]
    if board.clock_pin:
        members["default_clk"] = "clock"
        clock = Clock(board.clock_mhz * 1e6)
        resources.append(Resource("clock", 0, Pins(board.clock_pin, dir="i"), clock, io_attributes))
    if board.rx:
        rx = Subsignal("rx", Pins(board.rx, dir="i"), Attrs(**backend.pull_up_attributes))
        tx = Subsignal("tx", Pins(board.tx, dir="o"))
        resources.append(Resource("uart", 0, rx, tx, io_attributes))
    if not board.platform:
        base = backend.family.platform_class
        return type("Platform", (base,), members | {"resources": resources, "connectors": []})()
    base = import_platform_class(board.platform)
    overridden_names = {resource.name for resource in resources}
    inherited = [resource for resource in base.resources if resource.name not in overridden_names]
    return type("Platform", (base,), members | {"resources": inherited + resources})()
