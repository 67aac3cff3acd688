import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import FrozenInstanceError, replace
from pathlib import Path

import numpy as np
import pytest

import hornbeam
from hornbeam.core.elementary import exp, log
from hornbeam.jit import Float32s, Int64s, Struct, kernel, working_time
from hornbeam.jit.simd import load, store
from hornbeam.jit.team import run_tasks, team_of
from hornbeam.jit.waiting import run_on_compiler_thread
from tests.helpers import mixed_table
from tests.systems import except_on_windows


class Tally(Struct):
    counts: Int64s


@kernel
def count_once(tally: Tally, number: int, thread: int) -> None:
    tally.counts[number] += 1


@kernel
def grows_by_arithmetic(value: int) -> int:
    return (value + 1 > value) + (value * 4 // 4 == value) + (value - -1 > value)


def test_integers_wrap_whatever_the_optimiser_knows():
    assert grows_by_arithmetic(5) == 3
    assert grows_by_arithmetic(2**63 - 1) == 0


@kernel
def apply_both(values: Float32s, exps: Float32s, logs: Float32s) -> None:
    for start in range(0, len(values), 8):
        store(exps, start, exp(load(values, start, 8)))
        store(logs, start, log(load(exps, start, 8)))


@pytest.mark.parametrize("size", [1, 2, 9])
def test_a_team_runs_each_task_once(size):
    tally = Tally(np.zeros(40, np.int64))
    with team_of(size) as team:
        for turn in range(4000):
            run_tasks(team, count_once, tally, turn % 40 + 1)
    assert tally.counts.tolist() == list(range(4000, 0, -100))


@pytest.mark.skipif(sys.platform != "linux", reason="threads are counted in /proc")
def test_threads_may_use_every_core_and_exit_with_their_team():
    threads = Path("/proc/self/task")
    before = set(threads.iterdir())
    with team_of(3):
        started = set(threads.iterdir()) - before
        assert [os.sched_getaffinity(int(task.name)) for task in started] == [
            os.sched_getaffinity(0)
        ] * 2
    deadline = time.monotonic() + 20
    while any(task.exists() for task in started):
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_working_time_leaves_out_compiling():
    @kernel
    def inner(number: int) -> int:
        return number + 1

    @kernel
    def outer(number: int) -> int:
        return inner(number) * 2

    started, working = time.perf_counter(), working_time()
    assert outer(2) == 6
    assert 0 < working_time() - working < (time.perf_counter() - started) / 2


def test_exp_and_log_are_accurate():
    values = np.linspace(-59, 59, 8000, dtype=np.float32)
    exps, logs = np.empty_like(values), np.empty_like(values)
    apply_both(values, exps, logs)
    np.testing.assert_allclose(exps, np.exp(values.astype(float)), rtol=3e-7)
    np.testing.assert_allclose(logs, values, rtol=3e-7, atol=3e-7)


@pytest.mark.skipif(os.environ["NUMBA_BOUNDSCHECK"] != "1", reason="indices are not checked")
def test_indices_are_checked_under_test():
    with pytest.raises(IndexError):
        count_once(Tally(np.zeros(4, np.int64)), 4, 0)


def test_an_array_of_the_wrong_type_never_reaches_a_kernel():
    with pytest.raises(TypeError, match="contiguous int64"):
        count_once(Tally(np.zeros(4, np.int32)), 0, 0)


def test_a_struct_takes_each_field_once_and_keeps_it():
    counts = np.zeros(1, np.int64)
    assert replace(Tally(None), counts=counts).counts is counts
    for values, named in ((), {}), ((1, 2), {}), ((1,), {"counts": 2}), ((), {"count": 1}):
        with pytest.raises(TypeError, match="each of counts once"):
            Tally(*values, **named)
    with pytest.raises(FrozenInstanceError):
        Tally(counts).counts = counts


PROGRAM = """
import numpy as np
from hornbeam.core.features import SOURCE, read_keys
values, keys = np.array([np.nan]), np.zeros(1, np.int64)
read_keys(np.array([(values.ctypes.data, 1, 1)], SOURCE), np.zeros(1, np.int64), keys)
print(keys[0])
"""


def start(cache, program=PROGRAM, **variables):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)} | variables
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", program], env=environment, text=True, **pipes)


def finish(process):
    """What the program printed, and whether it compiled."""
    out, err = process.communicate()
    assert process.returncode == 0, err
    return out.strip(), "is compiling" in err


LOWEST = str(-(2**63))


def test_the_cache_survives_racing_writers_and_a_truncated_entry(tmp_path):
    assert {finish(racer)[0] for racer in [start(tmp_path) for _ in range(3)]} == {LOWEST}
    assert finish(start(tmp_path)) == (LOWEST, False)
    (entry,) = tmp_path.glob("hornbeam/*/*")
    entry.write_bytes(entry.read_bytes()[:-20])
    assert finish(start(tmp_path)) == (LOWEST, True)
    assert finish(start(tmp_path)) == (LOWEST, False)


def test_an_edit_to_a_callee_in_another_file_replaces_the_entry(tmp_path):
    shutil.copytree(Path(hornbeam.__file__).parent, tmp_path / "hornbeam")
    keys, cache = tmp_path / "hornbeam/core/keys.py", tmp_path / "cache"
    assert finish(start(cache, PYTHONPATH=str(tmp_path))) == (LOWEST, True)
    keys.write_text(keys.read_text().replace("MISSING = -(2**63)", "MISSING = -5"))
    assert finish(start(cache, PYTHONPATH=str(tmp_path))) == ("-5", True)
    assert len(list(cache.glob("hornbeam/*/*"))) == 1


def test_an_upgrade_under_a_running_process_does_not_spoil_the_cache(tmp_path):
    shutil.copytree(Path(hornbeam.__file__).parent, tmp_path / "hornbeam")
    upgrading = f"""
import pathlib, hornbeam.core.features
keys = pathlib.Path({str(tmp_path / "hornbeam/core/keys.py")!r})
keys.write_text(keys.read_text().replace("MISSING = -(2**63)", "MISSING = -5"))
"""
    cache = tmp_path / "cache"
    assert finish(start(cache, upgrading + PROGRAM, PYTHONPATH=str(tmp_path))) == (LOWEST, True)
    assert finish(start(cache, PYTHONPATH=str(tmp_path))) == ("-5", True)


def test_a_kernel_compiles_after_the_main_thread_has_ended(tmp_path):
    program = f"import atexit; atexit.register(exec, {PROGRAM!r}, {{}})"
    assert finish(start(tmp_path, f"import hornbeam.core.features; {program}")) == (LOWEST, True)


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_that_is_forked_while_a_thread_compiles_can_compile():
    has_begun = threading.Event()
    thread = threading.Thread(
        target=run_on_compiler_thread, args=[lambda: (has_begun.set(), time.sleep(0.2))]
    )
    thread.start()
    has_begun.wait()
    child = multiprocessing.get_context("fork").Process(
        target=run_on_compiler_thread, args=[int], daemon=True
    )
    child.start()
    child.join(60)
    thread.join()
    assert child.exitcode == 0


def test_a_folder_that_is_unusable_is_not_used(tmp_path):
    (tmp_path / "file").touch()
    assert finish(start(tmp_path / "file" / "below")) == (LOWEST, True)


@except_on_windows("modes of files")
def test_a_folder_that_is_open_to_others_is_not_used(tmp_path):
    finish(start(tmp_path))
    (tmp_path / "hornbeam").chmod(0o777)
    assert finish(start(tmp_path)) == (LOWEST, True)


def test_a_processor_without_wide_vectors_gives_the_same_model(tmp_path):
    program = f"""
import hornbeam as hb
from tests.helpers import mixed_table
X, y = mixed_table()
hb.GradientBoostingClassifier(n_estimators=9).fit(X, y > 3).save({str(tmp_path / "generic.hb")!r})
"""
    root = str(Path(__file__).parents[2])
    finish(
        start(tmp_path, program, NUMBA_CPU_NAME="generic", NUMBA_BOUNDSCHECK="0", PYTHONPATH=root)
    )
    X, y = mixed_table()
    hornbeam.GradientBoostingClassifier(n_estimators=9).fit(X, y > 3).save(tmp_path / "native.hb")
    assert (tmp_path / "generic.hb").read_bytes() == (tmp_path / "native.hb").read_bytes()
