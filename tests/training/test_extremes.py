"""Rare extreme values stay distinct, in inputs and in targets, and corrupt cells change nothing."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pdelta import Model, PDeltaClassifier, score, train
from pdelta.encoding import Target
from pdelta.hdl import Folding
from pdelta.training.problem import build_problem
from pdelta.training.settings import Settings
from tests.helpers.exports import run_checked, write_core

CORRUPT_CELLS = [9999, 1e30]


def create_fault_table(levels=(20, 60), row_count=1000, seed=0):
    """Ordinary currents are near 1, and 1.5% of the rows are near each of `levels`."""
    rng = np.random.default_rng(seed)
    faults = rng.choice(
        len(levels) + 1, row_count, p=[1 - 0.015 * len(levels), *[0.015] * len(levels)]
    )
    current = np.array([1, *levels])[faults] + rng.normal(0, 0.2, row_count)
    states = np.where(faults, faults + 1, current > 1)
    return pd.DataFrame({"current": current, "noise": rng.normal(size=row_count), "state": states})


def create_power_table(**arguments):
    table = create_fault_table(**arguments)
    return table.drop(columns="state").assign(power=2 * table["current"])


def get_default_encoding(table, **settings):
    return build_problem(table, None, Settings.from_dict(settings))[0].profile.get_encoding(0)


def count_tail_ramps(table, **settings):
    return sum(item.is_tail_ramp for item in get_default_encoding(table, **settings).inputs)


@pytest.mark.parametrize(("levels", "layers"), [((20, 60), None), ((-30, 20, 25, 700), 8)])
def test_extreme_and_ordinary_classes_are_found(levels, layers):
    table = create_fault_table(levels)
    table.loc[[3, 4], "current"] = CORRUPT_CELLS
    result = train(table, layers=layers, n_jobs=1)
    assert score(result.model, create_fault_table(levels, seed=1)).balanced > 0.97
    (note,) = (note for note in result.notes if "clipped" in note)
    assert ": 2, such as" in note and "row 4 of column 'current'" in note


def test_values_under_a_tail_ramp_do_not_count_as_saturated():
    result = train(create_fault_table(), samples=0, cores=3)
    assert not any("clipped" in note for note in result.notes)
    table = pd.DataFrame({"current": [1, 20, 60, 500], "noise": 0})
    assert result.model.encode(table).saturated["current"].tolist() == [3]


def test_ramps_zero_keeps_one_input_per_column_with_a_note():
    result = train(create_fault_table(), ramps=0, samples=0, cores=3)
    assert len(result.model.encoding.inputs) == 2
    assert any("extreme values in 'current'" in note for note in result.notes)


def test_loaded_estimator_refits_with_tail_ramps():
    model = train(create_fault_table(), samples=0, cores=3).model
    inputs = tuple(item for item in model.encoding.inputs if item.kind == "number")
    tail_inputs = get_default_encoding(create_fault_table()).inputs
    for model_inputs, expected in ((inputs, 0), (tail_inputs, None)):
        parameters = replace(model.parameters, features=len(model_inputs))
        encoding = replace(model.encoding, inputs=model_inputs)
        other = Model.from_weights(parameters, np.zeros(parameters.weight_shape), encoding)
        assert PDeltaClassifier.from_model(other).ramps == expected


def test_tails_that_are_unrelated_to_the_target_get_no_ramp():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"heavy": rng.standard_cauchy(20_000), "normal": rng.normal(size=20_000)})
    assert count_tail_ramps(table.assign(y=table["normal"])) == 0
    assert count_tail_ramps(table.assign(y=table["normal"] > 0)) == 0
    assert count_tail_ramps(table.assign(y=table["heavy"] > 100)) == 1


@pytest.mark.parametrize("signal", [{"taps": 4}, {"horizon": 3}])
def test_tail_ramps_follow_delayed_targets(signal):
    table = create_fault_table()
    table["state"] = np.roll(table["state"].clip(lower=1), 3)
    assert count_tail_ramps(table, **signal) == 2


@pytest.mark.parametrize(("levels", "layers"), [((20, 60), None), ((-40, 60), 8)])
def test_extreme_and_ordinary_targets_are_predicted(tmp_path, levels, layers):
    table = create_power_table(levels=levels)
    table.loc[[3, 4], "power"] = CORRUPT_CELLS
    result = train(table, layers=layers, n_jobs=1)
    assert any("extreme targets" in note and ": 2, such as" in note for note in result.notes)
    result.model.save(tmp_path / "model.json")
    model, unseen = Model.load(tmp_path / "model.json"), create_power_table(levels=levels, seed=1)
    assert model == result.model and score(model, unseen).score > 0.85
    ordinary = unseen[abs(unseen["current"]) < 2]
    assert abs(model.predict(ordinary) - ordinary["power"]).mean() < 0.3 * ordinary["power"].std()


@pytest.mark.parametrize("cells", [[1e30], [250, 1e6], [-9999] * 8, [9.9e37] * 4 + [65535] * 4])
@pytest.mark.parametrize("levels", [(), (20, 60)])
def test_corrupt_targets_do_not_change_the_range(levels, cells):
    table = create_power_table(levels=levels)
    cells = [cell * 10 if levels and cell == 250 else cell for cell in cells]
    corrupt = pd.concat([table, table[: len(cells)].assign(power=cells)])
    assert get_default_encoding(corrupt).target == get_default_encoding(table).target


def test_frequent_extreme_values_leave_resolution_for_ordinary_ones():
    table = create_power_table()
    table.loc[::8, ["current", "power"]] = 60, 120
    encoding = get_default_encoding(table)
    assert encoding.inputs[0].gain > 1 and count_tail_ramps(table) == 2
    assert np.ptp(encoding.target.scale(np.array([1.0, 3.0]))) > 0.5
    assert get_default_encoding(table, ramps=0).inputs[0].gain < 1 / 50


def test_corrupt_cell_does_not_ruin_an_almost_constant_column():
    flags = np.zeros(5000)
    flags[:6] = [1, 1, 1, 1, 1, 1e30]
    table = pd.DataFrame({"flag": flags, "y": np.arange(5000) % 2})
    assert get_default_encoding(table).inputs[0].gain == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("knots", [[(0.5, 0), (0, 0.5)], [(1, 0)], [(0, np.nan)]])
def test_knots_must_increase(knots):
    with pytest.raises(ValueError, match="knots must increase"):
        Target("y", knots=knots)


def test_c_header_converts_targets_with_knots(tmp_path):
    model = train(create_power_table(levels=(-40, 60)), samples=0, cores=15).model
    parameters, target = model.parameters, model.encoding.target
    assert len(target.knots) == 2
    write_core(tmp_path, model, Folding(lanes=1, cores=1))
    (tmp_path / "main.c").write_text(r"""
#include <stdio.h>
#include "dut.h"
int main(void) {
  for (int i = -600; i < 600; i++)
    printf("%d %.17g\n", (int)dut_target(i / 4.0), dut_value(i / 50));
}
""")
    flags = ("-std=c99", "-pedantic", "-Wall", "-Werror")
    run_checked(tmp_path, "cc", *flags, "main.c", "-o", "main", "-lm")
    codes, values = np.loadtxt(run_checked(tmp_path, "./main").splitlines()).T
    steps = np.arange(-600, 600)
    assert (codes == target.encode(parameters, steps / 4)).all()
    assert values == pytest.approx(target.decode_values(parameters, np.trunc(steps / 50)))
