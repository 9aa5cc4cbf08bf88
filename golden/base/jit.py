"""numba's `njit`, with a disk cache that cannot serve stale or mismatched code.

numba numbers a function's compiled files and lists them in an index, which it writes first.
Concurrent runs, a full disk or Ctrl-C can therefore leave the index pointing at code for another
signature or release. Here each file stores its own key, and a mismatch is a cache miss.

numba also ignores changes to the modules that a function calls. Here the source stamp covers the
function's directory and all of `pdelta.golden`.
"""

import contextlib
import pickle
import warnings
from collections.abc import Callable, Hashable
from functools import cache
from pathlib import Path
from typing import TypedDict, Unpack, overload

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile


class JitOptions(TypedDict, total=False):
    """The options of `numba.njit` that this package uses."""

    cache: bool
    nogil: bool
    inline: str
    forceinline: bool
    fastmath: bool | set[str]
    error_model: str
    no_cfunc_wrapper: bool
    no_cpython_wrapper: bool
    _nrt: bool


class _KeyedCacheFile(IndexDataCacheFile):
    def save(self, key: Hashable, data: tuple) -> None:
        with contextlib.suppress(OSError):
            super().save(key, ((key, self._source_stamp, self._version), data))

    def load(self, key: Hashable) -> tuple | None:
        try:
            stored_key, *data = super().load(key) or [None]
        except OSError, EOFError, pickle.UnpicklingError:
            with contextlib.suppress(OSError):
                self.flush()
            return None
        return data[0] if stored_key == (key, self._source_stamp, self._version) else None


@cache
def _get_source_stamps(directory: Path) -> list[tuple[int, int]]:
    files = sorted({*directory.glob("*.py"), *Path(__file__).parents[1].rglob("*.py")})
    return [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, files)]


class _Cache(FunctionCache):
    def __init__(self, function: Callable) -> None:
        super().__init__(function)
        dependency_stamps = _get_source_stamps(Path(function.__code__.co_filename).parent)
        stamp = self._impl.locator.get_source_stamp(), dependency_stamps
        self._cache_file = _KeyedCacheFile(self.cache_path, self._impl.filename_base, stamp)


@overload
def njit[F: Callable](function: F, /) -> F: ...
@overload
def njit[F: Callable](**options: Unpack[JitOptions]) -> Callable[[F], F]: ...
def njit(function: Callable | None = None, /, **options: Unpack[JitOptions]) -> Callable:
    """Compile a function in nopython mode. Use as `@njit` or `@njit(**options)`."""
    use_cache = options.pop("cache", False)

    def compile_function(function: Callable) -> Callable:
        # numba's stubs omit several of the options that it accepts.
        dispatcher = numba.njit(function, **options)  # type: ignore[call-overload]
        if use_cache and dispatcher is not function:  # NUMBA_DISABLE_JIT returns the function.
            try:
                dispatcher._cache = _Cache(function)
            except RuntimeError:
                warnings.warn(
                    "no writable cache directory, so each run compiles: set NUMBA_CACHE_DIR",
                    stacklevel=1,
                )
        return dispatcher

    return compile_function if function is None else compile_function(function)


def compile_kernel[F: Callable](**options: Unpack[JitOptions]) -> Callable[[F], F]:
    """`njit` for code that never allocates, so that reference counting (`_nrt`) can be disabled."""
    defaults = JitOptions(error_model="numpy", no_cfunc_wrapper=True, _nrt=False)
    return njit(**defaults | options)


def inline_kernel[F: Callable](function: F) -> F:
    """Compile a helper that is inlined into a kernel and cannot be called from Python."""
    return compile_kernel(forceinline=True, no_cpython_wrapper=True)(function)


def get_python_function[F: Callable](function: F) -> F:
    """Return the uncompiled version of a compiled function."""
    return getattr(function, "py_func", function)
