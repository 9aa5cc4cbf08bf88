"""The target is the selected or the last column, whatever its values look like."""

import numpy as np
import pandas as pd
import pytest

from pdelta import evaluate, train

SETTINGS = {"cores": 3, "ramps": 0, "samples": 0}
STEPS = np.arange(120)


def create_sensor_table(**columns):
    values = np.random.default_rng(0).normal(size=(len(STEPS), 3))
    return pd.DataFrame(values, columns=["a", "b", "c"]).assign(**columns)


@pytest.mark.parametrize(
    ("name", "values"),
    [("life", 39 - STEPS % 40), ("wear", STEPS / 8), ("hours", STEPS * 7 % 41), ("id", STEPS)],
)
@pytest.mark.parametrize("group", [None, "unit"])
def test_last_column_is_the_target_even_if_it_looks_like_a_clock(name, values, group):
    table = create_sensor_table(**{name: values})
    if group:
        table["unit"] = STEPS // 40
    assert train(table, taps=4, group=group, **SETTINGS).model.encoding.target.column == name


def test_clock_as_target_has_a_note_unless_selected():
    table = create_sensor_table(time=STEPS / 10)
    assert "looks like a clock" in evaluate(table, taps=2, **SETTINGS).notes[0]
    assert "clock" not in " ".join(train(table, "time", taps=2, **SETTINGS).notes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"taps": 2}, "'day', the last column, holds dates or times: select the target"),
        ({"ignore": "day"}, "'day' is both ignored and the default target"),
        ({"target": ["b", "c"]}, "target must be one column"),
        ({"target": np.array([1, 2])}, "target must be one column"),
        ({"target": "a", "group": "a"}, "both the target and the group"),
    ],
)
@pytest.mark.parametrize("function", [train, evaluate])
def test_unusable_target_is_an_error(function, arguments, message):
    table = create_sensor_table(day=[f"2024-03-{1 + step // 6:02}" for step in STEPS])
    with pytest.raises(ValueError, match=message):
        function(table, **arguments, **SETTINGS)


def test_note_names_a_column_that_looks_like_the_label():
    def get_notes(table, target=None):
        return " ".join(train(table, target, **SETTINGS).notes)

    table = create_sensor_table(label=STEPS % 3)[["label", "a", "b", "c"]]
    assert "column 1 looks like the label: to predict it, add target=1" in get_notes(
        table.to_numpy()
    )
    assert "add target='label'" in get_notes(table)
    assert "label" not in get_notes(table, "c")
    assert "label" not in get_notes(table.assign(c=STEPS % 2).to_numpy())
    with pytest.raises(ValueError, match=r"only one class.*add target='label'"):
        get_notes(table.assign(c=0))
