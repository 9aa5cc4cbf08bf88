"""Samples per second of the multi-layer golden model, and of MLPClassifier of the same shape.

The golden model updates after every sample; scikit-learn keeps its default batches of 200. Both
train on the same rows, in alternating complete calls on one thread. Each figure is the minimum CPU
time of several runs.
"""

import warnings

import numpy as np
from figures import measure_cpu_seconds
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from pdelta import LocalMLPClassifier
from pdelta.golden.base.parameters import LearnerParameters

ROW_COUNT, EPOCH_COUNT, RUN_COUNT = 4000, 5, 3
SHAPES = [
    # Inputs, hidden layers and classes.
    (3, (6,), 2),
    (16, (32,), 10),
    (16, (8, 8, 8), 2),
    (64, (64, 64), 10),
    (64, (100,), 10),
    (256, (128,), 10),
    (784, (100,), 10),
    (256, (256, 256), 10),
    (784, (512, 256), 10),
]


def measure_speed(
    features: int, layers: tuple[int, ...], classes: int
) -> tuple[LearnerParameters, float, float]:
    rng = np.random.default_rng(0)
    values = rng.normal(size=(ROW_COUNT, features))
    scores = values @ rng.normal(size=(features, classes))
    targets = rng.normal(scores, 0.3 * scores.std()).argmax(axis=1)
    untrained = LocalMLPClassifier(layers, samples=0).fit(values[:19], np.arange(19) % classes)
    model, order = untrained.model_, np.tile(np.arange(ROW_COUNT), EPOCH_COUNT)
    inputs = model.encode_inputs(values)
    peer = MLPClassifier(layers, max_iter=EPOCH_COUNT, n_iter_no_change=EPOCH_COUNT, random_state=0)
    runs = [
        (
            measure_cpu_seconds(model.learner.train, inputs, targets, order),
            measure_cpu_seconds(peer.fit, values, targets),
        )
        for _ in range(RUN_COUNT)
    ]
    rate, mlp_rate = len(order) / np.min(runs, axis=0)
    return model.parameters, rate, mlp_rate


def main() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    print(f"{'shape':18}{'weights':>8}{'samples/s':>12}{'MLP':>12}  ratio")
    for features, layers, classes in SHAPES:
        with threadpool_limits(1):
            parameters, rate, mlp_rate = measure_speed(features, layers, classes)
        shape = "-".join(map(str, (features, *layers, parameters.task.output_count)))
        print(
            f"{shape:18}{parameters.weights:8,}{rate:12,.0f}{mlp_rate:12,.0f}{rate / mlp_rate:7.2f}"
        )


if __name__ == "__main__":
    main()
