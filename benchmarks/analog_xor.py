"""Three transistor-level cores learn XOR, each chip in one closed-loop ngspice transient.

python benchmarks/analog_xor.py [--chips N] [--design FILE]
"""

import numpy as np
from figures import create_parser

from pdelta import Model, Parameters
from pdelta.analog.circuit import IDEAL_SOURCES, cosimulate
from pdelta.analog.files import read_design
from pdelta.analog.pdk import find_process
from pdelta.model.shuffle import Shuffle

SAMPLE_COUNT = 48
XOR = np.array([[-1, -1, 0], [-1, 1, 1], [1, -1, 1], [1, 1, 0]])
PARAMETERS = Parameters(
    features=2, rule="pdelta", margin=0.2, learning_rate=2**-2, rate_floor=2**-3, stage_samples=36
)
"""Tuned in the behavioural model, on seeds from 100 up."""


def create_untrained_model(seed: int) -> Model:
    weights = np.random.default_rng(seed).normal(size=(3, 3))
    model = Model.from_weights(PARAMETERS, weights / np.linalg.norm(weights, axis=1, keepdims=True))
    model.shuffle = Shuffle(seed)
    return model


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--chips", type=int, default=10)
    parser.add_argument("--design")
    options = parser.parse_args()
    process, results = find_process(read_design(options.design)), []
    print("chip    correct: before, after   last error   norms          pJ: supply, sources")
    for chip in range(options.chips):
        model = create_untrained_model(chip)
        initially_correct = np.sum(model.predict(XOR) == XOR[:, -1])
        result = cosimulate(model, XOR, process, samples=SAMPLE_COUNT, chip=chip)
        error_indices = np.flatnonzero(result.outcome.predictions != XOR[result.rows, -1])
        norms = np.linalg.norm(result.outcome.cores.after[-1], axis=1)
        results.append(result)
        print(
            f"{chip:4}{initially_correct:20}{4 * result.score.score:7.0f}"
            f"{error_indices.max(initial=-1) + 1:13}   "
            f"{norms.min():.2f} to {norms.max():.2f}"
            f"{result.supply_joules_per_sample * 1e12:13.1f}"
            f"{result.source_joules_per_sample * 1e12:9.1f}",
            flush=True,
        )
    success_count = sum(result.score.score == 1 for result in results)
    supply = np.mean([result.supply_joules_per_sample for result in results])
    sources = np.mean([result.source_joules_per_sample for result in results])
    duration = np.mean([result.seconds_per_sample for result in results])
    print(f"{success_count} of {options.chips} chips learned XOR")
    print(f"per sample of {duration * 1e6:.2f} µs: {supply * 1e12:.1f} pJ from the supply")
    print(f"and {sources * 1e12:.1f} pJ from the other sources; these are ideal: {IDEAL_SOURCES}")


if __name__ == "__main__":
    main()
