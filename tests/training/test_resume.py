"""`resume` accepts every argument of `train` that agrees with the model."""

from functools import cache

import numpy as np
import pytest

from pdelta import resume, train
from pdelta.encoding import Encoding
from pdelta.golden.rules import build_window_table
from tests.helpers.tables import (
    NO_SEARCH_SETTINGS,
    create_gesture_table,
    create_hill_table,
    create_plant_table,
)

STEPS = {
    broadcast: {
        sign: dict(zip(("outside", "inside"), steps, strict=True))
        for sign, steps in zip(("negative", "positive"), rows, strict=True)
    }
    for broadcast, rows in zip(("neutral", "up", "down"), build_window_table(), strict=True)
}


@cache
def train_plants_model():
    return train(create_plant_table(), **NO_SEARCH_SETTINGS).model


@pytest.mark.parametrize(
    ("table", "settings"),
    [
        (
            create_plant_table(),
            NO_SEARCH_SETTINGS | {"task": "classification", "balance": 0.5, "ignore": "HEAT"},
        ),
        (
            create_plant_table(),
            NO_SEARCH_SETTINGS
            | {"target": 4, "seed": 3, "n_jobs": 1, "ignore": [1], "delay": None},
        ),
        (create_plant_table(), NO_SEARCH_SETTINGS | {"steps": STEPS}),
        (create_plant_table(), NO_SEARCH_SETTINGS | {"ignore": ["size", "heat"]}),
        (create_hill_table(), NO_SEARCH_SETTINGS | {"task": "regression", "balance": 0.5}),
        (create_hill_table().round({"x": 0, "y": 0}), NO_SEARCH_SETTINGS | {"ramps": 8}),
        (create_hill_table(), {"layers": "4,3", "rule": "half", "delays": [9, 5, 3], "ramps": 0}),
        (create_hill_table(19), {"layers": "auto"}),
        (create_hill_table(19), {"layers": "none"}),
        (create_hill_table(19), {"layers": np.array([4])}),
        (
            create_gesture_table(),
            NO_SEARCH_SETTINGS | {"group": 1, "taps": 3, "horizon": 1, "decision_directed": True},
        ),
    ],
)
def test_training_settings_may_be_repeated(table, settings):
    model = train(table, **settings | {"samples": 100}).model
    repeated = resume(model, table, **settings | {"samples": 100})
    assert repeated.model == resume(model, table, 100).model


@pytest.mark.parametrize(
    "setting",
    [
        {"cores": 9},
        {"ramps": 1},
        {"ramps": 3},
        {"balance": 0.5},
        {"task": "regression"},
        {"ignore": "size"},
        {"group": "soil"},
        {"target": "soil"},
        {"seed": 1},
        {"layers": "auto"},
        {"steps": STEPS},
    ],
)
def test_changed_setting_is_rejected(setting):
    (name,) = setting
    with pytest.raises(ValueError, match=f"omit {name}=|{name} is not a setting"):
        resume(train_plants_model(), create_plant_table(), **setting)


def test_table_is_aligned_and_encoded_once(monkeypatch):
    model, calls = train_plants_model(), []

    def record_calls(name):
        method = getattr(Encoding, name)
        monkeypatch.setattr(Encoding, name, lambda *args: calls.append(name) or method(*args))

    record_calls("align_in_place")
    record_calls("encode")
    resume(model, create_plant_table(), 100)
    assert calls == ["align_in_place", "encode"]
