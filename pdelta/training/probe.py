"""A short trial of a candidate on the last training rows, taken as a stream.

It has a schedule of its own, so its scores do not depend on the setting `samples`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.replay.contents import resize_replay
from pdelta.model import Model
from pdelta.training.presets.base import Candidate
from pdelta.training.problem import Problem

_MAX_ROWS, _MAX_STREAMED_ROWS = 3000, 1000
_TRAINING_SAMPLES = 16_000
_MAX_SORTED_RUNS = 2
"""With at most this many runs per replay group, the rows are sorted by their target."""


@dataclass(frozen=True)
class Probe:
    problem: Problem
    seed: int

    def score_streams(
        self,
        candidate: Candidate,
        field_parameters: Sequence[LearnerParameters],
        shuffled: bool = False,
    ) -> list[NDArray]:
        """Train on the earlier rows, then predict and learn the later ones.

        Return the score of each later row, under the count and rate of each of `field_parameters`.
        """
        inputs, targets = self._encode_rows(candidate, shuffled)
        start = -min(_MAX_STREAMED_ROWS, len(targets) // 2)
        codes, shuffle = (inputs[:start], targets[:start]), self.problem.create_shuffle(self.seed)
        stage_samples = _TRAINING_SAMPLES // candidate.parameters.stage_count
        model = candidate.with_stage_samples(stage_samples).create_model(*codes, shuffle)
        model.learn(*codes, model.default_resume_samples)
        return [
            _score_stream(model, parameters, inputs[start:], targets[start:])
            for parameters in field_parameters
        ]

    def _encode_rows(self, candidate: Candidate, shuffled: bool) -> tuple[NDArray, NDArray]:
        """Return the codes of the last rows, or of random ones if those are sorted by target."""
        problem, parameters = self.problem, candidate.parameters
        rows, rng = np.flatnonzero(problem.is_labelled), np.random.default_rng(self.seed)
        targets = candidate.encoding.target.encode(parameters, problem.target_values[rows])
        indices = np.arange(len(rows))[-_MAX_ROWS:]
        groups = parameters.task.get_groups(targets[indices])
        if np.count_nonzero(np.diff(groups)) < _MAX_SORTED_RUNS * len(np.unique(groups)):
            indices, shuffled = np.sort(rng.permutation(len(rows))[:_MAX_ROWS]), True
        inputs = problem.encode_rows(parameters, candidate.encoding, rows[indices])
        order = rng.permutation(len(indices)) if shuffled else slice(None)
        return inputs[order], targets[indices][order]


def _score_stream(
    model: Model, field_parameters: LearnerParameters, inputs: NDArray, targets: NDArray
) -> NDArray:
    """Return the score of each row, which a copy of `model` predicts and then learns."""
    parameters, state = resize_replay(model.parameters, model.state, replay=field_parameters.replay)
    state.halvings = state.floor_halvings = field_parameters.floor_halvings
    predictions = replace(model, parameters=parameters, state=state).learner.train(inputs, targets)
    return parameters.task.score_samples(predictions, targets).astype(float)
