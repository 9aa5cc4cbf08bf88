"""Encode a table as examples for a chip, and compute in software what it learns from them."""

import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pdelta.data.table import TableLike
from pdelta.golden import epochs
from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.frontend.base import Steps
from pdelta.golden.frontend.registry import create_golden_front_end
from pdelta.hdl.base.interfaces import get_prediction_layout
from pdelta.hdl.replay.sample_memory import SelfTest, require_unordered_rows
from pdelta.host.history import record_self_test
from pdelta.model import Model
from pdelta.model.dataset import Dataset
from pdelta.model.scoring import Score, score

_CHUNK_SAMPLES = 1 << 16


class EncodedRows(NamedTuple):
    is_labelled: NDArray
    """One flag per row."""
    steps: Steps
    prediction_step_indices: NDArray
    """For each row, the step that returns its prediction."""
    target_step_indices: NDArray
    """For each row, the step that carries its target."""


def encode_prediction_rows(model: Model, table: TableLike | Dataset) -> EncodedRows:
    """Encode `table` for prediction only."""
    dataset = model.build_dataset(table)
    front_end = create_golden_front_end(model.parameters.front_end)
    schedule = front_end.schedule_steps(dataset.encoded.channels, dataset.recordings)
    return EncodedRows(np.zeros(len(dataset), bool), *schedule)


def encode_training_rows(
    model: Model, table: TableLike | Dataset, targets: ArrayLike | None = None
) -> EncodedRows:
    """Encode `table` for learning.

    A row without a target is only predicted, unless the model is decision-directed.
    """
    parameters, dataset = model.parameters, model.build_dataset(table)
    if targets is not None:
        dataset = dataset.assign_targets(targets)
    is_directed = parameters.decision_directed
    is_labelled = np.zeros(len(dataset), bool)
    if dataset.has_target_column or not is_directed:
        is_labelled = dataset.is_labelled
    codes = np.full(len(dataset), parameters.own_decision if is_directed else 0, np.int32)
    if is_labelled.any():
        codes[is_labelled] = dataset.targets[is_labelled]
    elif len(dataset) and not is_directed:
        raise ValueError(f"no row has a value for the target {model.encoding.target.column!r}")
    channels, learn = dataset.encoded.channels, is_labelled | is_directed
    front_end = create_golden_front_end(parameters.front_end)
    schedule = front_end.schedule_steps(channels, dataset.recordings, codes, learn)
    return EncodedRows(is_labelled, *schedule)


def encode_epoch(
    model: Model, table: TableLike | Dataset, targets: ArrayLike | None = None
) -> tuple[NDArray, NDArray]:
    """Return the input and target codes of one epoch, with rare classes repeated as in training."""
    inputs, codes = _encode_labelled_rows(model, table, targets)
    epoch_rows = model.shuffle.list_epoch_rows(codes)
    return inputs[epoch_rows], codes[epoch_rows]


def _encode_labelled_rows(
    model: Model, table: TableLike | Dataset, targets: ArrayLike | None = None
) -> tuple[NDArray, NDArray]:
    require_unordered_rows(model.parameters)
    is_labelled, steps, *_ = encode_training_rows(model, table, targets)
    if not is_labelled.any():
        raise ValueError("the table has no rows with a target")
    return steps.channels[is_labelled], steps.targets[is_labelled]


def train_as_chip(model: Model, table: TableLike, samples: int) -> Model:
    """Return the model that `Device.upload` and `Device.train` produce, from the golden model."""
    model = copy.deepcopy(model)
    model.learn(*_encode_labelled_rows(model, table), samples)
    return model


def create_self_test(
    model: Model, table: TableLike, samples: int | None = None
) -> tuple[SelfTest, Score]:
    """Return a power-up training run on `table`, and the score on `table` that a pass proves."""
    initial_model, model, dataset = model, copy.deepcopy(model), model.build_dataset(table)
    model.state.replay = 0  # The sample memory bypasses the replay buffer.
    inputs, targets = encode_epoch(model, dataset)
    samples = model.default_resume_samples if samples is None else samples
    epoch, index_in_epoch = divmod(model.shuffle.drawn, len(targets))
    key = epochs.compute_epoch_key(model.shuffle.seed, epoch)
    test = SelfTest(
        inputs=inputs,
        targets=targets,
        key=key,
        position=index_in_epoch,
        samples=samples,
        signature=0,
    )
    signature = 0
    for start in range(0, samples, _CHUNK_SAMPLES):
        row_indices = model.shuffle.draw(len(targets), min(_CHUNK_SAMPLES, samples - start))
        trace = model.learner.stream(inputs[row_indices], targets[row_indices])
        words = _pack_outputs(model.parameters, trace.predictions, trace.votes.max(axis=1))
        signature = epochs.compute_signature(words, signature)
    result = score(model, dataset)
    if result.score <= result.baseline:
        raise ValueError(f"the self-test would pass without having learned anything: {result}")
    record_self_test(initial_model, model)
    return replace(test, signature=signature), result


def _pack_outputs(parameters: LearnerParameters, predictions: NDArray, votes: NDArray) -> NDArray:
    """Pack predictions and votes into the words of the learner's output port."""
    pairs = zip((predictions, votes), get_prediction_layout(parameters), strict=True)
    fields = [values % (1 << field.width) << field.offset for values, (_, field) in pairs]
    return np.sum(fields, axis=0)
