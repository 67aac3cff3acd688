"""Limits on threads, on a machine that is said to have eight cores. Threads are counted."""

import os
import subprocess
import sys
import threading
from contextlib import nullcontext

import joblib
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import hornbeam as hb
from hornbeam.core import cores
from hornbeam.core.interrupts import helpers
from hornbeam.core.threads import MAX_THREADS, thread_count
from hornbeam.data.files import parquet, text
from hornbeam.data.files.prefetch import read_ahead
from hornbeam.formats.exporters.duckdb_session import scratch_database
from hornbeam.jit import team
from tests.helpers import numeric_table


@pytest.fixture(autouse=True)
def eight_cores(monkeypatch):
    monkeypatch.setattr(cores, "_machine_cores", lambda: 8)
    for name in [name for name in os.environ if name.endswith("_NUM_THREADS")]:
        monkeypatch.delenv(name)
    # On a new thread OpenMP would tell the real number of cores, so it is asked only on this one.
    find = cores._native_pools.__wrapped__
    monkeypatch.setattr(
        cores,
        "_native_pools",
        lambda: [
            pool
            for pool in find()
            if pool.user_api == "blas" or threading.current_thread() is threading.main_thread()
        ],
    )
    with threadpool_limits(8):
        yield


def default_threads(_=None):
    return thread_count(None, MAX_THREADS)


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        (nullcontext, 8),
        (lambda: threadpool_limits(1), 1),
        (lambda: threadpool_limits(3, "openmp"), 3),
        (lambda: joblib.parallel_config(n_jobs=1), 1),
        (lambda: joblib.parallel_config("threading", n_jobs=3), 3),
        (lambda: joblib.parallel_config(n_jobs=-2), 7),
        (lambda: joblib.parallel_config("loky"), 8),
        (lambda: joblib.parallel_config(prefer="threads"), 8),
        (lambda: joblib.parallel_config(require="sharedmem", n_jobs=3), 3),
    ],
)
def test_a_limit_holds_in_its_block_and_on_threads_started_there(limit, expected):
    with limit():
        assert default_threads() == thread_count(-1, MAX_THREADS) == expected
        assert thread_count(5, MAX_THREADS) == 5
        with helpers(1) as pool:
            assert pool.submit(default_threads).result() == expected
    assert default_threads() == 8


@pytest.mark.parametrize(("n_workers", "each"), [(2, 4), (4, 2), (16, 1)])
def test_joblibs_threads_divide_the_cores(monkeypatch, n_workers, each):
    earlier, every = set(threading.enumerate()), threading.enumerate  # Another pool may be ending.
    monkeypatch.setattr(threading, "enumerate", lambda: list(set(every()) - earlier))
    parallel = joblib.Parallel(n_workers, "threading")
    assert set(parallel(map(joblib.delayed(default_threads), range(6)))) == {each}


def test_a_variable_for_blas_alone_is_no_limit(monkeypatch):
    for name in ("OPENBLAS", "MKL", "BLIS"):
        monkeypatch.setenv(f"{name}_NUM_THREADS", "1")
    with threadpool_limits(1, "blas"):
        assert default_threads() == 8


LIMITED_BEFORE_FIRST_USE = """
import numpy, hornbeam, threadpoolctl
with threadpoolctl.threadpool_limits(1):
    hornbeam.RandomForestRegressor()
    from hornbeam.core.cores import usable_cores
    print(usable_cores())
"""


@pytest.mark.skipif(sys.platform == "darwin", reason="threadpoolctl cannot limit Apple's BLAS")
def test_a_limit_holds_though_openmp_is_loaded_after_it_was_set():
    assert subprocess.check_output([sys.executable, "-c", LIMITED_BEFORE_FIRST_USE]).strip() == b"1"


@pytest.fixture
def started(monkeypatch):
    """A list that grows when kernels or Python code are shared among threads."""
    found, start = [], team._start_threads
    monkeypatch.setattr(
        team, "_start_threads", lambda threads: (found.append(threads.size), start(threads))
    )
    monkeypatch.setattr(
        "hornbeam.core.threads.helpers", lambda count: (found.append(count), helpers(count))[1]
    )
    return found


@pytest.mark.parametrize(
    "model",
    [
        hb.GradientBoostingRegressor(n_estimators=20),
        hb.RandomForestRegressor(4, max_depth=6),
        hb.AdaBoostRegressor(n_estimators=2),
    ],
)
def test_a_limit_of_one_keeps_a_fit_and_its_answers_on_one_thread(started, model):
    X, y = numeric_table(20_000)
    with threadpool_limits(1):
        model.fit(X, y).predict(X)
    assert not started
    with threadpool_limits(2):
        model.fit(X, y).predict(X)
    assert started


def test_verifying_sql_keeps_to_a_limit():
    with threadpool_limits(1), scratch_database() as database:
        assert database.sql("SELECT current_setting('threads')").fetchall() == [(1,)]


@pytest.fixture
def helpers_started(monkeypatch):
    threads, start = [], threading.Thread.start

    def note_and_start(thread):
        if "compiler" not in thread.name:  # Whether that one starts depends on the cache.
            threads.append(thread)
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", note_and_start)
    return threads


@pytest.fixture
def long_files(monkeypatch, tmp_path):
    """Each is worth several threads to read."""
    monkeypatch.setattr(text, "BLOCK_SIZE", 2000)
    monkeypatch.setattr(text, "HEAD_LENGTH", 2000)
    monkeypatch.setattr(parquet, "CELLS_PER_PIECE", 1000)
    monkeypatch.setattr(parquet, "CELLS_PER_THREAD", 10)
    X, y = numeric_table(300)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    frame.to_parquet(tmp_path / "rows.parquet")
    return tmp_path


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_reading_files_keeps_to_a_limit(long_files, helpers_started, name):
    with threadpool_limits(1):
        hb.read_table(long_files / name)
        assert set(read_ahead(lambda _: threading.get_ident(), range(5))) == {threading.get_ident()}
    assert not helpers_started
    with threadpool_limits(2):
        hb.read_table(long_files / name)
    assert helpers_started


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_n_jobs_also_limits_the_reading_of_a_file(long_files, helpers_started, name):
    path = long_files / name
    hb.GradientBoostingRegressor(n_estimators=2, n_jobs=1).fit(path, "y").predict(path)
    assert not helpers_started
    hb.GradientBoostingRegressor(n_estimators=2, n_jobs=2).fit(path, "y")
    assert helpers_started
