"""A table, encoded for the analog learner with a trained model's settings and scaling."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdelta.data.table import TableLike
from pdelta.golden.parameters import Parameters
from pdelta.model import Model
from pdelta.model.scoring import Score, Scorer
from pdelta.model.shuffle import Shuffle
from pdelta.support.messages import Message, Option
from pdelta.training.presets.base import Candidate
from pdelta.training.presets.perceptron_starts import LinearPerceptronCandidate, PerceptronCandidate
from pdelta.training.splits import create_splits

_MIN_LINEAR_GAIN = 0.01


def require_perceptron(model: Model) -> Parameters:
    """Return the model's parameters, which must be those of a parallel perceptron."""
    if not isinstance(model.parameters, Parameters):
        raise ValueError(
            Message(t"the analog cores are parallel perceptrons: train without {Option('layers')}")
        )
    return model.parameters


class Fold(NamedTuple):
    initial_weights: NDArray
    train_order: NDArray
    """The row index of each training sample, for the entire schedule."""
    validation_rows: NDArray


class AnalogDataset:
    """`inputs` are real values, as the input converters output them, and `targets` are codes.

    With taps, each row of `inputs` is a window, and only `labelled_rows` have a valid target.
    """

    def __init__(self, model: Model, table: TableLike) -> None:
        self.parameters = parameters = require_perceptron(model)
        self._model = model
        dataset = model.build_dataset(table).select_training_rows()
        self._codes = dataset.inputs
        self.inputs = dataset.inputs / 2**parameters.input_fraction
        self.targets, self.notes = dataset.targets, dataset.notes
        self.labelled_rows = np.flatnonzero(dataset.is_labelled)
        self._is_ordered = dataset.is_ordered
        self._scorer = Scorer.from_dataset(dataset, is_ordered=dataset.is_ordered)

    def draw_rows(self, rows: NDArray, shuffle: Shuffle, sample_count: int) -> NDArray:
        """Return the next `sample_count` of `rows` in the order of `shuffle`, leaving it as is."""
        return rows[replace(shuffle).draw_rows(self.targets[rows], sample_count)]

    def create_folds(self, fold_count: int, seed: int) -> list[Fold]:
        """Split the rows as `evaluate` does, and initialise the weights as `train` does."""
        parameters, labelled = self.parameters, self.labelled_rows
        shuffle = Shuffle(seed, balance=self._model.shuffle.balance)
        if not 2 <= fold_count <= len(labelled):
            raise ValueError(
                f"folds must be from 2 to the {len(labelled):,} rows, not {fold_count}"
            )
        scorer, front_end = self._scorer, parameters.front_end if self._is_ordered else None
        has_classes = bool(self._model.encoding.target.classes)
        row_splits, _ = create_splits(
            scorer.target_values,
            scorer.recordings,
            front_end,
            fold_count,
            seed,
            has_classes=has_classes,
        )
        if not row_splits:
            raise ValueError(
                f"{len(labelled):,} rows are too few for a validation split with "
                f"{parameters.taps} taps"
            )
        folds, candidate = [], self._select_candidate(shuffle)
        for index, (is_train, is_validation) in enumerate(row_splits):
            rows = labelled[is_train[labelled]]
            model = candidate.create_model(self._codes[rows], self.targets[rows], shuffle, index)
            weights = model.state.weights.astype(float)
            weights /= np.linalg.norm(weights, axis=1, keepdims=True)
            order = self.draw_rows(rows, shuffle, parameters.schedule_samples)
            folds.append(Fold(weights, order, np.flatnonzero(is_validation)))
        return folds

    @property
    def offline_parameters(self) -> Parameters:
        """The parameters whose schedule ends at the lowest rate of `train`."""
        rate_floor = self.parameters.rate_floor / 2**self.parameters.offline_halvings
        return replace(self.parameters, rate_floor=rate_floor, offline_halvings=0)

    def _select_candidate(self, shuffle: Shuffle) -> Candidate:
        """Return a random start, unless only a linear one reaches the model's own accuracy.

        A model does not record its start, but the settings for a linear one suit no other.
        """
        parameters, encoding, rows = self.parameters, self._model.encoding, self.labelled_rows
        random_start = PerceptronCandidate(parameters, encoding, 0)
        if not (encoding.target.classes and parameters.recovery):
            return random_start
        linear_start = LinearPerceptronCandidate(parameters, encoding, 0, derives_margin=False)
        codes, targets = self._codes[rows], self.targets[rows]

        def compute_accuracy(model: Model) -> float:
            return self.score_predictions(rows, model.learner.predict(codes)).score

        def train_from(candidate: Candidate) -> float:
            model = candidate.create_model(codes, targets, shuffle)
            model.learn(codes, targets, min(parameters.schedule_samples, model.max_batch_samples))
            return compute_accuracy(model)

        required = train_from(random_start) + _MIN_LINEAR_GAIN
        if compute_accuracy(self._model) > required and train_from(linear_start) > required:
            return linear_start
        return random_start

    def score_predictions(self, rows: NDArray, codes: NDArray) -> Score:
        """Score the prediction `codes` for `rows`."""
        return self._scorer.score(rows, self._model.decode_values(codes))
