"""Shuffled epochs on the chip, and the self-test."""

import json
from dataclasses import replace

import numpy as np
import pytest

from pdelta.cli import main
from pdelta.constraints import load_board
from pdelta.fpga.planner import choose
from pdelta.golden import epochs
from pdelta.golden.parameters import Parameters
from pdelta.hdl.perceptron.plan import Folding
from pdelta.hdl.replay.sample_memory import SampleMemory
from pdelta.host import running
from pdelta.host.device import Device
from pdelta.host.examples import create_self_test, encode_epoch, train_as_chip
from pdelta.model import Model
from pdelta.model.shuffle import Shuffle
from pdelta.sim.virtual_board import VirtualBoard
from tests.helpers.links import (
    SMALL_PARAMETERS,
    FaultAfterBytes,
    RandomByteFaults,
    clear_faults,
    create_random_model,
    create_random_table,
)

SINGLE_CORE = Parameters(features=2, cores=1, stage_samples=300)


@pytest.mark.parametrize("row_count", [1, 2, 3, 64, 65, 127, 630])
def test_epochs_are_permutations_and_resume_at_any_position(row_count):
    order = epochs.compute_order(7, row_count, 0, 20 * row_count)
    assert (np.sort(order.reshape(20, row_count)) == np.arange(row_count)).all()
    assert np.array_equal(
        epochs.compute_order(7, row_count, 3 * row_count + 1, row_count),
        order[3 * row_count + 1 :][:row_count],
    )


@pytest.mark.parametrize("row_count", [150, 511, 512, 513])
def test_shuffle_mixes_a_table_sorted_by_class(row_count):
    order = epochs.compute_order(0, row_count, 0, 200 * row_count).reshape(200, row_count)
    is_first_class = order < row_count / 2
    assert len(np.unique(order, axis=0)) == 200
    assert (is_first_class[:, 1:] == is_first_class[:, :-1]).mean() == pytest.approx(0.5, abs=0.02)
    assert abs(is_first_class.mean(axis=0) - 0.5).max() < 0.2
    assert not np.array_equal(epochs.compute_order(1, row_count, 0, row_count), order[0])


@pytest.fixture(scope="module")
def shared_board():
    memory = SampleMemory(200)
    state, folding = create_random_model(SINGLE_CORE).state, Folding.parallel(SINGLE_CORE)
    with VirtualBoard(SINGLE_CORE, state, folding, memory=memory) as board:
        yield board


@pytest.fixture
def board(shared_board):
    Device(create_random_model(SINGLE_CORE), clear_faults(shared_board), keep_state=False).close()
    return shared_board


@pytest.mark.parametrize("row_count", [1, 2, 5, 16, 17, 129, 200])
def test_epochs_of_any_length_match_golden_model(board, row_count):
    model, table = (
        replace(create_random_model(SINGLE_CORE), shuffle=Shuffle(5, drawn=1234)),
        create_random_table(SINGLE_CORE, row_count),
    )
    device = Device(model, board)
    device.upload(table)
    assert device.checkpoint().state == model.state
    for samples in (1, 2 * row_count - 1, 700):
        device.train(samples)
        model = train_as_chip(model, table, samples)
        assert device.checkpoint().to_dict() == model.to_dict()


def test_run_issues_one_sample_per_clock(board):
    device = Device(create_random_model(SINGLE_CORE), board)
    device.upload(create_random_table(SINGLE_CORE, 150))
    assert 5000 < device.train(5000) < 5050


def test_balanced_epoch_must_fit_the_memory(board):
    model, table = (
        replace(create_random_model(SINGLE_CORE), shuffle=Shuffle(balance=1.0)),
        create_random_table(SINGLE_CORE, 110),
    )
    table[:, -1] = np.arange(110) < 10
    device = Device(model, board)
    assert device.upload(table) == 200
    with pytest.raises(ValueError, match=r"sample.memory.201"):
        device.upload(np.r_[table, table[-1:]])


def test_run_from_memory_tolerates_line_faults(board, tmp_path):
    model, table = create_random_model(SINGLE_CORE), create_random_table(SINGLE_CORE, 180)
    board.to_chip, board.to_host = RandomByteFaults(300, 1), RandomByteFaults(300, 2)
    options = {"samples": 3000, "save_every": 700, "output": tmp_path / "m.json", "timeout": 30}
    result, expected = (
        running.run_table(model, table, board, **options),
        train_as_chip(model, table, 3000),
    )
    assert result.retries > 5
    assert Model.load(tmp_path / "m.json").to_dict() == expected.to_dict()
    assert np.array_equal(result.prediction.predictions, expected.predict(table))


def test_checkpoint_waits_for_an_interrupted_run(board):
    def raise_interrupt():
        raise KeyboardInterrupt

    model, table = create_random_model(SINGLE_CORE), create_random_table(SINGLE_CORE, 100)
    device = Device(model, board)
    device.upload(table)
    board.to_host = FaultAfterBytes(100, raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        device.train(50_000)
    assert device.checkpoint().to_dict() == train_as_chip(model, table, 50_000).to_dict()


def test_self_test_runs_without_host_and_sets_leds():
    parameters = replace(SMALL_PARAMETERS, classes=0, cores=7, resolution=7, delay=1)
    model, table, folding = (
        create_random_model(parameters),
        create_random_table(parameters, 90),
        Folding(lanes=2, cores=4, lut_ram=False),
    )
    test, score = create_self_test(model, table)
    assert score.score > 0.5
    memory = SampleMemory(100, test)

    with VirtualBoard(parameters, model.state, folding, memory=memory) as board:
        assert board.leds == 0
        board.run_until_idle()
        assert board.leds == 0b01
        device = Device(model, board)
        assert device.chip.self_test_passed is True
        model = train_as_chip(model, table, test.samples)
        assert device.checkpoint().to_dict() == model.to_dict()

        # The host can still use the memory, and later runs do not change the result.
        device.restore(model)
        device.upload(table := create_random_table(parameters, 100, seed=1))
        device.train(250)
        assert device.checkpoint().state == train_as_chip(model, table, 250).state
        assert board.leds == 0b01

        # A reset restarts the test, here with a bit flip in one weight.
        faulty = create_random_model(parameters)
        faulty.state.weights[0, 0] ^= 1 << 10
        device.restore(faulty)
        device.chip.upload(*encode_epoch(model, create_random_table(parameters, 90)))
        board.reset()
        board.run_until_idle()
        assert board.leds == 0b10
        assert Device(model, board, keep_state=True).chip.self_test_passed is False


def test_self_test_without_improvement_is_rejected():
    table = create_random_table(SINGLE_CORE, 50)
    table[:, -1] = 0
    with pytest.raises(ValueError, match="without having learned"):
        create_self_test(create_random_model(SINGLE_CORE), table)


def test_planner_accounts_for_the_sample_memory():
    board = load_board("icebreaker")
    assert choose(SMALL_PARAMETERS, board, memory=SampleMemory(500)).fits
    assert (
        "a smaller sample memory"
        in choose(SMALL_PARAMETERS, board, memory=SampleMemory(5000)).refusal
    )


def test_estimate_sizes_the_self_test_from_its_table(tmp_path, capsys):
    create_random_model(SMALL_PARAMETERS).save(tmp_path / "m.json")
    np.savetxt(tmp_path / "d.csv", create_random_table(SMALL_PARAMETERS, 400), "%.6g", ",")
    arguments = ["estimate", str(tmp_path / "m.json"), "--board", "ulx3s-85f", "--json"]
    self_test_arguments = [*arguments, "--self-test", str(tmp_path / "d.csv")]
    assert (
        main(arguments),
        main(self_test_arguments),
        main([*self_test_arguments, "--sample-memory", "399"]),
    ) == (0, 0, 1)
    stdout, stderr = capsys.readouterr()
    without_test, with_test = map(json.loads, stdout.splitlines())
    assert with_test["brams"] > without_test["brams"]
    assert "a pass means" in stderr
    assert "has 400 rows, and the sample memory only 399" in stderr
