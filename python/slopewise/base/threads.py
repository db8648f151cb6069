"""How many threads the Rust core may use, and keeping BLAS out of its way."""

import multiprocessing
import os
import threading
from contextlib import ContextDecorator
from functools import cache

import joblib
from threadpoolctl import LibController, ThreadpoolController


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


@cache
def _blas_libraries() -> list[LibController]:
    import scipy.linalg  # noqa: F401  (it loads a BLAS of its own)

    return ThreadpoolController().select(user_api="blas").lib_controllers


class _SerialBlas(ContextDecorator):
    """Holds BLAS to one thread for as long as any thread is inside.

    The matrices that Python handles are small. Threads gain little on them, and afterwards NumPy's and
    SciPy's pools each spin on the cores that the other, and the Rust core, then need.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._before: list[tuple[LibController, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._before = [(own, own.num_threads) for own in _blas_libraries()]
                for library, _ in self._before:
                    library.set_num_threads(1)

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for library, count in self._before:
                    library.set_num_threads(count)


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _SerialBlas.__init__(serial_blas))
