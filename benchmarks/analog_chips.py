"""The accuracy lost to mismatch on the paper's eight sets, and the speed of chip simulation.

python benchmarks/analog_chips.py [--data DIR] [defaults] [pdelta] [pdelta-plain] [speed]

DIR, or else PDELTA_DATA, holds the directory uci (docs/accuracy.md).
"""

import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from figures import add_data_option, create_parser
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from pdelta import read_table, train
from pdelta.analog.batch import simulate_chips
from pdelta.analog.files import read_imperfections
from pdelta.golden.analog.imperfections import Imperfections
from pdelta.paper import datasets as paper

CHIP_COUNT = 10
LEARNERS = {
    "defaults": partial(train),
    "pdelta": partial(train, rule="pdelta"),
    "pdelta-plain": partial(train, rule="pdelta", ramps=0),
}


def report_accuracy(data_directory: Path, learner: str) -> None:
    print(f"{learner}: mean of {CHIP_COUNT} chips, 5-fold accuracy in %")
    print(f"{'':23}{'mismatch 0.3':>22}{'characterised':>22}")
    print(f"{'set':6}{'size':>9}{'ideal':>8}" + f"{'transferred':>13}{'on chip':>9}" * 2)
    variants, rows = (Imperfections().with_mismatch(0.3), read_imperfections()), []

    def print_row(name: str, size: str, scores: NDArray) -> None:
        columns = zip(scores, (8, 13, 9, 13, 9), strict=True)
        cells = "".join(f"{score:{width}.2f}" for score, width in columns)
        print(f"{name:6}{size:>9}{cells}", flush=True)

    for name in paper.NAMES:
        inputs, targets = paper.load_dataset(name, data_directory)
        table = pd.DataFrame(inputs).assign(target=targets)
        model = LEARNERS[learner](table).model
        batches = [simulate_chips(model, table, variant, chips=CHIP_COUNT) for variant in variants]
        means = [
            np.mean(scores) for batch in batches for scores in (batch.transferred, batch.on_chip)
        ]
        rows.append(100 * np.array([batches[0].ideal.score, *means]))
        print_row(name, " × ".join(map(str, model.parameters.weight_shape)), rows[-1])
    overall_means = np.mean(rows, axis=0)
    print_row("mean", "", overall_means)
    loss = overall_means[0] - overall_means[2]
    print(f"learning on the chip loses {loss:.2f} points at 0.3")


def report_speed(data_directory: Path) -> None:
    table = read_table(data_directory / "uci" / "breast-w.arff")
    model = train(table).model
    simulate_chips(model, table, chips=1)
    start = time.process_time()
    simulate_chips(model, table, chips=100)
    middle = time.process_time()
    for seed in range(100):
        train(table, seed=seed)
    chip_seconds, fit_seconds = middle - start, time.process_time() - middle
    print(
        f"breast-w, CPU time: 100 chips {chip_seconds:.2f} s, 100 default fits {fit_seconds:.2f} s"
    )
    print(f"ratio: {chip_seconds / fit_seconds:.2f}")


def main() -> None:
    parser = create_parser(__doc__, [*LEARNERS, "speed"])
    add_data_option(parser)
    options = parser.parse_args()
    for part in options.parts:
        if part == "speed":
            report_speed(options.data)
        else:
            report_accuracy(options.data, part)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
