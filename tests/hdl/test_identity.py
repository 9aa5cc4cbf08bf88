"""A design's identity must not change, or built bitstreams stop matching their models."""

from dataclasses import replace

import pytest

from pdelta.golden.local.parameters import LocalParameters
from pdelta.golden.parameters import Parameters
from pdelta.hdl.registry import compute_identity


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        (Parameters(features=3), 2178181899),
        (Parameters(features=4, taps=2, decision_delay=1), 1402446223),
        (Parameters(features=4, horizon=2, classes=0), 1487632973),
        (Parameters(features=4, taps=4, horizon=1), 2434731715),
        (Parameters(features=4, rule="pdelta", decision_directed=True), 1356339837),
        (LocalParameters(features=3, layers=(4,)), 3912413270),
        (LocalParameters(features=4, taps=2, layers=(3,), decision_directed=True), 1959492557),
    ],
)
def test_identity_is_stable(parameters, expected):
    assert compute_identity(parameters) == expected


def test_identity_ignores_run_time_settings_and_the_name_of_the_rule():
    parameters = Parameters(features=3)
    changes = {"margin": 0.5, "tolerance": 0.1, "rate_floor": 2.0**-10}
    equivalent = replace(parameters, rule="custom", steps=parameters.step_table, **changes)
    assert compute_identity(equivalent) == compute_identity(parameters)
