"""Learning in the field at the defaults, for both learners: the tables of docs/replay.md.

python benchmarks/field.py [streams] [faults] [stationary] [decisions] --data DIR

The streams need River, from the `benchmarks` extra. All arithmetic is the golden model's.
"""

import copy
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from figures import (
    add_data_option,
    create_parser,
    format_header,
    format_row,
    measure_cpu_seconds,
)
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

import pdelta

LEARNERS: dict[str, dict] = {"cores": {}, "layers": {"layers": "auto"}}
ESTIMATORS = {"cores": pdelta.PDeltaClassifier, "layers": pdelta.LocalMLPClassifier}
STREAMS = ("elec2", "weather", "rialto", "gas-drift", "keystroke", "luxembourg", "insects")
PUBLIC_TABLES = ("more/pendigits", "more/segment", "uci/diabetes")
GENERATED_TABLES = {"4 × 2": (4, 2), "16 × 3": (16, 3), "32 × 2": (32, 2)}
"""The numbers of inputs and of classes."""
FAULT_SAMPLES, STATIONARY_SAMPLES, DECISION_SAMPLES = 10**5, 10**7, 10**6


class Tables(NamedTuple):
    train: pd.DataFrame
    stream: pd.DataFrame
    """Streams draw from these rows, with replacement."""
    test: pd.DataFrame


def run_forest(table: pd.DataFrame, warmup: int) -> tuple[float, float]:
    """Return the forest's accuracy after the warm-up, and its `learn_one` calls per CPU second."""
    from river.forest import ARFClassifier

    forest, correct_count, seconds = ARFClassifier(seed=0), 0, 0.0
    rows = zip(table.iloc[:, :-1].to_dict("records"), table.iloc[:, -1], strict=True)
    for index, (inputs, label) in enumerate(rows):
        correct_count += index >= warmup and forest.predict_one(inputs) == label
        start = time.process_time()
        forest.learn_one(inputs, label)
        seconds += time.process_time() - start
    return correct_count / (len(table) - warmup), len(table) / seconds


def report_streams(data_directory: Path) -> None:
    speed_labels = [f"{name}, samples/s" for name in (*LEARNERS, "forest")]
    print(format_header(["stream", "frozen", "previous", *LEARNERS, "forest", *speed_labels]))
    all_scores = []
    for name in STREAMS:
        table = pdelta.read_table(data_directory / "streams" / f"{name}.csv.gz")
        results = [pdelta.evaluate_stream(table, n_jobs=1, **item) for item in LEARNERS.values()]
        later, speeds = table[results[0].warmup :], []
        for estimator_type, result in zip(ESTIMATORS.values(), results, strict=True):
            estimator = estimator_type.from_model(copy.deepcopy(result.model))
            seconds = measure_cpu_seconds(
                estimator.partial_fit, later.iloc[:, :-1], later.iloc[:, -1]
            )
            speeds.append(len(later) / seconds)
        forest_score, forest_speed = run_forest(table, results[0].warmup)
        baselines = results[0].frozen.score, results[0].online.previous
        scores = 100 * np.array([*baselines, *(r.online.score for r in results), forest_score])
        all_scores.append(scores)
        cells = [f"{score:.1f}" for score in scores]
        for column, result in enumerate(results, len(baselines)):
            cells[column] += f" ({result.model.parameters.replay})"
        speed_cells = (f"{float(f'{speed:.2g}'):,.0f}" for speed in (*speeds, forest_speed))
        print(format_row([name, *cells, *speed_cells]), flush=True)
    means = (f"{score:.1f}" for score in np.mean(all_scores, axis=0))
    print(format_row(["mean", *means, *[""] * len(speed_labels)]))


def generate_classes(input_count: int, class_count: int, row_count: int) -> pd.DataFrame:
    """Return overlapping Gaussian classes. The rarest is half as frequent as the commonest."""
    rng, priors = np.random.default_rng([input_count, class_count]), np.geomspace(1, 2, class_count)
    means = rng.normal(0, 2 / np.sqrt(input_count), (class_count, input_count))
    labels = rng.choice(class_count, row_count, p=priors / priors.sum())
    inputs = means[labels] + rng.normal(size=(row_count, input_count))
    return pd.DataFrame(inputs).add_prefix("x").assign(label=labels)


def generate_circle(row_count: int) -> pd.DataFrame:
    inputs = np.random.default_rng(0).normal(size=(row_count, 2))
    return pd.DataFrame(inputs).add_prefix("x").assign(label=(inputs**2).sum(axis=1) < 1.4)


def split_generated(table: pd.DataFrame) -> Tables:
    return Tables(table[:2000], table[22_000:], table[2000:22_000])


@cache
def load_tables(data_directory: Path) -> dict[str, Tables]:
    tables = {}
    for path in map(Path, PUBLIC_TABLES):
        rows = pdelta.read_table(data_directory / f"{path}.arff").sample(frac=1, random_state=0)
        train_rows = rows[: len(rows) * 2 // 3]
        tables[path.name] = Tables(train_rows, train_rows, rows[len(train_rows) :])
    for name, size in GENERATED_TABLES.items():
        tables[name] = split_generated(generate_classes(*size, 222_000))
    return tables | {"circle": split_generated(generate_circle(222_000))}


@cache
def train_model(data_directory: Path, name: str, learner: str, is_directed: bool) -> pdelta.Model:
    table = load_tables(data_directory)[name].train
    return pdelta.train(table, n_jobs=1, decision_directed=is_directed, **LEARNERS[learner]).model


type Stream = Iterator[tuple[NDArray, NDArray]]
"""Batches of input codes and target codes."""


def draw_stationary(inputs: NDArray, targets: NDArray, count: int = STATIONARY_SAMPLES) -> Stream:
    for rows in np.random.default_rng(0).integers(len(targets), size=count).reshape(-1, 10**5):
        yield inputs[rows], targets[rows]


def draw_one_class(inputs: NDArray, targets: NDArray) -> Stream:
    is_commonest = targets == np.bincount(targets).argmax()
    return draw_stationary(inputs[is_commonest], targets[is_commonest], FAULT_SAMPLES)


def draw_sorted(inputs: NDArray, targets: NDArray) -> Stream:
    inputs, targets = next(draw_stationary(inputs, targets, FAULT_SAMPLES))
    order = np.argsort(targets, kind="stable")
    yield inputs[order], targets[order]


def draw_stuck(inputs: NDArray, targets: NDArray) -> Stream:
    """Repeat one reading, while the labels keep changing."""
    inputs, targets = next(draw_stationary(inputs, targets, FAULT_SAMPLES))
    yield np.broadcast_to(inputs[0], inputs.shape), targets


def draw_own_decisions(inputs: NDArray, targets: NDArray) -> Stream:
    return draw_stationary(inputs, np.full_like(targets, targets.max() + 1), DECISION_SAMPLES)


class Scenario(NamedTuple):
    label: str
    draw: Callable[[NDArray, NDArray], Stream]
    metric: str
    """An attribute of `Score`."""


SCENARIOS = {
    "faults": (
        Scenario("one class", draw_one_class, "balanced"),
        Scenario("sorted by class", draw_sorted, "balanced"),
        Scenario("stuck sensor", draw_stuck, "balanced"),
    ),
    "stationary": (Scenario("stationary", draw_stationary, "score"),),
    "decisions": (Scenario("own decisions", draw_own_decisions, "score"),),
}


def report_scenario(data_directory: Path, scenario: Scenario, learner: str) -> None:
    """Print the change of the test score on each table, in points."""
    cells = []
    for name, tables in load_tables(data_directory).items():
        is_directed = scenario.draw is draw_own_decisions
        initial = train_model(data_directory, name, learner, is_directed)
        model = copy.deepcopy(initial)
        codes = model.encode_inputs(tables.stream), model.encode_targets(tables.stream)
        for batch in scenario.draw(*codes):
            model.learner.train(*batch)
        before, after = (
            getattr(pdelta.score(item, tables.test), scenario.metric) for item in (initial, model)
        )
        cells.append(f"{round(100 * (after - before), 1) + 0:+.1f}".replace("-", "−"))
    print(format_row([scenario.label, learner, *cells]), flush=True)


def main() -> None:
    parser = create_parser(__doc__, ("streams", *SCENARIOS))
    add_data_option(parser)
    arguments = parser.parse_args()
    if "streams" in arguments.parts:
        report_streams(arguments.data)
    if scenarios := [item for part in arguments.parts for item in SCENARIOS.get(part, ())]:
        tables = load_tables(arguments.data)
        print(format_header(["stream", "learner", *tables]))
        for learner in LEARNERS:
            scores = (
                pdelta.score(train_model(arguments.data, name, learner, False), item.test).score
                for name, item in tables.items()
            )
            print(format_row(["accuracy before", learner, *(f"{100 * s:.1f}" for s in scores)]))
        for scenario in scenarios:
            for learner in LEARNERS:
                report_scenario(arguments.data, scenario, learner)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
