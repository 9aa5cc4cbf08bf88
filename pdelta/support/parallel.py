"""Independent jobs through joblib, in threads or on a Dask cluster, with identical results."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tqdm import tqdm

_CONNECT_TIMEOUT_SECONDS = 10
_LOG_INTERVAL_SECONDS = 5
"""The update interval of a progress bar when stderr is not a terminal."""


def create_progress_bar(label: str | None, total: int, unit: str) -> tqdm:
    """Return a bar on stderr that appears after two seconds. A `label` of None disables it."""
    return tqdm(
        desc=label,
        total=total,
        unit=unit,
        unit_scale=total > 1000,
        delay=2,
        mininterval=0.1 if label and sys.stderr.isatty() else _LOG_INTERVAL_SECONDS,
        disable=label is None,
    )


def run_jobs[Result](
    function: Callable[..., Result], jobs: Sequence[tuple], n_jobs: int | None, label: str | None
) -> list[Result]:
    """Return `function(*job)` for each of `jobs`, in order."""
    from joblib import Parallel, delayed

    # The golden model releases the GIL, so threads avoid the copies and start-up of processes.
    parallel = Parallel(n_jobs, prefer="threads", return_as="generator")
    results = []
    with create_progress_bar(label, len(jobs), "fit") as bar:
        for result in parallel(delayed(function)(*job) for job in jobs):
            results.append(result)
            bar.update()
    return results


@contextmanager
def use_cluster(address: str | None) -> Iterator[None]:
    """Send the jobs of this block to the Dask scheduler at `address`, unless it is None."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise ValueError("a scheduler needs Dask: pip install 'pdelta[dask]'") from error
    from joblib import parallel_config

    with (
        Client(address, timeout=_CONNECT_TIMEOUT_SECONDS),
        parallel_config(backend="dask", n_jobs=-1),
    ):
        yield
