"""The initial contents of the class memory: k-means centres, which are not training rows."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pdelta.golden.base.integers import ceil_div
from pdelta.golden.replay.contents import fill_class_memory
from pdelta.model import Model

MIN_CLUSTER_ROWS = 3
"""Each centre is the mean of at least this many rows with distinct inputs."""
_ROWS_PER_CENTRE = 4
"""Larger clusters would contract towards the class mean, away from the decision boundaries."""
_ITERATION_COUNT = 8
_MAX_REFERENCE_ROWS = 2000


def initialise_class_memory(model: Model, inputs: NDArray, targets: NDArray) -> None:
    """Store centres of these training codes, for each group that has enough distinct rows.

    A trained decision-directed model gets centres on both sides of its own decision boundaries.
    Without labels, only such rows keep those boundaries from moving.
    """
    parameters, rng = model.parameters, np.random.default_rng(model.shuffle.seed)
    if not (parameters.replay and parameters.class_memory):
        return
    priorities = rng.random(len(targets))
    if parameters.decision_directed and model.shuffle.drawn:
        targets = model.learner.predict(inputs)
        margins = _compute_vote_margins(model.learner.votes(inputs))
        # Votes saturate, and distances alone are misled by noisy inputs.
        measures = {"margin": margins, "distance": _compute_boundary_distances(inputs, targets)}
        priorities += pd.DataFrame(measures).rank().sum(axis=1).to_numpy()
    groups, row_hashes = parameters.task.get_groups(targets), pd.Index(_hash_rows(inputs))
    distinct_hashes = row_hashes.unique()
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        rows = rows[~row_hashes[rows].duplicated()]
        rows = rows[np.argsort(priorities[rows])[: _ROWS_PER_CENTRE * parameters.class_memory]]
        if not (cluster_count := min(parameters.class_memory, len(rows) // MIN_CLUSTER_ROWS)):
            continue
        assignments = _assign_clusters(inputs[rows].astype(float), cluster_count)
        centres = _compute_means(np.column_stack([inputs[rows], targets[rows]]), assignments)
        centres = _drop_training_rows(centres.astype(int), distinct_hashes)
        fill_class_memory(parameters, model.state, centres[:, :-1], centres[:, -1])


def _compute_vote_margins(votes: NDArray) -> NDArray:
    """Return the lead of each row's winning class over the next."""
    if votes.shape[1] == 1:
        return abs(votes[:, 0])
    return np.diff(np.sort(votes, axis=1)[:, -2:])[:, 0]


def _compute_boundary_distances(inputs: NDArray, classes: NDArray) -> NDArray:
    """Return each row's squared distance to the nearest reference row of another class."""
    stride = ceil_div(len(inputs), _MAX_REFERENCE_ROWS)
    references, results = inputs[::stride].astype(float), []
    for rows in np.array_split(np.arange(len(inputs)), stride):
        points = inputs[rows].astype(float)
        distances = _compute_distances(points, references) + (points**2).sum(axis=1)[:, None]
        is_other_class = classes[rows, None] != classes[::stride]
        results.append(distances.min(axis=1, initial=np.inf, where=is_other_class))
    return np.concatenate(results)


def _hash_rows(inputs: NDArray) -> NDArray:
    multipliers = np.random.default_rng(0).integers(1 << 62, size=inputs.shape[1])
    return np.einsum("ij,j->i", inputs, multipliers)


def _drop_training_rows(centres: NDArray, row_hashes: pd.Index) -> NDArray:
    """Drop the centres whose inputs round to those of a training row, unless most of them do.

    In that case the rows fill the space of codes, so a code identifies none of them.
    """
    is_row = row_hashes.get_indexer(pd.Index(_hash_rows(centres[:, :-1]))) >= 0
    return centres if is_row.sum() > max(2, len(centres) / 2) else centres[~is_row]


def _assign_clusters(points: NDArray, cluster_count: int) -> NDArray:
    """Run Lloyd's algorithm, then dissolve the clusters with fewer than `MIN_CLUSTER_ROWS`.

    The centres are rounded to integers, so all distances are exact on every platform.
    """
    centres = points[:cluster_count]
    for _ in range(_ITERATION_COUNT):
        centres = _compute_means(points, _compute_distances(points, centres).argmin(axis=1))
    distances = _compute_distances(points, centres)
    while True:
        assignments = distances.argmin(axis=1)
        clusters, sizes = np.unique(assignments, return_counts=True)
        if sizes.min() >= MIN_CLUSTER_ROWS:
            return assignments
        distances[:, clusters[sizes.argmin()]] = np.inf


def _compute_distances(points: NDArray, centres: NDArray) -> NDArray:
    """Return the squared distances, less each point's squared norm."""
    return (centres**2).sum(axis=1) - 2 * points @ centres.T


def _compute_means(points: NDArray, assignments: NDArray) -> NDArray:
    """Return the rounded mean of each cluster that is not empty."""
    membership = (np.unique(assignments)[:, None] == assignments).astype(float)
    return np.rint(membership @ points / membership.sum(axis=1, keepdims=True))
