"""Progress reports from a cocotb testbench, passed out of the simulator's process in a file."""

import pickle
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_FILE_NAME = "progress.pickle"
_POLL_SECONDS = 0.5


def publish_progress(value: object) -> None:
    """Atomically publish a picklable `value` from the testbench, in its working directory."""
    temporary_path = Path(f"{_FILE_NAME}.new")
    temporary_path.write_bytes(pickle.dumps(value))
    temporary_path.replace(_FILE_NAME)


@contextmanager
def forward_progress[T](directory: Path, callback: Callable[[T], object]) -> Iterator[None]:
    """Call `callback` with the latest value published in `directory`, periodically and on exit."""
    stop = threading.Event()

    def poll_once() -> None:
        with suppress(FileNotFoundError):
            callback(pickle.loads((directory / _FILE_NAME).read_bytes()))

    def poll_until_stopped() -> None:
        while not stop.wait(_POLL_SECONDS):
            poll_once()

    thread = threading.Thread(target=poll_until_stopped)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    poll_once()
