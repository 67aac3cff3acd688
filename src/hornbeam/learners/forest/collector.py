"""Collect an ensemble's finished trees, for the checkpoint and for the model."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

from hornbeam.core import workers
from hornbeam.core.building import ModelBuilder, with_trees
from hornbeam.core.model import FittedTree, Model
from hornbeam.formats.checkpoint import Checkpoint, pack_trees, reading_records, unpack_trees
from hornbeam.formats.validation import check_model

_TREES_PER_MESSAGE = 4


class Execution(NamedTuple):
    """How a fit is carried out. None of this changes a tree."""

    checkpoint: Checkpoint | None = None
    share: str = "auto"
    """What workers divide among them: "trees", "rows" or "auto"."""
    keeps_trees: bool = True
    """If not, the new trees are left out of the model, for the checkpoint's holder to add."""


def is_holder(member: int, rank: int, size: int) -> bool:
    """Whether this worker is the one to read a recorded tree."""
    return member % size == rank


class TreeCollector:
    def __init__(
        self, earlier: Model, members: range, execution: Execution, key: Any, are_read: bool
    ) -> None:
        """`key` names the fit in the checkpoint. `are_read` is whether `left_out` will be used."""
        self._earlier, self._members, self._execution, self._key = earlier, members, execution, key
        self._is_direct = execution.keeps_trees and workers.size() == 1
        self._builder = ModelBuilder(earlier, len(members), True)
        self._held: dict[int, FittedTree] = {}
        self._holds = execution.keeps_trees or are_read
        records = execution.checkpoint.recall(key) if execution.checkpoint else {}
        self.missing = [member for member in members if member not in records]
        for member in members if self._holds else ():
            if member in records and is_holder(member, workers.rank(), workers.size()):
                self._hold(member, _checked_tree(records.pop(member), earlier))

    def keep(self, member: int, tree: FittedTree) -> None:
        if self._execution.checkpoint:
            self._execution.checkpoint.note(self._key, member, pack_trees([tree]))
        if self._holds:
            self._hold(member, tree)

    def _hold(self, member: int, tree: FittedTree) -> None:
        if self._is_direct:
            self._builder.add(member - self._members.start, tree)
        else:
            self._held[member] = tree

    def model(self) -> Model:
        if not self._execution.keeps_trees:
            return self._earlier
        if not self._is_direct:
            for number, tree in enumerate(tree for trees in self._in_order() for tree in trees):
                self._builder.add(number, tree)
        return self._builder.build()

    def left_out(self) -> Iterator[Model]:
        """The trees that the model lacks, a few at a time, on every worker."""
        for trees in () if self._execution.keeps_trees else self._in_order():
            yield with_trees(_without_trees(self._earlier), trees)

    def _in_order(self) -> Iterator[list[FittedTree]]:
        for start in range(0, len(self._members), _TREES_PER_MESSAGE):
            some = self._members[start : start + _TREES_PER_MESSAGE]
            held = {member: self._held.pop(member) for member in some if member in self._held}
            trees = workers.combine(held, operator.or_)
            yield [trees[member] for member in some]


def _without_trees(model: Model) -> Model:
    return Model(model.schema, model.link, model.base, model.width, "mean")


def _checked_tree(record: bytes, earlier: Model) -> FittedTree:
    with reading_records():
        trees = unpack_trees(record, earlier)
        check_model(with_trees(_without_trees(earlier), trees))
    return trees[0]


def with_recorded(
    earlier: Model, members: range, records: dict[int, bytes], are_trusted: bool
) -> Model:
    """Add the trees that a fit left to the checkpoint. Each record is freed once it is copied."""
    builder = ModelBuilder(earlier, len(members), True)
    for number, member in enumerate(members):
        record = records.pop(member)
        tree = unpack_trees(record, earlier)[0] if are_trusted else _checked_tree(record, earlier)
        builder.add(number, tree)
    return builder.build()
