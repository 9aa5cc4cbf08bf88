"""The training options that the paper describes or omits. docs/paper.md explains each."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from pdelta.golden.base.validation import require_integer

CHOICES = {
    "rule": ("pdelta", "option1", "option2", "madaline"),
    "update": ("unit", "mean", "sum", "online"),
    "normalisation": ("explicit", "implicit"),
    "schedule": ("decreasing", "adaptive"),
    "scaling": ("range", "none"),
    "keep": ("best", "last"),
}


@dataclass(frozen=True, kw_only=True)
class Method:
    """The defaults are paper mode: the settings of section 5.3."""

    cores: int = 3
    """n: the number of perceptrons."""
    rule: str = "pdelta"
    """Figure 1, the same with option 1 or 2 of section 3.1, or MADALINE."""
    update: str = "unit"
    """Per epoch, by a core's summed steps at unit length, their mean or their sum; or online."""
    normalisation: str = "explicit"
    """α/‖α‖, or Appendix A's α − η(‖α‖² − 1)α. MADALINE has none."""
    schedule: str = "decreasing"
    """η/√t in epoch t, or Appendix A's factors of 1.1 and 0.5."""
    scaling: str = "range"
    """Whether each input's range in training is mapped onto [−1, 1]."""
    learning_rate: float = 0.25
    """η in the first epoch."""
    margin: float = 0.05
    """γ, or its initial value if `automatic_margin` is set."""
    automatic_margin: bool = False
    margin_step: float = 1.0
    """μ: the step that clears the margin."""
    resolution: int | None = None
    """ρ. By default a classifier has the threshold and a regressor has ρ = n."""
    tolerance: float = 0.0
    """ε: the output error that counts as correct."""
    min_epochs: int = 200
    """The stopping rule applies from this epoch on."""
    max_epochs: int = 2000
    keep: str = "best"
    """Keep the weights of the lowest-error epoch, or the last. An automatic γ implies the last."""

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(
                    f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}"
                )
        for name in ("cores", "min_epochs", "max_epochs"):
            value = getattr(self, name)
            if not (isinstance(value, Integral) and int(value) >= 1):
                raise ValueError(f"{name} must be an integer of at least 1, not {value!r}")
        for name in ("learning_rate", "margin", "margin_step", "tolerance"):
            value = getattr(self, name)
            if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
                raise ValueError(f"{name} must be a number of at least 0, not {value!r}")
        if self.resolution is not None:
            require_integer("resolution", self.resolution, 1, self.cores)
