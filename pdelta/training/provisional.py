"""Recovery of `partial_fit` from a first batch that is too small to give a scaling.

The model keeps its rows, and is rebuilt from them whenever their number has doubled. The rows alone
determine when, so neither saving and loading nor the sizes of later batches change a bit.
"""

import json
import math
from collections.abc import Iterable, Mapping
from itertools import takewhile

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pdelta.data.cells import parse_number, to_numbers
from pdelta.data.table import as_table
from pdelta.encoding import Encoding, Label
from pdelta.golden.base.tasks import Regression
from pdelta.model import Model
from pdelta.model.first_rows import FirstRows
from pdelta.training.fitting import Training, fit_problem
from pdelta.training.preparation import infer_target
from pdelta.training.problem import Problem
from pdelta.training.settings import Settings, parse_settings

MIN_FIRST_BATCH_ROWS = 50
"""A first batch of at least this many rows fixes the scaling and the settings."""
FINAL_ROW_COUNT = 128
"""The power of two at which a provisional model is last rebuilt, and drops its rows."""
_MAX_NUMERIC_CATEGORIES = 8


def mark_provisional(model: Model, row_count: int, settings: Mapping[str, object]) -> None:
    """Make a new `model` keep its rows, if its first batch of `row_count` rows is too small."""
    if row_count < MIN_FIRST_BATCH_ROWS:
        options, overrides = parse_settings(settings)
        values = json.loads(json.dumps(options | overrides, default=_convert_setting))
        first_rows = FirstRows(settings=values, rows=[], target_values=[], fitted_count=row_count)
        model.first_rows = first_rows.with_checksum(model.state)


def prepare_batch(
    model: Model, features: pd.DataFrame, target_values: NDArray, n_jobs: int | None
) -> tuple[FirstRows | None, Training | None]:
    """Return the rows to keep after this batch and, if a rebuild is due, its result.

    The rebuilt model has learned the rows before the batch. `model` is not modified.
    """
    earlier = model.first_rows
    if earlier is None or not earlier.matches_state(model.state):
        return None, None
    earlier_count = len(earlier.rows)
    batch = slice(FINAL_ROW_COUNT - earlier_count)
    rows = earlier.rows + [
        list(map(_convert_cell, row)) for row in features[batch].astype(object).to_numpy()
    ]
    values = earlier.target_values + target_values[batch].tolist()
    _check_numeric_columns(model.encoding, features[batch], rows)
    fitted_count, result = max(earlier.fitted_count, _find_rebuild_count(rows)), None
    if fitted_count > earlier.fitted_count:
        table = _build_table(model.encoding, rows[:fitted_count], values[:fitted_count])
        result = _rebuild_model(model, table, Settings.from_dict(earlier.settings), n_jobs)
        dataset = result.model.build_dataset(table[:earlier_count])
        result.model.learner.train(dataset.inputs, dataset.targets)
    if len(rows) == FINAL_ROW_COUNT:
        return None, result
    changes = {"rows": rows, "target_values": values, "fitted_count": fitted_count}
    return earlier.model_copy(update=changes), result


def _check_numeric_columns(
    encoding: Encoding, features: pd.DataFrame, rows: list[list[Label | None]]
) -> None:
    """Reject text in a numeric column, unless it follows a few integers that may be categories."""
    for name, column in zip(features.columns, zip(*rows, strict=True), strict=True):
        if name not in encoding.categories and any(map(_is_text, column)):
            leading_cells = takewhile(lambda cell: not _is_text(cell), column)
            numbers = {parse_number(cell) or 0.0 for cell in leading_cells if cell is not None}
            if len(numbers) > _MAX_NUMERIC_CATEGORIES or any(number % 1 for number in numbers):
                to_numbers(features[name])  # Its error names the cell.


def _is_text(cell: Label | None) -> bool:
    return isinstance(cell, str) and parse_number(cell) is None


def _find_rebuild_count(rows: list[list[Label | None]]) -> int:
    """Return the latest row count that is a power of two, or can change the kind of a column.

    The latter are those of each column's first value, and of its first text.
    """
    has_value = [[cell is not None for cell in row] for row in rows]
    has_text = [list(map(_is_text, row)) for row in rows]
    last_index = int(np.argmax([has_value, has_text], axis=1).max())
    return max(1 << len(rows).bit_length() - 1, last_index + 1)


def _build_table(
    encoding: Encoding, rows: list[list[Label | None]], values: list[float]
) -> pd.DataFrame:
    target = encoding.target
    names = [name for name in encoding.columns if name != target.column]
    features = pd.DataFrame(rows, columns=names, dtype=object)
    # A batch's categories may look like numbers.
    table = as_table(
        features.astype(dict.fromkeys(encoding.categories, "category")).infer_objects()
    )
    table[target.column] = (
        [target.classes[int(value)] for value in values] if target.classes else values
    )
    return table


def _rebuild_model(
    model: Model, table: pd.DataFrame, settings: Settings, n_jobs: int | None
) -> Training:
    """Return the untrained model that `table` gives as a first batch."""
    target = model.encoding.target
    if target.task_type is Regression:
        target = infer_target(table[target.column], Regression.name, is_streaming=True)
    problem = Problem(table, target, settings, is_streaming=True)
    return fit_problem(problem, seed=model.shuffle.seed, n_jobs=n_jobs)


def _convert_cell(cell: object) -> Label | None:
    """Return the cell as a JSON value."""
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if pd.isna(cell):
        return None
    is_infinite = isinstance(cell, float) and math.isinf(cell)
    return cell if isinstance(cell, Label) and not is_infinite else str(cell)


def _convert_setting(value: object) -> object:
    """Convert a NumPy value, a range or a fraction to built-in types."""
    return np.asarray(value, None if isinstance(value, Iterable | np.generic) else float).tolist()
