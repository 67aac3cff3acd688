"""Packages that only some features need."""

from __future__ import annotations

from importlib.util import find_spec


class MissingExtraError(ImportError):
    pass


def require_extra(extra: str, feature: str, *packages: str, install: str | None = None) -> None:
    """`install` is what to ask pip for, if that is not the packages' own names."""
    if absent := [package for package in packages if find_spec(package) is None]:
        raise MissingExtraError(
            f"{feature} needs {' and '.join(absent)}, from the extra hornbeam[{extra}]: "
            f"pip install {install or ' '.join(absent)}"
        )
