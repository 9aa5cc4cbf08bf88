"""Deferred handling of Ctrl-C, for work that must stop in a consistent state."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

TERMINATION_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_DUPLICATE_SECONDS = 0.5
"""Signals within this time count as one: `timeout` signals both the process and its group."""


@contextmanager
def defer_interrupts() -> Iterator[Callable[[], bool]]:
    """Yield a function that returns whether a signal is pending, and raise it after the block.

    A second signal is raised at once. Only signals that have a Python handler are deferred, and
    only in the main thread.
    """
    handlers = {
        int(number): handler
        for number in TERMINATION_SIGNALS
        if callable(handler := signal.getsignal(number))
        and threading.current_thread() is threading.main_thread()
    }
    pending: list[tuple[int, float]] = []

    def defer_signal(number: int, frame: FrameType | None) -> None:
        if not pending:
            pending.append((number, time.monotonic()))
        elif time.monotonic() > pending[0][1] + _DUPLICATE_SECONDS:
            handlers[number](number, frame)

    try:
        for number in handlers:
            signal.signal(number, defer_signal)
        yield lambda: bool(pending)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    for number, _ in pending:
        handlers[number](number, None)
        raise KeyboardInterrupt  # The block has stopped early, even if the handler returns.
