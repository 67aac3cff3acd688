"""Ctrl-C. Work is counted rather than timed."""

import _thread
import gc
import signal
import threading

import numpy as np
import pyarrow as pa
import pytest

import hornbeam as hb
from hornbeam.core import interrupts
from hornbeam.core.threads import map_in_threads
from hornbeam.data import category_lookup
from hornbeam.formats.exporters.duckdb_session import scratch_database
from hornbeam.inference import drivers
from hornbeam.inference.choice import Chooser, Engine
from hornbeam.inference.shap import runner as shap_runner
from hornbeam.jit import kernel
from hornbeam.jit.compiler import machine_code
from hornbeam.jit.team import team_of
from hornbeam.learners.boosting import scalar_leaves
from hornbeam.learners.forest import growth as bag_growth
from hornbeam.learners.objectives import objective as objectives
from hornbeam.trees.cart import batches
from hornbeam.trees.cart import builder as cart
from tests.helpers import assert_same_model, numeric_table
from tests.jit.test_jit import Tally, count_once
from tests.systems import press_ctrl_c

X, Y = numeric_table(3000)


def press_ctrl_c_and_await_the_flag():
    press_ctrl_c()
    for _ in range(60_000):
        if interrupts.stop_flag()[0]:
            return
        threading.Event().wait(0.001)


@pytest.fixture(autouse=True)
def all_work_is_long(monkeypatch):
    monkeypatch.setattr(interrupts, "_LONG_FROM_STEPS", -1)
    monkeypatch.setattr(interrupts, "_LONG_FROM_SECONDS", -1)
    monkeypatch.setattr(bag_growth, "_ENTRIES_PER_BATCH", 0)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)


def interrupt_a_fit(monkeypatch, model, module, name, count_nodes):
    """Press Ctrl-C as the kernel starts. Return the sizes of the trees that it then grew."""
    expected, is_counted = model.fit(X, Y).model_, threading.Event()
    original, sizes, first = getattr(module, name), [], threading.Lock()

    def pressing(*args):
        if first.acquire(blocking=False):
            press_ctrl_c_and_await_the_flag()
            result = original(*args)
            sizes.append(count_nodes(*args))
            is_counted.set()
            return result
        return original(*args)

    with monkeypatch.context() as patch:
        patch.setattr(module, name, pressing)
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, -Y)
    assert is_counted.wait(60)  # A fit does not wait for a thread that it was just starting.
    assert model.model_ is expected
    assert np.array_equal(model.fit(X, Y).model_.nodes, expected.nodes)
    return sizes


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(
    "kind", [hb.DecisionTreeRegressor, hb.ExtraTreesRegressor, hb.AdaBoostRegressor]
)
def test_a_deep_tree_is_given_up_and_the_next_fit_is_whole(monkeypatch, kind, n_jobs):
    model = kind(n_jobs=n_jobs)
    model.set_params(**{"n_estimators": 4} if hasattr(model, "n_estimators") else {})
    sizes = interrupt_a_fit(
        monkeypatch, model, cart, "grow_some", lambda grower: grower.progress["n_nodes"][0]
    )
    assert sizes == [3]  # The root had been searched.


def test_a_batch_of_small_trees_is_given_up(monkeypatch):
    monkeypatch.setattr(bag_growth, "_ENTRIES_PER_BATCH", 2**17)
    model = hb.RandomForestRegressor(4, n_jobs=1)
    sizes = interrupt_a_fit(
        monkeypatch, model, batches, "_grow_trees", lambda grower, *_: grower.progress["n_nodes"][0]
    )
    assert sizes == [1]


@pytest.mark.parametrize("options", [{"max_depth": None}, {"symmetric_trees": True}])
def test_a_boosted_tree_is_given_up_and_the_next_fit_is_whole(monkeypatch, options):
    def count_nodes(step, workspace, output):
        return workspace.grower.search.tree.state["n_nodes"][0]

    model = hb.GradientBoostingRegressor(n_estimators=2, loss="huber", **options)
    assert interrupt_a_fit(monkeypatch, model, scalar_leaves, "grow_output", count_nodes) == [1]


@pytest.mark.parametrize("on_a_helper", [False, True])
def test_ctrl_c_does_not_wait_for_the_compiler_nor_harm_it(monkeypatch, on_a_helper):
    @kernel
    def double(number: int) -> int:
        return 2 * number

    original, is_back, was_waited_for = machine_code._linked, threading.Event(), []

    def pressing(unit):
        monkeypatch.setattr(machine_code, "_linked", original)
        press_ctrl_c()
        was_waited_for.append(not is_back.wait(60))
        return original(unit)

    monkeypatch.setattr(machine_code, "_linked", pressing)
    with pytest.raises(KeyboardInterrupt):
        interrupts.Stoppable(1).run(double, 1) if on_a_helper else double(1)
    is_back.set()
    assert (double(4), was_waited_for) == (8, [False])


def test_a_pass_over_the_loss_is_given_up(monkeypatch):
    def count_measured(team, task, rows):
        return np.count_nonzero(rows.moments["hessian"])

    model = hb.GradientBoostingRegressor(n_estimators=2)
    assert interrupt_a_fit(monkeypatch, model, objectives, "derive_all", count_measured) == [0]


def test_a_checkpoint_keeps_no_tree_that_was_given_up(monkeypatch, tmp_path):
    model, path = hb.RandomForestRegressor(8, n_jobs=2), tmp_path / "checkpoint"
    original, calls = cart.grow_some, iter(range(99))

    def pressing(grower):
        if next(calls) == 4:
            press_ctrl_c_and_await_the_flag()
        return original(grower)

    monkeypatch.setattr(cart, "grow_some", pressing)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y, checkpoint=path)
    assert_same_model(model.fit(X, Y, checkpoint=path), hb.RandomForestRegressor(8).fit(X, Y))


def test_a_failure_that_a_callback_catches_does_not_stop_its_fit():
    def fail_in_threads(progress):
        with pytest.raises(ZeroDivisionError):
            map_in_threads(lambda number: 1 / number, [0, 0], 2)

    watched = hb.GradientBoostingRegressor(n_estimators=3, callbacks=fail_in_threads).fit(X, Y)
    assert_same_model(watched, hb.GradientBoostingRegressor(n_estimators=3).fit(X, Y))


@pytest.mark.parametrize("task_cells", [0, 2**19, 2**40])
def test_stretches_run_each_task_once(task_cells):
    tally = Tally(np.zeros(50, np.int64))
    with team_of(3) as team:
        interrupts.run_in_chunks(team, count_once, tally, 49, task_cells)
    assert tally.counts.tolist() == [1] * 49 + [0]


@pytest.mark.parametrize(
    "options", [{}, {"background": X[:9]}, {"background": X[:9], "interactions": True}]
)
def test_an_explanation_is_given_up(monkeypatch, options):
    model, original = hb.DecisionTreeRegressor(max_depth=4).fit(X, Y), shap_runner.run_tasks
    is_untouched, has_ended = [], threading.Event()
    model.explain(X[:40], **options)  # A thread that is told to stop compiles nothing.

    def pressing(team, task, context, n_tasks):
        (result := getattr(context, "job", context).result)[:] = np.nan
        press_ctrl_c_and_await_the_flag()
        original(team, task, context, n_tasks)
        is_untouched.append(np.isnan(result).all())
        has_ended.set()

    monkeypatch.setattr(shap_runner, "run_tasks", pressing)
    with pytest.raises(KeyboardInterrupt):
        model.explain(X[:40], **options)
    assert has_ended.wait(120)
    assert is_untouched == [True]


def interrupt_a_prediction(monkeypatch, module, predict):
    """Press Ctrl-C as the first kernel ends. Return what each call to a kernel was given."""
    expected, original, calls = predict(), module.run_tasks, []

    def pressing(team, task, context, n_tasks):
        calls.append(context)
        original(team, task, context, n_tasks)
        signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(module, "run_tasks", pressing)
        with pytest.raises(KeyboardInterrupt):
            predict()
    assert np.array_equal(predict(), expected)
    return calls


@pytest.mark.parametrize("method", ["predict", "apply"])
@pytest.mark.parametrize("engine", Engine)
def test_a_prediction_is_given_up_within_a_seconds_work(monkeypatch, engine, method):
    monkeypatch.setattr(
        "hornbeam.inference.bitmask.plans._STAGE_BYTES", 2**12
    )  # Tasks have many blocks.
    monkeypatch.setattr(Chooser, "choose", lambda *_: (engine, 1e9))
    monkeypatch.setattr(Chooser, "row_times", lambda *_: [1e9 / 2000] * len(Engine))
    model, rows = hb.RandomForestRegressor(3, n_jobs=2).fit(X, Y), np.tile(X, (4, 1))
    (call,) = interrupt_a_prediction(monkeypatch, drivers, lambda: getattr(model, method)(rows))
    assert 0 < getattr(call, "walk", call).stop_row <= 2 * 2000


def test_a_lookup_of_text_is_given_up_and_returns_arrows_memory(monkeypatch):
    monkeypatch.setattr(category_lookup, "_TASKS_BETWEEN_INTERRUPTS", 1)
    model = hb.DecisionTreeRegressor().fit({"k": ["a", "b"]}, [0, 1])
    gc.collect()
    before = pa.total_allocated_bytes()
    (call,) = interrupt_a_prediction(
        monkeypatch, category_lookup, lambda: model.predict(pa.table({"k": ["b", "a"] * 9000}))
    )
    gc.collect()
    assert (call.tasks["stop"].tolist(), pa.total_allocated_bytes()) == ([2**13], before)


def test_ctrl_c_in_a_query_is_still_ctrl_c():
    def query():
        with scratch_database() as database:
            database.execute("SELECT sum(hash(range)) FROM range(10_000_000_000)").fetchall()

    timer = threading.Timer(1, press_ctrl_c)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        query()


def interrupt_as_windows_does(stopped):
    """It sets Python's flag, and wakes no thread that is waiting."""
    threading.Event().wait(0.05)  # The test is the stricter if the main thread has begun to wait.
    _thread.interrupt_main()
    for _ in range(20_000):
        if interrupts.stop_flag()[0]:
            stopped.set()
            return
        threading.Event().wait(0.001)


def wait_for_a_kernel(work):
    interrupts.Stoppable(1).run(work)


def wait_for_other_threads(work):
    both = threading.Barrier(2)

    def task(_):
        both.wait()
        if threading.current_thread() is not threading.main_thread():
            work()

    map_in_threads(task, range(2), 2)


@pytest.mark.parametrize("wait", [wait_for_a_kernel, wait_for_other_threads])
def test_ctrl_c_ends_a_wait_though_it_wakes_no_thread(wait):
    stopped = threading.Event()
    with pytest.raises(KeyboardInterrupt):
        wait(lambda: interrupt_as_windows_does(stopped))
    assert stopped.wait(5)
