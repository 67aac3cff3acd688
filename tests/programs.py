"""Programs from outside Python that some tests need."""

import os

import pytest


def require_program(location, name):
    """Skip the test if the program was not found. CI installs them all, so there it fails."""
    if location is None:
        (pytest.fail if "CI" in os.environ else pytest.skip)(f"{name} is not installed")
    return location
