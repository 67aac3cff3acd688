import os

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
