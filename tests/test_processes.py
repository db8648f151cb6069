"""Worker processes, signals and the GIL."""

import itertools
import multiprocessing
import os
import signal
import sys
import threading

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
import slopewise as sw
from distributed import Client, LocalCluster
from slopewise import _core
from slopewise.base import threads
from support import assert_close, days


def slope_and_threads(n_jobs):
    model = sw.FunctionalSGDRegressor(random_state=0, n_jobs=n_jobs).fit(
        *sw.datasets.simulate(9000, random_state=0)
    )
    return model.slope(), threads.count(n_jobs)


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_it_works_in_workers_after_the_parent_has_used_threads(method, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    expected = slope_and_threads(2)[0]
    with multiprocessing.get_context(method).Pool(1) as pool:
        (default, used), (threaded, _) = pool.map_async(slope_and_threads, [None, 2]).get(120)
    assert_close([default, threaded], [expected, expected])
    assert used == 1


def test_joblib_workers_keep_to_their_share_of_the_cores():
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        results = joblib.Parallel(2)(joblib.delayed(slope_and_threads)(None) for _ in range(2))
    assert [used for _, used in results] == [1, 1]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_a_call_that_would_take_minutes():
    X, y = sw.datasets.simulate(600, random_state=0)
    model = sw.FunctionalSGDRegressor(step=sw.KernelStep(0.5), n_replicas=10_000).fit(X, y)
    before = model.band()
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(np.broadcast_to(X[0], (5_000_000, 200)), np.zeros(5_000_000))
    np.testing.assert_array_equal(model.band(), before)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_reaches_into_one_long_call_of_the_core():
    table, order = (np.ones((1, 1003)), np.zeros(1000), 999), np.zeros(100_000, np.uintp)
    done = []
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    arguments = table, ("squared", 0), (np.empty(0), 1, 0.0), order, np.array([0, len(order)], np.uintp), 1
    with pytest.raises(KeyboardInterrupt):
        done.extend(itertools.starmap(_core.block_moments, [arguments]))
    assert not done


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    brief = dask.config.set({"distributed.comm.timeouts.connect": "3s"})  # the wait for a dead worker
    with brief, LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


def test_dask_arrays_give_the_single_fit_even_if_a_worker_dies(client, tmp_path):
    X, y = sw.datasets.simulate(6000, random_state=0)

    def die_once(block, block_id=None):
        if block_id[0] == 11 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return block

    lazy = da.from_array(X, chunks=(300, -1)).map_blocks(die_once, meta=X[:0]).rechunk({1: 70})
    model = sw.FunctionalRegressor()
    assert sw.distributed.fit(model, lazy, da.from_array(y, chunks=1700)) is model
    assert (tmp_path / "died").exists()
    assert model.n_rows_ == 6000
    assert_close(model.slope(), sw.FunctionalRegressor().fit(X, y).slope(), 1e-8)


def test_dask_frames_with_levels_groups_and_empty_partitions(client):
    X, y = days(3000)
    table = (
        pd.DataFrame(X)
        .add_prefix("h")
        .assign(site=np.repeat(["c", "a", "b"], 1000), y=y, who=np.arange(3000) % 40)
    )
    lazy, table = (own[own["site"] != "a"] for own in (dd.from_pandas(table, npartitions=12), table))
    terms = [sw.Curve("day", slice("h0", "h23")), sw.Scalar("site", "site")]
    model = sw.distributed.fit(sw.FunctionalRegressor(terms=terms), lazy, lazy["y"], groups=table["who"])
    single = sw.FunctionalRegressor(terms=terms).fit(table, table["y"], groups=table["who"])
    assert_close(model.band(), single.band(), 1e-7)


def test_dask_refuses_what_cannot_merge():
    X, y = (da.from_array(own, chunks=10) for own in days(20))
    for model in (
        sw.FunctionalSGDRegressor(),
        sw.FunctionalRegressor(loss="huber"),
        sw.FunctionalRegressor(halflife=9),
    ):
        with pytest.raises(ValueError, match="merge"):
            sw.distributed.fit(model, X, y)


def test_dask_columns_of_one_parquet_folder_stay_aligned(tmp_path):
    X, y = days(2400)
    table = pd.DataFrame(X).add_prefix("h").assign(y=y)
    dd.from_pandas(table, npartitions=12).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    with dask.config.set(scheduler="threads"):
        model = sw.distributed.fit(sw.FunctionalRegressor(), lazy.iloc[:, :4], lazy["y"], np.ones(2400))
    assert model.n_rows_ == 2400
    assert_close(model.slope(), sw.FunctionalRegressor().fit(X[:, :4], y).slope(), 1e-8)
