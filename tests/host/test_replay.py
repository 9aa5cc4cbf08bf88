"""Models with replay on designs whose buffer is the model's, smaller, larger or absent."""

import copy
import signal
from dataclasses import replace

import numpy as np
import pytest

from pdelta.golden.replay.contents import fill_class_memory, resize_replay
from pdelta.hdl.perceptron.plan import Folding
from pdelta.hdl.replay.sample_memory import SampleMemory
from pdelta.host import ports
from pdelta.host.device import Device
from pdelta.host.examples import train_as_chip
from pdelta.host.running import run_table
from pdelta.model import Model
from pdelta.sim.virtual_board import VirtualBoard
from pdelta.training.fitting import resume
from tests.helpers.links import (
    SMALL_PARAMETERS,
    create_random_model,
    create_random_table,
    train_in_software,
)

SIZES = {"replay": 5, "replay_depth": 8, "class_memory": 2}
PARAMETERS = replace(SMALL_PARAMETERS, **SIZES)
TABLE = create_random_table(PARAMETERS, 100)


def create_filled_model(**changes):
    model = create_random_model(replace(PARAMETERS, **changes))
    table = create_random_table(PARAMETERS, 50, seed=1)
    codes = model.encode_inputs(table), model.encode_targets(table)
    fill_class_memory(model.parameters, model.state, *codes)
    return train_in_software(model, table[:10])[0]


def resize_model(model, **sizes):
    return Model(*resize_replay(model.parameters, model.state, **sizes), model.encoding)


@pytest.fixture(scope="module")
def shared_board():
    """Its buffer is in SPRAM, and so starts empty."""
    state, folding = create_random_model(PARAMETERS).state, Folding(replay_spram=True)
    with VirtualBoard(PARAMETERS, state, folding, memory=SampleMemory(100)) as board:
        yield board


@pytest.fixture
def board(shared_board):
    Device(create_random_model(PARAMETERS), shared_board, keep_state=False).close()
    return shared_board


def test_the_chip_replays_as_the_golden_model_does(board):
    model, table = create_filled_model(), TABLE.copy()
    table[::3, -1] = np.nan
    expected = train_in_software(model, table[~np.isnan(table[:, -1])])[0]
    with Device(model, board) as device:
        assert device.checkpoint().state == model.state
        device.partial_fit(table)
        assert device.checkpoint().state == expected.state
        device.upload(TABLE)
        device.train(150)
        assert device.checkpoint().state == train_as_chip(expected, TABLE, 150).state
        assert (device.notes, device.chip.session.retry_count) == ([], 0)


def test_the_sample_memory_anneals_as_resumed_training_does(board, tmp_path):
    model, path = create_filled_model(rate_floor=2**-6, offline_halvings=3), tmp_path / "m.json"
    run_table(model, TABLE, board, samples=1300, save_every=700, output=path)
    assert Model.load(path).to_dict() == resume(model, TABLE, 1300).model.to_dict()


@pytest.mark.parametrize("has_output", [False, True])
def test_interrupted_training_resumes_with_the_remaining_samples(board, tmp_path, has_output):
    def record_point(point):
        points.append(point)
        return ""

    def train_and_interrupt(device, samples):
        signal.raise_signal(signal.SIGTERM)
        return train(device, samples)

    model, train, points = create_filled_model(), Device.train, []
    options = {"output": tmp_path / "m.json" if has_output else None, "save_every": 100}
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Device, "train", train_and_interrupt)
        run_table(model, TABLE, board, samples=250, format_command=record_point, **options)
    signal.signal(signal.SIGTERM, previous_handler)
    (point,) = points
    assert point.samples == 150
    start = Model.load(point.model_path) if has_output else model
    run_table(start, TABLE, board, samples=150, keep_state=point.keep_state, **options)
    assert Device(model, board).checkpoint() == train_as_chip(model, TABLE, 250)


def test_the_rows_are_loaded_into_a_chip_that_has_only_the_models_weights(board):
    model = create_random_model(PARAMETERS)
    fill_class_memory(PARAMETERS, model.state, model.encode_inputs(TABLE), TABLE[:, -1].astype(int))
    assert Device(model, board).chip.read_state() == model.state


@pytest.mark.parametrize("count", [0, 255])
def test_the_count_is_set_at_run_time_and_the_link_waits_for_it(board, tmp_path, count):
    model, path = create_filled_model(), tmp_path / "m.json"
    result = run_table(
        model, TABLE[:70], board, learn=True, output=path, settings={"replay": count}, timeout=0.01
    )
    model.state.replay = count
    expected, predictions = train_in_software(model, TABLE[:70])
    assert (result.prediction.predictions == predictions).all()
    assert Model.load(path).state == expected.state
    assert (result.retries, result.replay._asdict()) == (0, SIZES | {"replay": count})
    assert result.training_rate == pytest.approx(result.incoming_rate * (1 + count), rel=0.3)


@pytest.mark.parametrize(("depth", "class_memory"), [(128, 8), (4, 1), (4, 8)])
def test_a_model_with_other_sizes_keeps_them_and_resumes_exactly(
    board, tmp_path, depth, class_memory
):
    model, path = create_filled_model(replay_depth=depth, class_memory=class_memory), tmp_path / "m"
    assert "from 8 recent samples and 2" in run_table(model, TABLE, board, output=path).notes[0]
    assert Model.load(path).state == model.state
    run_table(model, TABLE[:40], board, learn=True, output=path)
    if depth > SIZES["replay_depth"]:  # The file then holds the chip's entire state.
        run_table(create_random_model(PARAMETERS, seed=1), TABLE[:1], board)
    run_table(Model.load(path), TABLE, board, learn=True, output=path, skip=40)

    saved, expected = Model.load(path), train_in_software(resize_model(model, **SIZES), TABLE)[0]
    assert saved.parameters == model.parameters
    assert Device(saved, board).chip.read_state() == expected.state
    assert (saved.state.weights == expected.state.weights).all()
    saved_rows, model_rows, chip_rows = (
        item.state.replay_inputs[item.parameters.replay_depth :].reshape(2, -1, 5)
        for item in (saved, model, expected)
    )
    assert (saved_rows[:, :2] == chip_rows[:, :class_memory]).all()
    assert (saved_rows[:, 2:] == model_rows[:, 2:]).all()


def test_the_count_of_a_design_with_less_replay_holds_in_later_sessions(board):
    model = create_filled_model(replay=9)
    board.reset()  # The next session takes the count of the fixture's model for the design's.
    with Device(model, board) as device:
        assert "replay is 5 per labelled sample" in device.notes[0]
        device.configure(replay=2)
    with Device(model, board) as device:
        device.partial_fit(TABLE)
        saved = device.checkpoint()
    assert saved.state.replay == 9
    model.state.replay = saved.state.replay = 5
    assert saved.state == train_in_software(model, TABLE)[0].state


def test_a_model_without_replay_bypasses_the_designs_buffer(board):
    model = create_random_model(SMALL_PARAMETERS)
    with Device(model, board) as device:
        with pytest.raises(ValueError, match="replay must be 0"):
            device.configure(replay=2)
        device.partial_fit(TABLE)
        assert device.checkpoint().state == train_in_software(model, TABLE)[0].state


def test_a_design_without_a_buffer_leaves_the_models_unchanged():
    model = create_filled_model()
    expected = copy.deepcopy(model)
    expected.learner.train(model.encode_inputs(TABLE), model.encode_targets(TABLE), replay=False)
    with ports.create_virtual_board(SMALL_PARAMETERS) as board, Device(model, board) as device:
        assert "design's replay is none" in device.notes[0]
        with pytest.raises(ValueError, match="replay must be 0"):
            device.configure(replay=2)
        device.restore(model)
        device.partial_fit(TABLE)
        assert device.checkpoint().state == expected.state
