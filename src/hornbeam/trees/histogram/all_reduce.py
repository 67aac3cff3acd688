"""Add up the histograms of a batch across workers, so that each has those of all rows."""

from __future__ import annotations

from hornbeam.core.workers import add_across
from hornbeam.jit import Int64s, copy, inline, kernel
from hornbeam.jit.team import Team, run_tasks
from hornbeam.trees.histogram.search import COMPLETE, SplitSearch, histogram_of, part_of


@inline
def _message(search: SplitSearch, job: int) -> Int64s:
    size = search.tree.scale.n_channels * search.layout.n_slots
    return search.outbox[job * size : (job + 1) * size]


@kernel
def _pack(search: SplitSearch, job: int, thread: int) -> None:
    message = _message(search, job)
    copy(part_of(search, job, 0)[: len(message)], message)
    for shard in range(1, search.row_set.shards.count):
        part = part_of(search, job, shard)
        for slot in range(len(message)):
            message[slot] += part[slot]


@kernel
def exchange_histograms(team: Team, search: SplitSearch) -> None:
    """Every job must have been filled shard by shard, with `is_shared` set."""
    n_jobs = search.batch.n_jobs
    run_tasks(team, _pack, search, n_jobs)
    add_across(search.channels.rows.workers, search.outbox[: n_jobs * len(_message(search, 0))])
    for job in range(n_jobs):
        copy(_message(search, job), histogram_of(search, search.jobs[job].filled))
        search.jobs[job].is_shared = COMPLETE
