"""What a bag keeps of each fit, from which its members' draws can be made again."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from dataclasses import astuple
from functools import partial
from typing import Any

import numpy as np

from hornbeam.core.relays import in_turn
from hornbeam.ensembles.bags import Bags
from hornbeam.estimators.cart_fit import Examples
from hornbeam.jit import Array

FitRecord = dict[str, Any]
"""Of the first fit or of a warm start. It is plain data, as the model file holds it."""


def record_fit(members: range, bags: Bags, column_bags: Bags, examples: Examples) -> FitRecord:
    weightless = np.setdiff1d(np.arange(examples.table.n_rows), examples.rows, True)
    return {
        "members": members,
        "bags": astuple(bags),
        "columns": astuple(column_bags),
        "weightless": examples.of_all_peers(weightless),
        "targets": _checksum(examples.y),
    }


def _checksum(y: Array) -> int:
    total = 0
    for output in y:
        total = in_turn(partial(zlib.crc32, np.ascontiguousarray(output).data), total)
    return total


def each_draw(fits: list[FitRecord]) -> Iterator[Array]:
    """For each member, how many times it drew each row of the table that it was fitted on."""
    for fit in fits:
        bags, gaps = Bags(*fit["bags"]), fit["weightless"]
        for member in fit["members"]:
            counts = bags.counts(member)
            yield np.insert(counts, gaps - np.arange(len(gaps)), 0) if len(gaps) else counts


def all_leave_rows_out(fits: list[FitRecord]) -> bool:
    """Whether all members left out rows of the table that the latest fit was given."""
    return all(
        fit["targets"] == fits[-1]["targets"]
        and np.array_equal(fit["weightless"], fits[-1]["weightless"])
        and Bags(*fit["bags"]).leaves_some_out
        for fit in fits
    )


def check_records(fits: list[FitRecord], n_columns: int, n_members: int) -> None:
    """For those that were read from a file."""
    done = 0
    for fit in fits:
        rows, columns, gaps = Bags(*fit["bags"]), Bags(*fit["columns"]), fit["weightless"]
        if not (
            rows.is_sound
            and columns.is_sound
            and columns.n_items == n_columns
            and (gaps.dtype, gaps.ndim) == (np.int64, 1)
            and np.all(np.diff(gaps, prepend=-1, append=rows.n_items + len(gaps)) > 0)
            and fit["members"] == range(done, done + len(fit["members"]))
        ):
            raise ValueError("its record of the rows that were drawn is wrong")
        done += len(fit["members"])
    if done != n_members:
        raise ValueError("its members are miscounted")
