"""Each failure gives one error line and a non-zero status, and leaves existing files intact."""

import errno
import gc
import json
import os
import signal
import subprocess
import sys
import time
import warnings
from contextlib import suppress
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from amaranth.hdl import UnusedElaboratable

from pdelta import train
from pdelta.cli import main, make_parser
from pdelta.cli.process import run_command
from pdelta.fpga import flow
from pdelta.training.settings import NAMES
from tests.helpers.faults import simulate_full_disk, write_shell_script
from tests.helpers.tables import NO_SEARCH_SETTINGS, create_plant_table

pytestmark = pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")

PROGRAM = [sys.executable, "-c", "from pdelta.cli import console; console()"]
MINIMAL_SETTINGS = {"cores": 1, "resolution": 1, "ramps": 0}
SET_ARGUMENTS = "--set " + " ".join(f"{name}={value}" for name, value in NO_SEARCH_SETTINGS.items())


@pytest.fixture(autouse=True, scope="module")
def _collect_unused_designs():
    """A command that fails early never elaborates its design, of which Amaranth would warn."""
    yield
    with warnings.catch_warnings(action="ignore", category=UnusedElaboratable):
        gc.collect()


@pytest.fixture(autouse=True)
def _create_project_files(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("PDELTA_CACHE", str(tmp_path / "cache"))
    table = create_plant_table(60)[["heat", "soil"]].replace("peat", "clay")
    table.to_csv("d.csv", index=False)
    train(table, **NO_SEARCH_SETTINGS | MINIMAL_SETTINGS).model.save("m.json")
    Path("top.bin").touch()
    build_record = {"board": "icebreaker", "programmer": "x", "baud": 1, "bitstream": "top.bin"}
    Path("build.json").write_text(json.dumps(build_record))


def snapshot_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def assert_fails(capsys):
    def check_failure(command, message):
        original_files = snapshot_files()
        capsys.readouterr()
        assert main(command.split()) == 1
        last_line = capsys.readouterr().err.splitlines()[-1]
        assert last_line.startswith("pdelta: ") and message in last_line
        assert snapshot_files() == original_files

    return check_failure


@pytest.mark.parametrize(
    "command",
    [
        "predict m.json d.csv",
        "train d.csv --resume m.json -o m.json",
        "verify m.json d.csv",
        "estimate m.json --board icebreaker",
        "build m.json --board icebreaker -o out",
        "export m.json -o out",
        "run m.json d.csv --port sim",
    ],
)
def test_a_model_that_is_newer_damaged_or_missing(assert_fails, command):
    text = Path("m.json").read_text()
    Path("m.json").write_text(json.dumps(json.loads(text) | {"version": 99}))
    assert_fails(command, "upgrade pdelta")
    Path("m.json").write_text(text[: len(text) // 2])
    assert_fails(command, "m.json is damaged")
    Path("m.json").unlink()
    assert_fails(command, "m.json: No such file")


@pytest.mark.parametrize(
    ("command", "variable", "message"),
    [
        ("verify m.json d.csv", "PATH", "install a C++ compiler"),
        ("verify m.json d.csv --simulator icarus", "PATH", "iverilog was not found"),
        ("verify m.json d.csv --simulator verilator", "PATH", "verilator was not found"),
        ("export m.json -o out", "YOSYS", "unset YOSYS"),
        ("load . --flash", "PATH", "openFPGALoader was not found"),
    ],
)
def test_a_missing_tool(assert_fails, monkeypatch, command, variable, message):
    for name in ("CXX", "OPENFPGALOADER"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(variable, "nowhere")
    assert_fails(command, message)


@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("train d.csv -o other.csv", "other.csv"),
        ("train d.csv -o n.json --plot p.svg", "p.svg"),
        ("evaluate d.csv --stream --plot p.png", "p.png"),
        ("run m.json d.csv --port sim -o notes.json", "notes.json"),
        ("verify m.json d.csv --vcd w.vcd", "w.vcd"),
        ("export m.json -o . --name pump --analog", "pump_tb.cir"),
        ("export m.json -o . --name pump", "pump.v"),
        ("build m.json --board icebreaker -o .", "build.json"),
        ("demo -o .", "build.json"),
        ("demo -o .", "model.json"),
        ("analog m.json d.csv --plot p.pdf", "p.pdf"),
        ("characterise -o chip.json", "chip.json"),
        ("reproduce local", "pdelta-local.png"),
    ],
)
def test_a_file_that_pdelta_did_not_write_needs_force(assert_fails, command, path):
    Path(path).write_text('{"gain_mismatch": 0.1, "author": "not pdelta"}\n')
    assert_fails(command, f"{path} exists, and is not")


@pytest.mark.parametrize("suffix", ["png", "svg", "pdf"])
def test_empty_files_and_own_outputs_are_replaced_and_others_with_force(assert_fails, suffix):
    Path("n.json").touch()
    command = f"train d.csv --plot p.{suffix} {SET_ARGUMENTS} -o"
    for _ in range(2):
        assert main(f"{command} n.json".split()) == 0
    assert_fails(f"{command} p.{suffix} --force", "must be different files")
    assert_fails(f"{command} d.csv", "another input: choose another output, or add --force")
    assert main(f"{command} d.csv --force".split()) == 0
    assert Path("d.csv").read_text() == Path("n.json").read_text()


@pytest.mark.parametrize("value", ["1.5", "nan", "1e400", "[[1]]", '{"a":1}', "x", ""])
def test_no_value_of_a_setting_gives_a_traceback(value, capsys):
    parser = make_parser()
    for name in NAMES:
        command = f"train d.csv -o n.json {SET_ARGUMENTS} samples=1 {name}={value}"
        if run_command(parser.parse_args(command.split())):
            assert capsys.readouterr().err.splitlines()[-1].startswith("pdelta: ")
    for name in ("margin", "tolerance", "learning_rate", "rate_floor", "replay"):
        assert main(f"run m.json d.csv --port absent --set {name}={value}".split()) == 1


def test_the_program_starts_on_a_system_without_fork():
    source = """if True:
        from multiprocessing import context
        del context._concrete_contexts["fork"], context._concrete_contexts["forkserver"]
        context._default_context._default_context = context._concrete_contexts["spawn"]
        from pdelta.cli import console
        console()
    """
    command = [sys.executable, "-c", source, *f"evaluate d.csv --jobs 2 {SET_ARGUMENTS}".split()]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "Warning" in result.stderr) == (0, False), result.stderr


def test_a_full_disk_while_writing_a_model_or_a_plot(assert_fails):
    assert main(f"evaluate d.csv --plot p.svg {SET_ARGUMENTS}".split()) == 0
    with simulate_full_disk(500):
        assert_fails(f"train d.csv -o m.json {SET_ARGUMENTS}", "cannot write m.json")
        assert_fails(f"evaluate d.csv --plot p.svg --seed 1 {SET_ARGUMENTS}", "cannot write p.svg")


def test_a_full_disk_while_writing_a_waveform(assert_fails, monkeypatch):
    Path("w.vcd").write_text("earlier")
    monkeypatch.setattr(
        "pdelta.verification.simulate", lambda *_, waveform, **__: waveform.write(bytes(1 << 20))
    )
    with simulate_full_disk(500):
        assert_fails("verify m.json d.csv --vcd w.vcd --force", "cannot write w.vcd")


def test_a_full_disk_while_writing_the_cache(assert_fails, tmp_path):
    with simulate_full_disk(500):
        assert_fails("export m.json -o out", f"cannot write the cache {tmp_path / 'cache'}")
    assert not list((tmp_path / "cache").glob("*/*/"))


@pytest.mark.parametrize("command", ["export", "build --board ice40-hx8k"])
def test_a_disk_that_fills_between_the_files_of_a_directory(
    assert_fails, monkeypatch, tmp_path, command
):
    def fake_route(seed, placer):
        for name in ("top.bin", "tool.log"):
            (tmp_path / name).write_text(str(next(versions)))
        return flow.RoutingResult(
            999, flow.Resources(), tmp_path / "top.bin", [tmp_path / "tool.log"]
        )

    def fail_third_fsync(descriptor):
        if (inode := os.fstat(descriptor).st_ino) not in synced_inodes and len(synced_inodes) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        synced_inodes.add(inode)

    versions, synced_inodes = count(), set()
    netlist = SimpleNamespace(pack=flow.Resources, route=fake_route)
    monkeypatch.setattr("pdelta.fpga.build.Netlist", lambda *_: netlist)
    monkeypatch.setattr(
        "pdelta.export.directory.convert_to_verilog", lambda *_: f"// {next(versions)}"
    )
    assert main(f"{command} m.json -o out".split()) == 0
    monkeypatch.setattr(os, "fsync", fail_third_fsync)
    assert_fails(f"{command} m.json -o out", "No space left")


def test_a_full_disk_while_writing_stdout():
    with Path("/dev/full").open("w") as full_device:
        result = subprocess.run(
            [*PROGRAM, "boards"], stdout=full_device, stderr=subprocess.PIPE, text=True
        )
    assert (result.returncode, result.stderr) == (1, "pdelta: No space left on device\n")


def assert_interruptible(program, signal_number=signal.SIGINT):
    """Signal the program alone, so that it must terminate its child processes itself."""
    try:
        program.send_signal(signal_number)
        stderr = program.communicate(timeout=60)[1]
    finally:
        program.kill()
    assert program.returncode == 130
    assert [line for line in stderr.splitlines() if line and "%|" not in line] == [
        "pdelta: interrupted"
    ]


def wait_until(condition, program):
    while not condition():
        assert program.poll() is None, program.stderr.read()
        time.sleep(0.05)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def start_program(command, program=PROGRAM):
    return subprocess.Popen(
        [*program, *command.split()],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


@pytest.mark.parametrize("command", ["train - -o m.json", "evaluate - --jobs 2"])
def test_ctrl_c_while_learning(command):
    original_files, program = (
        snapshot_files(),
        start_program(f"{command} {SET_ARGUMENTS} samples=2000000000"),
    )
    # This exceeds the pipe's buffer, so the write returns only once the program is running.
    program.stdin.write(" " * 100_000 + "\n" + create_plant_table(19).to_csv(index=False))
    program.stdin.close()
    program.stdin = None
    process = psutil.Process(program.pid)
    start_cpu_seconds = process.cpu_times().user
    wait_until(lambda: process.cpu_times().user > start_cpu_seconds + 0.8, program)
    assert_interruptible(program)
    assert snapshot_files() == original_files


@pytest.mark.parametrize(
    ("command", "variable", "signal_number"),
    [
        ("export m.json -o out", "YOSYS", signal.SIGINT),
        ("load . --flash", "OPENFPGALOADER", signal.SIGTERM),
    ],
)
def test_ctrl_c_or_kill_while_a_tool_runs(tmp_path, monkeypatch, command, variable, signal_number):
    pid_file = tmp_path / "started"
    ignore_sigint = f"trap '' INT; sleep 100 & echo $$ $! > pids; mv pids '{pid_file}'; wait"
    monkeypatch.setenv(variable, write_shell_script(tmp_path / "tool", ignore_sigint))
    original_files, program = snapshot_files(), start_program(command)
    wait_until(pid_file.exists, program)
    tool_processes = [psutil.Process(int(pid)) for pid in pid_file.read_text().split()]
    assert_interruptible(program, signal_number)
    deadline = time.monotonic() + 20
    while any(map(is_alive, tool_processes)):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert snapshot_files() == original_files
    assert not list((tmp_path / "cache").glob("*/*/"))


def test_ctrl_c_is_not_lost_in_a_finaliser():
    source = """if True:
        import os, signal, time, weakref
        from pdelta.cli.process import run_program
        def main():
            weakref.finalize(set(), signal.raise_signal, signal.SIGINT)
            time.sleep(20)
            os._exit(0)
        run_program(main)
    """
    program = start_program("", [sys.executable, "-c", source])
    assert (program.communicate()[1], program.returncode) == ("pdelta: interrupted\n", 130)


def test_ctrl_c_within_a_kernel():
    """numba crashes if a signal is pending while it boxes certain results."""
    source = """if True:
        import signal, numpy, pdelta
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        table, order = pdelta.read_table("d.csv")[:19], numpy.zeros(1 << 20, int)
        for settings in ({"cores": 7}, {"layers": (3,)}):
            model = pdelta.train(table, samples=1, **settings).model
            rows = model.encode_inputs(table), model.encode_targets(table)
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.03)
                while True:
                    model.learner.train(*rows, order)
            except KeyboardInterrupt:
                print("interrupted")
    """
    result = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "interrupted\n" * 2, "")
