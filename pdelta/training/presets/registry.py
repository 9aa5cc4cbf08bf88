"""The presets of each learner, by its parameter class."""

from pdelta.golden.base.parameters import LearnerParameters
from pdelta.golden.local.parameters import LocalParameters
from pdelta.golden.parameters import Parameters
from pdelta.training.presets.base import Candidate, LearnerPresets
from pdelta.training.presets.local import LocalPresets
from pdelta.training.presets.perceptron import PerceptronPresets
from pdelta.training.problem import Problem

_PRESETS: dict[type[LearnerParameters], type[LearnerPresets]] = {
    Parameters: PerceptronPresets,
    LocalParameters: LocalPresets,
}


def create_candidates(problem: Problem) -> list[Candidate]:
    """Return the distinct candidates that satisfy the settings, by increasing `rank`."""
    presets = _PRESETS[problem.settings.parameters_type](problem)
    distinct: list[Candidate] = []
    for candidate in presets.generate_candidates():
        if candidate not in distinct:
            distinct.append(candidate)
    return sorted(distinct, key=lambda candidate: candidate.rank)
