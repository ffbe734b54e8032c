"""Spreads independent runs over joblib's workers: processes, or those of a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path
from pickle import PicklingError
from typing import Any, TypeVar

import numpy as np

from slatebandit.geometry.checks import whole

REHEARSAL = 3  # steps of the short run that comes before `spread`

Result = TypeVar("Result")


def count_workers(jobs: int | None, runs: int) -> int:
    """Return how many workers to use; 1 means this process. None asks `joblib.parallel_config`."""
    if jobs is not None and whole("jobs", jobs, -1) == 0:
        raise ValueError("jobs is 0; give a number of processes, or -1 for one on each core")
    from joblib import effective_n_jobs

    return min(runs, effective_n_jobs(jobs))


def spread(
    run: Callable[..., Result], calls: Sequence[tuple[Any, ...]], workers: int
) -> Iterator[Result]:
    """Yield `run(*call)` for each call in order, so that sums over them come out as on one core.

    Rehearse a short run in this process first. It leaves the kernels on disk, which each worker
    would otherwise compile for itself.
    """
    from joblib import Parallel, delayed

    parallel = Parallel(workers, return_as="generator", mmap_mode="r")
    try:
        yield from parallel(delayed(run)(*call) for call in calls)
    except PicklingError as error:
        raise TypeError(
            "make or the adversary holds something that cannot be sent to another process, such "
            "as an open file or a lock; create it inside the function, or give jobs=1"
        ) from error
    except BrokenExecutor as error:
        raise ChildProcessError(
            "a worker was lost, perhaps for want of memory; give fewer jobs"
        ) from error


def pack(array: np.ndarray) -> tuple[np.ndarray, tuple[int, ...] | None]:
    """Return what to send to a worker for an array, and the shape to broadcast it to, if any."""
    if np.ma.isMaskedArray(array):
        return array, None
    # Pickling would write out every repeat of a broadcast array.
    once = array[tuple(slice(None if stride else 1) for stride in array.strides)]
    return once if _arrives_intact(once) else np.array(once), array.shape


def _arrives_intact(array: np.ndarray) -> bool:
    """joblib opens a mapped file anew in each worker, and misreads reversed or transposed views."""
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if not isinstance(owner, np.memmap):
        return True
    on_disk = owner.mode != "c" and Path(owner.filename or "").is_file()
    return on_disk and array.flags.c_contiguous and owner.flags.c_contiguous
