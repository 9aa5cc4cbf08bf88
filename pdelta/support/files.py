"""Atomic file output: a failure or an interruption leaves the previous files intact."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

type PathLike = str | os.PathLike[str]

_PROBE_BYTES = 1 << 16


@contextmanager
def open_atomically(path: PathLike) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` when the block ends without an exception."""
    destination = Path(path).resolve()
    temporary = destination.with_name(f".{destination.name[:50]}.{secrets.token_hex(8)}")
    try:
        if Path(path).exists() and not Path(path).is_file():
            with Path(path).open("wb") as device:  # A pipe or a device must not be replaced.
                yield device
            return
        with temporary.open("xb") as file:
            yield file
            _sync_file(file)
        if destination.exists():
            shutil.copymode(destination, temporary)
        temporary.replace(destination)
    except OSError as error:
        if error.filename not in (None, str(temporary)) or error.errno is None:
            raise  # The error concerns another file.
        raise type(error)(f"cannot write {path}: {error.strerror}") from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def _sync_file(file: BinaryIO) -> None:
    """Flush `file` to the disk. A full disk may be reported only at this point."""
    file.flush()
    if Path(file.name).is_file():
        os.fsync(file.fileno())


def write_atomically(path: PathLike, data: bytes) -> None:
    """Replace the content of `path` with `data`, completely or not at all."""
    with open_atomically(path) as file:
        file.write(data)


def write_files_atomically(files: Mapping[Path, bytes]) -> None:
    """Write several files, and replace none of them until all are on the disk."""
    with ExitStack() as stack:
        for path, data in files.items():
            file = stack.enter_context(open_atomically(path))
            file.write(data)
            _sync_file(file)


def is_writable(directory: Path) -> bool:
    """Create `directory` if necessary, and return whether a file can be created in it."""
    with suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
        return True
    return False


def check_free_space(directory: Path) -> None:
    """Raise OSError unless the largest file in `directory` could still grow.

    On a full disk, a tool may truncate its output and still exit with status 0.
    """
    sizes = (file.stat().st_size for file in directory.iterdir() if file.is_file())
    offset = max(sizes, default=0)
    with tempfile.TemporaryFile(dir=directory) as probe:
        probe.seek(offset)
        probe.write(os.urandom(_PROBE_BYTES))
