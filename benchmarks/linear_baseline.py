"""Both learners' default accuracy beside logistic regression's, on generated tables.

python benchmarks/linear_baseline.py [--seed N] [--tables N]

Each table has a random width, correlation, class count and balance, and nearly linear class
boundaries, so that logistic regression is close to the best possible classifier.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from figures import create_parser, format_header, format_row
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pdelta

TRAIN_ROWS, TEST_ROWS = 2000, 5000
LEARNERS = {"perceptron": None, "layers": "auto"}
"""The value of the setting `layers` for each learner."""

type Samples = tuple[NDArray, NDArray]
"""Uncorrelated inputs of about unit variance, and class indices."""


class TableShape(NamedTuple):
    family: str
    width: int
    correlation: float
    """The fraction of each input's variance that all inputs share."""
    class_count: int
    balance: float
    """The prior of the rarest class, relative to that of the most frequent."""


def generate_clusters(width: int, priors: NDArray, rng: np.random.Generator) -> Samples:
    """Each class is a Gaussian cluster."""
    classes = rng.choice(len(priors), TRAIN_ROWS + TEST_ROWS, p=priors)
    centres = rng.normal(size=(len(priors), width)) * rng.uniform(1.5, 3.5) / np.sqrt(width)
    return centres[classes] + rng.normal(size=(len(classes), width)), classes


def generate_softmax(width: int, priors: NDArray, rng: np.random.Generator) -> Samples:
    """The classes are drawn from a softmax of the inputs."""
    inputs = rng.normal(size=(TRAIN_ROWS + TEST_ROWS, width))
    weights = rng.normal(size=(width, len(priors))) * rng.uniform(4, 10) / np.sqrt(width)
    logits = inputs @ weights + 2 * np.log(priors)
    return inputs, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def generate_levels(width: int, priors: NDArray, rng: np.random.Generator) -> Samples:
    """The classes are evenly spaced along one direction."""
    classes = rng.choice(len(priors), TRAIN_ROWS + TEST_ROWS, p=priors)
    centres = np.outer(classes, rng.normal(size=width)) * rng.uniform(2.5, 4) / np.sqrt(width)
    return centres + rng.normal(size=centres.shape), classes


FAMILIES: dict[str, Callable[[int, NDArray, np.random.Generator], Samples]] = {
    "clusters": generate_clusters,
    "softmax": generate_softmax,
    "levels": generate_levels,
}


def draw_shape(rng: np.random.Generator) -> TableShape:
    return TableShape(
        str(rng.choice(list(FAMILIES), p=(0.5, 0.3, 0.2))),
        int(rng.choice((2, 4, 8, 16, 32, 64, 128))),
        float(rng.choice((0, 0.5, 0.9, 0.98))),
        int(rng.choice((2, 3, 5, 10, 16))),
        float(rng.choice((1, 0.3, 0.05))),
    )


def generate_table(shape: TableShape, rng: np.random.Generator) -> pd.DataFrame:
    priors = np.geomspace(1, shape.balance, shape.class_count)
    inputs, classes = FAMILIES[shape.family](shape.width, priors / priors.sum(), rng)
    common = rng.normal(size=(len(inputs), 1))
    inputs = np.sqrt(1 - shape.correlation) * inputs + np.sqrt(shape.correlation) * common
    return pd.DataFrame(inputs).add_prefix("x").assign(label=[f"c{index}" for index in classes])


def compare_accuracies(table: pd.DataFrame) -> tuple[float, list[float]]:
    """Return logistic regression's test accuracy in %, and each learner's lead over it."""
    train_table, test_table = table[:TRAIN_ROWS], table[TRAIN_ROWS:]
    baseline = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))
    baseline.fit(train_table.drop(columns="label"), train_table["label"])
    expected = 100 * baseline.score(test_table.drop(columns="label"), test_table["label"])
    models = [pdelta.train(train_table, n_jobs=1, layers=item).model for item in LEARNERS.values()]
    accuracies = [np.mean(model.predict(test_table) == test_table["label"]) for model in models]
    return expected, [100 * accuracy - expected for accuracy in accuracies]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--seed", type=int, default=1, help="default: 1")
    parser.add_argument("--tables", type=int, default=40, help="default: 40")
    arguments = parser.parse_args()
    print(format_header([*TableShape._fields, "logistic regression, %", *LEARNERS]))
    all_leads = []
    for index in range(arguments.tables):
        rng = np.random.default_rng([arguments.seed, index])
        shape = draw_shape(rng)
        expected, leads = compare_accuracies(generate_table(shape, rng))
        print(format_row([*shape, f"{expected:.1f}", *(f"{lead:+.1f}" for lead in leads)]))
        all_leads.append(leads)
    for name, column in zip(LEARNERS, np.transpose(all_leads), strict=True):
        print(f"{name}: mean {column.mean():+.2f}, worst {column.min():+.2f} points")


if __name__ == "__main__":
    main()
