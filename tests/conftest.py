import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

# Kernels check every index under test, unless the caller says otherwise.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")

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

    executable = shutil.which("chromium")
    if executable is None:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=executable, args=["--disable-quic"])
        yield chromium
        chromium.close()
