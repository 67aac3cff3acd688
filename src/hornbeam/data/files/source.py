"""What the readers of all formats have in common."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any, Protocol

from hornbeam.data.columns import Column
from hornbeam.data.files.cell_types import Typist
from hornbeam.data.files.cells import Cells
from hornbeam.data.files.request import Choice


class Source(Protocol):
    header: list[str]
    typist: Typist

    def pieces(self) -> Iterator[Any]:
        """Runs of rows, each small enough for memory; at least one."""

    def read(
        self, piece: Any, choices: dict[int, Choice], kept: Collection[int]
    ) -> dict[int, Column | Cells]:
        """The chosen and the kept columns of a piece, or with None of the whole file."""

    def place(self, piece: Any, row: int) -> str:
        """Where a row of the piece is in the file, such as "line 7"."""
