"""Board files. The built-in ones are beside this module; a user's is given by its path."""

import importlib
import tomllib
from pathlib import Path
from typing import Annotated, Self

from amaranth.build import Platform
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from pdelta.constraints.bridges import BRIDGES
from pdelta.constraints.devices import DEVICES, Device
from pdelta.support.validation import format_validation_error

type _Text = Annotated[
    str, BeforeValidator(lambda value: str(value) if type(value) is int else value)
]
"""A string that may be written as an integer, as in `rx = 6`."""


class _BoardFile(BaseModel):
    """`platform` supplies the device and the pins; the other keys override or complete them."""

    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", defer_build=True)

    title: _Text = ""
    note: _Text = ""
    programmer: _Text = ""
    """openFPGALoader's name for the board."""
    cable: _Text = ""
    """openFPGALoader's name for the board's cable, if it is not the default of `programmer`."""
    fallback_cable: _Text = ""
    """The cable of another revision of the board, for when the first is not connected."""
    wired_to_flash: bool = False
    """Whether the programmer's data line goes to the flash, and not to the FPGA."""
    platform: _Text = ""
    """A class of amaranth-boards, as "module.Class"."""
    device: _Text = ""
    package: _Text = ""
    speed: _Text = "6"
    """The ECP5 speed grade."""
    clock_pin: _Text = ""
    clock_mhz: float = 0.0
    pll_pad: bool = False
    """On iCE40, whether the clock pin is the PLL's dedicated pad, as pin 35 of an UP5K SG48 is."""
    rx: _Text = ""
    """The pin on which the FPGA receives."""
    tx: _Text = ""
    bridge: _Text = ""
    """The USB serial chip on `rx` and `tx`, if it is one of `BRIDGES`."""
    leds: _Text = ""
    """The pins of the pass LED and of the fail LED, separated by a space."""
    leds_active_low: bool = False
    high_pins: _Text = ""
    """Pins to drive high, separated by spaces."""


class Board(_BoardFile):
    """A board file, completed with the values that it inherits from its `platform`."""

    name: str

    @property
    def chip(self) -> Device:
        return DEVICES[self.device]

    @model_validator(mode="after")
    def _check_device_and_pins(self) -> Self:
        if self.device not in DEVICES:
            raise ValueError(f"device must be one of {', '.join(DEVICES)}, not {self.device!r}")
        if (packages := self.chip.packages) and self.package not in packages:
            raise ValueError(f"package must be one of {', '.join(packages)}, not {self.package!r}")
        if self.bridge and self.bridge not in BRIDGES:
            raise ValueError(f"bridge must be one of {', '.join(BRIDGES)}, not {self.bridge!r}")
        pins = f"{self.clock_pin} {self.rx} {self.tx} {self.leds} {self.high_pins}".split()
        if duplicates := [pin for pin in pins if pins.count(pin) > 1]:
            raise ValueError(f"pin {duplicates[0]} is assigned twice")
        return self


def import_platform_class(name: str) -> type[Platform]:
    """Return the class of amaranth-boards that `name` gives as "module.Class"."""
    module_name, _, class_name = name.rpartition(".")
    try:
        return getattr(importlib.import_module(f"amaranth_boards.{module_name}"), class_name)
    except (ImportError, AttributeError) as error:
        raise ValueError(f"amaranth-boards has no platform {name!r}") from error


def list_board_names() -> list[str]:
    """Return the names of the built-in boards."""
    return sorted(path.stem for path in Path(__file__).parent.glob("*.toml"))


def load_board(name: str | Path) -> Board:
    """Load the built-in board `name`, or else the board file at that path."""
    path = Path(name)
    if str(name).lower() in list_board_names():
        path = Path(__file__).with_name(f"{str(name).lower()}.toml")
    elif not path.is_file():
        names = ", ".join(list_board_names())
        raise ValueError(f"there is no board or file {str(name)!r}; the boards are {names}")
    try:
        entries = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return _complete_board(path.stem, _BoardFile.model_validate(entries))
    except ValidationError as error:
        message = format_validation_error(error, path)
        if error.errors()[0]["type"] == "extra_forbidden":
            message += f"; the keys are {', '.join(_BoardFile.model_fields)}"
        raise ValueError(message) from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _complete_board(name: str, file: _BoardFile) -> Board:
    entries = file.model_dump(exclude_unset=True)
    required_keys = ["device", "package", "clock_pin", "clock_mhz", "rx", "tx"]
    if "platform" in entries:
        platform_class = import_platform_class(file.platform)
        for key in ("device", "package", "speed"):
            if isinstance(value := getattr(platform_class, key, None), str):
                entries.setdefault(key, value)
        resources = {resource.name: resource for resource in platform_class.resources}
        if "clock_pin" not in entries and platform_class.default_clk in resources:
            entries["clock_mhz"] = resources[platform_class.default_clk].clock.frequency / 1e6
            required_keys.remove("clock_pin")
        if "uart" in resources and entries.keys().isdisjoint({"rx", "tx"}):
            required_keys = [key for key in required_keys if key not in ("rx", "tx")]
    if missing_keys := [key for key in required_keys if not entries.get(key)]:
        raise ValueError(f"the board needs {', '.join(missing_keys)}")
    return Board.model_validate(entries | {"name": name, "title": file.title or name})
