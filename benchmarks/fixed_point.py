"""The accuracy of fixed point against floating point, and the renormaliser's control of the norm.

python benchmarks/fixed_point.py [--data DIR]

DIR, or else PDELTA_DATA, holds the directory uci.
"""

import numpy as np
import pandas as pd
from figures import parse_data_directory
from numpy.typing import NDArray
from sklearn.model_selection import RepeatedStratifiedKFold

from pdelta import Parameters, read_table, train
from pdelta.golden.fixed import FixedLearner
from pdelta.golden.floating import FloatLearner

DATA_SETS = ("breast-w", "diabetes", "sonar")
SEEDS = range(5)


def measure_accuracies(table: pd.DataFrame, rule: str) -> NDArray:
    """Return the fixed-point and float accuracies, for equal settings, weights and row order."""
    splits = RepeatedStratifiedKFold(n_splits=10, n_repeats=3, random_state=0)
    results = []
    for seed, (train_rows, test_rows) in enumerate(splits.split(table, table.iloc[:, -1])):
        model = train(table.iloc[train_rows], rule=rule, seed=seed, samples=0, replay=0).model
        parameters, targets = model.parameters, model.encode_targets(table)
        codes, values = model.encode_inputs(table), model.encoding.scale(table)
        assert isinstance(parameters, Parameters)
        reference = FloatLearner(parameters, model.state.weights / 2**parameters.weight_fraction)
        rows, _ = model.learn(codes[train_rows], targets[train_rows], parameters.schedule_samples)
        reference.train(values[train_rows], targets[train_rows], rows)
        predictions = model.learner.predict(codes[test_rows]), reference.predict(values[test_rows])
        results.append([np.mean(predicted == targets[test_rows]) for predicted in predictions])
    return 100 * np.mean(results, axis=0)


def trace_norms(table: pd.DataFrame, rule: str, seed: int) -> tuple[NDArray, int]:
    """Return each core's norm after each sample of the schedule, and the saturation count."""
    model = train(table, rule=rule, seed=seed, samples=0, replay=0).model
    parameters, dataset = model.parameters, model.build_dataset(table)
    inputs, targets = dataset.inputs, dataset.targets
    order = model.shuffle.draw_rows(targets, parameters.schedule_samples)
    learner = model.learner
    assert isinstance(learner, FixedLearner)
    traces = (learner.trace(inputs[rows], targets[rows]) for rows in np.array_split(order, 50))
    norms = np.concatenate([np.linalg.norm(trace.weights, axis=2) for trace in traces])
    return norms / 2**parameters.weight_fraction, model.state.saturations


def main() -> None:
    data_directory = parse_data_directory(__doc__)
    tables = {name: read_table(data_directory / "uci" / f"{name}.arff") for name in DATA_SETS}
    for rule in ("window", "pdelta"):
        print(f"{rule + ' rule':12}  fixed   float   norm: first half, second half, saturations")
        accuracies = []
        for name, table in tables.items():
            accuracies.append(measure_accuracies(table, rule))
            runs = [trace_norms(table, rule, seed) for seed in SEEDS]
            halves = zip(*(np.array_split(norms.ravel(), 2) for norms, _ in runs), strict=True)
            early, late = map(np.concatenate, halves)
            max_deviation, saturations = abs(late - 1).max(), sum(count for _, count in runs)
            print(
                f"{name:12}{accuracies[-1][0]:7.2f}{accuracies[-1][1]:8.2f}   "
                f"{early.min():.2f} to {early.max():.2f}, within {max_deviation:.1%}, "
                f"{saturations}"
            )
        fixed, floating = np.mean(accuracies, axis=0)
        print(f"{'mean':12}{fixed:7.2f}{floating:8.2f}   {fixed - floating:+.2f}")


if __name__ == "__main__":
    main()
