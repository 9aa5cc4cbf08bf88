"""Cross-validation of the ideal learner, and of behavioural chips on the same folds and samples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdelta.analog.dataset import AnalogDataset, Fold
from pdelta.golden.analog.imperfections import Imperfections
from pdelta.golden.analog.learner import AnalogLearner
from pdelta.model.scoring import Score
from pdelta.support.parallel import run_jobs


class ChipScores(NamedTuple):
    transferred: float
    on_chip: float
    retention: list[float]
    """The score at each of the requested times after training."""


class CrossValidation:
    """Construction trains the ideal learner on each fold; `ideal` is its validation score."""

    def __init__(
        self,
        dataset: AnalogDataset,
        fold_count: int,
        seed: int,
        n_jobs: int | None,
        progress: bool,
    ) -> None:
        self._dataset, self._seed = dataset, seed
        self._folds = dataset.create_folds(fold_count, seed)
        self._validation_rows = np.concatenate([fold.validation_rows for fold in self._folds])
        jobs, label = [(fold,) for fold in self._folds], "ideal learner" if progress else None
        results = run_jobs(self._train_ideal, jobs, n_jobs, label)
        self._ideal_weights, predictions = zip(*results, strict=True)
        self.ideal = self._score_folds(predictions)

    def evaluate_chip(
        self, imperfections: Imperfections, chip_index: int, retention_times: Sequence[float]
    ) -> ChipScores:
        """Run every fold on the same chip, so that each row is validated once."""
        dataset, predictions_by_fold = self._dataset, []
        chip = AnalogLearner(
            dataset.offline_parameters,
            self._ideal_weights[0],
            imperfections,
            (self._seed, chip_index),
        )
        for fold, ideal_weights in zip(self._folds, self._ideal_weights, strict=True):
            inputs = dataset.inputs[fold.validation_rows]
            chip.load_weights(ideal_weights)
            predictions = [chip.predict(inputs)]
            chip.load_weights(fold.initial_weights)
            chip.train(dataset.inputs, dataset.targets, fold.train_order)
            for seconds in np.diff([0, 0, *retention_times]):
                chip.apply_leakage(seconds)
                predictions.append(chip.predict(inputs))
            predictions_by_fold.append(predictions)
        transferred, on_chip, *retention = (
            self._score_folds(stage).score for stage in zip(*predictions_by_fold, strict=True)
        )
        return ChipScores(transferred, on_chip, retention)

    def _train_ideal(self, fold: Fold) -> tuple[NDArray, NDArray]:
        """Return the trained weights and the validation predictions."""
        dataset = self._dataset
        learner = AnalogLearner(dataset.offline_parameters, fold.initial_weights)
        learner.train(dataset.inputs, dataset.targets, fold.train_order)
        return learner.weights, learner.predict(dataset.inputs[fold.validation_rows])

    def _score_folds(self, predictions: Sequence[NDArray]) -> Score:
        return self._dataset.score_predictions(self._validation_rows, np.concatenate(predictions))
