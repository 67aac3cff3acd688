"""Grow the trees of a forest whose learner sets the leaves' values, on one machine."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hornbeam.core.building import ModelBuilder
from hornbeam.core.model import FittedTree, Model
from hornbeam.core.threads import map_in_threads, thread_count
from hornbeam.jit.team import ALONE
from hornbeam.learners.cart import Prepared
from hornbeam.learners.progress import progress_bar
from hornbeam.trees.cart.builder import Cart

ENTRIES_PER_THREAD = 5_000


def grow_members(
    prepared: Prepared,
    grow: Callable[[Cart, int], FittedTree],
    members: range,
    n_jobs: int | None,
    verbose: int | None,
    tree_rows: int | None = None,
) -> Model:
    """Add a tree for each member to the blank model. `grow` gives each leaf one value.

    `tree_rows` is about how many rows a tree is grown on; by default, all.
    """
    blank, settings = replace(prepared.blank, base=np.zeros(1), width=1), prepared.settings
    builder, per_thread = ModelBuilder(blank, len(members), False), threading.local()
    n_entries = len(members) * (tree_rows or len(prepared.order)) * settings.n_drawn
    with progress_bar(verbose, "trees") as advance:

        def add(member: int) -> None:
            if not hasattr(per_thread, "cart"):
                per_thread.cart = Cart(ALONE, prepared.problem, settings, prepared.order)
            builder.add(
                member - members.start, grow(per_thread.cart, member)._replace(impurities=b"")
            )
            advance(len(members))

        worth = min(len(members), n_entries / ENTRIES_PER_THREAD)
        map_in_threads(add, members, thread_count(n_jobs, worth))
    return builder.build()
