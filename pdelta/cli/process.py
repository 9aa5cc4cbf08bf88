"""Exit statuses, one-line error reports and signal handling."""

import argparse
import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import TYPE_CHECKING, NoReturn

from pdelta.cli.messages import format_message
from pdelta.cli.output import print_notes
from pdelta.support.interrupts import TERMINATION_SIGNALS

if TYPE_CHECKING:
    import psutil

_EXIT_INTERRUPTED = 130
_EXIT_BROKEN_PIPE = 141
_RESEND_DELAY_SECONDS = 0.05

_interrupted = threading.Event()
_descendants: list[psutil.Process] = []


def run_command(arguments: argparse.Namespace) -> int:
    """Run a parsed command. An error that a user can cause gives one line and an exit status."""
    try:
        status = arguments.handler(arguments) or 0
        sys.stdout.flush()  # Report a full disk here, in one line.
        return status
    except BrokenPipeError:
        return _EXIT_BROKEN_PIPE  # The reader closed the pipe, as `head` does.
    except (KeyboardInterrupt, Exception) as error:
        print_notes(arguments, vars(error).get("__notes__", ()))
        # An interrupted import or compiler may raise any exception instead of KeyboardInterrupt.
        if isinstance(error, KeyboardInterrupt) or _interrupted.is_set():
            return _report_interrupt()
        if not isinstance(error, ValueError | OSError | MemoryError):
            raise
        print(f"pdelta: {_format_error(error, arguments)}", file=sys.stderr)
        return 1


def _report_interrupt() -> int:
    print("pdelta: interrupted", file=sys.stderr)
    return _EXIT_INTERRUPTED


def _format_error(error: Exception, arguments: argparse.Namespace) -> str:
    if isinstance(error, MemoryError):
        return "out of memory: use fewer rows or columns, or --jobs 1"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return format_message(error, arguments)


def run_program(main: Callable[[], int]) -> NoReturn:
    """Run `main` and exit. SIGINT and SIGTERM both unwind it, so that its cleanup runs."""
    _use_anonymous_semaphores()
    for signal_number in TERMINATION_SIGNALS:
        if signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, _handle_signal)
    sys.unraisablehook = _handle_unraisable
    try:
        status = main()
    except KeyboardInterrupt:
        status = _report_interrupt()
    for signal_number in TERMINATION_SIGNALS:
        signal.signal(signal_number, signal.SIG_IGN)
    for process in _descendants:
        with suppress(sys.modules["psutil"].Error):
            process.kill()
    try:
        sys.stdout.flush()
    except OSError:
        os._exit(status or 1)  # The interpreter would flush again at exit, and print a traceback.
    if _interrupted.is_set():
        os._exit(status)  # Threads may still run compiled code, which finalisation would unload.
    gc.freeze()  # The final collection would take a tenth of a short command's run time.
    sys.exit(status)


def _use_anonymous_semaphores() -> None:
    """tqdm and joblib's thread pool create multiprocessing locks, though nothing forks.

    With any other start method these are named semaphores, which `os._exit` leaks and the resource
    tracker then warns about.
    """
    if "fork" in multiprocessing.get_all_start_methods():
        multiprocessing.set_start_method("fork", force=True)


def _handle_signal(signal_number: int, frame: FrameType | None) -> None:
    _interrupted.set()
    # A library terminates only its direct child, whose descendants cannot be found afterwards.
    with suppress(KeyError, AttributeError):  # No tool runs before psutil is imported.
        _descendants.extend(sys.modules["psutil"].Process().children(recursive=True))
    raise KeyboardInterrupt


def _handle_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
    """Resend a SIGINT that was swallowed by a finaliser or by a callback of the compiler."""
    if unraisable.exc_type is KeyboardInterrupt:
        threading.Timer(_RESEND_DELAY_SECONDS, os.kill, (os.getpid(), signal.SIGINT)).start()
    elif not _interrupted.is_set():
        sys.__unraisablehook__(unraisable)
