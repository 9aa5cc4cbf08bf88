"""The learner's run-time settings, and their encoding in registers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.parameters import Parameters
from pdelta.golden.replay.parameters import MAX_REPLAY
from pdelta.hdl.base.bus_map import Register
from pdelta.host.chip import Chip


class Settings(NamedTuple):
    margin: float | None
    """None for a multi-layer learner."""
    tolerance: float
    learning_rate: float
    """The current rate, which the schedule keeps halving down to `rate_floor`."""
    rate_floor: float


_RATE_REGISTERS = {"learning_rate": Register.HALVINGS, "rate_floor": Register.FLOOR_HALVINGS}


def read_settings(chip: Chip) -> Settings:
    parameters = chip.plan.parameters
    tolerance_code, *halvings = chip.read([Register.TOLERANCE, *_RATE_REGISTERS.values()])
    learning_rate, rate_floor = (parameters.learning_rate / 2**count for count in halvings)
    margin = None
    if isinstance(parameters, Parameters):
        margin = chip.read([Register.MARGIN])[0] / 2**parameters.dot_fraction
    return Settings(margin, tolerance_code / parameters.full_target, learning_rate, rate_floor)


def encode_settings(parameters: LearnerParameters, settings: Mapping[str, float]) -> dict[int, int]:
    """Validate `settings`, and return the words to write, by address."""
    words: dict[int, int] = {}
    for name, value in settings.items():
        if name == "margin" and isinstance(parameters, Parameters):
            words[Register.MARGIN] = replace(parameters, margin=value).margin_code
        elif name == "tolerance":
            words[Register.TOLERANCE] = replace(parameters, tolerance=value).tolerance_code
        elif name in _RATE_REGISTERS:
            words[_RATE_REGISTERS[name]] = _encode_rate(parameters, name, value)
        elif name == "replay":
            words |= _encode_replay(parameters, value)
        else:
            names = [*Settings._fields[not isinstance(parameters, Parameters) :], "replay"]
            raise ValueError(f"this board's settings are {', '.join(names)}, not {name!r}")
    return words


def _encode_replay(parameters: LearnerParameters, value: float) -> dict[int, int]:
    if isinstance(value, bool) or value not in range(MAX_REPLAY + 1):
        raise ValueError(f"replay must be an integer from 0 to {MAX_REPLAY}, not {value!r}")
    count = int(value)
    if count and not parameters.replay:
        raise ValueError(
            f"replay must be 0, not {count}, unless both the model and the board's design have a "
            "replay buffer"
        )
    return {Register.REPLAY: count} if parameters.replay else {}


def _encode_rate(parameters: LearnerParameters, name: str, rate: float) -> int:
    """Return the number of halvings from the initial learning rate to `rate`."""
    rates = [parameters.learning_rate / 2**count for count in range(1 << parameters.halvings_bits)]
    if rate not in rates:
        raise ValueError(
            f"{name} must be a power of two from {rates[-1]} to {rates[0]}, not {rate!r}"
        )
    return rates.index(rate)
