"""What the readers of all formats have in common."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any, Protocol

from hornbeam.data.columns import Column
from hornbeam.data.files.cell_types import TypeConverter
from hornbeam.data.files.cells import Cells
from hornbeam.data.files.request import Choice


class Source(Protocol):
    header: list[str]
    converter: TypeConverter

    def pieces(self, places: Collection[int]) -> Iterator[Any]:
        """At least one block of rows, each small enough for memory, to read those columns from."""

    def read(
        self, piece: Any, choices: dict[int, Choice], kept: Collection[int]
    ) -> dict[int, Column | Cells]:
        """The chosen and the kept columns of a piece, or with None of the whole file."""

    def place(self, piece: Any, row: int) -> str:
        """Where a row of the piece is in the file, such as "line 7"."""
