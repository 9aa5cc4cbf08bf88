"""Fits the behavioural model's imperfections to Monte Carlo simulations of the circuit."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import ValidationError
from scipy.optimize import least_squares

from pdelta.golden.analog.imperfections import Imperfections
from pdelta.golden.analog.kernel import compress
from pdelta.golden.base.integers import ceil_div
from pdelta.golden.parameters import Parameters
from pdelta.golden.rules import Broadcast
from pdelta.hdl.analog.process import Process
from pdelta.sim.spice import cells
from pdelta.sim.spice.chip import simulate_open_loop
from pdelta.support.validation import format_validation_error

_WIDE_SUM_SYNAPSES = 16
"""Droop and noise are measured on a sum of this many synapses."""
_CORE_FEATURES = 8
"""The synapses per core, without the bias, in measurements of entire cores."""
_LEARNING_RATES = 2.0**-4, 2.0**-9
_TYPICAL_MARGIN = 0.25
_MIN_GAIN = 1e-3

type _FittedValues = dict[str, float]


def characterise(
    process: Process,
    copies: int = 48,
    seed: int = 0,
    on_stage: Callable[[str], None] = lambda description: None,
) -> Imperfections:
    """Measure `copies` mismatched instances of each cell. `on_stage` is called before each stage.

    `bit_error_rate` stays 0, because the netlist does not model interconnect.
    """
    if not 2 <= copies <= 1000:
        raise ValueError(f"copies must be from 2 to 1000, not {copies}")
    values = {
        "norm_band": process.design.norm_band,
        "sample_seconds": process.design.period,
        "rail": cells.measure_rail(process),
    }
    for stage, fit_stage in (
        ("forward path", _fit_forward_path),
        ("steps", _fit_steps),
        ("normaliser", _fit_normaliser),
        ("leakage", _fit_leakage),
    ):
        on_stage(f"measuring the {stage}")
        values |= fit_stage(process, copies, seed)
    try:
        return Imperfections(**{name: float(f"{value:.3g}") for name, value in values.items()})
    except ValidationError as error:
        raise ValueError(format_validation_error(error, "the fit is out of range")) from error


def _fit_forward_path(process: Process, copy_count: int, seed: int) -> _FittedValues:
    """Fit the multiplier, the squarer and the comparators."""
    nominal = cells.measure_curves(process)
    wide = cells.measure_curves(process, synapse_count=_WIDE_SUM_SYNAPSES)
    w, z, products, squares, common_mode = cells.measure_curves(process, copy_count, seed=seed)
    product_volts, weight_compression, input_compression = _fit_nonlinear(
        lambda volts, a, b: volts * compress(w, a) * compress(z, b) - nominal.products,
        initial=[0.2, 0.1, 0.1],
        lower_bounds=[0, 0, -0.9],
    )
    square_volts, square_compression = _fit_nonlinear(
        lambda volts, c: volts * compress(w * w, c) - nominal.squares, [0.2, 0.1], 0
    )
    if (output_volts := min(product_volts, square_volts)) < _MIN_GAIN:
        raise ValueError(
            f"the synapse's full-scale output must be at least {_MIN_GAIN:g} V, not "
            f"{output_volts:.2g} V: check the design's levels and sizes"
        )
    deviation = (products - nominal.products) / product_volts
    gains, weight_offsets, input_offsets, product_offsets = _fit_linear(
        deviation, nominal.products / product_volts, z, w, 1
    )
    offset_volts = cells.measure_comparator_offsets(process, copy_count, common_mode, seed)
    comparator_offset = _compute_rms(offset_volts) / product_volts
    at_margin = np.isclose(w, z) & np.isclose(w, _TYPICAL_MARGIN**0.5)
    replica_offset = _compute_rms(deviation[:, at_margin])
    return {
        "gain_mismatch": _compute_rms(gains),
        "weight_offset": _compute_rms(weight_offsets),
        "input_offset": _compute_rms(input_offsets),
        "product_offset": _compute_rms(product_offsets),
        "weight_compression": weight_compression,
        "input_compression": input_compression,
        "sum_droop": _compute_droop(nominal.products, wide.products),
        # The sign comparator has the dot product on both input pairs, which halves its offset.
        "comparator_offset": comparator_offset / 2,
        "margin_offset": float(np.hypot(comparator_offset * 1.25**0.5, replica_offset)),
        "comparator_noise": cells.measure_noise(process, _WIDE_SUM_SYNAPSES) / product_volts,
        "square_offset": _compute_rms((squares - nominal.squares)[:, abs(w) < 0.6]) / square_volts,
        "square_compression": square_compression,
        "square_droop": _compute_droop(nominal.squares, wide.squares),
    }


def _fit_steps(process: Process, copy_count: int, seed: int) -> _FittedValues:
    """Fit steps of two sizes in both directions, with a dead band that disables the normaliser."""
    rng = np.random.default_rng(seed)
    parameters, weights = _create_test_cores(copy_count, rng)
    signs, rates = np.tile([1, -1], 4), np.repeat(_LEARNING_RATES, 4)
    inputs = rng.uniform(0.2, 1, (len(signs), _CORE_FEATURES)) * np.tile([1, 1, -1, -1], 2)[:, None]
    wide_band = replace(process, design=replace(process.design, norm_band=0.9))
    broadcasts = np.where(signs > 0, Broadcast.UP, Broadcast.DOWN)
    before, after, _ = simulate_open_loop(
        parameters, wide_band, weights, inputs, broadcasts, rates, seed
    )
    w, deltas = (
        array[..., :_CORE_FEATURES].reshape(len(signs), -1).T for array in (before, after - before)
    )
    signed_inputs = np.tile(inputs.T * signs, (parameters.cores, 1))

    def predict_deltas(error: float, min_step: float, decay: float) -> NDArray:
        return -np.expm1(-(rates * (1 + error) + min_step) * decay) * (signed_inputs / decay - w)

    error, min_step, decay = _fit_nonlinear(
        lambda *values: predict_deltas(*values) - deltas, [0, 0.01, 0.3], [-0.99, 0, 1e-6]
    )
    expected = predict_deltas(error, min_step, decay)
    up_errors, down_errors, *injections = _fit_linear(
        deltas - expected, expected.clip(min=0), expected.clip(max=0), signs > 0, signs < 0
    )
    return {
        "step_error": error,
        "least_step": min_step,
        "step_decay": decay,
        "step_mismatch": _compute_rms(up_errors + down_errors) / 2,
        "step_asymmetry": _compute_rms(up_errors - down_errors) / 2**0.5,
        "injection": _compute_rms(np.array(injections)),
    }


def _fit_normaliser(process: Process, copy_count: int, seed: int) -> _FittedValues:
    """Fit neutral samples on cores of norm 0.75, on their negations, and on a core of norm 1.4."""
    parameters, weights = _create_test_cores(copy_count, np.random.default_rng(seed))
    rates = np.array(_LEARNING_RATES)[:, None, None]
    stimulus = np.zeros((2, _CORE_FEATURES)), [Broadcast.NEUTRAL] * 2, _LEARNING_RATES
    runs = [
        simulate_open_loop(parameters, process, norm * weights, *stimulus, seed)
        for norm in (0.75, -0.75)
    ]
    small, grown, _ = map(np.array, zip(*runs, strict=True))
    large, shrunk, _ = simulate_open_loop(
        replace(parameters, cores=1), process, 1.4 * weights[:1], *stimulus
    )

    def predict_growth(step: float, min_step: float, compression: float) -> NDArray:
        return step * (rates + min_step) * compress(small, compression)

    grow_step, min_grow, compression = _fit_nonlinear(
        lambda *values: small + predict_growth(*values) - grown, [0.5, 0.01, 0.1], 0
    )
    shrink_step, min_shrink = _fit_nonlinear(
        lambda step, min_step: large * np.exp(-step * (rates + min_step)) - shrunk, [0.5, 0.01], 0
    )
    if min(grow_step, shrink_step) < _MIN_GAIN:
        raise ValueError(
            f"the normaliser's grow_step ({grow_step:.2g}) and shrink_step ({shrink_step:.2g}) "
            f"must be at least {_MIN_GAIN:g}: check the design"
        )
    residuals = (grown - small - predict_growth(grow_step, min_grow, compression))[:, 0]
    errors, negated_errors = residuals / grow_step / (_LEARNING_RATES[0] + min_grow)
    return {
        "grow_step": grow_step,
        "shrink_step": shrink_step,
        "least_grow": min_grow,
        "least_shrink": min_shrink,
        "grow_compression": compression,
        "grow_offset": _compute_rms(errors + negated_errors) / 2,
        "grow_mismatch": _compute_rms(errors - negated_errors) / 2 / _compute_rms(small[0, 0]),
    }


def _fit_leakage(process: Process, copy_count: int, seed: int) -> _FittedValues:
    """Time the product, since both capacitors discharge until the multiplier cuts off."""
    seconds = cells.measure_decay_time(process, copy_count, 0.5, seed)
    drift = cells.measure_drift(process, copy_count, seconds, seed)
    return {"leak_rate": 1 / seconds, "leak_drift": _compute_rms(drift) / seconds}


def _create_test_cores(synapse_count: int, rng: np.random.Generator) -> tuple[Parameters, NDArray]:
    """Return cores that step on every up or down broadcast, and unit-norm weights for them."""
    steps = tuple(((step, step), (step, step)) for step in (0.0, 1.0, -1.0))
    core_count = ceil_div(synapse_count, _CORE_FEATURES)
    parameters = Parameters(features=_CORE_FEATURES, cores=core_count, rule="custom", steps=steps)
    weights = rng.normal(size=(core_count, parameters.inputs)) ** 3
    return parameters, weights / np.linalg.norm(weights, axis=1, keepdims=True)


def _fit_nonlinear(
    compute_residuals: Callable[..., NDArray], initial: ArrayLike, lower_bounds: ArrayLike
) -> NDArray:
    bounds = lower_bounds, np.inf
    return least_squares(lambda x: compute_residuals(*x).ravel(), initial, bounds=bounds).x


def _fit_linear(values: NDArray, *terms: ArrayLike) -> NDArray:
    """Return the least-squares coefficient of each term, separately for each row of `values`."""
    columns = np.stack(np.broadcast_arrays(values, *terms)[1:], axis=-1)
    return (np.linalg.pinv(columns) @ values[..., None])[..., 0].T


def _compute_rms(values: NDArray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _compute_droop(single: NDArray, wide: NDArray) -> float:
    """Compare the curve of a single synapse with that of a synapse in a wide sum."""
    attenuation = float(np.sum(single * single) / np.sum(single * wide))
    return max(0.0, (attenuation - 1) / (_WIDE_SUM_SYNAPSES - attenuation))
