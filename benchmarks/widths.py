"""The accuracy lost to the headlines' narrow word widths, on the p-delta paper's eight data sets.

python benchmarks/widths.py [--data DIR]
"""

import numpy as np
import pandas as pd
from figures import parse_data_directory, publish_table
from headlines import WIDTHS

from pdelta import evaluate
from pdelta.paper import datasets

SEEDS = range(3)


def measure_accuracy(tables: list[pd.DataFrame], settings: dict[str, int]) -> float:
    """Return the mean cross-validated accuracy in %."""
    scores = [
        evaluate(table, folds=10, seed=seed, n_jobs=1, progress=False, **settings).overall.score
        for table in tables
        for seed in SEEDS
    ]
    return 100 * float(np.mean(scores))


def main() -> None:
    data_directory, rows = parse_data_directory(__doc__), []
    data_sets = [datasets.load_dataset(name, data_directory) for name in datasets.NAMES]
    tables = [
        pd.DataFrame(inputs).add_prefix("x").assign(y=targets) for inputs, targets in data_sets
    ]
    for label, shape in (("default", {}), ("3 cores, no ramps", {"cores": 3, "ramps": 0})):
        wide, narrow = measure_accuracy(tables, shape), measure_accuracy(tables, shape | WIDTHS)
        rows.append((label, f"{wide:.2f}", f"{narrow:.2f}", f"{wide - narrow:+.2f}"))
    narrow_bits = "/".join(map(str, WIDTHS.values()))
    publish_table("widths", ("learner", "8/16/12 bits", f"{narrow_bits} bits", "points lost"), rows)


if __name__ == "__main__":
    main()
