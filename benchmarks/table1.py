"""Paper mode and the published column of Table 1, under 10 × 10-fold cross-validation.

python benchmarks/table1.py [DIR]

DIR, or else PDELTA_DATA, holds the data sets; without either they are downloaded.
"""

import os

import numpy as np
from figures import create_parser

from pdelta.paper.published import ACCURACIES
from pdelta.paper.table1 import reproduce


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("data", nargs="?", default=os.environ.get("PDELTA_DATA"), metavar="DIR")
    report = reproduce(parser.parse_args().data, columns=["paper_mode"], progress=True)
    published = ACCURACIES["paper_mode"]
    accuracies = report.accuracies["paper_mode"]
    rows = [(name, scores.mean(), published[name]) for name, scores in accuracies.items()]
    mean, published_mean = np.mean([row[1:] for row in rows], axis=0)
    rows.append(("mean", mean, published_mean))
    print("set  pdelta  published  difference")
    for name, measured, reference in rows:
        difference = 100 * (measured - reference)
        print(f"{name:5}{100 * measured:6.2f} {100 * reference:10.2f} {difference:+11.2f}")


if __name__ == "__main__":
    main()
