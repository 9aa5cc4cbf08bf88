"""The presets of the multi-layer learner (docs/training.md)."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pdelta.encoding import Encoding
from pdelta.golden.base.tasks import Regression
from pdelta.golden.local.parameters import MULTIPLIER_BITS, LocalParameters
from pdelta.training.presets.base import (
    MAX_WEIGHT_BUDGET,
    MIN_SEARCH_ROWS,
    WEIGHT_BUDGET,
    Candidate,
    LearnerPresets,
)
from pdelta.training.presets.local_starts import (
    LinearLocalCandidate,
    LocalCandidate,
    count_linear_neurons,
)
from pdelta.training.settings import Keywords

_SCHEDULE_HALVINGS = 4
_MAX_PAIR_NEURONS = 256
_MAX_DAMPING_HALVINGS = 6
"""After more halvings, the update for a typical error would round to zero."""


class _Preset(NamedTuple):
    layers: tuple[int, ...]
    ramps: int
    initial_spread: float
    """Of the first layer's dot products. A small value gives a nearly linear initial model."""
    epochs: int
    min_samples: int
    max_rate: float = 2.0**-4
    extra_halvings: int = 0
    """Below the default floor, at which a few hundred samples still disturb a linear start."""


_PRESETS = (
    _Preset((8,), 0, 0.25, 15, 8_000),
    _Preset((24,), 0, 0.4, 40, 40_000),
    _Preset((16,), 3, 0.4, 30, 20_000),
    _Preset((16, 16), 0, 0.6, 80, 120_000),
    _Preset((32, 16), 0, 1.1, 100, 400_000),
)
_LINEAR_PRESET = _Preset((8,), 0, 0.0, 15, 8_000, 2.0**-6, extra_halvings=3)
"""More classes widen its layer."""


class LocalPresets(LearnerPresets):
    def generate_candidates(self) -> Iterator[Candidate[LocalParameters]]:
        """If `layers` is overridden, the search adds no ramps."""
        # A table too small for the search is more often a truth table than a noisy sample.
        for preset in _PRESETS if self.row_count >= MIN_SEARCH_ROWS else _PRESETS[-1:]:
            if preset.ramps and ("layers" in self._overrides or not self._searches_ramps):
                continue
            ramps = preset.ramps or self.settings.ramps or 0
            encoding = self.profile.get_encoding(ramps)
            first_layer_weights = self._count_features(encoding) * preset.layers[0]
            if not preset.ramps or first_layer_weights <= WEIGHT_BUDGET:
                parameters = self._derive_parameters(encoding, preset)
                yield LocalCandidate(parameters, encoding, ramps, preset.initial_spread)
        if self._allows_linear_start and not self._overrides.keys() & {"layers", "delays"}:
            yield from self._add_fine_tuning(self._create_linear_candidate(_LINEAR_PRESET))

    def _create_linear_candidate(self, preset: _Preset) -> LinearLocalCandidate:
        """If a neuron for each pair of classes exceeds the limits, there is no hidden layer."""
        ramps = self.settings.ramps or 0
        encoding = self.profile.get_encoding(ramps)
        class_count = len(encoding.target.classes)
        neuron_count = max(preset.layers[0], count_linear_neurons(class_count))
        max_neurons = MAX_WEIGHT_BUDGET // (self._count_features(encoding) + class_count)
        layers = (neuron_count,) if neuron_count <= min(max_neurons, _MAX_PAIR_NEURONS) else ()
        parameters = self._derive_parameters(encoding, preset._replace(layers=layers))
        return LinearLocalCandidate(parameters, encoding, ramps)

    def _derive_parameters(self, encoding: Encoding, preset: _Preset) -> LocalParameters:
        """Derive the defaults in dependency order: layers, delays, rates, schedule."""
        overrides, defaults = self._overrides, self._derive_dimensions(encoding)
        layers = [max(neuron_count, defaults["classes"]) for neuron_count in preset.layers]
        if layers:
            layers[0] = min(layers[0], MAX_WEIGHT_BUDGET // defaults["features"])
        if isinstance(delays := overrides.get("delays"), list | tuple | int):
            layers = (layers + layers[-1:] * np.size(delays))[: np.size(delays) - 1]
        defaults |= self._derive_rates(2.0**-20, 2.0**-20)
        defaults |= {"layers": layers, "product_bits": self._default_product_bits}
        defaults["delays"] = _compute_full_speed_delays(LocalParameters(**defaults | overrides))
        parameters = LocalParameters(**defaults | overrides)

        is_online = self.profile.is_streaming or self.settings.samples == 0
        rate = min(preset.max_rate, _compute_learning_rate(parameters, is_online))
        rate = overrides.get("learning_rate", rate)
        # Below this rate, the update for a typical error rounds to zero.
        min_rate = 2.0 ** (6 - parameters.weight_bits)
        rate_floor = min(rate, max(rate / 2**_SCHEDULE_HALVINGS, min_rate))
        rate_floor = max(rate_floor / 2**preset.extra_halvings, 2.0**-20)
        parameters = replace(parameters, **self._derive_rates(rate, rate_floor) | overrides)

        min_samples = min(preset.min_samples, max(400 * self.row_count, 40_000))
        derived: Keywords = {
            "stage_samples": self._derive_stage_samples(parameters, preset.epochs, min_samples),
            "tolerance": 0.05 if isinstance(parameters.task, Regression) else 0.0,
        }
        return replace(parameters, **derived | overrides)


def _compute_full_speed_delays(parameters: LocalParameters) -> tuple[int, ...]:
    """Return delays at which no layer stalls for its neighbour, on foldings that fit a chip."""
    sample_clocks = max(max(neurons + 1, inputs) for neurons, inputs in parameters.shapes)
    # A narrow network accepts more samples during the latency of one backward pass.
    output_delay = min(5, 2 + math.ceil(40 / sample_clocks))
    increment = min(8, 5 + math.ceil(30 / sample_clocks))
    layers_above = reversed(range(len(parameters.shapes)))
    return tuple(output_delay + increment * count for count in layers_above)


def _compute_learning_rate(parameters: LocalParameters, is_online: bool) -> float:
    """Return 2⁻⁴, reduced for long delays, large fan-in and depth.

    `is_online` means that the learner starts untrained on a stream, so that its predictions matter
    from the first stage.
    """
    layers = parameters.layers
    # The output layer has the largest errors, so its delay dominates.
    effective_delay = parameters.delays[-1] + parameters.delays[0] / 8
    delay_factor = max(1, effective_delay / 6)
    halvings = math.log2(delay_factor) / 2
    if layers:
        halvings += math.log2(max(1, max(layers) / 48)) / 2
        # The linear case doubles the gradient at each layer towards the input.
        halvings += (len(layers) - 1) * (0.6 if parameters.rule == "linear" else 0.2)
    else:
        halvings += math.log2(max(1, parameters.features / 32))
    if is_online and isinstance(parameters.task, Regression) and len(layers) < 2:
        # The output neuron works where tanh is steep. It oscillates under delayed updates if it has
        # many correlated inputs, such as taps or the neurons of a single hidden layer. In offline
        # training that helps: it drives the neurons out of their linear range before η decays.
        correlated_inputs = 2.5 * layers[0] if layers else 4 * parameters.features
        damping_halvings = math.ceil(math.log2(correlated_inputs * delay_factor / 16))
        halvings = max(halvings, min(damping_halvings, _MAX_DAMPING_HALVINGS))
    step_headroom = parameters.input_fraction + MULTIPLIER_BITS - parameters.gradient_bits - 2
    max_exponent = step_headroom + parameters.error_fraction - parameters.weight_fraction
    return 2.0 ** min(-4 - round(halvings), max_exponent)
