"""Seeded random plans, states and operations for the circuit tests, and fault injection."""

import numpy as np

from pdelta.golden.local.parameters import LocalParameters
from pdelta.golden.parameters import Parameters
from pdelta.golden.registry import get_kind
from pdelta.hdl import Folding, LocalFolding, LocalPlan, Plan, Register
from pdelta.sim.scoreboard.operations import (
    CheckState,
    Flush,
    Restore,
    Samples,
    SetRegister,
    SetWeight,
    Traffic,
)
from pdelta.sim.simulate import simulate

STRESS_TRAFFIC = Traffic(idle=0.2, stall=0.4, reset=0.002, seed=1)
SETTING_REGISTERS = (
    Register.MARGIN,
    Register.TOLERANCE,
    Register.HALVINGS,
    Register.FLOOR_HALVINGS,
    Register.REPLAY,
)


def inject_fault(monkeypatch, owner, name, replacement):
    """Replace the function `name` of `owner` with `replacement(original, ...)`."""
    original = getattr(owner, name)
    monkeypatch.setattr(
        owner, name, lambda *args, **options: replacement(original, *args, **options)
    )


def _create_chooser(rng):
    return lambda *options: options[rng.integers(len(options))]


def create_random_plan(seed):
    rng = np.random.default_rng(seed)
    choose = _create_chooser(rng)
    features = choose(1, 2, 3, 4, 5, 7, 9)
    cores = choose(1, 2, 3, 4, 6)
    weight_bits = choose(10, 16, 16, 19, 24)
    rule, learning_rate = choose("window", "pdelta", "custom"), 2.0 ** -choose(1, 3, 5)
    parameters = Parameters(
        features=features,
        classes=choose(0, 2, 2, 3, 5),
        cores=cores,
        rule=rule,
        steps=rng.choice([0, 1, -1, -0.1875, 4], (3, 2, 2)) if rule == "custom" else None,
        margin=choose(0.125, 0.3, 1.0),
        margin_step=choose(1, 0.5, 0.75),
        resolution=int(rng.integers(1, cores + 1)),
        tolerance=choose(0, 0.2),
        learning_rate=learning_rate,
        rate_floor=learning_rate / 2 ** choose(0, 4, 9),
        stage_samples=choose(1, 2, 16, 37),
        delay=choose(1, 2, 3, 8, 16),
        sweep_weights=min(choose(1, 1, 2, 3), features + 1),
        recovery=(2, 0, 8, 64)[seed % 4],
        input_bits=choose(2, 5, 8, 12),
        weight_bits=weight_bits,
        product_bits=min(choose(4, 9, 12, 16), weight_bits),
        counter_bits=choose(6, 32),
    )

    def choose_size(maximum):
        return choose(1, maximum, int(rng.integers(1, maximum + 1)))

    folding = Folding(
        lanes=choose_size(parameters.inputs),
        cores=choose_size(parameters.cores),
        committees=choose_size(parameters.committees),
        dsps=choose(None, 0, 3),
        lut_ram=choose(True, False),
        block_depth=choose(2, 65),
        **choose({}, {}, {"spread": True}, {"pipelined": False}),
    )
    return Plan(parameters, folding)


def create_random_local_plan(seed, layer_count=None):
    rng = np.random.default_rng(seed)
    choose = _create_chooser(rng)
    layer_count, learning_rate = layer_count or choose(1, 2, 3, 4), 2.0 ** -choose(2, 4, 6)
    input_bits, weight_bits = choose(4, 6, 8, 8, 9), choose(12, 16, 16, 18)
    parameters = LocalParameters(
        features=choose(1, 2, 3, 4, 7),
        layers=tuple(choose(1, 2, 3, 4, 5, 7) for _ in range(layer_count - 1)),
        classes=choose(0, 2, 3, 5),
        rule=("linear", "half")[seed % 2],
        delays=np.cumsum([choose(1, 1, 2, 3, 6) for _ in range(layer_count)])[::-1].tolist(),
        tolerance=choose(0, 0.2),
        learning_rate=learning_rate,
        rate_floor=learning_rate / 2 ** choose(0, 4, 9),
        stage_samples=choose(1, 2, 16, 37),
        input_bits=input_bits,
        weight_bits=weight_bits,
        product_bits=choose(6, 9, 12),
        error_bits=choose(input_bits + 2, 12, 15),
        counter_bits=choose(6, 32),
    )
    lanes = choose(1, 1, 2, 3, 8)
    min_clocks = LocalPlan(parameters, LocalFolding(lanes=lanes)).pass_clocks
    folding = LocalFolding(
        lanes=lanes,
        clocks=choose(None, min_clocks, 2 * min_clocks, 3 * min_clocks, 99),
        dsps=choose(None, None, 0, 5),
        lut_ram=choose(True, False),
        block_depth=choose(2, 65),
    )
    return LocalPlan(parameters, folding)


def create_random_samples(parameters, rng, count):
    """Return uniform rows mixed with zero and extreme rows. Most are training samples."""
    minimum, maximum = parameters.input_codes[0], parameters.input_codes[-1]
    inputs = rng.integers(minimum, maximum + 1, (count, parameters.channels))
    extremes = rng.choice([minimum, maximum, 0], inputs.shape)
    inputs = np.where(rng.random((count, 1)) < 0.3, extremes, inputs)
    inputs *= rng.random((count, 1)) < 0.95
    targets = rng.integers(parameters.task.targets.start, parameters.task.targets.stop, count)
    learn = rng.random(count) < 0.85
    first = parameters.front_end.is_sequential and rng.random(count) < 0.06
    return Samples(inputs, targets, learn, first)


def create_random_state(parameters, rng):
    """Return a state during training, with pending updates and a sweep in progress."""
    kind = get_kind(parameters)
    weights = rng.normal(size=parameters.weight_shape) / np.sqrt(parameters.inputs)
    golden = kind.learner(parameters, kind.state.start(parameters, weights))
    samples = create_random_samples(parameters, rng, int(rng.integers(40)))
    golden.train(np.tile(samples.inputs, parameters.taps), samples.targets)
    return golden.state


def create_random_operations(parameters, rng, sample_count=60):
    """Return every kind of operation, applied to typical, all-zero and saturated weights."""

    def create_samples(count):
        return create_random_samples(parameters, rng, count)

    state_class = get_kind(parameters).state
    shape, limits = parameters.weight_shape, state_class.get_scalar_limits(parameters)
    operations = [create_samples(3 * sample_count), CheckState()]
    for register in SETTING_REGISTERS:
        if limit := limits.get(register.name.lower()):
            value = 0 if register == Register.REPLAY else int(rng.integers(limit + 1))
            operations += [SetRegister(register, value), create_samples(sample_count // 4)]
    operations += [Flush(), create_samples(2), CheckState()]
    for value in (-(1 << parameters.weight_bits - 1), (1 << parameters.weight_bits - 1) - 1):
        index = int(rng.integers(parameters.weights))
        operations += [SetWeight(index, value), create_samples(sample_count // 4)]
    for state in (
        state_class.start(parameters, np.zeros(shape)),
        create_random_state(parameters, rng),
        state_class.start(parameters, rng.choice([-4, 4], shape)),
    ):
        operations += [Restore(state), create_samples(sample_count)]
    return [*operations, CheckState()]


def assert_matches_golden(plan, simulator, samples=60):
    """Simulate every kind of operation under stalls and resets, and require no mismatch."""
    parameters, rng = plan.parameters, np.random.default_rng(0)
    state = create_random_state(parameters, rng)
    operations = create_random_operations(parameters, rng, samples)
    report = simulate(plan, state, operations, simulator=simulator, traffic=STRESS_TRAFFIC)
    assert report.first_mismatch is None, report.first_mismatch
    batches = [operation for operation in operations if isinstance(operation, Samples)]
    assert report.samples == sum(len(batch.inputs) for batch in batches)
