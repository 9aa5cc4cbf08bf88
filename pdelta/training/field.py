"""The replay count and the lifelong learning rate of a new model (docs/replay.md).

Faster learning tracks faster drift, but adds noise on stationary data. A probe measures both on the
training rows.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from numpy.typing import NDArray

from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.local.parameters import LocalParameters
from pdelta.training.probe import Probe
from pdelta.training.problem import Problem
from pdelta.training.search import Selection

_MIN_PROBE_ROWS = 100
_MIN_FIRST_BATCH_ROWS = 500
_SIGNIFICANT_STANDARD_ERRORS = 2.5
_MAX_VALIDATION_LOSS = 0.02
"""The validation score that a candidate may lose to one that tracks the drift better."""
_LOW_ERROR, _HIGH_ERROR = 0.05, 0.2
_MAX_REPLAYED_WEIGHTS = 256_000
"""The limit of count × weights, which bounds the time of a labelled sample in software."""
_MAX_LAYERED_REPLAY = 12
"""In software a pass through layers is three times slower, and further passes gain little."""
_MAX_SMALL_BOARD_COLUMNS = 16
_SMALL_BOARD_RATE = 1080
"""1,000 labelled samples per second, with a margin for a lower clock after routing."""
_SMALL_BOARD_UPDATES = 38_000
"""The weight updates per labelled sample that meet this rate even at one per clock."""


class _Level(NamedTuple):
    """A speed of learning in the field."""

    replay: int
    rate: float
    min_halvings: int
    """Below the initial rate, which is already as high as the inputs and the delay allow."""


_NOISY = _Level(2, 2.0**-9, 2)
_STEADY = _Level(4, 2.0**-9, 2)
_SEPARABLE = _Level(8, 2.0**-9, 1)
_DRIFTING = _Level(32, 2.0**-8, 1)


def select_field_settings(problem: Problem, selection: Selection, seed: int) -> Selection:
    """Return the selection with `replay` and `rate_floor` chosen, unless they are overridden.

    The offline schedule is unchanged. If the rows drift, an alternative may replace the candidate.
    """
    overrides = problem.settings.overrides
    if overrides.get("replay") == 0:
        return selection
    probe = Probe(problem, seed)
    if (level := _select_level(probe, selection)) is _DRIFTING:
        selection = _select_tracking_candidate(probe, selection)
    candidate = selection.candidate
    parameters = _apply_level(candidate.parameters, level, overrides)
    column_count = len({item.column for item in candidate.encoding.inputs})
    if "replay" not in overrides and column_count <= _MAX_SMALL_BOARD_COLUMNS:
        parameters = _limit_to_small_board(parameters)
    return selection._replace(candidate=replace(candidate, parameters=parameters))


def _select_level(probe: Probe, selection: Selection) -> _Level:
    problem, candidate = probe.problem, selection.candidate
    steady, fast = (
        _apply_level(candidate.parameters, level, problem.settings.overrides)
        for level in (_STEADY, _DRIFTING)
    )
    # A small first batch says little about the noise of its stream.
    is_small_batch = problem.is_streaming and problem.labelled_count < _MIN_FIRST_BATCH_ROWS
    if problem.labelled_count < _MIN_PROBE_ROWS or steady == fast:
        return _SEPARABLE if is_small_batch else _STEADY

    steady_scores, fast_scores = probe.score_streams(candidate, [steady, fast])
    if _is_significant(gains := fast_scores - steady_scores):
        # An undertrained probe gains from the faster setting in any order.
        steady_scores, fast_scores = probe.score_streams(candidate, [steady, fast], shuffled=True)
        if gains.mean() > 2 * (fast_scores - steady_scores).mean():
            return _DRIFTING
    error = 1 - steady_scores.mean()
    if error < _LOW_ERROR or is_small_batch:
        return _SEPARABLE
    return _STEADY if error < _HIGH_ERROR else _NOISY


def _select_tracking_candidate(probe: Probe, selection: Selection) -> Selection:
    """Return an alternative that validates almost as well, if it tracks the drift much better."""
    if selection.score is None:
        return selection
    min_score = selection.score.score - _MAX_VALIDATION_LOSS
    alternatives = [
        item for item in selection.alternatives if item.score and item.score.score >= min_score
    ]
    selections, scores = [selection, *alternatives], []
    for candidate, *_ in selections:
        parameters = _apply_level(candidate.parameters, _DRIFTING, probe.problem.settings.overrides)
        scores += probe.score_streams(candidate, [parameters])
    best = max(range(len(scores)), key=lambda index: scores[index].mean())
    return selections[best] if _is_significant(scores[best] - scores[0]) else selection


def _is_significant(gains: NDArray) -> bool:
    return bool(gains.mean() > _SIGNIFICANT_STANDARD_ERRORS * gains.std() / math.sqrt(len(gains)))


def _apply_level(
    parameters: LearnerParameters, level: _Level, overrides: Mapping[str, object]
) -> LearnerParameters:
    if "replay" not in overrides:
        max_count = max(_NOISY.replay, _MAX_REPLAYED_WEIGHTS // parameters.weights)
        if isinstance(parameters, LocalParameters):
            max_count = min(max_count, _MAX_LAYERED_REPLAY)
        parameters = replace(parameters, replay=min(level.replay, max_count))
    if overrides.keys() & {"rate_floor", "offline_halvings"}:
        return parameters
    rate = min(level.rate, parameters.learning_rate / 2**level.min_halvings)
    halvings = max(0, int(math.log2(rate / parameters.rate_floor)))
    rate_floor = parameters.rate_floor * 2**halvings
    return replace(parameters, rate_floor=rate_floor, offline_halvings=halvings)


def _limit_to_small_board(parameters: LearnerParameters) -> LearnerParameters:
    """Lower the count until the iCEBreaker keeps `_SMALL_BOARD_RATE`, if the learner fits it."""
    if (parameters.replay + 2) * parameters.weights <= _SMALL_BOARD_UPDATES:
        return parameters
    # The planner imports Amaranth, which most training does not need.
    from pdelta.constraints import load_board
    from pdelta.fpga.limits import Limits
    from pdelta.fpga.planner import choose

    design = choose(parameters, load_board("icebreaker"), Limits(rate=_SMALL_BOARD_RATE))
    if not design.fits or design.plan.parameters.replay < _NOISY.replay:
        return parameters
    return replace(parameters, replay=design.plan.parameters.replay)
