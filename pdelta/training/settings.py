"""The settings of training: overrides of learner parameters, and options of training itself."""

import difflib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from fractions import Fraction
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.base.tasks import Classification, Regression
from pdelta.golden.frontend.parameters import FrontEnd, SignalParameters
from pdelta.golden.local.parameters import LOCAL_RULES, LocalParameters
from pdelta.golden.parameters import Parameters
from pdelta.support.messages import Message, Option
from pdelta.training.step_table import parse_step_table

type Keywords = dict[str, Any]
"""Keyword arguments for a dataclass that validates their types and ranges at run time."""

TASKS = (Classification.name, Regression.name)
MAX_RAMPS = 32
MAX_SAMPLES = 10**10
AUTO_LAYERS = "auto"
_DERIVED_FROM_DATA = ("features", "classes")


@dataclass(frozen=True)
class Settings:
    """Validated settings. An option that is None is chosen from the data."""

    task: str | None = None
    samples: int | None = None
    """The number of training samples. The schedule is scaled to it; 0 keeps the initial weights."""
    ramps: int | None = None
    """Additional inputs per numeric column, each rising over one part of the column's range."""
    balance: float = 0.125
    """A rare class is oversampled up to about this fraction of the largest class."""
    ignore: tuple[str | int, ...] = ()
    """Columns that feed no input."""
    group: str | int | None = None
    """The column that identifies each row's recording."""
    parameters_type: type[LearnerParameters] = Parameters
    """Selects the learner."""
    overrides: Keywords = field(default_factory=dict)
    """The fields of `parameters_type` that the user has set."""

    def __post_init__(self) -> None:
        if self.task not in (None, *TASKS):
            raise ValueError(f"task must be one of {', '.join(TASKS)}, not {self.task!r}")
        _check_count("samples", self.samples, MAX_SAMPLES)
        _check_count("ramps", self.ramps, MAX_RAMPS)
        if not (isinstance(self.balance, Real) and 0 <= self.balance <= 1):
            raise ValueError(f"balance must be a number from 0 to 1, not {self.balance!r}")
        is_collection = isinstance(self.ignore, Iterable) and not isinstance(self.ignore, str)
        object.__setattr__(self, "ignore", tuple(self.ignore) if is_collection else (self.ignore,))
        # Validate the sizes now, so that an invalid one fails before any table is read.
        if "cores" in self.overrides:
            Parameters(features=1, cores=self.overrides["cores"])
        _ = self.signal

    @classmethod
    def from_dict(cls, values: Mapping[str, object]) -> Self:
        """Split values by their `NAMES` into options and overrides. None selects the default."""
        options, overrides = parse_settings(values)
        has_layers = "layers" in overrides
        _check_learner_names(overrides, has_layers)
        if has_layers and is_auto_layers(overrides["layers"]):
            del overrides["layers"]
        if "steps" in overrides:
            overrides.setdefault("rule", "custom")
        if overrides.get("decision_directed") and not has_layers:
            # The window rule keeps updating cores on confident decisions, and would collapse.
            overrides.setdefault("rule", "pdelta")
        parameters_type = LocalParameters if has_layers else Parameters
        return cls(**options, parameters_type=parameters_type, overrides=overrides)

    @cached_property
    def signal(self) -> SignalParameters:
        """The overrides that select the front end, with defaults for the others."""
        names = _list_field_names(SignalParameters)
        return SignalParameters(**{k: v for k, v in self.overrides.items() if k in names})

    @property
    def front_end(self) -> FrontEnd:
        """The front end for one channel."""
        return self.signal.create_front_end()

    @property
    def features_per_channel(self) -> int:
        return self.front_end.features

    @property
    def is_signal(self) -> bool:
        """Whether the rows are the steps of a signal. An explicit `taps=1` also declares that."""
        return "taps" in self.overrides or self.front_end.is_sequential

    @property
    def is_ordered(self) -> bool:
        """Whether validation rows must be contiguous segments or entire recordings."""
        return self.is_signal or self.group is not None


def _list_field_names(dataclass_type: type, *excluded: str) -> tuple[str, ...]:
    return tuple(item.name for item in fields(dataclass_type) if item.name not in excluded)


_OPTION_NAMES = _list_field_names(Settings, "parameters_type", "overrides")
_PERCEPTRON_NAMES = _list_field_names(Parameters, *_DERIVED_FROM_DATA)
_LOCAL_NAMES = _list_field_names(LocalParameters, *_DERIVED_FROM_DATA)
NAMES = tuple(dict.fromkeys((*_PERCEPTRON_NAMES, *_LOCAL_NAMES, *_OPTION_NAMES)))


def parse_settings(values: Mapping[str, object]) -> tuple[Keywords, Keywords]:
    """Return the options and the parameter overrides in `values`, without those that are None."""
    for name in values:
        _check_name(name)
    overrides: Keywords = {name: value for name, value in values.items() if value is not None}
    options = {name: overrides.pop(name) for name in _OPTION_NAMES if name in overrides}
    if "layers" in overrides:
        overrides["layers"] = _parse_layers(overrides["layers"])
    if "steps" in overrides:
        overrides["steps"] = parse_step_table(overrides["steps"])
    return options, overrides


def parse_setting(text: str) -> tuple[str, object]:
    """Parse NAME=VALUE, where the value is a number, a fraction, a power, a list or a word."""
    name, separator, value = (part.strip() for part in text.partition("="))
    if not separator:
        raise ValueError(f"a setting must have the form NAME=VALUE, not {text!r}")
    return name.replace("-", "_"), _parse_value(value)


def is_auto_layers(layers: object) -> bool:
    """Return whether `layers` leaves the hidden sizes to the search."""
    return isinstance(layers, str) and layers == AUTO_LAYERS


def _parse_value(text: str) -> object:
    try:
        if text.startswith(("[", "{")) or text in ("true", "false"):
            return json.loads(text)
        if "," in text:
            return tuple(map(int, text.split(",")))
        base, _, exponent = text.replace("**", "^").partition("^")
        number = float(Fraction(base) if "/" in base else base) ** int(exponent or 1)
    except ValueError, ArithmeticError:
        return text
    return int(number) if number.is_integer() else number


def _parse_layers(layers: object) -> object:
    """Return `AUTO_LAYERS`, or hidden sizes for `LocalParameters` to validate."""
    if isinstance(layers, np.ndarray):
        return layers.tolist()
    if not isinstance(layers, str):
        return layers
    sizes = _parse_value(layers.strip())
    if sizes == "none":
        return ()
    if isinstance(sizes, str) and sizes != AUTO_LAYERS:
        raise ValueError(f"layers must be sizes such as 8,8, auto or none, not {layers!r}")
    return sizes


def _check_count(name: str, value: object, maximum: int) -> None:
    if value is not None and not (isinstance(value, Integral) and 0 <= int(value) <= maximum):
        raise ValueError(f"{name} must be an integer from 0 to {maximum}, not {value!r}")


def _check_name(name: str) -> None:
    if name in _DERIVED_FROM_DATA:
        raise ValueError(f"{name} is derived from the table and cannot be set")
    if name not in NAMES:
        matches = difflib.get_close_matches(name, NAMES, 1)
        hint = f"did you mean {matches[0]}?" if matches else f"the settings are {', '.join(NAMES)}"
        raise ValueError(f"there is no setting {name!r}; {hint}")


def _check_learner_names(overrides: Keywords, has_layers: bool) -> None:
    """Reject an override that belongs to the other learner."""
    valid_names = _LOCAL_NAMES if has_layers else _PERCEPTRON_NAMES
    invalid = [name for name in overrides if name not in valid_names]
    if not has_layers and overrides.get("rule") in LOCAL_RULES:
        invalid.append(f"the rule {overrides['rule']!r}")
    if invalid and has_layers:
        hint = "; set delays, one per layer" if invalid[0] == "delay" else ""
        raise ValueError(
            f"{invalid[0]} belongs to the parallel perceptron, not to a learner with layers{hint}"
        )
    if invalid:
        raise ValueError(
            Message(t"{invalid[0]} belongs to a learner with layers: add {Option('layers')}")
        )
