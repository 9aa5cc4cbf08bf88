"""The on-disk cache of tool outputs, which concurrent processes may share."""

import functools
import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import platformdirs
from filelock import FileLock

from pdelta.support.files import check_free_space, is_writable
from pdelta.support.processes import ToolError

_COMPLETE_MARKER = "complete"
_PACKAGE_DIRECTORY = Path(__file__).parents[1]


def get_cache_directory() -> Path:
    """Return PDELTA_CACHE, or the user's cache directory, or a private temporary directory."""
    if configured := os.environ.get("PDELTA_CACHE"):
        return Path(configured).absolute()
    default = platformdirs.user_cache_path("pdelta")
    return default if is_writable(default) else _create_private_directory()


def _create_private_directory() -> Path:
    """The fallback for a read-only home. Cached code is executed, so only its owner has access."""
    if sys.platform == "win32":  # The temporary directory is per user.
        return Path(tempfile.gettempdir(), "pdelta")
    directory = Path(tempfile.gettempdir(), f"pdelta-{os.getuid()}")
    directory.mkdir(0o700, exist_ok=True)
    if (status := directory.lstat()).st_uid != os.getuid() or status.st_mode & 0o077:
        raise ToolError(
            f"{directory} is accessible to other users: set PDELTA_CACHE to a private directory"
        )
    return directory


@contextmanager
def report_write_errors(cache_directory: Path, variable: str) -> Iterator[None]:
    """Convert an OSError in `cache_directory` to a ToolError that names `variable` as the fix."""
    try:
        yield
    except OSError as error:
        path = Path(str(error.filename or cache_directory))
        is_related = path.is_relative_to(cache_directory) or cache_directory.is_relative_to(path)
        if error.errno is None or not is_related:
            raise
        raise ToolError(
            f"cannot write the cache {cache_directory}: {error.strerror}; "
            f"set {variable} to another directory"
        ) from error


@functools.cache
def _compute_source_digest(source: Path) -> str:
    """Return a digest of the file `source`, or of the files below the directory `source`."""
    paths = [source] if source.is_file() else []
    for directory, subdirectories, names in source.walk(follow_symlinks=True):
        subdirectories[:] = [name for name in subdirectories if name != "__pycache__"]
        paths += [directory / name for name in names if not name.startswith(".")]
    digest = hashlib.sha256()
    for path in sorted(paths):
        content = path.read_bytes()
        digest.update(f"{path.relative_to(source).as_posix()}\0{len(content)}\0".encode() + content)
    return digest.hexdigest()


def get_or_build(
    namespace: str,
    key: Sequence[str],
    build: Callable[[Path], object],
    *,
    sources: Sequence[Path] | None = None,
) -> Path:
    """Return the directory of the entry for `key`. On a miss, `build` populates it first.

    `key` must cover the inputs and the external tools. A digest of pdelta's source is added to
    it, so a changed generator never gets a stale entry. A slow step may narrow that digest to
    `sources`, the files and directories whose code `build` runs, and this package.

    An entry is valid only once `build` has returned. After a ToolError its logs are kept.
    """
    cache_directory = get_cache_directory()
    source_paths = [_PACKAGE_DIRECTORY] if sources is None else [Path(__file__).parent, *sources]
    source_digests = map(_compute_source_digest, source_paths)
    digest = hashlib.sha256("\0".join([*source_digests, *key]).encode()).hexdigest()
    entry = cache_directory / namespace / digest[:24]
    if (entry / _COMPLETE_MARKER).exists():
        return entry
    with report_write_errors(cache_directory, "PDELTA_CACHE"):
        entry.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(entry.with_suffix(".lock")):
            if not (entry / _COMPLETE_MARKER).exists():
                _build_entry(entry, build)
    return entry


def _build_entry(entry: Path, build: Callable[[Path], object]) -> None:
    shutil.rmtree(entry, ignore_errors=True)
    try:
        entry.mkdir()
        build(entry)
        check_free_space(entry)
        (entry / _COMPLETE_MARKER).touch()
    except ToolError:
        raise
    except BaseException:
        shutil.rmtree(entry, ignore_errors=True)
        raise
