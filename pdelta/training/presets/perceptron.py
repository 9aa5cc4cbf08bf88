"""The presets of the parallel perceptron (docs/training.md)."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from pdelta.encoding import Encoding
from pdelta.golden.base.integers import ceil_div, ceil_log2
from pdelta.golden.base.tasks import Regression
from pdelta.golden.frontend.parameters import MAX_CHANNELS
from pdelta.golden.parameters import Parameters
from pdelta.golden.rules import build_window_table
from pdelta.training.presets.base import (
    MAX_WEIGHT_BUDGET,
    WEIGHT_BUDGET,
    WIDE_WEIGHT_BUDGET,
    Candidate,
    LearnerPresets,
)
from pdelta.training.presets.perceptron_starts import (
    LinearPerceptronCandidate,
    PerceptronCandidate,
    count_linear_cores,
)
from pdelta.training.settings import Keywords

_SMALL_COMMITTEE_CORES = 7
_MAX_SWEEP_SAMPLES = 400
"""With a longer sweep, the renormaliser no longer holds the norm within 2%."""
_RATE_HALVING_FEATURES = (80, 400, 1600)
_MAX_OVERSHOOT = 3.0
"""The limit of η · λ · D / κ: how many margins the pending updates can move a dot product."""


class _Preset(NamedTuple):
    cores: int
    min_cores: int
    """The lower limit when `cores` is reduced to meet the weight budget."""
    ramps: int
    squash: float
    """ρ/n. A large value smooths the decision boundary; 0 selects a threshold."""
    margin: float
    epochs: int
    min_samples: int
    learning_rate: float = 2.0**-5
    recovery: int = 64


_BINARY_PRESETS = (
    _Preset(7, 3, 0, 0.5, 0.25, 15, 14_000),
    _Preset(15, 7, 0, 0.2, 0.15, 60, 40_000),
    _Preset(31, 21, 0, 0.3, 0.25, 60, 40_000),
    _Preset(15, 11, 4, 0.5, 0.38, 15, 14_000),
    _Preset(31, 21, 4, 0.3, 0.3, 40, 30_000),
    _Preset(31, 11, 4, 0.16, 0.12, 60, 40_000),
)
_SMALL_SIGNAL_PRESETS = (
    _Preset(7, 3, 0, 0.5, 0.5, 15, 14_000),
    _Preset(7, 3, 0, 0.3, 0.3, 40, 30_000),
    _Preset(7, 3, 0, 0.0, 0.1, 60, 1_500_000, 2.0**-4),
)
"""A small committee learns a nonlinear boundary only if a majority of one causes no update."""
_MULTICLASS_PRESETS = (
    _Preset(7, 7, 0, 0.45, 0.35, 30, 20_000),
    _Preset(15, 7, 0, 0.33, 0.3, 40, 40_000),
    _Preset(31, 7, 0, 0.16, 0.2, 60, 50_000),
    _Preset(15, 7, 4, 0.45, 0.3, 30, 20_000),
    _Preset(21, 7, 4, 0.25, 0.16, 60, 50_000),
)
_REGRESSION_PRESETS = (
    _Preset(63, 31, 0, 1.0, 0.2, 30, 20_000, recovery=256),
    _Preset(63, 31, 0, 0.5, 0.18, 60, 40_000, recovery=256),
    _Preset(127, 31, 0, 0.8, 0.2, 50, 40_000, recovery=256),
    _Preset(63, 41, 4, 0.5, 0.2, 60, 40_000, recovery=256),
    _Preset(63, 41, 4, 1.0, 0.15, 30, 20_000, recovery=256),
    _Preset(127, 41, 4, 0.7, 0.2, 50, 40_000, recovery=256),
)
_PDELTA_CLASSIFICATION_PRESETS = (
    _Preset(3, 3, 0, 0.0, 0.15, 30, 42_000),
    _Preset(3, 3, 4, 0.0, 0.15, 30, 42_000),
)
_PDELTA_REGRESSION_PRESETS = (
    _Preset(31, 15, 0, 1.0, 0.01, 30, 42_000),
    _Preset(31, 15, 4, 1.0, 0.01, 30, 42_000),
)
_DECISION_DIRECTED_PRESETS = (
    _Preset(3, 3, 0, 0.0, 0.1, 30, 42_000),
    _Preset(3, 3, 0, 0.0, 0.05, 60, 400_000),
)
"""Margins at which the p-delta rule is stable when it learns from its own decisions."""
_LINEAR_PRESET = _Preset(0, 0, 0, 0.2, 0.1, 15, 14_000, 2.0**-7, recovery=8)
"""The classes determine its cores, and the fit its margin."""


class PerceptronPresets(LearnerPresets):
    def generate_candidates(self) -> Iterator[Candidate[Parameters]]:
        needs_restarts = self._is_small_on_signal and self.settings.samples is None
        for preset in self._select_presets():
            if size := self._fit_to_budget(preset):
                ramps, cores = size
                encoding = self.profile.get_encoding(ramps)
                parameters = self._derive_parameters(encoding, cores, preset)
                yield PerceptronCandidate(parameters, encoding, ramps, needs_restarts)
        if self._allows_linear_start and self._overrides.get("rule", "window") == "window":
            yield from self._add_fine_tuning(self._create_linear_candidate(_LINEAR_PRESET))

    def _create_linear_candidate(self, preset: _Preset) -> LinearPerceptronCandidate:
        ramps = self.settings.ramps or 0
        encoding = self.profile.get_encoding(ramps)
        cores = self._count_cores(ramps, MAX_WEIGHT_BUDGET)
        cores = max(3, min(cores, count_linear_cores(len(encoding.target.classes))))
        parameters = self._derive_parameters(encoding, cores, preset)
        return LinearPerceptronCandidate(
            parameters, encoding, ramps, "margin" not in self._overrides
        )

    @property
    def _is_small_on_signal(self) -> bool:
        """Whether `cores` is overridden with a small committee, for a signal."""
        return self.settings.is_signal and self._get_count("cores", 1023) <= _SMALL_COMMITTEE_CORES

    def _select_presets(self) -> tuple[_Preset, ...]:
        """Return the presets of the rule; a custom rule tries those of both built-in rules."""
        window: tuple[_Preset, ...]
        class_count = len(self.profile.target.classes)
        pdelta = _PDELTA_CLASSIFICATION_PRESETS
        if self.profile.target.task_type is Regression:
            window, pdelta = _REGRESSION_PRESETS, _PDELTA_REGRESSION_PRESETS
        elif class_count > 2:
            window = _MULTICLASS_PRESETS
        else:
            window = _SMALL_SIGNAL_PRESETS if self._is_small_on_signal else _BINARY_PRESETS
        if self._overrides.get("decision_directed"):
            pdelta = _DECISION_DIRECTED_PRESETS
        rule = self._overrides.get("rule", "window")
        return window if rule == "window" else pdelta if rule == "pdelta" else pdelta + window

    def _fit_to_budget(self, preset: _Preset) -> tuple[int, int] | None:
        """Return the ramps and cores within the weight budget; None if the ramps cannot fit."""
        max_cores = self._get_count("cores", preset.cores)
        min_cores = self._get_count("cores", preset.min_cores)

        def count_cores(ramps: int, weight_budget: int) -> int:
            return min(max_cores, self._count_cores(ramps, weight_budget))

        if preset.ramps and self._searches_ramps:
            for ramps in range(preset.ramps, 1, -1):
                cores = count_cores(ramps, WEIGHT_BUDGET)
                if cores >= min_cores and self._fits_channel_limit(ramps):
                    return ramps, cores
            return None
        ramps = self.settings.ramps or 0
        if (cores := count_cores(ramps, WEIGHT_BUDGET)) < min(min_cores, _SMALL_COMMITTEE_CORES):
            small_committee = min(_SMALL_COMMITTEE_CORES, count_cores(ramps, MAX_WEIGHT_BUDGET))
            cores = max(3, count_cores(ramps, WIDE_WEIGHT_BUDGET), small_committee)
        return ramps, cores

    def _count_cores(self, ramps: int, weight_budget: int) -> int:
        """Return the largest committee within `weight_budget` that is odd, and so has no ties."""
        class_count = len(self.profile.target.classes)
        input_count = self._count_features(self.profile.get_encoding(ramps)) + 1
        cores = weight_budget // (input_count * (class_count if class_count > 2 else 1))
        return cores - 1 + cores % 2

    def _fits_channel_limit(self, ramps: int) -> bool:
        channel_count = len(self.profile.get_encoding(ramps).inputs)
        return not self.settings.is_signal or channel_count <= MAX_CHANNELS

    def _derive_parameters(self, encoding: Encoding, cores: int, preset: _Preset) -> Parameters:
        """Derive the defaults in dependency order: size and delay, then rates and schedule."""
        overrides, defaults = self._overrides, self._derive_dimensions(encoding)
        # With more inputs, an update has a larger norm and a renormaliser sweep takes longer.
        halvings = sum(defaults["features"] > threshold for threshold in _RATE_HALVING_FEATURES)
        if overrides.get("rule", "window") != "window":  # These also update outside the margin.
            halvings += 1
        # Below this rate, the update for a typical input rounds to zero.
        rate_floor = 2.0 ** (4 - min(16, max(10, self._get_count("weight_bits", 16))))
        defaults |= self._derive_rates(preset.learning_rate / 2**halvings, rate_floor) | {
            "cores": max(cores, self._get_count("resolution", 1)),
            "margin": preset.margin,
            "tolerance": 0.01 if encoding.target.task_type is Regression else 0.0,
            "product_bits": self._default_product_bits,
        }
        parameters = Parameters(**defaults | overrides)

        resolution = max(2, round(preset.squash * parameters.cores)) if preset.squash else 1
        sweep_weights = 1 << ceil_log2(ceil_div(parameters.inputs, _MAX_SWEEP_SAMPLES))
        derived: Keywords = {
            "resolution": min(parameters.cores, resolution),
            "recovery": preset.recovery if parameters.step_table == build_window_table() else 0,
            # Larger models are folded, so a short delay costs no throughput, and saves memory.
            "delay": 16 if parameters.weights <= 300 else 8 if parameters.weights <= 1000 else 4,
            "sweep_weights": min(16, sweep_weights),
        }
        parameters = replace(parameters, **derived | overrides)

        rate = min(parameters.learning_rate, self._find_stable_rate(parameters, encoding))
        parameters = replace(parameters, **self._derive_rates(rate, rate_floor) | overrides)
        stage_samples = self._derive_stage_samples(parameters, preset.epochs, preset.min_samples)
        return replace(parameters, stage_samples=overrides.get("stage_samples", stage_samples))

    def _find_stable_rate(self, parameters: Parameters, encoding: Encoding) -> float:
        """Return the highest η at which delayed updates do not throw a core out of its margin."""
        gain = self._measure_eigenvalue(parameters, encoding) * parameters.delay
        # The paper's rule also updates outside the margin, so it cannot lose a core.
        if not parameters.margin or parameters.step_table != build_window_table():
            return parameters.learning_rate
        return 2.0 ** math.floor(math.log2(_MAX_OVERSHOOT * max(parameters.margin, 0.25) / gain))
