"""Inductive proofs on small learners, and an injected fault that refutes each property."""

import numpy as np
import pytest
from amaranth import Cat, Const, signed

from pdelta.golden.parameters import Parameters
from pdelta.golden.state import State
from pdelta.hdl import Folding, Learner, Plan
from pdelta.hdl.lib.pipeline import ShiftRegister, build_accumulator
from pdelta.hdl.perceptron import dot, update, vote
from pdelta.hdl.perceptron import learner as learner_module
from pdelta.hdl.perceptron.renormaliser import Renormaliser
from tests.hdl.formal import build_monitors, override_signal, prove_properties

WIDTHS = {"input_bits": 2, "weight_bits": 10, "product_bits": 4, "counter_bits": 4}
REGRESSION = Parameters(features=3, cores=2, classes=0, resolution=2, delay=2, **WIDTHS)
FOLDED = Plan(REGRESSION, Folding(lanes=2))
PARALLEL = Plan(Parameters(features=1, cores=1, **WIDTHS), Folding(lanes=2))
SERIAL = Plan(Parameters(features=1, cores=1, delay=1, **WIDTHS), Folding())
STREAM_PROPERTIES = ("fixed latency", "delivered once", "learned once")
ARITHMETIC_PROPERTIES = ("valid broadcast", "accumulators fit", "exact weights")
SQUARE_PROPERTIES = ("squares of hits only", "hits per sweep", "squares fit")


def assert_results(expected, plan, directory, names, **options):
    state = State.start(plan.parameters, np.ones(plan.parameters.weight_shape))
    learner = Learner(plan.parameters, state, plan.folding)
    m, inputs, violations = build_monitors(learner, **options)
    results = prove_properties(m, inputs, {name: violations[name] for name in names}, directory)
    assert results == dict.fromkeys(names, expected)


@pytest.mark.parametrize(
    ("plan", "names"),
    [
        (FOLDED, ("stable output", *STREAM_PROPERTIES, *ARITHMETIC_PROPERTIES)),
        (PARALLEL, (*STREAM_PROPERTIES, "valid broadcast", "exact weights", *SQUARE_PROPERTIES)),
    ],
    ids=["folded", "parallel"],
)
def test_properties_are_proven(plan, names, tmp_path):
    assert_results("proven", plan, tmp_path, names)


def test_dropped_predictions_are_refuted(tmp_path):
    def ignore_ready(design, learner):
        override_signal(design, learner.output_fifo.r_en, 1)

    names = ("stable output", "delivered once")
    assert_results("refuted", SERIAL, tmp_path, names, inject_fault=ignore_ready)


def test_duplicated_predictions_and_spurious_updates_are_refuted(tmp_path, monkeypatch):
    def repeat_and_always_learn(design, learner):
        override_signal(design, learner.output_fifo.r_en, 0)
        override_signal(design, learner.sequencer.learn, 1)

    def create_without_reset(m, value, name, reset_less):
        return ShiftRegister(m, value, name, reset_less=True)

    monkeypatch.setattr(learner_module, "ShiftRegister", create_without_reset)
    assert_results(
        "refuted", SERIAL, tmp_path, STREAM_PROPERTIES, inject_fault=repeat_and_always_learn
    )


def test_arithmetic_faults_are_refuted(tmp_path, monkeypatch):
    def build_narrow_accumulator(m, term, restart, enable, shape, name):
        return build_accumulator(m, term, restart, enable, signed(shape.width - 2), name)

    def encode_with_overlapping_bounds(output, negated_lower_bound, upper_bound):
        return Cat(output + negated_lower_bound <= 0, output >= upper_bound)

    def truncate(value, bits):
        return value[:bits].as_signed(), Const(0)

    monkeypatch.setattr(dot, "build_accumulator", build_narrow_accumulator)
    monkeypatch.setattr(vote, "encode_broadcast", encode_with_overlapping_bounds)
    monkeypatch.setattr(update, "saturate", truncate)
    assert_results("refuted", SERIAL, tmp_path, ARITHMETIC_PROPERTIES)


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("squares of hits only", (Renormaliser, "_build_square", lambda *_: Const(1, 16))),
        ("hits per sweep", (Parameters, "sweep_period", 1)),
        ("squares fit", (Plan, "norm_error_bits", PARALLEL.norm_error_bits - 1)),
    ],
)
def test_faults_in_the_sum_of_squares_are_refuted(name, fault, tmp_path, monkeypatch):
    monkeypatch.setattr(*fault)
    assert_results("refuted", PARALLEL, tmp_path, [name])
