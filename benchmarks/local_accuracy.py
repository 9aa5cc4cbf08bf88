"""The multi-layer learner's defaults on held-out rows, in fixed point and in floating point.

python benchmarks/local_accuracy.py [--data DIR]

The float network has the same initial weights, row order, rates and delays, and unquantised inputs.
"""

import copy

import numpy as np
import pandas as pd
from figures import format_header, format_row, parse_data_directory
from numpy.typing import NDArray

from pdelta import LocalParameters, Model, read_table, score, train
from pdelta.golden.base.tasks import Classification, Regression
from pdelta.golden.local.floating import FloatNetwork
from pdelta.golden.local.state import LocalState
from pdelta.training import search
from pdelta.training.problem import build_problem
from pdelta.training.settings import Settings
from pdelta.training.splits import split_shuffled

SEED = 0
"""The seed of the split and the generated data. The defaults were tuned on seeds from 100 up."""
CASES: list[tuple[str, str | tuple[int, ...], str]] = [
    # Data set, hidden layers and rule.
    ("maximum of three", "auto", "linear"),
    ("maximum of three", (16,), "linear"),
    ("maximum of three", (8, 8), "linear"),
    ("maximum of three", (8, 8), "half"),
    ("maximum of three", (6,), "linear"),
    ("maximum of three", (4, 2), "linear"),
    ("maximum of three", (2, 3, 2), "linear"),
    ("pendigits", "auto", "linear"),
    ("pendigits", (32,), "linear"),
    ("pendigits", (16,), "linear"),
    ("pendigits", (16, 16), "half"),
]


def reconstruct_training(
    model: Model, train_table: pd.DataFrame, settings: Settings
) -> tuple[LocalState, NDArray]:
    """Return the initial state from which `train` reached `model`, and the rows it presented."""
    problem, _ = build_problem(train_table, None, settings)
    candidate = search.select_candidate(problem, SEED, 1, False).candidate
    dataset = model.build_dataset(train_table)
    for attempt in range(10):
        replica = candidate.create_model(
            dataset.inputs, dataset.targets, problem.create_shuffle(SEED), attempt
        )
        initial_state = copy.deepcopy(replica.state)
        rows, _ = replica.learn(dataset.inputs, dataset.targets, model.state.samples)
        if replica == model and isinstance(initial_state, LocalState):
            return initial_state, rows
    raise RuntimeError("none of the first 10 initialisations leads to the trained model")


def score_float_network(
    model: Model, train_table: pd.DataFrame, test_table: pd.DataFrame, settings: Settings
) -> float:
    parameters, encoding, target = model.parameters, model.encoding, model.encoding.target
    assert isinstance(parameters, LocalParameters)
    initial_state, rows = reconstruct_training(model, train_table, settings)
    weights = [
        codes / 2**parameters.weight_fraction for codes in initial_state.by_layer(parameters)
    ]
    network = FloatNetwork(weights, parameters.rule, parameters.delays)
    rates = parameters.learning_rate / 2 ** (np.arange(len(rows)) // parameters.stage_samples)
    full_scale = parameters.full_target / 2**parameters.input_fraction
    train_set, test_set = model.build_dataset(train_table), model.build_dataset(test_table)

    def fit_and_predict(targets: NDArray) -> NDArray:
        network.train(encoding.scale(train_set.table), full_scale * targets, rows, rate=rates)
        return network.predict(encoding.scale(test_set.table)) / full_scale

    values = train_set.target_values
    match parameters.task:
        case Regression():
            outputs = fit_and_predict(((values - target.offset) * target.gain).clip(-1, 1))
            predicted = outputs[:, 0] / target.gain + target.offset
        case Classification(class_count=class_count):
            one_hot = np.where(values[:, None] == np.arange(class_count), 1, -1)
            predicted = fit_and_predict(one_hot).argmax(axis=1)
    return parameters.task.compute_score(test_set.target_values, predicted)


def main() -> None:
    uniform = np.random.default_rng(SEED).random((5000, 3))
    tables = {
        "maximum of three": pd.DataFrame(np.column_stack([uniform, uniform.max(axis=1)])),
        "pendigits": read_table(parse_data_directory(__doc__) / "more/pendigits.arff"),
    }
    header = "data", "`--layers`", "network", "rule", "delays", "fixed point", "float"
    print(format_header(header))
    for name, layers, rule in CASES:
        table = tables[name]
        problem, _ = build_problem(table, None, Settings())
        split = split_shuffled(problem.target_values, 5, SEED)[0]
        train_table, test_table = table[split.train], table[split.validation]
        model = train(train_table, seed=SEED, layers=layers, rule=rule, replay=0).model
        settings = Settings.from_dict({"layers": layers, "rule": rule, "replay": 0})
        parameters = model.parameters
        assert isinstance(parameters, LocalParameters)
        cells = (
            name,
            layers if layers == "auto" else ",".join(map(str, layers)),
            "-".join(map(str, (parameters.features, *parameters.layers, parameters.outputs))),
            rule,
            ", ".join(map(str, parameters.delays)),
            f"{100 * score(model, test_table).score:.2f}",
            f"{100 * score_float_network(model, train_table, test_table, settings):.2f}",
        )
        print(format_row(cells), flush=True)


if __name__ == "__main__":
    main()
