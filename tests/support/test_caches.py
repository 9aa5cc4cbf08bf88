"""The caches stay valid with concurrent runs, a full disk, a read-only home and changed code."""

import ast
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numba
import pytest

from pdelta.support import cache, processes, tools
from tests.helpers.faults import simulate_full_disk, write_shell_script

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PDELTA_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def read_only_home(tmp_path, monkeypatch):
    """HOME is a regular file, so not even root can create anything below it."""
    (tmp_path / "home").touch()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("PDELTA_CACHE", "XDG_CACHE_HOME", "YOWASP_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def run_icepack(directory):
    """Run icepack, the smallest of the WebAssembly tools."""
    (directory / "top.asc").write_text(".device 1k\n")
    tools.run_tool("icepack", ["-b", "top.asc", "top.pbm"], directory)


def test_concurrent_runs_compile_a_tool_once_and_build_an_entry_once(tmp_path, monkeypatch):
    monkeypatch.setenv("YOWASP_CACHE_DIR", str(tmp_path / "compiled"))
    source = """if True:
        import sys
        from pdelta.support.cache import get_or_build
        from pdelta.support.tools import run_tool
        def run_icepack(directory):
            print("packing", file=sys.stderr)
            (directory / "top.asc").write_text(".device 1k\\n")
            run_tool("icepack", ["-b", "top.asc", "top.pbm"], directory)
        print("ready", flush=True)
        for key in (input(), "shared"):
            print((get_or_build("packing", [key], run_icepack) / "top.pbm").stat().st_size)
    """
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    children = [subprocess.Popen([sys.executable, "-c", source], text=True, **pipes) for _ in "ab"]
    assert [child.stdout.readline() for child in children] == ["ready\n"] * 2
    for child, key in zip(children, "ab", strict=True):
        print(key, file=child.stdin, flush=True)
    sizes, errors = map("".join, zip(*(child.communicate() for child in children), strict=True))
    assert sizes.split() == ["1499439"] * 4
    assert (errors.count("packing"), errors.count("Compiling icepack")) == (3, 1)


def test_a_tool_works_after_a_full_disk_during_its_compilation(tmp_path, monkeypatch):
    monkeypatch.setenv("YOWASP_CACHE_DIR", str(tmp_path / "compiled"))
    with (
        simulate_full_disk(200_000),
        pytest.raises(processes.ToolError, match=r"icepack cannot start.*large"),
    ):
        cache.get_or_build("packing", [], run_icepack)
    assert (cache.get_or_build("packing", [], run_icepack) / "top.pbm").stat().st_size == 1499439


def test_silently_truncated_output_is_not_cached(tmp_path):
    truncating_tool = write_shell_script(
        tmp_path / "tool", "head -c 300000 /dev/zero > out; exit 0"
    )

    def build(directory):
        processes.run_logged("tool", [truncating_tool], directory)

    with (
        simulate_full_disk(200_000),
        pytest.raises(processes.ToolError, match="cannot write the cache"),
    ):
        cache.get_or_build("test", [], build)
    assert (cache.get_or_build("test", [], build) / "out").stat().st_size == 300_000


def test_a_failed_tool_leaves_its_log_but_no_entry(tmp_path):
    crashing_tool = write_shell_script(tmp_path / "tool", "echo partial output; kill -KILL $$")
    with pytest.raises(processes.ToolError, match="tool failed: Killed") as failure:
        cache.get_or_build(
            "test", [], lambda directory: processes.run_logged("tool", [crashing_tool], directory)
        )
    assert Path(str(failure.value).partition("(see ")[2][:-1]).read_text() == "partial output\n"
    directory = cache.get_or_build("test", [], lambda directory: (directory / "out").touch())
    assert {path.name for path in directory.iterdir()} == {"out", "complete"}


@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_terminal_shows_that_a_slow_tool_is_running(is_terminal, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(processes, "_PROGRESS_DELAY_SECONDS", 0)
    processes.run_logged("tool", ["true"], tmp_path)
    assert ("tool is running: 00:0" in capsys.readouterr().err) == is_terminal


def test_a_change_of_the_generator_invalidates_the_exported_verilog(tmp_path):
    """The design, the script and the tool stay the same: only pdelta's source changes."""
    package = tmp_path / "pdelta"
    shutil.copytree(ROOT / "pdelta", package, ignore=shutil.ignore_patterns("__pycache__"))
    program = """if True:
        from amaranth import Module
        from amaranth.lib import wiring
        from pdelta.export import verilog
        class Empty(wiring.Component):
            done: wiring.Out(1)
            def elaborate(self, platform): return Module()
        print(verilog.convert_to_verilog(Empty(), "top", None))
    """

    def export():
        return subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)

    assert "fixed" not in export()
    with (package / "support/tools.py").open("a") as file:
        file.write(
            "def run_yosys(rtlil, script, directory):\n"
            "    (directory / 'core.v').write_text('module top(); // fixed')\n"
        )
    assert "fixed" in export()


def test_an_entry_is_rebuilt_only_when_its_key_or_its_sources_change(tmp_path):
    source = tmp_path / "generator/templates/core.jinja"
    source.parent.mkdir(parents=True)

    def get_entry(key, source_text):
        source.write_text(source_text)
        cache._compute_source_digest.cache_clear()  # As in a new process.
        return cache.get_or_build("test", [key], Path.touch, sources=[tmp_path / "generator"])

    assert get_entry("a", "1") == get_entry("a", "1")
    assert len({get_entry("a", "1"), get_entry("a", "2"), get_entry("b", "1")}) == 3


def test_with_a_read_only_home_tools_use_a_private_directory(read_only_home, tmp_path):
    assert (cache.get_or_build("packing", [], run_icepack) / "top.pbm").stat().st_size == 1499439
    assert cache.get_cache_directory().parent == tmp_path
    cache.get_cache_directory().chmod(0o777)
    with pytest.raises(processes.ToolError, match="accessible to other users"):
        cache.get_cache_directory()


@pytest.fixture
def load_function(tmp_path, monkeypatch):
    """Return a loader of a cached function, which sees the cache as a new process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")

    def load_function(value="x + x"):
        source = tmp_path / "module.py"
        header = "from pdelta.golden.base.jit import njit\n@njit(cache=True)"
        source.write_text(f"{header}\ndef f(x): return {value}\n")
        return runpy.run_path(str(source), run_name="__main__")["f"]

    return load_function


def test_numba_never_runs_code_that_was_compiled_for_other_types(load_function, tmp_path):
    assert (load_function()(1), load_function()(0.25)) == (2, 0.5)
    assert (warm := load_function())(0.25) == 0.5 and warm.stats.cache_hits
    # Concurrent runs both take the first free file number, and either may write last.
    shutil.copy(*sorted(tmp_path.glob("__pycache__/*.nbc")))
    assert load_function()(0.25) == 0.5


def test_numba_works_on_a_full_disk_and_never_runs_an_earlier_release(load_function, tmp_path):
    assert load_function("x + 1")(1) == 2
    (index,) = tmp_path.glob("__pycache__/*.nbi")
    with simulate_full_disk(index.stat().st_size + 100):
        assert load_function("x + 10")(1) == 11
    assert load_function("x + 10")(1) == 11
    index.write_bytes(b"")
    assert load_function("x + 10")(1) == 11


def test_numba_compiles_again_when_a_called_module_has_changed(tmp_path):
    header = "from pdelta.golden.base.jit import njit\n"
    caller = f"{header}from callee import g\n@njit(cache=True)\ndef f(): return g()\nprint(f())"
    (tmp_path / "caller.py").write_text(caller)
    for value in (1, 20):
        (tmp_path / "callee.py").write_text(f"{header}@njit\ndef g(): return {value}")
        assert int(subprocess.check_output([sys.executable, tmp_path / "caller.py"])) == value


def test_numba_works_where_no_directory_is_writable(load_function, read_only_home, tmp_path):
    (tmp_path / "__pycache__").touch()
    with pytest.warns(UserWarning, match="NUMBA_CACHE_DIR"):
        assert load_function()(1) == 2


def test_no_module_uses_the_cache_of_numba_directly():
    direct_users = [
        str(path.relative_to(ROOT))
        for directory in ("golden", "hdl", "sim", "pdelta")
        for path in (ROOT / directory).rglob("*.py")
        if "cache=True" in (source := path.read_text(encoding="utf-8"))
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.ImportFrom) and node.module == "numba"
        if {"njit", "jit"} & {alias.name for alias in node.names}
    ]
    assert direct_users == []
