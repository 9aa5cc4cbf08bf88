"""Compares the behavioural model with the circuit, for a chip without mismatch."""

import numpy as np

from pdelta.golden.analog.imperfections import Imperfections
from pdelta.golden.analog.learner import AnalogLearner
from pdelta.golden.floating import compute_learning_rate
from pdelta.golden.parameters import Parameters
from pdelta.golden.rules import Broadcast
from pdelta.hdl.analog.process import Process
from pdelta.sim.spice.cells import measure_curves
from pdelta.sim.spice.chip import simulate_open_loop


def measure_curve_error(process: Process, imperfections: Imperfections) -> float:
    """Return the maximum error of a product, as a fraction of the product at w = z = 1.

    The grid differs from the one that the characterisation fits.
    """
    measured = measure_curves(process, point_count=14)
    weights = np.column_stack([measured.weights, np.zeros_like(measured.weights)])
    parameters = Parameters(features=1, cores=len(weights))
    chip = AnalogLearner(parameters, weights, imperfections.to_nominal())
    modelled = chip.compute_dots(measured.inputs.clip(-1, 1)[:, None]).diagonal()
    return float(abs(modelled / modelled[-1] - measured.products / measured.products[0, -1]).max())


def measure_weight_errors(
    parameters: Parameters,
    process: Process,
    imperfections: Imperfections,
    sample_count: int,
    seed: int,
) -> tuple[float, float]:
    """Return the maximum error and the maximum displacement of a weight during training.

    Model and circuit receive the same random inputs and broadcasts, and decide independently.
    """
    rng = np.random.default_rng(seed)
    initial = rng.normal(size=(parameters.total_cores, parameters.inputs))
    initial /= np.linalg.norm(initial, axis=1, keepdims=True)
    inputs = rng.uniform(-1, 1, (sample_count, parameters.features))
    teacher_outputs = inputs @ rng.normal(size=(parameters.features, parameters.committees))
    broadcasts = np.where(teacher_outputs > 0, Broadcast.UP, Broadcast.DOWN)
    rates = [compute_learning_rate(parameters, index) for index in range(sample_count)]
    measured = simulate_open_loop(parameters, process, initial, inputs, broadcasts, rates).after
    chip, modelled = AnalogLearner(parameters, initial, imperfections.to_nominal()), []
    for row, row_broadcasts in zip(inputs, broadcasts, strict=True):
        chip.train_open_loop([row], [row_broadcasts])
        modelled.append(chip.weights)
    return float(abs(measured - modelled).max()), float(abs(measured - initial).max())
