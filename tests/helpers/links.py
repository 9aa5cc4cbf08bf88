"""Models, data and fault injectors for the tests of the serial link."""

import copy

import numpy as np

from pdelta.golden.base.tasks import Regression
from pdelta.golden.parameters import Parameters
from pdelta.model import Model

SMALL_PARAMETERS = Parameters(features=5, delay=4, stage_samples=300)


def create_random_model(parameters, seed=0):
    """Return a model with random weight vectors of unit length."""
    weights = np.random.default_rng(seed).normal(size=parameters.weight_shape)
    return Model.from_weights(parameters, weights / np.linalg.norm(weights, axis=-1, keepdims=True))


def create_random_table(parameters, row_count, seed=0):
    """Return random inputs, with a target that is a function of them in the last column."""
    inputs = np.random.default_rng(seed).uniform(-1, 1, (row_count, parameters.channels))
    values = (inputs[:, 0] - inputs[:, -1] * (parameters.channels > 1)) / 2
    if isinstance(parameters.task, Regression):
        return np.c_[inputs, values]
    return np.c_[inputs, np.floor((values + 1) / 2 * parameters.classes)]


def train_in_software(model, table):
    """Return a copy of `model` that has learned from each row, and its predictions."""
    model = copy.deepcopy(model)
    codes = model.learner.train(model.encode_inputs(table), model.encode_targets(table))
    return model, model.decode(codes)


def clear_faults(board):
    """Remove the injected faults and the latency from a shared board, and return it."""
    board.to_chip, board.to_host, board.latency = bytes, bytes, 0.0
    return board


class RandomByteFaults:
    """Drops, duplicates or corrupts about one byte in `mean_interval`, and counts each type."""

    def __init__(self, mean_interval, seed):
        self._probability, self._random = 1 / mean_interval, np.random.default_rng(seed)
        self.counts = [0, 0, 0]

    def __call__(self, data):
        output = bytearray(data)
        for index in np.flatnonzero(self._random.random(len(data)) < self._probability)[::-1]:
            fault_type, byte = self._random.integers(3), output[index]
            replacements = ([], [byte] * 2, [byte ^ self._random.integers(1, 256)])
            output[index : index + 1] = replacements[fault_type]
            self.counts[fault_type] += 1
        return bytes(output)


class FaultAfterBytes:
    """Passes `byte_count` bytes. Then it calls `action` once or, without one, drops all bytes."""

    def __init__(self, byte_count, action=None):
        self._remaining_bytes, self._action = byte_count, action

    def __call__(self, data):
        allowed_bytes = self._remaining_bytes
        self._remaining_bytes -= len(data)
        if not self._action:
            return data[: max(allowed_bytes, 0)]
        if self._remaining_bytes < 0 <= allowed_bytes:
            self._action()
        return data
