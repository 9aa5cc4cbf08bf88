"""A run keeps the chip's learning, and an interrupted one loses nothing and resumes exactly."""

import json
import shlex
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pdelta.cli import main
from pdelta.host import ports
from pdelta.host.device import Device
from pdelta.host.examples import encode_training_rows
from pdelta.host.row_output import RowOutput
from pdelta.host.running import run_table
from pdelta.host.session import LinkError
from pdelta.model import Model
from tests.helpers.links import (
    SMALL_PARAMETERS,
    FaultAfterBytes,
    create_random_model,
    create_random_table,
    train_in_software,
)

MODEL, OTHER_MODEL = (create_random_model(SMALL_PARAMETERS, seed) for seed in (0, 1))
TABLE = create_random_table(SMALL_PARAMETERS, 2000).round(4)
ROWS = TABLE[:100]
LEARNED_MODEL = train_in_software(MODEL, ROWS)[0]


@pytest.fixture(scope="module")
def shared_board():
    with ports.create_virtual_board(SMALL_PARAMETERS) as board:
        yield board


@pytest.fixture
def board(shared_board, tmp_path, monkeypatch):
    """A board in the state of `MODEL`, which the command line opens as the port "board"."""
    shared_board.to_chip = shared_board.to_host = bytes
    Device(MODEL, shared_board, keep_state=False).close()
    open_session = ports.open_session
    monkeypatch.setattr(ports, "open_session", lambda _, *rest: open_session(shared_board, *rest))
    monkeypatch.chdir(tmp_path)
    MODEL.save("m.json")
    np.savetxt("my data.csv", TABLE, "%.4f", ",")
    return shared_board


def read_state(board):
    with Device(MODEL, board, keep_state=True) as device:
        return device.checkpoint().state


def test_predicting_keeps_what_the_chip_has_learned_from_the_model(board):
    run_table(MODEL, ROWS, board, learn=True)
    result = run_table(MODEL, ROWS, board)
    assert (result.prediction.predictions == LEARNED_MODEL.predict(ROWS)).all()
    assert "keeps its state" in result.notes[0]
    assert read_state(board) == LEARNED_MODEL.state
    run_table(MODEL, ROWS, board, keep_state=False)
    assert read_state(board) == MODEL.state


def test_another_model_replaces_only_learning_that_is_saved(board):
    run_table(OTHER_MODEL, ROWS, board)
    run_table(MODEL, ROWS, board, learn=True, output="saved.json")
    Path("saved.json").unlink()
    inputs = tuple(replace(item, offset=0.5) for item in MODEL.encoding.inputs)
    rescaled_model = replace(MODEL, encoding=replace(MODEL.encoding, inputs=inputs))
    for model in (OTHER_MODEL, rescaled_model):
        with pytest.raises(ValueError, match=r"keep_state=True.*keep_state=False"):
            run_table(model, ROWS, board)
    run_table(MODEL, ROWS, board, keep_state=True, output="saved.json")
    assert Model.load("saved.json").state == LEARNED_MODEL.state
    run_table(OTHER_MODEL, ROWS, board)
    assert read_state(board) == OTHER_MODEL.state


def test_the_learning_of_a_session_that_was_never_closed_is_kept(board):
    Device(MODEL, board).partial_fit(TABLE[:900, :-1], 1 - TABLE[:900, -1])
    with pytest.raises(ValueError, match="to discard it"):
        Device(OTHER_MODEL, board)
    assert Device(MODEL, board).counters().samples == 900


def test_the_learning_of_another_computer_is_kept(board):
    run_table(MODEL, ROWS[:30], board, learn=True)
    shutil.rmtree("history")
    with pytest.raises(ValueError, match="to discard it"):
        Device(OTHER_MODEL, board)
    assert run_table(MODEL, ROWS, board).counters.samples == 30


def test_the_state_of_a_bitstream_is_replaced(board):
    run_table(LEARNED_MODEL, ROWS, board)
    shutil.rmtree("history")
    board.reset()
    run_table(OTHER_MODEL, ROWS, board)
    assert read_state(board) == OTHER_MODEL.state


def test_an_interrupted_write_of_the_state_is_not_taken_for_learning(board):
    board.to_chip = FaultAfterBytes(500)
    with pytest.raises(LinkError):
        Device(train_in_software(OTHER_MODEL, ROWS)[0], board, keep_state=False)
    board.to_chip = bytes
    assert Device(MODEL, board).checkpoint().state == MODEL.state


def run_until_interrupted(board, capsys, options):
    """Return the output of a run that gets Ctrl-C, and the arguments of the command it advises."""
    board.to_host = FaultAfterBytes(1500, lambda: signal.raise_signal(signal.SIGINT))
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert main(["run", "m.json", "my data.csv", "--port", "board", *options.split()]) == 130
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    stdout, stderr = capsys.readouterr()
    return stdout, shlex.split(stderr.partition("as in: pdelta ")[2].splitlines()[0])


@pytest.mark.parametrize("repeated_settings", [[], ["--set", "learning_rate=2^-6"]])
@pytest.mark.parametrize("output", ["", "-o out.json"])
def test_ctrl_c_and_the_advised_command_equal_one_run(board, capsys, output, repeated_settings):
    options = f"--learn --no-header --set learning_rate=2^-6 {output}"
    first_output, command = run_until_interrupted(board, capsys, options)
    first_lines = first_output.split()[1:]
    assert 300 < len(first_lines) < len(TABLE)
    assert command[-2:] == ["--skip", str(len(first_lines))]
    assert "--no-header" in command
    assert main(command + repeated_settings) == 0
    model = create_random_model(SMALL_PARAMETERS)
    model.state.halvings = 1
    model, predictions = train_in_software(model, TABLE)
    assert first_lines + capsys.readouterr().out.split()[1:] == list(map(str, predictions))
    assert read_state(board) == model.state
    assert not output or Model.load("out.json").state == model.state


def test_ctrl_c_leaves_valid_json(board, capsys):
    first_output, command = run_until_interrupted(board, capsys, "--json")
    assert main(command) == 0
    first, second = json.loads(first_output), json.loads(capsys.readouterr().out)
    assert first["interrupted"]
    assert first["rows"] + second["rows"] == len(TABLE)
    assert first["predictions"] + second["predictions"] == MODEL.predict(TABLE).tolist()


def test_a_closed_pipe_does_not_end_learning(board, monkeypatch):
    def raise_broken_pipe(*_, **__):
        raise BrokenPipeError

    monkeypatch.setattr("pdelta.cli.predictions.print", raise_broken_pipe, raising=False)
    assert main(["run", "m.json", "my data.csv", "--port", "board", "--learn", "-o", "o"]) == 141
    assert Model.load("o").state.samples == len(TABLE)


def test_predictions_are_written_in_bounded_batches_with_a_forecast_delay():
    parameters = replace(SMALL_PARAMETERS, features=4, taps=2, horizon=3, classes=0)
    model, table = create_random_model(parameters), create_random_table(parameters, 20_000)
    rows, batches = encode_training_rows(model, table), []
    output, codes = RowOutput(model, rows, 7, batches.append), np.arange(len(rows.steps.learn))
    while output.next_step < len(codes):
        output.append(codes[output.next_step :][:32])
    assert sum(map(len, batches)) > 15_000
    assert max(map(len, batches)) <= 4096
    output.flush(is_final=True)
    assert (np.concatenate(batches) == model.decode(rows.prediction_step_indices[7:])).all()


def test_the_rows_that_an_interrupt_leaves_out_of_interleaved_recordings_are_masked():
    rows, batches = encode_training_rows(MODEL, ROWS[:6]), []
    order = np.array([0, 3, 1, 4, 2, 5])
    rows = rows._replace(prediction_step_indices=order, target_step_indices=order)
    output = RowOutput(MODEL, rows, 0, batches.append)
    output.append(np.array([1, 0, 1, 0]))
    output.flush(is_final=True)
    assert np.ma.concatenate(batches).tolist() == [1, 0, 0, None, 1]
