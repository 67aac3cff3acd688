"""The options for reading a file, to and from the text in the page's fields."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from hornbeam.data.files.request import Request

_SINGLE = ("target", "sheet", "encoding", "decimal", "dates")
_REPEATED = ("missing", "text", "drop")


def request_of(fields: Mapping[str, str]) -> Request:
    options: dict[str, Any] = {}
    for name in (*_SINGLE, *_REPEATED):
        lines = fields.get(name, "").splitlines()
        values = [value for line in lines for value in _values(name, line)]
        if name in _REPEATED:
            options[name] = values
        elif len(values) > 1:
            raise ValueError(f"--{name} takes one value.")
        elif values:
            options[name] = values[0]
    return Request(header="no-header" not in fields, **options)


def fields_of(request: Request) -> dict[str, str]:
    """Only those that are set."""
    fields = {} if request.header else {"no-header": "on"}
    for name in (*_SINGLE, *_REPEATED):
        if given := getattr(request, name):
            fields[name] = "\n".join(
                value if _values(name, value) == [value] else shlex.quote(value)
                for value in (given if name in _REPEATED else [given])
            )
    return fields


def _values(name: str, line: str) -> list[str]:
    """Messages show options as a shell takes them, so a line may be quoted, or follow its flag."""
    line = line.strip().removeprefix(f"--{name} ").strip()
    if line.startswith(("'", '"')) and line.endswith(("'", '"')):
        with suppress(ValueError):  # A quote that is never closed is part of the value.
            return shlex.split(line)
    return [line] if line else []
