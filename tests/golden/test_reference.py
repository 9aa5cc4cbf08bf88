"""The SIMD kernels match the plain numpy reference models bit for bit."""

import numpy as np
import pytest

from pdelta.golden.base.actions import FLUSH, LEARN, PREDICT
from pdelta.golden.base.state import get_signed_limits
from pdelta.golden.fixed import reference as perceptron_reference
from pdelta.golden.local import reference as local_reference
from pdelta.golden.local.parameters import LocalParameters
from pdelta.golden.parameters import SCALE_SHIFTS, Parameters
from pdelta.golden.registry import copy_state, get_kind
from pdelta.golden.state import State
from tests.golden.frozen_traces import CASES, CUSTOM_STEPS

SAMPLE_COUNT = 80

PERCEPTRON_RULES = {
    "window": {"rule": "window"},
    "recovery": {"rule": "window", "recovery": 4},
    "pdelta": {"rule": "pdelta", "margin_step": 0.5},
    "custom": {"rule": "custom", "steps": CUSTOM_STEPS, "recovery": 2},
}
PERCEPTRON_TASKS = {
    "binary": {"features": 5, "cores": 4},
    "multiclass": {"features": 17, "classes": 3, "cores": 9, "resolution": 3, "sweep_weights": 4},
    "regression": {"features": 2, "classes": 0, "cores": 7, "resolution": 5, "tolerance": 0.1},
}
PERCEPTRON_WIDTHS = {
    "default": {},
    "narrow": {"input_bits": 2, "weight_bits": 10, "product_bits": 4, "counter_bits": 5},
    "wide": {"input_bits": 11, "weight_bits": 24, "product_bits": 16, "learning_rate": 0.5},
    "low_rate": {"learning_rate": 2.0**-9, "rate_floor": 2.0**-20},
}
LOCAL_TASKS = {
    "single_layer": {"features": 3, "delays": (1,)},
    "multiclass": {"features": 17, "classes": 5, "layers": (18,), "delays": (5, 2)},
    "regression": {"features": 2, "classes": 0, "layers": (5, 3), "tolerance": 0.25},
    "decision_directed": {"features": 4, "layers": (3,), "decision_directed": True},
}
LOCAL_WIDTHS = {
    "default": {},
    "narrow": {"input_bits": 4, "weight_bits": 10, "product_bits": 6, "error_bits": 6},
    "wide": {"input_bits": 10, "weight_bits": 22, "product_bits": 13, "error_bits": 15},
    "high_rate": {"learning_rate": 0.5, "counter_bits": 5},
    "low_rate": {"learning_rate": 2.0**-10, "rate_floor": 2.0**-20},
}


def create_initial_state(p, rng):
    """Return a new state, with weights of about unit norm."""
    weights = rng.normal(size=p.weight_shape) / np.sqrt(p.inputs)
    return get_kind(p).state.start(p, weights)


def create_arbitrary_state(p, rng):
    """Return a random valid state at the initial rate, with half of its weights at the limits."""
    state_type = get_kind(p).state
    values = {
        name: rng.integers(high + 1) for name, high in state_type.get_scalar_limits(p).items()
    }
    for name, (shape, _, (low, high)) in state_type.get_array_formats(p).items():
        values[name] = rng.integers(low, high + 1, shape)
    if state_type is State:
        values["scales"][abs(values["scales"]) < SCALE_SHIFTS[0]] = 0
    values["weights"] = np.clip(2 * values["weights"], *get_signed_limits(p.weight_bits))
    values["halvings"] = 0
    values["tolerance"] //= 4
    return state_type.from_dict(p, values)


def assert_kernel_matches(p, create_state, process_sample):
    """Compare the traces and states of a run, a flush, and a second run."""
    rng = np.random.default_rng(0)
    expected_state = create_state(p, rng)
    learner = get_kind(p).learner(p, copy_state(p, expected_state))

    def compare(trace, inputs, targets, actions):
        for index, sample in enumerate(zip(inputs, targets, actions, strict=True)):
            for field, expected in enumerate(process_sample(p, expected_state, *sample)):
                assert np.array_equal(trace[field][index], expected), (index, trace._fields[field])
        assert learner.state.to_dict() == expected_state.to_dict()

    for _ in range(2):
        inputs = rng.choice(np.array(p.input_codes), (SAMPLE_COUNT, p.features))
        targets = rng.choice(np.array(p.task.targets), SAMPLE_COUNT)
        learn = rng.random(SAMPLE_COUNT) < 0.9
        actions = np.where(learn, LEARN, PREDICT)
        compare(learner.trace(inputs, targets, learn), inputs, targets, actions)
        zeros = np.zeros((p.max_delay, p.features), int)
        compare(learner.flush(), zeros, zeros[:, 0], [FLUSH] * p.max_delay)


with_each_state = pytest.mark.parametrize(
    "create_state", [create_initial_state, create_arbitrary_state], ids=["initial", "arbitrary"]
)


@with_each_state
@pytest.mark.parametrize("widths", PERCEPTRON_WIDTHS)
@pytest.mark.parametrize("task", PERCEPTRON_TASKS)
@pytest.mark.parametrize("rule", PERCEPTRON_RULES)
def test_perceptron_kernel_matches_reference(rule, task, widths, create_state):
    settings = PERCEPTRON_RULES[rule] | PERCEPTRON_TASKS[task] | PERCEPTRON_WIDTHS[widths]
    p = Parameters(delay=3, stage_samples=15, **settings)
    assert_kernel_matches(p, create_state, perceptron_reference.process_sample)


@with_each_state
@pytest.mark.parametrize(
    "p",
    [
        *CASES.values(),
        Parameters(features=3, classes=3, rule="pdelta", decision_directed=True),
        Parameters(features=600, sweep_weights=16, delay=2),
        Parameters(features=2000, cores=9, product_bits=10),  # The state shows partial `squares`.
    ],
    ids=[*CASES, "decision_directed", "many_inputs", "unfinished_sweep"],
)
def test_perceptron_kernel_matches_reference_in_special_cases(p, create_state):
    assert_kernel_matches(p, create_state, perceptron_reference.process_sample)


@with_each_state
@pytest.mark.parametrize("widths", LOCAL_WIDTHS)
@pytest.mark.parametrize("task", LOCAL_TASKS)
@pytest.mark.parametrize("rule", ["linear", "half"])
def test_local_kernel_matches_reference(rule, task, widths, create_state):
    p = LocalParameters(rule=rule, stage_samples=15, **LOCAL_TASKS[task], **LOCAL_WIDTHS[widths])
    assert_kernel_matches(p, create_state, local_reference.process_sample)
