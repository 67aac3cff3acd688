"""What is wanted from a table file, and the user's answers to what it leaves open."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from hornbeam.core.schema import Schema
from hornbeam.data.errors import listing


@dataclass(frozen=True)
class Request:
    target: str | None = None
    schema: Schema | None = None
    """A model's. Only its columns are read, each as the kind that it was in training."""
    drop: Collection[str] = ()
    text: Collection[str] = ()
    missing: Collection[str] = ()
    """More ways to write a gap."""
    decimal: Literal["point", "comma"] | None = None
    dates: Literal["day-first", "month-first"] | None = None

    @property
    def expected(self) -> list[str]:
        """The names that mark the header."""
        names = list(self.schema.names or ()) if self.schema else []
        return names + ([self.target] if self.target else [])


def fold(name: str) -> str:
    return " ".join(name.split()).casefold()


def choose_columns(header: Sequence[str], request: Request) -> dict[int, str]:
    """The position of each column to read, and its name as the request spells it."""
    exact = set(header)
    wanted = [*request.expected, *request.drop, *request.text]
    spellings = {fold(name): name for name in wanted if name not in exact}
    kept = set(wanted)
    names = [name if name in kept else spellings.get(fold(name), name.strip()) for name in header]
    for name in [*filter(None, [request.target]), *request.drop, *request.text]:
        if name not in names:
            raise ValueError(f"There is no column {name!r}. The columns are {listing(names, 20)}.")
    # A column with no name is a saved row number, or follows a trailing separator.
    chosen = {at: name for at, name in enumerate(names) if name and name not in request.drop}
    if request.schema is not None and request.schema.names is not None:
        known = set(request.expected)
        if known <= set(names):  # Otherwise all are kept, for the error to suggest one.
            return {at: name for at, name in chosen.items() if name in known}
    return chosen
