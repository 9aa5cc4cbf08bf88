"""The runs whose traces are frozen under tests/golden/frozen.

After a deliberate change of the arithmetic, run this file with that directory as its argument
to regenerate them. The inputs come from SHAKE-128, so they do not depend on any library version.
"""

import hashlib
import json
import sys
import zlib
from pathlib import Path

import numpy as np

from pdelta.golden.base.tasks import Regression
from pdelta.golden.fixed import FixedLearner
from pdelta.golden.parameters import Parameters
from pdelta.golden.state import State

TRACE_DIRECTORY = Path(__file__).parent / "frozen"
SAMPLE_COUNT = 160

CUSTOM_STEPS = [[[0.0625, -0.5], [0, 1.25]], [[4, 1], [0.5, 0]], [[0, -0.1875], [-4, -1]]]
_SHORT = {"stage_samples": 30, "delay": 3}
CASES = {
    "window": Parameters(features=15, resolution=3, stage_samples=20),
    "pdelta": Parameters(features=4, cores=4, rule="pdelta", margin_step=0.5, **_SHORT),
    "classes": Parameters(features=18, classes=3, cores=2, resolution=2, sweep_weights=4, **_SHORT),
    "many": Parameters(features=33, classes=3, cores=9, resolution=3, sweep_weights=16, delay=1),
    "regression": Parameters(
        features=2, classes=0, cores=7, resolution=5, tolerance=0.1, input_bits=5,
        weight_bits=10, product_bits=6, **_SHORT,
    ),
    "wide": Parameters(
        features=3, rule="pdelta", input_bits=14, weight_bits=24, product_bits=16, delay=1,
        stage_samples=9, rate_floor=2.0**-20,
    ),
    "saturating": Parameters(
        features=5, rule="custom", steps=CUSTOM_STEPS, learning_rate=0.5, sweep_weights=2,
        counter_bits=6, **_SHORT,
    ),
}  # fmt: skip


def _generate_uniform(label, *shape):
    stream = hashlib.shake_128(label.encode()).digest(2 * int(np.prod(shape)))
    return np.frombuffer(stream, "<i2").reshape(shape) / 2**15


def format_trace(name):
    """Return one line per sample and flush step, then the final state."""
    p = CASES[name]
    values = _generate_uniform(name + " inputs", SAMPLE_COUNT, p.features)
    inputs = np.floor(values * 2**p.input_fraction).astype(int)
    level = (values[:, 0] + values[:, 1]) / 2
    is_regression = isinstance(p.task, Regression)
    targets = np.floor(level * p.full_target if is_regression else (level + 1) / 2 * p.classes)
    learn = _generate_uniform(name + " learn", SAMPLE_COUNT) > -0.8
    weights = _generate_uniform(name + " weights", p.total_cores, p.inputs) / 2
    learner = FixedLearner(p, State.start(p, weights))

    lines = ["prediction | votes | dot products | broadcasts | CRC-32 of the weights"]
    for rows in (slice(0, 100), None, slice(100, None)):
        if rows is None:
            trace = learner.flush()
        else:
            trace = learner.trace(inputs[rows], targets[rows].astype(int), learn[rows])
        for *signals, updated_weights in zip(*trace, strict=True):
            cells = [" ".join(map(str, np.ravel(signal))) for signal in signals]
            lines.append(
                " | ".join([*cells, f"{zlib.crc32(updated_weights.astype('<i4').tobytes()):08x}"])
            )
    state = {k: v for k, v in learner.state.to_dict().items() if not k.startswith("replay")}
    lines += [f"{key} {json.dumps(state[key])}" for key in sorted(state)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    for case in CASES:
        (Path(sys.argv[1]) / f"{case}.txt").write_text(format_trace(case))
