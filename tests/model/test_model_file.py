"""The model file: round trips, compatibility with old files, and errors for damaged ones."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from pdelta import Model, read_table, resume, train
from pdelta.support.files import write_atomically
from tests.helpers.tables import (
    NO_SEARCH_SETTINGS,
    create_gesture_table,
    create_hill_table,
    create_plant_table,
)

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize("name", ["plants", "hill", "layers", "gestures", "tide"])
def test_stored_model_predicts_and_learns_unchanged(name):
    """The first two files have version 1, and the others version 2. Never regenerate them."""
    model, table = Model.load(STORED / f"{name}.json"), read_table(STORED / f"{name}.csv")
    expected = json.loads((STORED / f"{name}-expected.json").read_text())
    assert model.encode_inputs(table).tolist() == expected["inputs"]
    assert model.predict(table).tolist() == expected["predictions"]
    # The expected states come from the row order of the release that wrote the files.
    order = np.array(json.loads((STORED / "row-orders.json").read_text())[name])
    dataset = model.build_dataset(table).select_training_rows()
    inputs, targets = dataset.inputs[dataset.is_labelled], dataset.targets[dataset.is_labelled]
    model.learner.train(inputs, targets, order)
    assert model.state.to_dict().items() >= expected["state after 333 samples"].items()


@pytest.mark.parametrize("seed", range(8))
def test_round_trip(tmp_path, seed):
    rng = np.random.default_rng(seed)
    table = (create_plant_table if seed % 2 else create_hill_table)(19, seed).rename(
        columns=lambda name: f'"{name}\n貝'
    )
    ranges = {"cores": 9, "delay": 20, "samples": 900, "ramps": 4}
    settings = {name: int(rng.integers(1, high)) for name, high in ranges.items()}
    settings |= {
        "weight_bits": int(rng.integers(10, 25)),
        "steps": rng.integers(-4, 5, (3, 2, 2)) / 4,
    }
    model = train(table, seed=seed, **settings).model
    model.save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")
    assert loaded == model
    assert resume(loaded, table, 100).model == resume(model, table, 100).model


@pytest.mark.parametrize("seed", range(6))
def test_round_trip_with_layers_and_taps(tmp_path, seed):
    rng, table = np.random.default_rng(seed), create_gesture_table(2, 9, seed)
    settings = {
        "layers": rng.integers(1, 9, seed % 4).tolist(),
        "rule": ("linear", "half")[seed % 2],
        "taps": int(rng.integers(4, 9)),
        ("horizon", "decision_delay")[seed % 2]: int(rng.integers(1, 4)),
        "decision_directed": seed > 3,
        "weight_bits": int(rng.integers(10, 25)),
        "samples": int(rng.integers(1, 900)),
    }
    model = train(table, seed=seed, group="take", **settings).model
    model.save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")
    assert loaded == model
    assert resume(loaded, table, 100).model == resume(model, table, 100).model


@pytest.mark.parametrize("name", ["plants", "hill", "layers", "gestures", "tide"])
def test_migration_keeps_every_field(name):
    stored = json.loads((STORED / f"{name}.json").read_text())
    migrated = json.loads(json.dumps(Model.load(STORED / f"{name}.json").to_dict()))
    assert stored["version"] < migrated["version"] == 3
    assert migrated["encoding"]["target"].pop("knots") == []
    assert migrated["encoding"]["target"].pop("spellings") == []
    assert migrated["encoding"].items() >= stored["encoding"].items()
    assert migrated["learner"]["parameters"]["replay"] == 0
    assert migrated["shuffle"] == stored["shuffle"] | {"kind": "keyed-epochs"}
    for section in ("parameters", "state"):
        assert migrated["learner"][section].items() >= stored["learner"][section].items()


def test_target_input_requires_horizon():
    document = json.loads((STORED / "tide.json").read_text())
    document["learner"]["parameters"]["horizon"] = 0
    with pytest.raises(ValueError, match="requires horizon > 0"):
        Model.from_dict(document)


def walk_fields(value):
    """Yield each (container, key) of a document; for a list, only the first and last index."""
    keys = list(value) if isinstance(value, dict) else {0, len(value) - 1} if value else []
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from walk_fields(value[key])


@pytest.mark.parametrize("name", ["plants", "layers", "gestures"])
def test_damaged_field_is_rejected_in_one_line_or_harmless(tmp_path, name):
    document, path = json.loads((STORED / f"{name}.json").read_text()), tmp_path / "model"
    table, rejected_count = read_table(STORED / f"{name}.csv")[:3], 0
    for container, key in list(walk_fields(document)):
        original = container[key]
        for container[key] in (None, "x", [], {}, -(10**30), 0.5):
            path.write_text(json.dumps(document))
            try:
                model = Model.load(path)
            except ValueError as error:
                assert str(path) in str(error) and "\n" not in str(error)
                rejected_count += 1
            else:
                assert len(model.predict(table.to_numpy())) == 3
        container[key] = original
    assert rejected_count > 350


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 99', "version 99 .* upgrade"),
        ('"margin_step": 1.0, ', "", "the key .margin_step. is missing"),
        ('"pdelta-model"', '"other"', "not a pdelta model"),
        ("\n}", "", "damaged"),
    ],
)
def test_error_message_identifies_damage(tmp_path, old, new, message):
    text = json.dumps(json.loads((STORED / "plants.json").read_text()))[:-1] + "\n}"
    (tmp_path / "model").write_text(text.replace(old, new))
    with pytest.raises(ValueError, match=message):
        Model.load(tmp_path / "model")


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_failed_save_leaves_only_previous_file(tmp_path, monkeypatch, failure):
    def raise_failure(descriptor):
        raise failure

    write_atomically(tmp_path / "model", b"previous")
    monkeypatch.setattr(os, "fsync", raise_failure)
    with pytest.raises(type(failure)):
        train(create_plant_table(), **NO_SEARCH_SETTINGS).model.save(tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"previous"]


@pytest.mark.parametrize("name", ["gestures", "layers", "tide"])
def test_loading_and_saving_keeps_bytes(tmp_path, name):
    Model.load(STORED / f"{name}.json").save(tmp_path / "first")
    Model.load(tmp_path / "first").save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


@pytest.mark.parametrize("name", ["gestures", "layers"])
def test_missing_field_is_never_defaulted(name):
    document = json.loads((STORED / f"{name}.json").read_text())
    learner, encoding = document["learner"], document["encoding"]
    sections = [learner, learner["parameters"], learner["state"], document["shuffle"]]
    for section in (*sections, encoding, encoding["inputs"][0], encoding["target"]):
        for key in list(section):
            value = section.pop(key)
            with pytest.raises(ValueError, match=f"{key}.* is missing|missing.* {key}"):
                Model.from_dict(document)
            section[key] = value
