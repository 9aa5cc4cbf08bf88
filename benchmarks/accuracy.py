"""The defaults' accuracy under cross-validation, compared with an MLP's.

python benchmarks/accuracy.py [--data DIR] [eight] [named] [other]

DIR, or else PDELTA_DATA, holds the directories uci and more (docs/accuracy.md).
"""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from figures import add_data_option, create_parser
from numpy.typing import ArrayLike, NDArray
from sklearn import datasets
from sklearn.base import BaseEstimator
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold, cross_val_score
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from pdelta import PDeltaClassifier, PDeltaRegressor, read_table
from pdelta.paper import datasets as paper

type DataSet = tuple[pd.DataFrame | ArrayLike, ArrayLike]

SEED = 0
"""The seed of the splits and the generated data. The defaults were tuned on seeds from 100 up."""


def cross_validate(
    estimator: BaseEstimator, data: DataSet, is_regression: bool, folds: int = 5, repeats: int = 1
) -> NDArray:
    splitter = RepeatedKFold if is_regression else RepeatedStratifiedKFold
    splits = splitter(n_splits=folds, n_repeats=repeats, random_state=SEED)
    inputs, targets = data
    return cross_val_score(estimator, pd.DataFrame(inputs), targets, cv=splits, error_score="raise")


def create_pdelta(is_regression: bool) -> BaseEstimator:
    return PDeltaRegressor() if is_regression else PDeltaClassifier()


def create_mlp(is_regression: bool) -> BaseEstimator:
    numeric_pipeline = make_pipeline(SimpleImputer(), StandardScaler())
    category_encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer(
        (numeric_pipeline, make_column_selector(dtype_include="number")), remainder=category_encoder
    )
    settings = {"hidden_layer_sizes": (32,), "max_iter": 500, "random_state": SEED}
    if not is_regression:
        return make_pipeline(columns, MLPClassifier(**settings))
    network = TransformedTargetRegressor(MLPRegressor(**settings), transformer=StandardScaler())
    return make_pipeline(columns, network)


def load_data_set(
    path: Path, target: str | None = None, ignored_columns: Sequence[str] = ()
) -> DataSet:
    table = read_table(path)
    target = target or table.columns[-1]
    return table.drop(columns=[target, *ignored_columns]), table[target].to_numpy()


def report_paper_sets(data_directory: Path) -> None:
    print("The paper's eight sets, 10 × 10-fold, % (standard error over the repetitions)")
    means = []
    for name in paper.NAMES:
        results = cross_validate(
            create_pdelta(False),
            paper.load_dataset(name, data_directory),
            False,
            folds=10,
            repeats=10,
        )
        means.append(100 * results.reshape(10, 10).mean(axis=1))
        print(f"{name:22}{means[-1].mean():7.2f}  ({means[-1].std(ddof=1) / 10**0.5:.2f})")
    print(f"standard error of the mean {np.mean(means, axis=0).std(ddof=1) / 10**0.5:.2f}")
    print(f"{'mean':22}{np.mean(means):7.2f}")


def report_named_sets(data_directory: Path) -> None:
    print("5-fold, accuracy or R² in %")
    uniform = np.random.default_rng(SEED).random((2000, 3))
    cases = {
        "pendigits": (load_data_set(data_directory / "more/pendigits.arff"), False),
        "segment": (load_data_set(data_directory / "more/segment.arff"), False),
        "two moons": (datasets.make_moons(1000, noise=0.15, random_state=SEED), False),
        "two circles": (
            datasets.make_circles(1000, noise=0.08, factor=0.5, random_state=SEED),
            False,
        ),
        "Friedman 1": (datasets.make_friedman1(2000, 5, noise=0.5, random_state=SEED), True),
        "maximum of three": ((uniform, uniform.max(axis=1)), True),
        "auto-mpg": (load_data_set(data_directory / "more/autoMpg.arff"), True),
    }
    for name, (data, is_regression) in cases.items():
        scores = cross_validate(create_pdelta(is_regression), data, is_regression)
        print(f"{name:22}{100 * scores.mean():7.2f}")


def compare_with_mlp(data_directory: Path) -> None:
    print(f"{'5-fold, in %':22} pdelta    MLP")

    def generate_classes(**settings: float | list[float]) -> DataSet:
        return datasets.make_classification(1000, 20, random_state=SEED, **settings)

    wines = load_data_set(data_directory / "more/winequality-red.csv")
    classifications = {
        "iris": datasets.load_iris(return_X_y=True),
        "wine": datasets.load_wine(return_X_y=True),
        "breast cancer": datasets.load_breast_cancer(return_X_y=True),
        "digits": datasets.load_digits(return_X_y=True),
        "credit-g": load_data_set(data_directory / "uci/credit-g.arff"),
        # Columns 25 to 27 leak the target, and 3 is a case number.
        "horse-colic": load_data_set(
            data_directory / "more/horse-colic.csv", "24", ("3", "25", "26", "27")
        ),
        "winequality, classes": wines,
        "curved": generate_classes(n_informative=10),
        "20% noisy labels": generate_classes(n_informative=5, flip_y=0.2),
        "95 to 5": generate_classes(n_informative=5, weights=[0.95]),
        "four classes": generate_classes(n_informative=8, n_classes=4),
        "nested spheres": datasets.make_gaussian_quantiles(
            n_samples=1000, n_features=4, random_state=SEED
        ),
    }
    regressions = {
        "winequality, R²": wines,
        "diabetes progress, R²": datasets.load_diabetes(return_X_y=True),
        "linear, R²": datasets.make_regression(1000, 20, noise=20, random_state=SEED),
        "Friedman 2, R²": datasets.make_friedman2(1000, noise=50, random_state=SEED),
    }
    differences = []
    for is_regression, cases in ((False, classifications), (True, regressions)):
        for name, data in cases.items():
            pair = [
                100 * cross_validate(create(is_regression), data, is_regression).mean()
                for create in (create_pdelta, create_mlp)
            ]
            differences.append(pair[0] - pair[1])
            print(f"{name:22}{pair[0]:7.1f}{pair[1]:7.1f}")
    print(f"{'mean difference':22}{np.mean(differences):+7.2f}")


def main() -> None:
    parts = {"eight": report_paper_sets, "named": report_named_sets, "other": compare_with_mlp}
    parser = create_parser(__doc__, parts)
    add_data_option(parser)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name in options.parts:
        parts[name](options.data)


if __name__ == "__main__":
    main()
