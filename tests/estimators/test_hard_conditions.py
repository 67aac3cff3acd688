"""Full disks, kills, damaged caches, missing homes and long lives."""

import errno
import gc
import os
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import psutil
import pytest

import hornbeam as hb
from hornbeam.files import replacing, write_file
from hornbeam.jit import cache
from tests.helpers import mixed_table
from tests.systems import IS_WINDOWS, KILLED, except_on_windows, files_limited_to

X, Y = mixed_table(200)
NUMPY_ARRAYS = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)


@pytest.mark.parametrize("name", ["model.hb", "model.sql"])
def test_a_full_disk_leaves_the_old_file_and_is_told_by_its_name(tmp_path, name):
    model, path = hb.DecisionTreeRegressor().fit(X, Y), tmp_path / name
    path.write_text("old")
    with pytest.raises(OSError, match=name) as caught, files_limited_to(1000):
        (model.save if name == "model.hb" else model.export)(path)
    assert caught.value.errno == errno.EFBIG
    assert [own.read_text() for own in tmp_path.iterdir()] == ["old"]


KILLED_WHILE_SAVING = """
import os, sys
from hornbeam.files import replacing
with replacing(sys.argv[1]) as draft:
    draft.write_text("half of a secret")
    os.kill(os.getpid(), 9)
"""


def test_a_kill_while_saving_leaves_the_old_file_and_shows_nobody_the_new(tmp_path):
    (path := tmp_path / "model.hb").write_text("old")
    path.chmod(0o600)
    private = path.stat().st_mode
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, path], check=False)
    assert killed.returncode == KILLED
    assert path.read_text() == "old"
    assert [own.stat().st_mode for own in tmp_path.iterdir()] == [private] * 2


def test_a_replaced_file_keeps_its_mode_unless_it_is_read_only(tmp_path, monkeypatch):
    (path := tmp_path / "model.hb").write_text("old")
    path.chmod(0o664)
    mode = path.stat().st_mode
    with replacing(path) as draft:
        draft.write_text("new")
    assert (path.read_text(), path.stat().st_mode) == ("new", mode)
    monkeypatch.setattr(os, "access", lambda *_: False)  # The administrator may write anything.
    with pytest.raises(PermissionError, match="read-only"), replacing(path):
        pass


def test_a_file_that_is_read_for_a_moment_is_replaced_all_the_same(tmp_path):
    (path := tmp_path / "model.hb").write_text("old")
    with path.open() as reader, replacing(path) as draft:
        draft.write_text("new")
        threading.Timer(0.05, reader.close).start()
    assert path.read_text() == "new"


@pytest.mark.skipif(not IS_WINDOWS, reason="other systems replace a file that is open")
def test_a_file_that_stays_open_is_kept_and_the_error_says_why(tmp_path):
    (path := tmp_path / "predictions.csv").write_text("old")
    with path.open(), pytest.raises(PermissionError, match=r"another program.*predictions\.csv"):
        write_file(path, b"new")
    assert [own.read_text() for own in tmp_path.iterdir()] == ["old"]


MODULE = "hornbeam.core.keys"


@pytest.mark.parametrize("damage", ["empty", "altered", "another's", "folder"])
def test_a_damaged_entry_of_the_cache_is_not_run(tmp_path, monkeypatch, damage):
    monkeypatch.setattr(cache, "folder", lambda: tmp_path)
    entries = {name: cache.CompiledKernel(name, [], b"code") for name in ("first", "second")}
    for name, entry in entries.items():
        cache.save(name, MODULE, entry)
    first, second = sorted(tmp_path.iterdir())
    content = {"altered": first.read_bytes()[:-1] + b"?", "another's": second.read_bytes()}
    first.unlink()
    first.mkdir() if damage == "folder" else first.write_bytes(content.get(damage, b""))
    assert cache.load("first", MODULE) is None
    assert cache.load("second", MODULE) == entries["second"]
    cache.save("first", MODULE, entries["first"])
    assert cache.load("first", MODULE) == (None if damage == "folder" else entries["first"])


@except_on_windows("password database")
def test_a_user_with_no_home_has_no_cache(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hornbeam.jit.settings.CACHE_DIR", "")
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    assert cache.folder.__wrapped__() is None
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "model",
    [
        hb.GradientBoostingClassifier(n_estimators=2, category_statistics=True, n_jobs=2),
        hb.RandomForestClassifier(4, n_jobs=2),
    ],
)
def test_many_fits_leave_no_memory_threads_or_files_behind(model):
    (table, amounts), process = mixed_table(3000), psutil.Process()

    def held_after_fits(count):
        for _ in range(count):
            model.fit(table, amounts > 3).predict(table)
        gc.collect()
        arrays = tracemalloc.take_snapshot().filter_traces([NUMPY_ARRAYS]).traces
        counts = process.num_threads(), process.num_handles() if IS_WINDOWS else process.num_fds()
        return np.array([sum(trace.size for trace in arrays), *counts])

    model.fit(table, amounts > 3).predict(table)  # Compiling is slow while memory is traced.
    tracemalloc.start()
    try:
        growth = -held_after_fits(3) + held_after_fits(20)
    finally:
        tracemalloc.stop()
    # The last fit's threads may not yet have left.
    assert np.all(growth <= [2048, 4, 0])


def test_a_thread_that_the_system_refuses_is_a_clear_error(monkeypatch):
    model = hb.AutoRegressor(n_jobs=2).fit(X, Y)

    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    with pytest.raises(MemoryError, match="refused to start a thread"):
        model.fit(*mixed_table(3000))


@except_on_windows("shell that closes a stream")
@pytest.mark.parametrize("command", ["predict", "explain"])
def test_a_closed_stdout_is_a_clear_error_and_a_closed_stderr_no_trouble(tmp_path, command):
    hb.DecisionTreeRegressor(max_depth=2).fit(X, Y).save(tmp_path / "model.hb")
    X.to_parquet(tmp_path / "rows.parquet")

    def run(rest):
        line = f'"$0" -m hornbeam {command} model.hb {rest}'
        shell = ["sh", "-c", line, sys.executable]
        return subprocess.run(shell, cwd=tmp_path, capture_output=True, text=True, check=False)

    closed = run("rows.parquet >&-")
    assert (closed.returncode, closed.stderr.count("\n")) == (1, 1)
    assert "stdout is closed" in closed.stderr
    assert run("rows.parquet -o out.csv >&-").returncode == 0
    assert run("rows.parquet 2>&-").stdout == (tmp_path / "out.csv").read_text()
    assert run("absent.parquet 2>&-").stdout == ""


@except_on_windows("shell that closes a stream")
@pytest.mark.parametrize("command", ["inspect", "evaluate model.hb", "compare"])
def test_a_command_that_only_prints_needs_stdout(tmp_path, command):
    hb.DecisionTreeRegressor(max_depth=2).fit(X, Y).save(tmp_path / "model.hb")
    X.assign(y=Y).to_parquet(tmp_path / "rows.parquet")
    shell = ["sh", "-c", f'"$0" -m hornbeam {command} rows.parquet --target y >&-', sys.executable]
    closed = subprocess.run(shell, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert closed.returncode == 1
    assert "stdout is closed" in closed.stderr
