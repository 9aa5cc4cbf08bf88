"""The constructions of section 2, against their definitions and on the RTL."""

import runpy
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pdelta import Model, read_table, resume
from pdelta.constructions import boolean, soft_winner_take_all, truth_table
from pdelta.verification import verify


def create_parity_table(inputs):
    return truth_table(lambda *bits: sum(bits) % 2, "abcdefghijklmnopq"[:inputs])


def create_random_table(inputs, seed):
    outputs = np.random.default_rng([inputs, seed]).integers(2, size=2**inputs)
    return create_parity_table(inputs).assign(output=outputs)


def is_exact(model, table):
    return model.predict(table.iloc[:, :-1]).tolist() == table.iloc[:, -1].tolist()


def compute_norms(model):
    return np.linalg.norm(model.state.weights / 2**model.parameters.weight_fraction, axis=1)


def test_every_function_of_up_to_three_inputs_is_exact():
    for inputs in (1, 2, 3):
        rows = create_parity_table(inputs)
        for outputs in product((0, 1), repeat=2**inputs):
            table = rows.assign(output=outputs)
            assert is_exact(boolean(table), table), outputs


@pytest.mark.parametrize("inputs", [1, 2, 3, 4, 5, 6, 10])
def test_parity_and_random_functions_are_exact(inputs):
    model = boolean(create_parity_table(inputs))
    assert is_exact(model, create_parity_table(inputs))
    assert model.parameters.cores == inputs | 1
    for seed in range(8 if inputs <= 6 else 1):
        table = create_random_table(inputs, seed)
        model = boolean(table)
        assert is_exact(model, table)
        assert model.parameters.cores < 2**inputs
        assert abs(compute_norms(model) - 1).max() < 1e-3


@pytest.mark.parametrize(
    "settings", [{}, {"input_bits": 2, "product_bits": 8}, {"rate_floor": 2.0**-5}]
)
@pytest.mark.parametrize(
    "table", [create_parity_table(6), create_random_table(6, 0), create_random_table(5, 1)]
)
def test_function_stays_exact_when_trained_on_its_table(table, settings):
    model = resume(boolean(table, **settings), table, 500_000).model
    assert (model.state.samples, model.state.errors) == (500_000, 0)
    assert is_exact(model, table)
    assert abs(compute_norms(model) - 1).max() < 0.02


@pytest.mark.parametrize("values", [(-1, 1), (False, True), ("no", "yes"), (0.0, 3.3)])
def test_labels_survive_save_and_load(values, tmp_path):
    table = create_random_table(4, 0).map(values.__getitem__)
    boolean(table).save(tmp_path / "model.json")
    table.to_csv(tmp_path / "table.csv", index=False)
    model = Model.load(tmp_path / "model.json")
    assert is_exact(model, table)
    assert model.predict(read_table(tmp_path / "table.csv")).tolist() == table["output"].tolist()
    assert not model.encode(table).format_notes()


@pytest.mark.parametrize("value", [0, 1, -1, False, True])
def test_constant_function_uses_one_core(value):
    model = boolean(table := create_parity_table(2).assign(output=value))
    assert is_exact(model, table) and model.parameters.cores == 1


def test_shuffled_duplicate_and_missing_rows_are_accepted():
    table = create_random_table(6, 2)
    subset = table.sample(40, replace=True, random_state=0)
    model = boolean(subset[["output", *"fedcba"]], "output")
    assert is_exact(model, subset)
    assert model.parameters.cores < boolean(table).parameters.cores


def compute_gate(sums, k):
    """Return g as defined in section 2."""
    rank = (sums[:, -1:] >= sums).sum(axis=1)
    return ((rank - sums.shape[1] / 2) / k).clip(0, 1)


@pytest.mark.parametrize(
    ("count", "k", "features", "max_weight"),
    [(2, 1, 1, 3), (5, 2, 2, 2), (8, 4, 3, 3), (8, 1, 3, 7), (21, 6, 5, 20), (12, 5, 40, 12)],
)
@pytest.mark.filterwarnings("error")
def test_gate_is_exact_with_ties(count, k, features, max_weight):
    random = np.random.default_rng(count)
    weights = random.integers(-max_weight, max_weight + 1, (count, features))
    biases = random.integers(-2, 3, count)
    if count > 2:
        weights[0], biases[0] = weights[-1], biases[-1]
    # Small readings make ties common.
    x = np.vstack([random.integers(-n, n, (2000, features)) for n in (128, 2)])
    x[2000:] *= random.random((2000, features)) < 2 / features
    sums = x @ weights.T + biases
    model = soft_winner_take_all(weights, k, biases=biases, full_scale=128)
    assert (model.parameters.cores, model.parameters.resolution) == (count + k, k)
    np.testing.assert_allclose(model.predict(x), 2 * compute_gate(sums, k) - 1, atol=1e-12)
    assert count == 2 or (sums[:, 1:-1] == sums[:, -1:]).any()


def test_rounded_weights_warn_and_differ_only_near_ties():
    random = np.random.default_rng(0)
    weights, x = random.normal(size=(10, 4)), random.integers(-128, 128, (50_000, 4)) / 128
    with pytest.warns(UserWarning, match="rounded to 16 bits"):
        model = soft_winner_take_all(weights, 3, names="abcd")
    sums = x @ weights.T
    is_untied = abs(sums[:, :-1] - sums[:, -1:]).min(axis=1) > 1e-3
    predictions = model.predict(pd.DataFrame(x, columns=list("abcd"))[list("dcba")])
    np.testing.assert_allclose(
        predictions[is_untied], 2 * compute_gate(sums, 3)[is_untied] - 1, atol=1e-12
    )
    assert is_untied.mean() > 0.99
    assert abs(compute_norms(model) - 1).max() < 1e-3


def create_gate_case():
    random = np.random.default_rng(0)
    weights, x = random.integers(-3, 4, (4, 2)), random.integers(-8, 8, (200, 2)) / 8
    table = np.column_stack([x, 2 * compute_gate(x @ weights.T, 2) - 1])
    return soft_winner_take_all(weights, 2), table


@pytest.mark.parametrize(
    "case", [lambda: (boolean(table := create_parity_table(3)), table), create_gate_case]
)
def test_saved_construction_passes_rtl_verification(case, tmp_path):
    model, table = case()
    model.save(tmp_path / "model.json")
    report = verify(Model.load(tmp_path / "model.json"), table, simulator="icarus", samples=40)
    assert (report.samples, report.mismatches) == (40, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: boolean([[0, 0], [1, 1], [0, 1]]), "rows 1 and 3"),
        (lambda: boolean([[0, 0], [1, 1], [2, 1]]), "column '1' must hold two values, not 3"),
        (
            lambda: boolean(create_parity_table(2).assign(output=[0, 1, 2, 2])),
            "'output' must hold two",
        ),
        (lambda: boolean([[0, 0], [1, np.nan]]), "no missing values"),
        (lambda: boolean(create_parity_table(2), cores=5), "cores follows from the construction"),
        (lambda: boolean(create_parity_table(6), product_bits=4), "product_bits of 4"),
        (lambda: boolean(create_random_table(13, 0)), "more than 1023 cores"),
        (lambda: create_parity_table(17), "1 to 16 inputs, not 17"),
        (lambda: soft_winner_take_all([1, 2], 1), "a row for each"),
        (lambda: soft_winner_take_all(np.eye(5), 3), "from 1 to 2, not 3"),
        (lambda: soft_winner_take_all(np.eye(2), 1, biases=[1, 2, 3]), "2 biases"),
        (lambda: soft_winner_take_all(np.eye(2), 1, biases=np.inf), "finite"),
        (lambda: soft_winner_take_all(np.eye(2), 1, full_scale=0), "full_scale"),
        (lambda: soft_winner_take_all(np.eye(2), 1, names=["a"]), "2 names"),
    ],
)
def test_invalid_arguments_are_rejected(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_approximation_error_decreases_with_core_count(tmp_path):
    example = runpy.run_path(Path(__file__).parents[1] / "examples/approximation.py")
    for sizes, errors in example["main"](tmp_path / "errors.png").values():
        assert sizes == sorted(sizes)
        assert all(np.less(errors[2:], errors[:-2]))
        assert errors[-1] < min(0.1, errors[0] / 8)
    assert (tmp_path / "errors.png").stat().st_size > 10_000
