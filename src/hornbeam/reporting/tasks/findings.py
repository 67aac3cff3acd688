"""What a task's page is made from, and what it finds."""

from __future__ import annotations

from typing import Any, NamedTuple

from hornbeam.diagnostics.overlap import recorded_rows
from hornbeam.diagnostics.rows import ModelRows
from hornbeam.diagnostics.scores import Scores
from hornbeam.reporting.blocks import Section
from hornbeam.reporting.page import Tile
from hornbeam.reporting.table_evidence import TableEvidence


class Request(NamedTuple):
    """The arguments of `report` that every task takes. Only `training` has been read."""

    model: Any
    X: Any
    y: Any
    sample_weight: Any
    training: ModelRows | None
    row_names: Any

    def evidence(self, rows: ModelRows) -> TableEvidence[ModelRows]:
        seen = recorded_rows(self.model.fitted_.training_rows, rows)
        return TableEvidence(rows, self.training, seen)


class Findings(NamedTuple):
    evidence: TableEvidence[Any]
    purpose: str
    """What the model does, as a phrase."""
    scores: Scores
    tiles: list[Tile]
    sections: list[Section]
    topic: str | None = None
    """The default title, in which {} stands for the name of y."""
