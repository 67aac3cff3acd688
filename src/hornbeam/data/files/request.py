"""The options for reading a table file, and the columns that they select."""

from __future__ import annotations

import shlex
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from hornbeam.core.keys import floats_of_keys
from hornbeam.core.model import LEAF, Model
from hornbeam.core.schema import Schema
from hornbeam.data.columns import category_text
from hornbeam.data.errors import listing
from hornbeam.data.files.markers import recorded_markers
from hornbeam.data.kinds.categories import Categories

Content = Literal["numbers", "dates", "times", "text"]
CONVENTIONS = {"decimal": ("point", "comma"), "dates": ("day-first", "month-first")}


@dataclass(frozen=True)
class Request:
    target: str | None = None
    model: Model | None = None
    """Only its columns are read, each as the kind that it was in training."""
    drop: Collection[str] = ()
    text: Collection[str] = ()
    missing: Collection[str] = ()
    """More ways to write a missing value."""
    decimal: Literal["point", "comma"] | None = None
    dates: Literal["day-first", "month-first"] | None = None
    sheet: str | None = None
    header: bool = True
    encoding: str | None = None
    also: Collection[str] = ()
    """Columns that must be there and that a schema does not name, such as the weights."""
    keep: Collection[str] = ()
    """Columns to return as they were written."""
    labels: Sequence[str] = ()
    """The model's classes, if they are words."""
    units: Mapping[str, str] = field(default_factory=dict)
    """Those that the target and the offset had in training, by name."""
    notify: Callable[[str], None] = lambda note: None
    """Is called with a sentence about anything that is left out of the table."""
    is_from_python: bool = False
    """Whether messages spell options as arguments, and not as flags."""

    def __post_init__(self) -> None:
        for name, allowed in CONVENTIONS.items():
            require_among(name, getattr(self, name), allowed)
        if not isinstance(self.header, bool | np.bool_):  # In pandas, 0 means the first line.
            raise ValueError(f"header must be True or False, not {self.header!r}.")

    @property
    def schema(self) -> Schema | None:
        return None if self.model is None else self.model.schema

    @property
    def keeps_empty_rows(self) -> bool:
        """Each row gets a prediction, so that the result lines up with the file."""
        return self.model is not None and self.target is None

    @cached_property
    def used_columns(self) -> set[int]:
        """The model's columns that some split depends on."""
        if self.model is None:
            return set()
        features = set(np.unique(self.model.nodes["feature"]).tolist()) - {LEAF}
        return {at for one in features for at in self.model.schema.source_columns(one).tolist()}

    def largest_split(self, column: int) -> float:
        """How large the column's numbers were in training, as far as the model shows; or 0."""
        assert self.model is not None
        nodes, schema = self.model.nodes, self.model.schema
        if not schema.holds_floats[column]:
            return float(2**52)
        found = [floats_of_keys(nodes["threshold"][nodes["feature"] == column])]
        found += [one.terms["centre"][one.terms["feature"] == column] for one in schema.learned]
        sizes = np.abs(np.concatenate(found))
        return float(sizes[sizes < np.finfo(float).max].max(initial=0))

    @property
    def besides(self) -> list[str]:
        """The columns to read beside a model's."""
        return [*filter(None, [self.target]), *self.also]

    @property
    def expected(self) -> list[str]:
        """The names that mark the header."""
        features = (self.schema and self.schema.names) or ()
        return [*features, *self.besides, *self.drop, *self.text, *self.keep]

    def for_model(self, estimator: Any) -> Request:
        """To read the estimator's columns, with the missing-value markers of its training."""
        classes = getattr(estimator, "classes_", None)
        has_words = getattr(classes, "dtype", np.dtype(float)).kind in "OUTb"
        units = getattr(estimator, "origin_", {}).get("units")
        return replace(
            self,
            model=estimator.model_,
            units=units if isinstance(units, dict) else {},
            missing=[*self.missing, *recorded_markers(estimator)],
            labels=list(map(category_text, estimator.classes_)) if has_words else (),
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
    """None if it is to be inferred from the cells."""
    categories: Categories | None = None
    """Those that the model knows."""
    column: int | None = None
    """For a model's column of numbers, its position in the model."""
    unit: str | None = None
    """The one that it had in training, if that is known."""
    keeps_padding: bool = False


def require_among(name: str, value: Any, allowed: Sequence[str]) -> None:
    if value is not None and value not in allowed:
        raise ValueError(f"{name} must be one of {listing(allowed)}, but is {value!r}.")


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
        {find_column(names, name) for name in given}
        for given in (request.besides, request.drop, request.text, request.keep)
    )
    if besides & dropped:
        raise ValueError(f"Column {names[min(besides & dropped)]!r} is needed, so do not drop it.")
    places = [at for at, name in enumerate(names) if name and at not in dropped]
    chosen = {at: Choice(names[at], "text" if at in texts else None) for at in places}
    schema = request.schema
    if schema is None:
        return chosen
    if schema.names is None:
        features = [at for at in places if at not in besides]
        if len(features) != schema.n_columns:
            features = [at for at in features if at not in kept]
        if len(features) != schema.n_columns:
            raise ValueError(
                f"The model knows its {schema.n_columns:,} columns only by position, "
                f"and the file has {len(features):,}."
            )
    else:
        _require_columns(names, schema.names)
        features = [at for at in places if names[at] in schema.positions]
    chosen = {at: chosen[at]._replace(unit=request.units.get(names[at])) for at in besides}
    if request.target and request.labels:
        at = find_column(names, request.target)
        chosen[at] = Choice(names[at], "text", Categories(tuple(request.labels)))
    for number, at in enumerate(features):
        column = number if schema.names is None else schema.positions[names[at]]
        kind = schema.kinds.get(column)
        if kind is not None and kind.read_as != "numbers":
            known = kind if isinstance(kind, Categories) else None
            chosen[at] = Choice(names[at], kind.read_as, known, keeps_padding=kind.keeps_padding)
        else:
            chosen[at] = Choice(
                names[at], "numbers", None, column, schema.unit_by_column.get(column)
            )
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
