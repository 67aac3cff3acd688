"""The record that an ensemble keeps of each fit, from which its samples can be drawn again."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hornbeam.core.model import as_votes
from hornbeam.core.sequential import in_turn
from hornbeam.jit import Array
from hornbeam.learners.cart import CartExamples
from hornbeam.learners.forest.bags import Bags

FitRecord = dict[str, Any]
"""The record of the first fit or of a warm start. It is plain data, as the model file holds it."""


def record_fit(members: range, bags: Bags, column_bags: Bags, examples: CartExamples) -> FitRecord:
    weightless = np.setdiff1d(np.arange(examples.table.n_rows), examples.rows, True)
    return {
        "members": members,
        "bags": bags.saved(),
        "copies": _listed_copies(bags),
        "columns": column_bags.saved(),
        "weightless": examples.of_all_workers(weightless),
        "targets": _checksum(examples.y),
    }


def _listed_copies(bags: Bags) -> Array | None:
    """Each copy's position and item, as floats, which the model file compresses."""
    if (items := bags.item_of_row) is None:
        return None
    positions = np.flatnonzero(np.diff(np.maximum.accumulate(items), prepend=-1) == 0)
    return np.array([positions, items[positions]], np.float64)


def row_bags(fit: FitRecord) -> Bags:
    bags, items = Bags(*fit["bags"]), None
    if (copies := fit.get("copies")) is not None:
        positions, copied = copies.astype(np.int64)
        items = np.insert(np.arange(bags.n_items), positions - np.arange(len(positions)), copied)
    return replace(bags, item_of_row=items)


def _checksum(y: Array) -> int:
    total = 0
    for output in y:
        total = in_turn(partial(zlib.crc32, np.ascontiguousarray(output).data), total)
    return total


@dataclass(frozen=True)
class Draws:
    """Which rows and columns each member of a bag drew."""

    fits: list[FitRecord]
    votes: bool = False
    """Whether a member's outputs count as one vote."""

    @property
    def seed(self) -> int:
        return Bags(*self.fits[0]["bags"]).seed

    def counts(self) -> Iterator[Array]:
        """For each member, how many times it drew each row of the table that it was fitted on."""
        for fit in self.fits:
            bags, weightless = row_bags(fit), fit["weightless"]
            places = weightless - np.arange(len(weightless))
            for counts in map(bags.counts, fit["members"]):
                yield np.insert(counts, places, 0) if len(places) else counts

    def columns(self) -> list[Array]:
        return [Bags(*fit["columns"]).items(at) for fit in self.fits for at in fit["members"]]

    def out_of_bag(
        self, members: Iterable[Array], counts: Iterable[Array] | None = None
    ) -> Iterator[tuple[Array, Array]]:
        """Each member's outputs, and whether it left each row out. `counts` may be of some rows."""
        counts = self.counts() if counts is None else counts
        for outputs, drawn in zip(members, counts, strict=True):
            if len(drawn) != len(outputs):
                raise ValueError(
                    f"Out-of-bag estimates need the table that every member was fitted on, which "
                    f"has {len(drawn):,} rows, not {len(outputs):,}."
                )
            yield as_votes(outputs) if self.votes else outputs, drawn == 0

    @property
    def all_leave_rows_out(self) -> bool:
        """Whether all members left out rows of the table that the latest fit was given."""
        return all(
            fit["targets"] == self.fits[-1]["targets"]
            and np.array_equal(fit["weightless"], self.fits[-1]["weightless"])
            and Bags(*fit["bags"]).leaves_some_out
            for fit in self.fits
        )


def _are_copies(copies: Array, n_items: int) -> bool:
    if not (copies.dtype == np.float64 and copies.ndim == len(copies) == 2):
        return False
    positions, items = copies
    rises = np.all(np.diff(positions, prepend=0, append=n_items + len(positions)) >= 1)
    return bool(rises and np.all((items >= 0) & (items < n_items)))


def check_records(fits: list[FitRecord], n_columns: int, n_members: int) -> None:
    """Raise a ValueError if records that were read from a file are not valid."""
    done = 0
    for fit in fits:
        rows, columns, weightless = Bags(*fit["bags"]), Bags(*fit["columns"]), fit["weightless"]
        copies = fit.get("copies")
        n_rows = rows.n_items + (0 if copies is None else copies.size // 2)
        if not (
            rows.is_sound
            and (copies is None or _are_copies(copies, rows.n_items))
            and columns.is_sound
            and columns.n_items == n_columns
            and (weightless.dtype, weightless.ndim) == (np.int64, 1)
            and np.all(np.diff(weightless, prepend=-1, append=n_rows + len(weightless)) > 0)
            and fit["members"] == range(done, done + len(fit["members"]))
        ):
            raise ValueError("its record of the rows that were drawn is wrong")
        done += len(fit["members"])
    if done != n_members:
        raise ValueError("its members are miscounted")
