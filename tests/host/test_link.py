"""The host against the virtual board: streaming, state, faults and the command line."""

import json
import os
from dataclasses import replace

import numpy as np
import pytest

from pdelta.cli import main
from pdelta.golden.parameters import Parameters
from pdelta.hdl.perceptron.plan import Folding
from pdelta.host import ports, running
from pdelta.host.device import Device
from pdelta.host.session import LinkError
from pdelta.model import Model
from pdelta.sim.virtual_board import VirtualBoard
from tests.helpers.links import (
    SMALL_PARAMETERS,
    FaultAfterBytes,
    RandomByteFaults,
    clear_faults,
    create_random_model,
    create_random_table,
    train_in_software,
)

MODEL, TABLE = create_random_model(SMALL_PARAMETERS), create_random_table(SMALL_PARAMETERS, 600)


@pytest.fixture(scope="module")
def shared_board():
    with ports.create_virtual_board(SMALL_PARAMETERS) as board:
        yield board


@pytest.fixture
def board(shared_board):
    return clear_faults(shared_board)


@pytest.fixture
def device(board):
    with Device(MODEL, board, keep_state=False) as device:
        yield device


@pytest.fixture
def input_paths(tmp_path):
    MODEL.save(tmp_path / "model.json")
    np.savetxt(tmp_path / "data.csv", TABLE, "%.6g", ",")
    return [str(tmp_path / name) for name in ("model.json", "data.csv")]


def test_the_chip_predicts_and_learns_as_the_golden_model_does(device):
    assert np.array_equal(device.predict(TABLE), MODEL.predict(TABLE))
    assert device.checkpoint().state == MODEL.state
    expected, predictions = train_in_software(MODEL, TABLE)
    assert np.array_equal(device.partial_fit(TABLE[:, :-1], TABLE[:, -1]), predictions)
    assert device.checkpoint().state == expected.state
    assert device.counters() == (600, (predictions != TABLE[:, -1]).sum(), 0)
    assert device.chip.session.retry_count == 0
    device.clear_counters()
    assert device.counters() == (0, 0, 0)


@pytest.mark.parametrize(
    ("parameters", "folding", "clocks_per_bit"),
    [
        # Samples larger than the default buffer, in beats that end mid-byte; two-byte results.
        (
            Parameters(features=190, classes=0, cores=9, resolution=9, input_bits=11, delay=2),
            Folding(lanes=3, lut_ram=False),
            5,
        ),
        # A learner many times slower than the line, which exercises flow control.
        (
            Parameters(features=2, classes=5, cores=7, input_bits=4, delay=1),
            Folding(pipelined=False, lut_ram=False),
            7,
        ),
    ],
)
def test_other_designs_stream_without_a_dropped_frame(parameters, folding, clocks_per_bit):
    model, table = create_random_model(parameters), create_random_table(parameters, 70)
    with VirtualBoard(parameters, model.state, folding, clocks_per_bit=clocks_per_bit) as board:
        device = Device(model, board, keep_state=True)
        inputs = model.encode_inputs(table)
        assert np.array_equal(device.chip.stream(inputs).votes, model.learner.votes(inputs).max(1))
        expected, predictions = train_in_software(model, table)
        assert np.array_equal(device.partial_fit(table), predictions)
        device.flush()
        expected.learner.flush()
        assert device.checkpoint().state == expected.state
        assert device.chip.session.retry_count == 0


def test_a_saved_state_resumes_exactly_in_software_and_on_another_board(device, tmp_path):
    device.partial_fit(TABLE[:333])
    device.save(tmp_path / "half.json")
    expected_state = train_in_software(MODEL, TABLE)[0].state
    assert (
        train_in_software(Model.load(tmp_path / "half.json"), TABLE[333:])[0].state
        == expected_state
    )
    with Device(tmp_path / "half.json", "sim") as other:
        other.partial_fit(TABLE[333:])
        assert other.checkpoint().state == expected_state


def test_weights_and_settings_can_be_read_and_written(device):
    other = create_random_model(replace(SMALL_PARAMETERS, margin=0.5, rate_floor=2**-8), seed=1)
    other.state.halvings = 2
    device.write_weights(other.state.weights / 2**14)
    device.configure(margin=0.5, learning_rate=2**-7, rate_floor=2**-8)
    assert np.array_equal(device.read_weights() * 2**14, other.state.weights)
    assert device.settings() == (0.5, 0, 2**-7, 2**-8)
    device.partial_fit(TABLE)
    assert device.checkpoint().state == train_in_software(other, TABLE)[0].state


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda device: device.configure(margin=0.1, cores=5), "settings are margin"),
        (lambda device: device.configure(learning_rate=0.01), "power of two"),
        (lambda device: device.configure(margin=-1), "margin must be"),
        (lambda device: device.write_weights(np.full((3, 6), 2.0)), "from −2"),
        (lambda device: device.write_weights(np.zeros((3, 5))), "shape"),
        (lambda device: device.partial_fit(TABLE[:, :-1]), "target column"),
        (lambda device: device.partial_fit(TABLE[:3], [0, 1]), "one target each"),
        (lambda device: device.partial_fit(TABLE[:3], [0, np.nan, 7]), "row 3"),
        (lambda device: device.chip.stream(np.full((1, 5), 128)), "from -128 to 127"),
        (lambda device: device.upload(TABLE), "no sample memory"),
        (lambda device: device.train(10), "upload a table first"),
        (
            lambda device: device.restore(create_random_model(replace(SMALL_PARAMETERS, delay=5))),
            "another design",
        ),
    ],
)
def test_an_invalid_request_is_rejected_and_changes_nothing(device, action, message):
    with pytest.raises(ValueError, match=message):
        action(device)
    assert device.checkpoint().state == MODEL.state


def test_rows_without_a_target_are_only_predicted(device):
    table = TABLE[:50].copy()
    table[::3, -1] = np.nan
    assert len(device.partial_fit(table)) == 50
    assert len(device.partial_fit(table[:0])) == 0
    assert (
        device.checkpoint().state
        == train_in_software(MODEL, table[~np.isnan(table[:, -1])])[0].state
    )


@pytest.mark.parametrize("change", [{"features": 900}, {"cores": 5}, {"rule": "pdelta"}])
def test_a_model_of_another_design_is_rejected_before_any_write(board, device, change):
    with pytest.raises(ValueError, match="another design"):
        Device(create_random_model(replace(SMALL_PARAMETERS, **change)), board)
    assert Device(MODEL, board, keep_state=True).checkpoint().state == MODEL.state


def test_a_thousand_line_faults_change_no_bit():
    # Not the shared board: its sequence number and queued bytes would move the seeded faults.
    with ports.create_virtual_board(SMALL_PARAMETERS) as board:
        board.to_chip, board.to_host = sent, received = (
            RandomByteFaults(350, seed=1),
            RandomByteFaults(150, seed=2),
        )
        model, seed = MODEL, 0
        while sum(fault_counts := sent.counts + received.counts) < 1000 or min(fault_counts) < 50:
            device, table = (
                Device(model, board, timeout=30),
                create_random_table(SMALL_PARAMETERS, 50 + seed, seed),
            )
            (model, predictions), seed = train_in_software(model, table), seed + 37
            assert np.array_equal(device.partial_fit(table), predictions)
            assert device.checkpoint().state == model.state
    assert model.state.samples > 1000


@pytest.mark.parametrize("direction", ["to_chip", "to_host"])
def test_a_fault_at_any_byte_of_a_frame_trains_exactly_once(board, device, direction):
    model = MODEL
    for byte_index in range(19 if direction == "to_chip" else 8):
        # The byte is replaced by one copy per mask: dropped, duplicated or corrupted.
        for xor_masks in ([], [0, 0], [0x80], [1]):
            pending_faults = [(byte_index, xor_masks)]

            def inject_fault(data, pending_faults=pending_faults):
                output = bytearray(data)
                if pending_faults and output:
                    index, masks = pending_faults.pop()
                    if index < len(output):
                        output[index : index + 1] = [output[index] ^ mask for mask in masks]
                    else:
                        pending_faults.append((index - len(output), masks))
                return bytes(output)

            setattr(board, direction, inject_fault)
            rows = TABLE[byte_index : byte_index + 2]
            model, predictions = train_in_software(model, rows)
            assert np.array_equal(device.partial_fit(rows), predictions)
            assert not pending_faults
    assert device.checkpoint().state == model.state


def test_streaming_saturates_the_line_despite_adapter_latency(board, device):
    table = create_random_table(SMALL_PARAMETERS, 6000)
    board.latency, start_time = 0.016, board.seconds
    device.counters()
    assert board.seconds - start_time > 0.016
    start_time = board.seconds
    device.partial_fit(table)
    assert table.size * 10 / board.baud / (board.seconds - start_time) > 0.8


@pytest.mark.parametrize("direction", ["to_chip", "to_host"])
def test_a_disconnection_leaves_a_resumable_checkpoint(board, tmp_path, direction):
    path = tmp_path / "saved.json"
    setattr(board, direction, FaultAfterBytes({"to_chip": 4000, "to_host": 2000}[direction]))
    with pytest.raises(
        LinkError, match=r"check the cable.*saved.json holds.*skip=\d+"
    ) as error_info:
        running.run_table(
            MODEL, TABLE, board, learn=True, output=path, save_every=100, keep_state=False
        )
    row_count = int(str(error_info.value).rpartition("=")[2])
    assert 0 < row_count < 600
    assert Model.load(path).state == train_in_software(MODEL, TABLE[:row_count])[0].state
    setattr(board, direction, bytes)
    running.run_table(Model.load(path), TABLE, board, learn=True, output=path, skip=row_count)
    assert Model.load(path).state == train_in_software(MODEL, TABLE)[0].state


def test_a_reset_of_the_board_is_an_error(board, device):
    board.to_host = FaultAfterBytes(200, board.reset)
    for _ in range(2):
        with pytest.raises(LinkError, match="was reset or reprogrammed"):
            device.partial_fit(TABLE)


def test_after_an_interrupt_the_chip_has_learned_a_prefix_of_the_rows(board, device):
    def raise_interrupt():
        raise KeyboardInterrupt

    board.to_host = FaultAfterBytes(100, raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        device.partial_fit(table := create_random_table(SMALL_PARAMETERS, 3000))
    state = device.checkpoint().state
    assert 0 < state.samples < 3000
    assert state == train_in_software(MODEL, table[: state.samples])[0].state


def test_an_unresponsive_missing_or_corrupting_port_is_diagnosed(board, tmp_path):
    master_fd, slave_fd = os.openpty()
    with pytest.raises(LinkError, match=r"no response from .*pdelta load.* 1,000,000 baud"):
        Device(MODEL, os.ttyname(slave_fd), timeout=0.1)
    os.close(master_fd)
    os.close(slave_fd)
    with pytest.raises(LinkError, match="there is no such port"):
        Device(MODEL, str(tmp_path / "absent"))
    board.to_host = lambda data: bytes(byte ^ 1 for byte in data)
    with pytest.raises(LinkError, match="responds, but not as a pdelta board"):
        Device(MODEL, board)


def test_run_prints_the_same_output_as_predict(input_paths, capsys):
    assert main(["predict", *input_paths]) == 0
    expected = capsys.readouterr().out
    assert main(["run", *input_paths, "--port", "sim"]) == 0
    assert capsys.readouterr().out == expected


def test_run_learns_through_a_plain_serial_port_in_real_time(board, input_paths, capsys):
    model_path, data_path = input_paths
    options = ["--learn", "-o", model_path, "--set", "margin=0.5", "--timeout", "60", "--json"]
    Device(MODEL, board, keep_state=False).close()
    initial_model = create_random_model(replace(SMALL_PARAMETERS, margin=0.5))
    with board.serve_in_background() as path:
        assert main(["run", *input_paths, "--port", path, *options]) == 0
    expected, predictions = train_in_software(initial_model, np.loadtxt(data_path, delimiter=","))
    result = json.loads(capsys.readouterr().out)
    assert (result["predictions"], result["samples"]) == (predictions.tolist(), 600)
    assert Model.load(model_path).state == expected.state


def test_run_does_not_overwrite_the_data_file(input_paths, capsys):
    assert main(["run", *input_paths, "--port", "sim", "--learn", "-o", input_paths[1]]) == 1
    assert "is the data file" in capsys.readouterr().err
