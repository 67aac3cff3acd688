"""The lab opens a browser without showing its secret to the machine's other users."""

import os
import queue
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest

from hornbeam.lab.launcher import Launcher
from tests.lab_visit import serving
from tests.systems import except_on_windows


def path_of(uri):
    assert urlsplit(uri).scheme == "file"
    return Path(url2pathname(urlsplit(uri).path))


@pytest.fixture
def opened(monkeypatch, tmp_path):
    """What the browser is asked to open."""
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.setattr("webbrowser.open", (uris := queue.Queue()).put)
    return uris


def test_the_private_file_leads_to_the_page_and_is_then_removed(browser, opened):
    launcher = Launcher()
    with serving(on_visit=launcher.remove_file) as address, browser.new_page() as page:
        launcher.open(address)
        uri = opened.get(timeout=60)
        page.goto(uri, wait_until="commit")
        page.wait_for_url(address)
        page.get_by_text("Random forest after 100 trees").wait_for()
        assert not path_of(uri).exists()


def test_the_file_is_where_a_snap_can_read_it(opened, tmp_path):
    (tmp_path / "snap").mkdir()
    Launcher().open("http://127.0.0.1/secret/")
    path = path_of(opened.get(timeout=60))
    assert (path.parent, path.name[0]) == (tmp_path, "h")


@except_on_windows("modes of files, nor signals for one process")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_the_command_gives_the_browser_only_a_private_file_and_removes_it(tmp_path, ending):
    def as_in_a_terminal():
        os.umask(0)
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    # This browser prints its command line.
    environment = {**os.environ, "BROWSER": "echo", "TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [sys.executable, "-m", "hornbeam", "lab"],
        stdout=subprocess.PIPE,
        text=True,
        env=environment,
        preexec_fn=as_in_a_terminal,
    ) as process:
        try:
            address, arguments = (process.stdout.readline().strip() for _ in range(2))
            assert urlsplit(address).path.strip("/") not in arguments
            path = path_of(arguments)
            assert address in path.read_text()
            assert path.stat().st_mode & 0o777 == 0o600
            process.send_signal(ending)
            process.wait(60)
        finally:
            process.kill()
    assert not path.exists()
