"""How many threads the Rust core may use."""

import multiprocessing
import os
from functools import cache

import joblib


@cache
def _cores(process: int) -> tuple[int, int]:
    """The cores that this process can use, and those that it should use when nobody has said."""
    cores = joblib.cpu_count()
    # joblib and Dask give each worker its share through this variable; plain multiprocessing gives none.
    share = os.environ.get("OMP_NUM_THREADS", "")
    if share.isdigit():
        return cores, min(cores, max(int(share), 1))
    return cores, cores if multiprocessing.parent_process() is None else 1


def count(n_jobs: int | None) -> int:
    """``None`` is this process's fair share of the cores, -1 all of them, -2 all but one."""
    cores, share = _cores(os.getpid())
    if n_jobs is None:
        return share
    if n_jobs == 0 or not hasattr(n_jobs, "__index__"):
        raise ValueError(f"n_jobs must be None or a whole number other than 0; got {n_jobs!r}")
    return min(int(n_jobs), cores) if n_jobs > 0 else max(cores + 1 + int(n_jobs), 1)
