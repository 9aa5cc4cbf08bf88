"""The base classes of candidates and presets, with the defaults that all learners share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from pdelta.encoding import Encoding
from pdelta.golden.base.parameters import MAX_FEATURES, LearnerParameters
from pdelta.model import Model
from pdelta.model.shuffle import Shuffle
from pdelta.support.messages import Message, Option
from pdelta.training.preparation import TableProfile
from pdelta.training.presets.linear import append_constant_input
from pdelta.training.problem import Problem
from pdelta.training.settings import Keywords, Settings

WEIGHT_BUDGET = 4000
"""The capacity of an iCE40 UP5K."""
WIDE_WEIGHT_BUDGET, MAX_WEIGHT_BUDGET = 16_000, 64_000
"""For tables with so many columns or classes that no useful learner fits `WEIGHT_BUDGET`."""
MIN_SEARCH_ROWS = 20
_MAX_SAMPLES = 4_000_000
_MAX_TAPS_WITH_RAMPS = 4
_FINE_TUNING_STAGE_SAMPLES = 64
_CORRELATION_ROWS = 256
_SAMPLE_OVERHEAD = 250
"""The fixed cost of one training sample, in weight updates."""


@dataclass(frozen=True)
class Candidate[P: LearnerParameters = LearnerParameters](ABC):
    """A learner's parameters, an encoding, and a method of weight initialisation."""

    parameters: P
    encoding: Encoding
    ramps: int = field(compare=False)
    """The argument of `TableProfile.get_encoding` that gave `encoding`."""
    is_fine_tuned: bool = field(default=False, kw_only=True)
    """Whether the entire schedule runs at its lowest rate, to stay near the initial weights."""

    uses_targets: ClassVar[bool] = False
    """Whether the initial weights are fitted to the targets."""

    @property
    def rank(self) -> tuple[bool, int]:
        """Among equally accurate candidates the lowest wins: a random start, then few weights."""
        return self.uses_targets, self.parameters.weights

    @property
    def start_count(self) -> int:
        """The number of random starts in the final training."""
        return 1

    @property
    def trial_start_count(self) -> int:
        """The number of random starts in each fold of the search."""
        return 1

    def create_model(
        self, inputs: NDArray, targets: NDArray, shuffle: Shuffle, start_index: int = 0
    ) -> Model:
        """Return a model at the start of its schedule, initialised for these codes."""
        rng = np.random.default_rng([shuffle.seed, start_index])
        parameters, weights = self._initialise(inputs, targets, rng)
        model = Model.from_weights(parameters, weights, self.encoding)
        model.shuffle = replace(shuffle)
        if self.is_fine_tuned:
            model.state.halvings = parameters.stage_count - 1
        return model

    def with_stage_samples(self, stage_samples: int) -> Self:
        return replace(self, parameters=replace(self.parameters, stage_samples=stage_samples))

    def with_encoding(self, encoding: Encoding) -> Self:
        features = replace(self.parameters.front_end, channels=len(encoding.inputs)).features
        parameters = replace(self.parameters, features=features)
        return replace(self, parameters=parameters, encoding=encoding)

    def _count_affordable_starts(self, update_budget: float, maximum: int) -> int:
        """Return how many starts, from 1 to `maximum`, cost `update_budget` weight updates."""
        cost = (self.parameters.weights + _SAMPLE_OVERHEAD) * self.parameters.schedule_samples
        return min(max(int(update_budget / cost), 1), maximum)

    @abstractmethod
    def _initialise(
        self, inputs: NDArray, targets: NDArray, rng: np.random.Generator
    ) -> tuple[P, NDArray]:
        """Return the parameters, and real weights in their `weight_shape`."""


@dataclass(frozen=True)
class LearnerPresets(ABC):
    """Derives one learner's candidates from a table. An override always replaces a default."""

    problem: Problem
    _eigenvalues: dict[int, float] = field(default_factory=dict, init=False)
    """By the identity of an encoding."""

    @abstractmethod
    def generate_candidates(self) -> Iterator[Candidate]:
        """Yield at least one candidate. Duplicates are allowed."""

    @property
    def profile(self) -> TableProfile:
        return self.problem.profile

    @property
    def settings(self) -> Settings:
        return self.problem.settings

    @cached_property
    def row_count(self) -> int:
        """The number of labelled rows."""
        return self.problem.labelled_count

    @property
    def _allows_linear_start(self) -> bool:
        """An explicit `samples` is the entire training, and a stream starts untrained."""
        if self.settings.samples is not None or self.profile.is_streaming:
            return False
        is_supervised = not self._overrides.get("decision_directed")
        return (
            bool(self.profile.target.classes)
            and is_supervised
            and self.row_count >= MIN_SEARCH_ROWS
        )

    def _add_fine_tuning[C: Candidate](self, candidate: C) -> tuple[C, C]:
        """Return a linear start twice: the full schedule can also move it away from an optimum."""
        stage_samples = self._overrides.get("stage_samples", _FINE_TUNING_STAGE_SAMPLES)
        return candidate, replace(candidate.with_stage_samples(stage_samples), is_fine_tuned=True)

    def _measure_eigenvalue(self, parameters: LearnerParameters, encoding: Encoding) -> float:
        """Return the largest eigenvalue of E[zzᵀ]: at least 1, and higher for correlated inputs."""
        if id(encoding) not in self._eigenvalues:
            rows = np.flatnonzero(self.problem.is_labelled)
            rows = np.sort(np.random.default_rng(0).permutation(rows)[:_CORRELATION_ROWS])
            inputs = self.problem.encode_rows(parameters, encoding, rows)
            norm = np.linalg.norm(append_constant_input(parameters, inputs), 2)
            self._eigenvalues[id(encoding)] = float(norm**2 / len(rows))
        return self._eigenvalues[id(encoding)]

    @property
    def _overrides(self) -> Keywords:
        return self.settings.overrides

    @property
    def _searches_ramps(self) -> bool:
        """Each ramp is a channel; with many taps, their weights outweigh their benefit."""
        settings = self.settings
        return settings.ramps is None and settings.features_per_channel <= _MAX_TAPS_WITH_RAMPS

    @property
    def _default_product_bits(self) -> int:
        return max(4, min(LearnerParameters.product_bits, self._get_count("weight_bits", 16)))

    def _get_count(self, name: str, default: int) -> int:
        """Return an override as a positive integer. The parameters reject an invalid one later."""
        value = self._overrides.get(name, default)
        return max(1, int(value)) if isinstance(value, int | np.integer) else 1

    def _count_features(self, encoding: Encoding) -> int:
        return len(encoding.inputs) * self.settings.features_per_channel

    def _derive_dimensions(self, encoding: Encoding) -> Keywords:
        """Return the parameters `features` and `classes`."""
        if (features := self._count_features(encoding)) > MAX_FEATURES:
            has_taps = self.settings.features_per_channel > 1
            alternative = Message(t", or reduce {Option('taps')}") if has_taps else ""
            raise ValueError(
                Message(
                    t"the columns give {features:,} inputs, and the limit is {MAX_FEATURES:,}: "
                    t"exclude some with {Option('ignore')}{alternative}"
                )
            )
        return {"features": features, "classes": len(encoding.target.classes)}

    def _derive_rates(self, learning_rate: float, rate_floor: float) -> Keywords:
        """Return these defaults, each adjusted to be valid with an override of the other."""
        learning_rate = max(learning_rate, rate_floor)
        if isinstance(override := self._overrides.get("learning_rate"), float):
            rate_floor = min(rate_floor, override)
        if isinstance(override := self._overrides.get("rate_floor"), float):
            learning_rate = max(learning_rate, override)
        return {"learning_rate": learning_rate, "rate_floor": rate_floor}

    def _derive_stage_samples(
        self, parameters: LearnerParameters, epochs: int, min_samples: int
    ) -> int:
        samples = max(min_samples, min(epochs * self.row_count, _MAX_SAMPLES), 2 * self.row_count)
        return math.ceil((self.settings.samples or samples) / parameters.stage_count)
