"""Splits of a table into training and validation rows, with no leakage between them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pdelta.golden.base.integers import ceil_div
from pdelta.golden.frontend.parameters import FrontEnd

# The split methods, as the `held_out` field of a report names them.
SHUFFLED, SEGMENTS, RECORDINGS = "held-out rows", "later stretches", "held-out recordings"


class Split(NamedTuple):
    """Two masks over the rows of a table."""

    train: NDArray
    validation: NDArray
    """It selects only labelled rows."""


def create_splits(
    target_values: NDArray,
    recordings: NDArray | None,
    front_end: FrontEnd | None,
    fold_count: int,
    seed: int,
    *,
    has_classes: bool = False,
    max_segments: int | None = None,
) -> tuple[list[Split], str]:
    """Return the splits and the name of their method. `front_end` is None for unordered rows.

    With `has_classes`, the splits validate each class after training on it, if its rows allow that.
    `max_segments` limits a split by time to its last folds.
    """
    if front_end is None and _count_recordings(target_values, recordings) < 2:
        return split_shuffled(target_values, fold_count, seed, has_classes), SHUFFLED
    history_steps = front_end.history_steps if front_end else 0
    keys = np.zeros(len(target_values), int) if recordings is None else recordings
    rows = _OrderedRows(target_values, keys, history_steps, has_classes)
    if splits := rows.split_by_recording(fold_count, seed):
        return splits, RECORDINGS
    splits = [
        split
        for split in rows.split_by_time(fold_count, max_segments or fold_count)
        if split.validation.any() and np.count_nonzero(rows.is_labelled[split.train]) >= 2
    ]
    return splits, SEGMENTS


def _count_recordings(target_values: NDArray, recordings: NDArray | None) -> int:
    """Return the number of recordings that have a labelled row."""
    return 1 if recordings is None else len(np.unique(recordings[~np.isnan(target_values)]))


def count_class_recordings(target_values: NDArray, recordings: NDArray) -> pd.Series:
    """Return, by class index, the number of recordings in which the class occurs."""
    return pd.Series(recordings).groupby(target_values).nunique()


def find_untrained_classes(target_values: NDArray, split: Split) -> NDArray:
    """Return the class indices of the validation rows that are absent from the training rows."""
    return np.setdiff1d(target_values[split.validation], target_values[split.train])


def assign_folds(
    target_values: NDArray, fold_count: int, seed: int, has_classes: bool = False
) -> NDArray:
    """Return each row's fold index, stratified by class or by quantile."""
    row_count = len(target_values)
    rng = np.random.default_rng([seed, row_count])
    shuffled_rows = rng.permutation(row_count)
    strata = np.tile(np.arange(fold_count), (ceil_div(row_count, fold_count), 1))
    sorted_rows = shuffled_rows[np.argsort(target_values[shuffled_rows], kind="stable")]
    strata = rng.permuted(strata, axis=1)
    if has_classes and np.unique(target_values, return_counts=True)[1].min() <= fold_count:
        strata[:] = strata[0]  # A class that straddles two strata must not repeat a fold.
    folds = np.empty(row_count, int)
    folds[sorted_rows] = strata.ravel()[:row_count]
    return folds


def split_shuffled(
    target_values: NDArray, fold_count: int, seed: int, has_classes: bool = False
) -> list[Split]:
    """Return stratified k-fold splits."""
    folds = assign_folds(target_values, fold_count, seed, has_classes)
    return [Split(folds != fold, folds == fold) for fold in range(fold_count)]


@dataclass(frozen=True, eq=False)
class _OrderedRows:
    """Rows that depend on their neighbours in the same recording."""

    target_values: NDArray
    recordings: NDArray
    history_steps: int
    """This many rows separate training and validation rows, so that they share no tap."""
    has_classes: bool

    @cached_property
    def is_labelled(self) -> NDArray:
        return ~np.isnan(self.target_values)

    def split_by_recording(self, fold_count: int, seed: int) -> list[Split]:
        """Return grouped k-fold splits, or none if fewer than two recordings can be held out.

        The only recording of a class cannot, so it is split by time within the same folds.
        """
        strata, is_sole = self._stratify_recordings()
        if len(strata) < 2:
            return []
        fold_count = min(fold_count, len(strata))
        assigned = assign_folds(strata.to_numpy(), fold_count, seed, self.has_classes)
        folds = pd.Series(assigned, strata.index).reindex(self.recordings).to_numpy()
        splits = [
            Split((folds != fold) & ~is_sole, (folds == fold) & self.is_labelled)
            for fold in range(fold_count)
        ]
        if not is_sole.any():
            return splits
        sole_rows = replace(self, target_values=np.where(is_sole, self.target_values, np.nan))
        by_time = sole_rows.split_by_time(fold_count, fold_count)
        return [
            Split(split.train | (other.train & is_sole), split.validation | other.validation)
            for split, other in zip(splits, by_time, strict=True)
        ]

    def _stratify_recordings(self) -> tuple[pd.Series, NDArray]:
        """Return a stratum for each recording that can be held out, and a mask of the others' rows.

        The stratum is the median target, or else the class that the fewest recordings have.
        """
        values = pd.Series(self.target_values)
        if not self.has_classes:
            return values.groupby(self.recordings).median().dropna(), np.zeros(len(values), bool)
        counts = count_class_recordings(self.target_values, self.recordings)
        ranks = values.map(counts.rank(method="first")).groupby(self.recordings).min().dropna()
        is_sole = ranks <= np.count_nonzero(counts == 1)
        return ranks[~is_sole], np.isin(self.recordings, ranks.index[is_sole])

    def split_by_time(self, fold_count: int, used_count: int) -> list[Split]:
        """Return the last `used_count` of `fold_count` expanding-window splits of each recording.

        No forecast comes from a learner that has seen a target later than its taps. Only if that
        leaves a class untrained or unvalidated does each class get a window of its own.
        """
        indices = range(1, fold_count + 1)[-used_count:]
        segments = self._assign_segments([self.recordings], fold_count + 1)
        segments_ahead = segments.groupby(self.recordings).shift(-self.history_steps).to_numpy()
        splits = [
            Split(segments_ahead < index, (segments == index).to_numpy() & self.is_labelled)
            for index in indices
        ]
        if self.has_classes and (is_uncovered := self._find_uncovered_rows(splits)).any():
            return self._split_each_class(fold_count, indices, is_uncovered)
        return splits

    def _assign_segments(self, keys: list[NDArray], segment_count: int) -> pd.Series:
        """Divide each group of rows into consecutive segments with equally many labels."""
        is_labelled = pd.Series(self.is_labelled)
        groups = is_labelled.groupby(keys, dropna=False)
        return (groups.cumsum() - is_labelled) * segment_count // groups.transform("sum").clip(1)

    def _find_uncovered_rows(self, splits: list[Split]) -> NDArray:
        """Return the rows of the classes that a split has not trained, or that none validates."""
        values = self.target_values
        classes, counts = np.unique(values[self.is_labelled], return_counts=True)
        is_validated = np.any([split.validation for split in splits], axis=0)
        is_uncovered = ~np.isin(classes, values[is_validated])
        for split in splits:
            is_uncovered |= np.isin(classes, find_untrained_classes(values, split))
        return np.isin(values, classes[is_uncovered & (counts > 1)])

    def _split_each_class(
        self, fold_count: int, indices: Iterable[int], has_priority: NDArray
    ) -> list[Split]:
        """Of rows that would share a tap, the validation row stays unless it has lower priority."""
        keys = [self.recordings, self.target_values]
        segments, splits = self._assign_segments(keys, fold_count + 1).to_numpy(), []
        for index in indices:
            is_train = (segments < index) & self.is_labelled
            is_validation = (segments == index) & self.is_labelled
            is_validation &= has_priority | ~self._dilate_mask(is_train & has_priority)
            is_train = (is_train | ~self.is_labelled) & ~self._dilate_mask(is_validation)
            splits.append(Split(is_train, is_validation))
        return splits

    def _dilate_mask(self, mask: NDArray) -> NDArray:
        """Return the rows within `history_steps` of a row of `mask`, in the same recording."""
        groups = pd.Series(mask).groupby(self.recordings)
        windows = groups.rolling(2 * self.history_steps + 1, min_periods=1, center=True)
        return windows.max().droplevel(0).sort_index().to_numpy(bool)
