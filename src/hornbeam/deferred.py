"""Modules that take long to import, and that most runs never use."""

from __future__ import annotations

from importlib import import_module
from typing import Any


class _Deferred:
    """Unlike `importlib.util.LazyLoader`, it is safe in threads and stays out of `sys.modules`."""

    def __init__(self, name: str) -> None:
        self.__name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):  # Tools such as `inspect` probe everything for these.
            raise AttributeError(attribute)
        return getattr(import_module(self.__name), attribute)


def deferred(name: str) -> Any:
    """Stands for the module, and imports it when something in it is first wanted."""
    return _Deferred(name)
