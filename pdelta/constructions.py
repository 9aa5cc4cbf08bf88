"""Parallel perceptrons with constructed instead of trained weights: section 2 of the p-delta paper.

Each function returns an ordinary `Model`. Its `settings` are fields of `Parameters`, such as word
widths and rates. docs/constructions.md has the derivations.
"""

import warnings
from collections.abc import Callable, Sequence
from itertools import product
from typing import Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pdelta.data import cells
from pdelta.data.labels import group_labels
from pdelta.data.table import TableLike, as_table, find_column, has_header
from pdelta.encoding import Encoding, Input, Target
from pdelta.golden.parameters import ParameterOverrides, Parameters
from pdelta.model import Model
from pdelta.training.preparation import infer_target

MAX_BOOLEAN_INPUTS = 16
_MAX_TERMS = 512
"""m terms need 2m − 1 cores, and a committee has at most 1023."""


def truth_table(function: Callable[..., object], names: Sequence[str]) -> pd.DataFrame:
    """Return every binary row for the columns `names`, with `function(*row)` as "output"."""
    _check_boolean_inputs(len(names))
    rows = [(*row, int(bool(function(*row)))) for row in product((0, 1), repeat=len(names))]
    return pd.DataFrame(rows, columns=[*names, "output"])


def boolean(
    table: TableLike, target: str | int | None = None, **settings: Unpack[ParameterOverrides]
) -> Model:
    """Return a majority vote that reproduces the `target` column (default: the last) of `table`.

    Each other column holds two values, such as 0 and 1, ±1, or "no" and "yes". Combinations that
    are absent from the table may get either prediction.
    """
    table = as_table(table)
    target_name = find_column(table, target)
    names = [name for name in table.columns if name != target_name]
    _check_boolean_inputs(len(names))
    for name in table.columns:
        if (is_missing := table[name].isna().to_numpy()).any():
            raise ValueError(
                "a truth table must have no missing values: "
                f"{cells.describe_first_cell(table[name], is_missing)}"
            )
    shape = {"features": len(names), "classes": 2, "cores": 1, "resolution": 1}
    # The largest input whose negative is representable, so that the two values are symmetric.
    level = 1 - 2.0 ** -_build_parameters(shape, {}, settings).input_fraction
    encoding = _build_binary_encoding(table, names, target_name, level)
    bits = encoding.scale(table) > 0
    outputs = encoding.target.parse_values(table[target_name]) == 1
    if conflict := _find_conflict(bits, outputs):
        raise ValueError(
            f"rows {conflict[0]} and {conflict[1]} have the same inputs but different outputs"
        )

    candidates = [
        _build_staircase(bits, outputs),
        _build_disjunction(bits, outputs),
        _build_disjunction(bits, ~outputs, -1),
    ]
    if all(cores is None for cores in candidates):
        raise ValueError(f"this function needs more than {2 * _MAX_TERMS - 1} cores")
    weights = min((cores for cores in candidates if cores is not None), key=len).astype(float)
    weights[:, :-1] /= level
    norms = np.linalg.norm(weights, axis=1, keepdims=True)
    # Every dot product is an odd number over its core's norm. With half the smallest as the margin,
    # no row of the table causes an update, and the rule corrects a core that drifts inside it.
    defaults: ParameterOverrides = {"rule": "pdelta", "margin": 0.5 / float(norms.max())}
    parameters = _build_parameters(shape | {"cores": len(weights)}, defaults, settings)
    model = Model.from_weights(parameters, weights / norms, encoding)
    if (model.learner.predict(model.encode_inputs(table)) != outputs).any():
        raise ValueError(f"product_bits of {parameters.product_bits} are too few for this function")
    return model


def _check_boolean_inputs(count: int) -> None:
    if not 1 <= count <= MAX_BOOLEAN_INPUTS:
        raise ValueError(f"a truth table needs 1 to {MAX_BOOLEAN_INPUTS} inputs, not {count}")


def _build_binary_encoding(
    table: pd.DataFrame, names: list[str], target_name: str, level: float
) -> Encoding:
    """Return an encoding that maps each column's two values to ∓`level`."""
    inputs, categories = [], {}
    for name in names:
        is_numeric = cells.has_numeric_dtype(table[name])
        values = (
            np.unique(table[name]).tolist()
            if is_numeric
            else [group.spellings[0] for group in group_labels(table[name])]
        )
        if len(values) != 2:
            raise ValueError(f"column {name!r} must hold two values, not {len(values)}")
        if is_numeric:
            low, high = map(float, values)
            midpoint, gain = (low + high) / 2, 2 * level / (high - low)
            inputs.append(Input(name, "number", midpoint, gain, fill=midpoint))
        else:
            categories[name] = tuple(values)
            inputs.append(Input(name, "category", 0.5, 2 * level, 0.5, category=values[1]))
    labels = table[target_name]
    if labels.nunique() == 1:  # A constant function still needs a second class label.
        label = labels.tolist()[0]
        pairs = [(False, True)] if isinstance(label, bool) else [(0, 1), (-1, 1)]
        labels = pd.Series(
            next((pair for pair in pairs if label in pair), [label]), name=target_name
        )
    target = infer_target(labels, "classification")
    if len(target.classes) != 2:
        raise ValueError(f"column {target_name!r} must hold two values, not {len(target.classes)}")
    return Encoding(tuple(table.columns), tuple(inputs), target, has_header(table), categories)


def _find_conflict(bits: NDArray, outputs: NDArray) -> list[int]:
    """Return the 1-based numbers of two contradictory rows, or an empty list."""
    _, first_rows, group_indices = np.unique(
        _pack_rows(bits), return_index=True, return_inverse=True
    )
    conflicts = np.flatnonzero(outputs != outputs[first_rows[group_indices]])
    return [first_rows[group_indices[conflicts[0]]] + 1, conflicts[0] + 1] if conflicts.size else []


def _pack_rows(bits: NDArray) -> NDArray:
    return bits @ (1 << np.arange(bits.shape[1]))


def _build_constant_cores(features: int, sign: int, count: int = 1) -> NDArray:
    """Return `count` cores that always vote `sign`. The last weight is the threshold."""
    return np.tile([0] * features + [-sign], (count, 1))


def _build_staircase(bits: NDArray, outputs: NDArray) -> NDArray | None:
    """Return cores for a symmetric function, or `None` if the function is not symmetric.

    There is one core, with alternating sign, for each count of ones at which the output changes.
    The weights are for inputs of ±1, whose sum is 2 · count − d.
    """
    features, steps = bits.shape[1], np.unique(np.column_stack([bits.sum(axis=1), outputs]), axis=0)
    counts, signs = steps[:, 0], 2 * steps[:, 1] - 1
    if not np.diff(counts).all():
        return None
    changes = np.flatnonzero(np.diff(signs)) + 1
    cores = [
        signs[i] * np.array([[1] * features + [2 * counts[i] - 1 - features]]) for i in changes
    ]
    # An even number of cores cancel at the lowest count, so a constant core breaks the tie.
    return np.vstack([*cores, _build_constant_cores(features, signs[0], 1 - len(cores) % 2)])


def _build_disjunction(bits: NDArray, outputs: NDArray, sign: int = 1) -> NDArray | None:
    """Return cores that vote `sign` if any of m terms is true, or `None` if m is 0 or too large.

    There is one core per term, and m − 1 constant cores make a single true term a majority. Each
    term starts as an uncovered true row, and drops literals while it covers no false row.
    """
    features, rows = bits.shape[1], _pack_rows(bits)
    uncovered, false_rows = rows[outputs], rows[~outputs]
    terms: list[list[int]] = []
    while uncovered.size:
        if len(terms) == _MAX_TERMS:
            return None
        row, mask = uncovered[0], (1 << features) - 1
        for index in range(features):
            if ((false_rows ^ row) & mask & ~(1 << index)).all():
                mask &= ~(1 << index)
        uncovered = uncovered[(uncovered ^ row) & mask != 0]
        literals = [(mask >> j & 1) * (2 * (row >> j & 1) - 1) for j in range(features)]
        terms.append([*literals, mask.bit_count() - 1])
    return (
        sign * np.vstack([terms, _build_constant_cores(features, 1, len(terms) - 1)])
        if terms
        else None
    )


def soft_winner_take_all(
    weights: ArrayLike,
    k: int,
    *,
    biases: ArrayLike = 0.0,
    full_scale: float = 1.0,
    names: Sequence[str] | None = None,
    **settings: Unpack[ParameterOverrides],
) -> Model:
    """Return a regression model of 2g − 1 for the gate g on weights · x + biases (Theorem 2.1).

    With ñ sums, g is (the number of sums not above the last one − ñ/2) / k, clipped to [0, 1].
    The inputs x lie within ±`full_scale`. For integers and binary fractions of modest size the
    model is exact on every input code, ties included. Others are rounded, with a warning.
    """
    sums = np.asarray(weights, dtype=float)
    if sums.ndim != 2 or len(sums) < 2 or not sums.shape[1]:
        raise ValueError(f"weights must have a row for each of 2 or more sums, not {sums.shape}")
    count, features = sums.shape
    if np.shape(biases) not in ((), (count,)):
        raise ValueError(f"{count} sums need {count} biases, not the shape {np.shape(biases)}")
    if not isinstance(k, int | np.integer) or not 1 <= k <= count // 2:
        raise ValueError(f"k must be an integer from 1 to {count // 2}, not {k!r}")
    if not 0 < full_scale < np.inf:
        raise ValueError(f"full_scale must be a positive number, not {full_scale}")
    if names is not None and len(names) != features:
        raise ValueError(f"{features} inputs need {features} names, not {len(names)}")
    sums = np.column_stack([sums * full_scale, -np.broadcast_to(biases, count)])
    if not np.isfinite(sums).all():
        raise ValueError("weights and biases must be finite numbers")

    shape = {"features": features, "classes": 0, "cores": count + k, "resolution": k}
    defaults: ParameterOverrides = {"product_bits": min(16, settings.get("weight_bits", 16))}
    p = _build_parameters(shape, defaults, settings)
    # Identical sums always vote +1. A zero row would too, but it cannot be normalised.
    differences = sums[-1] - sums
    differences[~differences.any(axis=1)] = _build_constant_cores(features, 1)
    cores, is_exact = zip(
        *(_quantise_direction(row, p.product_bits - 2) for row in differences), strict=True
    )
    if not all(is_exact):
        warnings.warn(
            f"the weights were rounded to {p.product_bits} bits, so sums that tie or nearly tie "
            "may be ranked wrongly",
            stacklevel=2,
        )

    *columns, target_name = (str(j + 1) for j in range(features + 1))
    if names is not None:
        columns, target_name = list(map(str, names)), "output"
    inputs = tuple(Input(name, gain=1 / full_scale) for name in columns)
    encoding = Encoding(
        (*columns, target_name), inputs, Target(target_name), header=names is not None
    )
    return Model.from_weights(
        p, np.vstack([cores, _build_constant_cores(features, -1, k)]), encoding
    )


def _quantise_direction(row: NDArray, fraction: int) -> tuple[NDArray, bool]:
    """Return `row` at about unit norm with `fraction` fraction bits, and whether it is exact."""
    one = 1 << fraction
    scaled = np.ldexp(row, 52 - np.frexp(abs(row).max())[1])
    integers = np.rint(scaled).astype(np.int64)
    reduced = integers // np.gcd.reduce(integers)
    if (norm := np.linalg.norm(reduced)) <= one:
        return reduced * np.rint(one / norm) / one, True
    return np.rint(reduced / norm * one) / one, False


def _build_parameters(
    shape: dict[str, int], defaults: ParameterOverrides, settings: ParameterOverrides
) -> Parameters:
    """Combine the fixed `shape` with `defaults`, which the caller's `settings` override."""
    for name in settings:
        if name in shape:
            raise ValueError(f"{name} follows from the construction and cannot be set")
    # Constructed weights are already accurate, so the schedule starts at its floor.
    schedule = ParameterOverrides(learning_rate=settings.get("rate_floor", Parameters.rate_floor))
    overrides = schedule | defaults | settings | {"resolution": shape["resolution"]}
    return Parameters(
        features=shape["features"], classes=shape["classes"], cores=shape["cores"], **overrides
    )
