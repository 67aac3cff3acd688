"""Say what to write in place of a name or a value that Hornbeam does not take."""

from __future__ import annotations

from typing import Any


def for_call(kind: type, method: str, unknown: dict[str, Any]) -> str:
    """The message for a call of one of the class's methods with these unknown keywords."""
    listed = ", ".join(map(repr, unknown))
    if method == "set_params":
        return f"Invalid parameter {listed} for estimator {kind.__name__}."
    called = kind.__name__ if method == "__init__" else f"{kind.__name__}.{method}"
    return f"{called}() got an unexpected keyword argument {listed}."
