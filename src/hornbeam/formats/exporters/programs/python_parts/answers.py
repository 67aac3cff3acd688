"""From the user's rows to predictions, probabilities, intervals and sets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import exp, inf, isfinite, log1p
from typing import Any, NamedTuple

from hornbeam.formats.exporters.programs.python_parts.inputs import InputError, read_number
from hornbeam.formats.exporters.programs.python_parts.trees import Trees

LINKS: dict[str, Callable[[float], float]] = {
    "log": lambda raw: exp(raw) if raw < 709.78 else inf,
    "logistic": lambda raw: exp(min(raw, 0)) / (1 + exp(-abs(raw))),
    "softplus": lambda raw: max(raw, 0) + log1p(exp(-abs(raw))),
    "signed-square": lambda raw: raw * abs(raw),
    "step": lambda raw: float(raw > 0),
}


class Model(NamedTuple):
    names: Sequence[str]
    trees: Trees
    base: Sequence[float]
    divisor: float
    median_weights: Sequence[float] | None
    offsets: Sequence[int]
    link: str
    inner_link: str
    factor: float
    target_starts: Sequence[int]
    classes: Sequence[Sequence[Any]]
    threshold: float | None
    underscores_are_spaces: bool

    def each_row(self, answer: Callable[[list[Any]], Any], rows: Any) -> Any:
        """The answer for one row, or a list of the answers for a list of rows."""
        if isinstance(rows, str | bytes) or hasattr(rows, "columns"):
            raise ValueError(
                "Give a dict for a row, or a list of dicts, such as a frame's records."
            )
        if not hasattr(rows, "keys"):
            rows = list(rows)
            if all(hasattr(row, "__len__") and not isinstance(row, str | bytes) for row in rows):
                return [self.each_row(answer, row) for row in rows]
        else:
            if self.underscores_are_spaces:  # LightGBM has replaced the spaces in its names.
                rows = {str(key).replace(" ", "_"): rows[key] for key in dict(rows)} | dict(rows)
            if absent := [name for name in self.names if name not in rows]:
                raise ValueError(f"The row lacks {absent}. Give None for a missing value.")
            rows = [rows[name] for name in self.names]
        if len(rows) != len(self.names):
            raise ValueError(
                f"The row has {len(rows)} values, and the model takes {len(self.names)}."
            )
        try:
            return answer(list(rows))
        except InputError as error:
            at, wanted = error.args
            raise ValueError(f"{self.names[at]!r} must be {wanted}, but is {rows[at]!r}.") from None

    def values(self, row: list[Any]) -> list[float]:
        """The predictions or the probabilities."""
        raw = list(self.base)
        for output, at in enumerate(self.offsets):
            if not isfinite(offset := read_number(row, at)):
                raise InputError(at, "a finite offset")
            raw[output] += offset
        if self.median_weights is not None:
            return [self.trees.median(self.median_weights, row)]
        raw = [value / self.divisor * self.factor for value in self.trees.add_to(raw, row)]
        if self.link == "softmax":
            odds = [exp(value - max(raw)) for value in raw]
            return [value / sum(odds) for value in odds]
        if self.link == "pair":
            second = LINKS[self.inner_link](raw[0])
            return [
                LINKS["logistic"](-raw[0]) if self.inner_link == "logistic" else 1 - second,
                second,
            ]
        return sorted(raw) if self.link == "sorted" else list(map(LINKS.get(self.link, float), raw))

    def prediction(self, row: list[Any]) -> Any:
        found: list[Any] = self.values(row)
        if self.threshold is not None:
            return self.classes[0][found[1] >= self.threshold]
        if self.classes:
            parts = (found[start:stop] for start, stop in pairwise(self.target_starts))
            found = [
                labels[part[0] > 0.5 if len(part) < len(labels) else part.index(max(part))]
                for labels, part in zip(self.classes, parts, strict=True)
            ]
        return found[0] if len(found) == 1 else found

    def plausible(self, limit: float, row: list[Any]) -> list[Any]:
        found = self.values(row)
        best = found.index(max(found))
        return [
            label
            for at, label in enumerate(self.classes[0])
            if at == best or 1 - found[at] <= limit
        ]

    def interval(
        self, limit: float, scale: Trees, floor: float, row: list[Any]
    ) -> tuple[float, float]:
        found = self.values(row)
        centres = found if len(found) == 1 else [found[0] / 2 + found[-1] / 2, found[-1] - found[0]]
        reach = limit * ((scale.add_to([0.0], row + centres)[0] / len(scale.roots)) ** 2 + floor)
        lowest = 0.0 if self.link == "log" else -inf
        return max(centres[0] - reach, lowest), max(centres[0] + reach, lowest)
