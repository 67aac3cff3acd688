"""What the tests do in one way on Unix, and in another on Windows."""

import _thread
import multiprocessing
import signal
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

IS_WINDOWS = sys.platform == "win32"
KILLED = 9 if IS_WINDOWS else -9
"""The exit status after `os.kill(pid, 9)`."""


def except_on_windows(lacking):
    return pytest.mark.skipif(IS_WINDOWS, reason=f"Windows has no {lacking}")


def child_process():
    """A pool of one process, which is forked where that is possible."""
    return multiprocessing.get_context("spawn" if IS_WINDOWS else "fork").Pool(1)


def press_ctrl_c():
    """From any thread. On Windows it sets Python's flag, and wakes no thread that is waiting."""
    if IS_WINDOWS:
        _thread.interrupt_main()
    else:
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


@contextmanager
def files_limited_to(n_bytes):
    """A longer file fails to be written, as on a full disk."""
    resource = pytest.importorskip("resource", reason="Windows has no limit on the size of a file")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def symbolic_link(target, link):
    with suppress(OSError):
        Path(link).symlink_to(target)
    if IS_WINDOWS and not Path(link).is_symlink():
        pytest.skip("Windows makes symbolic links only for some users, and Wine makes none")
