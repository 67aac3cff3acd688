import os
import re
import shutil
import sys

import pytest
from hypothesis import HealthCheck, settings

from tests.programs import require_program

# Kernels check every index under test, unless the caller says otherwise.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("HORNBEAM_TEST_EXAMPLES", "60")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium, found on PATH."""
    from playwright.sync_api import sync_playwright

    executable = require_program(shutil.which("chromium"), "chromium")
    with sync_playwright() as playwright:
        offline = [
            "--disable-quic",
            "--disable-background-networking",
            "--disable-component-update",
        ]
        flags = [*offline, "--disable-sync", "--no-first-run", "--disable-gpu"]
        chromium = playwright.chromium.launch(executable_path=executable, args=flags)
        yield chromium
        chromium.close()


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Run a command in an empty folder, for its exit status, stdout and stderr."""
    from hornbeam.cli import main

    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["hornbeam", *arguments])
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capfd.readouterr()
        # Which test meets a kernel first depends on their order.
        return stopped.value.code, out, re.sub("Hornbeam is compiling.*\n", "", err)

    return run_command
