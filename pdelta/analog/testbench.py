"""SPICE testbenches that start from a model's weights."""

import numpy as np
from numpy.typing import NDArray

from pdelta.analog.dataset import require_perceptron
from pdelta.golden.analog.learner import AnalogLearner
from pdelta.golden.rules import Broadcast
from pdelta.hdl.analog.bench import Bench
from pdelta.hdl.analog.process import Process
from pdelta.model import Model

_TEST_SAMPLE_COUNT = 6
_MIN_CHECKED_DOT = 0.15
"""The sign of a smaller dot product is not checked, as the circuit's errors may invert it."""


def create_bench(model: Model, process: Process) -> Bench:
    """Return a bench whose stimulus starts by loading the model's weights."""
    bench = Bench(require_perceptron(model), process)
    bench.load_weights(_decode_weights(model))
    return bench


def build_self_checking_deck(model: Model, process: Process, netlist_file: str) -> str:
    """Return a deck that checks the signs for random inputs, steps each way and reads a weight."""
    bench = create_bench(model, process)
    parameters, threshold = bench.parameters, process.design.supply / 2
    inputs = np.random.default_rng(0).uniform(-1, 1, (_TEST_SAMPLE_COUNT, parameters.features))
    expected_dots = AnalogLearner(parameters, _decode_weights(model)).compute_dots(inputs)
    checks = []
    for index, dots in enumerate(expected_dots):
        time = bench.add_sample(inputs[index], rate=0).signs_valid
        for core in np.flatnonzero(abs(dots) > _MIN_CHECKED_DOT):
            sign, operator = f"sign{index}_{core}", "lt" if dots[core] > 0 else "gt"
            checks.append(
                f"meas tran {sign} find v(positive{core}) at={time:.12g}\n"
                f"let failures = failures + ({sign} {operator} {threshold:g})"
            )
    for row, broadcast in zip(inputs, (Broadcast.UP, Broadcast.DOWN), strict=False):
        bench.add_sample(row, parameters.learning_rate, [broadcast] * parameters.committees)
    read_time = bench.read_weights(0)
    control = [
        ".control",
        *(f"save {vector}" for vector in bench.sign_vectors),
        "save v(r0p) v(r0n) i(vvdd)",
        bench.transient_command,
        "let read = v(r0p) - v(r0n)",
        "let failures = 0",
        *checks,
        f"meas tran read0 find read at={read_time:.12g}",
        "meas tran supply_amperes avg i(vvdd)",
        "if failures = 0",
        f"echo PASS: {len(checks)} signs",
        "quit 0",
        "end",
        f"echo FAIL: $&failures of {len(checks)} signs",
        "quit 1",
        ".endc",
        ".end",
        "",
    ]
    return bench.build_deck(mismatch=False, netlist_file=netlist_file) + "\n".join(control)


def _decode_weights(model: Model) -> NDArray:
    return model.state.weights / 2 ** require_perceptron(model).weight_fraction
