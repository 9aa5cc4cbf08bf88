"""The training settings that a trained model implies."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np
import pandas as pd

from pdelta.data.table import find_column
from pdelta.encoding import Encoding
from pdelta.model import Dataset, Model
from pdelta.support.messages import Message, Option
from pdelta.training.preparation import TableProfile
from pdelta.training.settings import NAMES, Keywords, Settings, is_auto_layers, parse_settings


def get_model_settings(model: Model) -> Keywords:
    """Return the model's value for each of the `NAMES` that it determines."""
    encoding = model.encoding
    used = {encoding.target.column, encoding.group, *_get_input_columns(encoding)}
    has_tail_ramps = any(item.is_tail_ramp for item in encoding.inputs)
    return {name: value for name, value in asdict(model.parameters).items() if name in NAMES} | {
        "task": encoding.target.task_type.name,
        "ramps": encoding.ramp_count or (None if has_tail_ramps else 0),  # 0 would omit those.
        "balance": model.shuffle.balance,
        "ignore": tuple(name for name in encoding.columns if name not in used),
        "group": encoding.group,
    }


def check_repeated_settings(
    model: Model,
    dataset: Dataset,
    values: Mapping[str, object],
    target: str | int | None,
    seed: int | None,
) -> None:
    """Raise `ValueError` for an argument of `train` that contradicts `model`."""
    options, overrides = parse_settings(values)
    Settings(**options)
    encoding = model.encoding
    header = pd.DataFrame(columns=list(encoding.columns))
    expected, requested = get_model_settings(model), options | overrides
    expected.update(target=encoding.target.column, seed=model.shuffle.seed)
    requested.update(target=target, seed=seed)
    for name, value in requested.items():
        if value is None:
            continue
        if name not in expected:
            raise ValueError(Message(t"{Option(name)} is not a setting of the model's learner"))
        match name:
            case "target" | "group":
                is_consistent = find_column(header, value) == expected[name]
            case "ignore":
                ignored = {find_column(header, column) for column in Settings(ignore=value).ignore}
                is_consistent = ignored.isdisjoint(_get_input_columns(encoding))
            case "ramps":
                is_consistent = _matches_ramps(dataset, value)
            case "balance" if not encoding.target.classes:
                is_consistent = True  # `train` ignores it too.
            case "layers" if is_auto_layers(value):
                is_consistent = True
            case _:
                is_consistent = np.ravel(value).tolist() == np.ravel(expected[name]).tolist()
        if not is_consistent:
            raise ValueError(
                Message(
                    t"a resumed model keeps its settings: its {name} is {expected[name]!r}, "
                    t"so omit {Option(name, value)}"
                )
            )


def _get_input_columns(encoding: Encoding) -> set[str]:
    """An input with a gain of 0 is a placeholder, which does not depend on its column."""
    return {item.column for item in encoding.inputs if item.gain}


def _matches_ramps(dataset: Dataset, ramps: int) -> bool:
    """Return whether the setting `ramps` can have produced the dataset's encoding.

    The model file does not store the setting, and tied quantiles yield fewer ramps than requested.
    So a larger value matches if it yields the encoding's number of ramps on this table.
    """
    encoding, table = dataset.encoding, dataset.table
    ramp_count = encoding.ramp_count
    if ramps <= ramp_count:
        return ramps == ramp_count
    numeric_columns = {item.column for item in encoding.inputs if item.kind == "number"}
    settings = Settings(
        ignore=tuple(name for name in table.columns if name not in numeric_columns),
        overrides={"horizon": dataset.parameters.horizon},
    )
    profile = TableProfile(table, encoding.target, settings)
    return profile.get_encoding(ramps).ramp_count == ramp_count
