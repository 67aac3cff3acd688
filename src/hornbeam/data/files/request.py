"""What is wanted from a table file, and the user's answers to what it leaves open."""

from __future__ import annotations

import shlex
import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, Literal, NamedTuple

import numpy as np

from hornbeam.core.schema import Categories, Durations, Hashes, Instants, Schema
from hornbeam.data.columns import level_text
from hornbeam.data.errors import listing

Content = Literal["numbers", "dates", "times", "text"]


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
    sheet: str | None = None
    header: bool = True
    also: Collection[str] = ()
    """Columns that must be there and that a schema does not name, such as the weights."""
    keep: Collection[str] = ()
    """Columns to hand over as they were written."""
    labels: Sequence[str] = ()
    """The model's classes, if they are words."""
    notify: Callable[[str], None] = lambda note: None
    """Is told what was left out of the table."""
    is_from_python: bool = False

    @property
    def besides(self) -> list[str]:
        """The columns to read beside a model's."""
        return [*filter(None, [self.target]), *self.also]

    @property
    def named(self) -> list[str]:
        return [*self.besides, *self.drop, *self.text, *self.keep]

    @property
    def expected(self) -> list[str]:
        """The names that mark the header."""
        return [*((self.schema and self.schema.names) or ()), *self.named]

    def for_model(self, estimator: Any) -> Request:
        """To read the estimator's columns, with the gaps marked as they were for it."""
        classes = getattr(estimator, "classes_", None)
        has_words = getattr(classes, "dtype", np.dtype(float)).kind in "OUTb"
        markers = getattr(estimator, "origin_", {}).get("missing")
        return replace(
            self,
            schema=estimator.model_.schema,
            missing=[*self.missing, *map(str, markers if isinstance(markers, list) else ())],
            labels=list(map(level_text, estimator.classes_)) if has_words else (),
        )

    def option(self, name: str, value: str | None = None) -> str:
        """An option as this user would type it."""
        if not self.is_from_python:
            return f"--no-{name}" if value is None else f"--{name} {shlex.quote(value)}"
        if value is None:
            return f"{name}=False"
        return f"{name}={[value] if name in ('missing', 'text', 'drop') else value!r}"


class Choice(NamedTuple):
    """A column to read."""

    name: str
    content: Content | None
    """None if its cells must tell."""
    levels: Sequence[str] = ()
    """The categories that the model knows."""


def fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split()).casefold()


def spell_names(header: Sequence[str], request: Request) -> list[str]:
    """The header, with each name as the request or the model spells it."""
    exact, expected = set(header), set(request.expected)
    spellings = {fold(name): name for name in reversed(request.expected) if name not in exact}

    def spell(name: str) -> str:
        folded = fold(name)
        # LightGBM stores names with underscores for spaces.
        known = spellings.get(folded) or spellings.get(folded.replace(" ", "_"))
        return name if name in expected else known or name.strip()

    return [spell(name) for name in header]


def find_column(names: Sequence[str], wanted: str) -> int:
    places = [at for at, name in enumerate(names) if name == wanted]
    places = places or [at for at, name in enumerate(names) if fold(name) == fold(wanted)]
    if len(places) > 1:
        raise ValueError(f"More than one column is named {wanted!r}. Rename all but one.")
    if not places:
        alike = get_close_matches(wanted, names, n=1)
        hint = f" Did you mean {alike[0]!r}?" if alike else ""
        present = listing([name for name in names if name], 20)
        raise ValueError(f"There is no column {wanted!r}. The columns are {present}.{hint}")
    return places[0]


def choose_columns(names: Sequence[str], request: Request) -> dict[int, Choice]:
    """By position. A column with no name is a saved row number, or follows a last separator."""
    besides, dropped, texts, kept = (
        {find_column(names, name) for name in own}
        for own in (request.besides, request.drop, request.text, request.keep)
    )
    if besides & dropped:
        raise ValueError(f"Column {names[min(besides & dropped)]!r} is needed, so do not drop it.")
    places = [at for at, name in enumerate(names) if name and at not in dropped]
    chosen = {at: Choice(names[at], "text" if at in texts else None) for at in places}
    schema = request.schema
    if schema is None:
        return chosen
    if schema.names is None:
        own = [at for at in places if at not in besides]
        own = own if len(own) == schema.n_columns else [at for at in own if at not in kept]
        if len(own) != schema.n_columns:
            raise ValueError(
                f"The model knows its {schema.n_columns:,} columns only by position, "
                f"and the file has {len(own):,}."
            )
    else:
        _require_columns(names, schema.names)
        own = [at for at in places if names[at] in schema.positions]
    chosen = {at: chosen[at] for at in besides}
    if request.target and request.labels:
        at = find_column(names, request.target)
        chosen[at] = Choice(names[at], "text", request.labels)
    for number, at in enumerate(own):
        kind = schema.kinds.get(number if schema.names is None else schema.positions[names[at]])
        if isinstance(kind, Categories | Hashes):
            chosen[at] = Choice(names[at], "text", kind.levels if type(kind) is Categories else ())
        elif isinstance(kind, Instants | Durations):
            chosen[at] = Choice(names[at], "dates" if isinstance(kind, Instants) else "times")
        else:
            chosen[at] = Choice(names[at], "numbers")
    return dict(sorted(chosen.items()))


def _require_columns(names: Sequence[str], needed: Sequence[str]) -> None:
    present = set(names)
    absent = [name for name in needed if name not in present]
    if absent:
        spare = sorted(present - {"", *needed})
        alike = get_close_matches(absent[0], spare, n=1)
        hint = f" Rename {alike[0]!r} if it is that column." if alike else ""
        if len(absent) == len(needed):
            hint += f" It has {listing(names)}."
        raise ValueError(
            f"The file lacks {len(absent):,} of the model's {len(needed):,} columns: "
            f"{listing(absent)}.{hint}"
        )
