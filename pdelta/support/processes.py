"""Child processes that never outlive the block that started them."""

import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import psutil
from tqdm import tqdm

from pdelta.support.files import check_free_space

_TERMINATE_TIMEOUT_SECONDS = 1
_PROGRESS_DELAY_SECONDS = 2


class ToolError(OSError):
    """An external tool is missing or has failed."""


def require_program(program: str, advice: str) -> str:
    """Return the absolute path of `program`, or raise a ToolError that includes `advice`."""
    if not (path := shutil.which(program)):
        raise ToolError(f"{program} was not found: {advice}")
    return str(Path(path).absolute())


def get_program_stamp(path: str) -> str:
    """Return a cache key part that changes whenever the executable at `path` is replaced."""
    status = Path(path).stat()
    return f"{path} {status.st_size} {status.st_mtime_ns}"


@contextmanager
def start_process(
    command: Sequence[str],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: int | None = subprocess.DEVNULL,
    stdout: int | IO[str] | None = None,
    stderr: int | IO[str] | None = None,
    kill_on_exit: bool = False,
) -> Iterator[subprocess.Popen[str]]:
    """Start `command` with text pipes, and wait for it when the block ends.

    If the block raises, the process and its descendants are interrupted and then killed.
    `kill_on_exit` is for a program that never exits by itself: it is killed when the block ends.
    The other arguments are those of `subprocess.Popen`.
    """
    try:
        process = subprocess.Popen(
            command, cwd=cwd, env=env, stdin=stdin, stdout=stdout, stderr=stderr, errors="replace"
        )
    except OSError as error:
        raise ToolError(f"cannot run {command[0]}: {error.strerror}") from error
    with process:
        try:
            yield process
            if not kill_on_exit:
                process.wait()
        finally:
            if process.poll() is None:
                _terminate_tree(process.pid, 0 if kill_on_exit else _TERMINATE_TIMEOUT_SECONDS)
            if process.stdin:
                with suppress(BrokenPipeError):  # Buffered input has no reader any more.
                    process.stdin.close()


def _terminate_tree(pid: int, timeout: float) -> None:
    """Kill a process and its descendants.

    A positive `timeout` first sends SIGINT, so that they can remove their temporary files.
    """
    with suppress(psutil.Error):
        processes = [root := psutil.Process(pid), *root.children(recursive=True)]
        try:
            if timeout:
                for process in processes:
                    with suppress(psutil.Error, ValueError):
                        process.send_signal(signal.SIGINT)
                psutil.wait_procs([root], timeout)
        finally:
            for process in processes:
                with suppress(psutil.Error):
                    process.kill()


def _show_elapsed_time(name: str, process: subprocess.Popen[str]) -> None:
    """Show a transient status line until a slow process exits."""
    bar_format = f"{name} is running: {{elapsed}}"
    with tqdm(bar_format=bar_format, delay=_PROGRESS_DELAY_SECONDS, leave=False) as status_line:
        while process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
            status_line.update()


def run_logged(
    name: str,
    command: Sequence[str],
    directory: Path,
    environment: Mapping[str, str] | None = None,
) -> None:
    """Run `command` in `directory`, with its output in `name`.log. A failure is a ToolError."""
    log_path = directory / f"{name}.log"
    with (
        log_path.open("w") as log,
        start_process(command, cwd=directory, env=environment, stdout=log, stderr=log) as process,
    ):
        if sys.stderr.isatty():
            _show_elapsed_time(name, process)
    check_free_space(directory)
    if status := process.returncode:
        lines = log_path.read_text(errors="replace").splitlines()
        exit_reason = f"status {status}" if status > 0 else signal.strsignal(-status) or "a signal"
        cause = next((line for line in lines if "error:" in line.lower()), exit_reason)
        raise ToolError(f"{name} failed: {cause.strip()} (see {log_path})")
