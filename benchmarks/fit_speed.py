"""The CPU time of a default `fit`, search included, and of an MLP with 32 hidden units.

python benchmarks/fit_speed.py
"""

import warnings

from figures import measure_cpu_seconds
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1, make_regression
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from pdelta import PDeltaClassifier, PDeltaRegressor

ROW_COUNT, INPUT_COUNT, RUN_COUNT = 1000, 30, 5


def main() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    size = {"n_samples": ROW_COUNT, "n_features": INPUT_COUNT, "random_state": 0}
    classifiers = PDeltaClassifier(), MLPClassifier(hidden_layer_sizes=(32,), random_state=0)
    regressors = PDeltaRegressor(), MLPRegressor(hidden_layer_sizes=(32,), random_state=0)
    cases = {
        "2 classes": (classifiers, make_classification(**size)),
        "2 classes, curved": (classifiers, make_classification(**size, n_informative=12)),
        "5 classes": (classifiers, make_classification(**size, n_informative=12, n_classes=5)),
        "10 classes": (classifiers, make_classification(**size, n_informative=12, n_classes=10)),
        "regression, linear": (regressors, make_regression(**size, noise=10)),
        "regression, Friedman 1": (regressors, make_friedman1(**size, noise=1)),
    }
    print(
        f"{ROW_COUNT:,} rows of {INPUT_COUNT} inputs, one thread, "
        f"minimum CPU time of {RUN_COUNT} warm fits"
    )
    for name, (estimators, (inputs, targets)) in cases.items():
        inputs = scale(inputs)
        runs = [
            [measure_cpu_seconds(clone(estimator).fit, inputs, targets) for estimator in estimators]
            for _ in range(RUN_COUNT + 1)
        ]
        seconds, mlp_seconds = map(min, zip(*runs[1:], strict=True))  # The first run is a warm-up.
        print(f"{name:24}{seconds:6.3f} s, MLP {mlp_seconds:.3f} s: {seconds / mlp_seconds:.2f}×")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
