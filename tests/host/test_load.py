"""`pdelta load`, with a stub of openFPGALoader that records its arguments."""

import json
from pathlib import Path

import pytest

from pdelta import Parameters
from pdelta.cli import main
from pdelta.constraints import load_board
from pdelta.fpga.build import Build
from pdelta.fpga.planner import choose
from tests.helpers.faults import write_shell_script


@pytest.fixture
def run_load(tmp_path, monkeypatch):
    def run_with_stub(board, *options, script_tail="", **changes):
        """Return the exit status, and the loader's options or None if it did not run."""
        argument_log = tmp_path / "arguments"
        loader = write_shell_script(
            tmp_path / "loader", f'printf "%s\\n" "$@" > "{argument_log}"\n{script_tail}'
        )
        monkeypatch.setenv("OPENFPGALOADER", loader)
        build_directory = tmp_path / "my build"
        build_directory.mkdir()
        (build_directory / "pdelta.bit").touch()
        design = choose(Parameters(features=2), None)
        build_record = Build(load_board(board), design, 50, 1_000_000, Path("pdelta.bit")).to_dict()
        (build_directory / "build.json").write_text(json.dumps(build_record | changes))
        status = main(["load", str(build_directory), *options])
        if not argument_log.exists():
            return status, None
        *arguments, bitstream = argument_log.read_text().splitlines()
        assert bitstream == str(build_directory / "pdelta.bit")
        return status, " ".join(arguments)

    return run_with_stub


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["ulx3s-85f"], "--board ulx3s --write-sram"),
        (["ulx3s-85f", "--flash"], "--board ulx3s --write-flash"),
        (["icebreaker", "--flash"], "--board ice40_generic --write-flash"),
        (["icebreaker", "--sram"], "--board ice40_generic --write-sram"),
        (["ecpix5-85f", "--loader-options=--freq 1M"], "--board ecpix5 --write-sram --freq 1M"),
    ],
)
def test_the_sram_is_loaded_unless_the_flash_is_requested(run_load, command, expected):
    assert run_load(*command) == (0, expected)


@pytest.mark.parametrize("command", [["icebreaker"], ["icestick"], ["orangecrab-25f", "--sram"]])
def test_a_flash_only_board_requires_the_flash_option(run_load, capsys, command):
    assert run_load(*command) == (1, None)
    assert "add --flash" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("board", "output", "status"),
    [
        ("ulx3s-85f", "unable to open ftdi device: -3 (device not found)", 1),
        ("icebreaker", r"Writing: [==] 100.00%%\nDone\nWait for CDONE FAIL", 0),
        ("icebreaker", r"Writing: [==] 100.00%%\nDone\nReset and Wait for CDONE:\nFail", 0),
        ("icestick", r"Done\nWait for CDONE\n\033[31mFail\033[0m", 0),
        ("icebreaker", r"Error: block protection is set\nWait for CDONE DONE", 0),
        ("orangecrab-25f", r"download: failed 10 5\n\rLoading: [==] 100.00%%\nFail", 0),
        ("orangecrab-25f", r"Loading: [==] 100.00%%\nDone\nError: dfuERROR state", 0),
    ],
)
def test_a_failure_of_the_loader_is_an_error(run_load, capsys, board, output, status):
    assert run_load(board, "--flash", script_tail=f"printf '{output}\\n'; exit {status}")[0] == 1
    message = capsys.readouterr().err
    assert "openFPGALoader failed" in message
    assert ("hold the OrangeCrab's button" in message) == board.startswith("orangecrab")


def test_the_warnings_of_a_successful_load_are_no_error(run_load):
    output = (
        r"Unable to open device: 1d6b:0002 (bus 1, device  1) Error: LIBUSB_ERROR_ACCESS -> skip\n"
        r"\tSFDP Continue on Fail : No\nLoading: [==] 100.00%%\nDone\n"
        r"Error: Fail to release interface\n"
    )
    assert run_load("orangecrab-85f", "--flash", script_tail=f"printf '{output}'")[0] == 0


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["upduino", "--flash"], (0, "--board ice40_generic --cable ft232 --write-flash")),
        (["ecpix5-45f"], (0, "--board ecpix5 --cable ft4232 --write-sram")),
        (["ecpix5-45f", "--loader-options=-c x"], (1, "--board ecpix5 --write-sram -c x")),
    ],
)
def test_a_board_without_an_ft2232_is_loaded_through_its_own_cable(run_load, command, expected):
    script_tail = """case "$*" in *"--cable ft232"*|*"--cable ft4232"*) echo Done;;
        *) echo "unable to open ftdi device: -3 (device not found)"; exit 1;; esac"""
    assert run_load(*command, script_tail=script_tail) == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bitstream": "gone.bit"}, "gone.bit is missing"),
        ({"baud": None}, "baud must be a valid integer"),
        ({"programmer": ""}, "names no programmer"),
    ],
)
def test_an_invalid_build_is_rejected_with_the_cause(run_load, capsys, change, message):
    assert run_load("ulx3s-85f", **change) == (1, None)
    assert message in capsys.readouterr().err


def test_a_directory_without_a_build_is_rejected(tmp_path, capsys):
    assert main(["load", str(tmp_path)]) == 1
    assert "has no build.json" in capsys.readouterr().err
