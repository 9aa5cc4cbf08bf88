"""Weight updates per second of the golden model and of SGDClassifier, on one CPU core.

Both train on the same noisy rows, in alternating complete calls that include validation and copies.
The rows are in random order, and neither shuffles again. Each figure is the minimum CPU time of
several runs.
"""

import numpy as np
from figures import measure_cpu_seconds
from numpy.typing import NDArray
from sklearn.linear_model import SGDClassifier

from pdelta.golden.fixed import FixedLearner, quantise_inputs
from pdelta.golden.parameters import Parameters
from pdelta.golden.state import State

ROW_COUNT, EPOCH_COUNT, RUN_COUNT = 4000, 25, 5
BOTH_RULES, WINDOW_RULE = ("window", "pdelta"), ("window",)
SHAPES = [
    # Classes, cores per committee, inputs including the constant one, and rules.
    (2, 3, 16, BOTH_RULES),
    (2, 15, 64, BOTH_RULES),
    (2, 63, 256, BOTH_RULES),
    (2, 31, 3, WINDOW_RULE),
    (2, 15, 10, WINDOW_RULE),
    (10, 15, 17, WINDOW_RULE),
]


def measure_nonzero_fraction(learner: FixedLearner, inputs: NDArray, targets: NDArray) -> float:
    """Return the fraction of non-zero steps among the pending updates, sampled throughout a run."""
    parameters, state = learner.parameters, learner.state
    steps, fractions = np.reshape(parameters.step_table, (3, 4)), []
    for rows in np.array_split(np.tile(np.arange(ROW_COUNT), EPOCH_COUNT), 300):
        learner.train(inputs, targets, rows)
        broadcasts = state.pending_broadcasts.repeat(parameters.cores, axis=1)
        fractions.append(np.mean(steps[broadcasts, state.pending_marks] != 0))
    return float(np.mean(fractions))


def measure_speed(parameters: Parameters) -> tuple[float, float, float, float]:
    """Return seconds per sample to train, to predict and for SGD; the non-zero step fraction."""
    rng = np.random.default_rng(0)
    values = rng.uniform(-1, 1, (ROW_COUNT, parameters.features))
    scores = values @ rng.normal(size=(parameters.features, parameters.classes))
    targets = rng.normal(scores, 0.3 * scores.std()).argmax(axis=1)
    inputs, order = quantise_inputs(parameters, values), np.tile(np.arange(ROW_COUNT), EPOCH_COUNT)
    weights = rng.normal(size=(parameters.total_cores, parameters.inputs))
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    peer = SGDClassifier(max_iter=EPOCH_COUNT, tol=None, shuffle=False)
    repeated_inputs = inputs[order]

    def create_learner() -> FixedLearner:
        return FixedLearner(parameters, State.start(parameters, weights))

    nonzero_fraction = measure_nonzero_fraction(create_learner(), inputs, targets)
    runs = [
        (
            measure_cpu_seconds(create_learner().train, inputs, targets, order),
            measure_cpu_seconds(create_learner().predict, repeated_inputs),
            measure_cpu_seconds(peer.fit, values, targets == 0),
        )
        for _ in range(RUN_COUNT)
    ]
    train_seconds, predict_seconds, sgd_seconds = np.min(runs, axis=0) / len(order)
    return train_seconds, predict_seconds, sgd_seconds, nonzero_fraction


def main() -> None:
    print("size     rule    steps≠0  train ns  predict ns  G updates/s   SGD  ratio")
    for classes, cores, inputs, rules in SHAPES:
        for rule in rules:
            parameters = Parameters(
                features=inputs - 1,
                classes=classes,
                cores=cores,
                rule=rule,
                resolution=max(1, cores // 3) if rule == "window" else 1,
                margin=0.25 if rule == "window" else 0.05,
                stage_samples=ROW_COUNT * EPOCH_COUNT // 7,
            )
            train_seconds, predict_seconds, sgd_seconds, nonzero_fraction = measure_speed(
                parameters
            )
            rate, sgd_rate = parameters.weights / train_seconds / 1e9, inputs / sgd_seconds / 1e9
            print(
                f"{f'{parameters.total_cores}×{inputs}':8} {rule:7} {nonzero_fraction:7.1%} "
                f"{train_seconds * 1e9:9.0f} {predict_seconds * 1e9:11.0f} "
                f"{rate:12.2f} {sgd_rate:5.2f} {rate / sgd_rate:6.1f}"
            )


if __name__ == "__main__":
    main()
