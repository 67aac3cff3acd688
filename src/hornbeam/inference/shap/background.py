"""Interventional SHAP values, against background rows.

For a row and one background row, a leaf is reached by the mixtures that take some a players from
the row and some b from the other. Each of the a gains the leaf's value times

    ∫ t^(a−1) (1 − t)^b dt,

and each of the b loses the same with a and b swapped. Leaves that no mixture reaches are skipped.
"""

from __future__ import annotations

from hornbeam.core.model import LEAF
from hornbeam.core.routing import key_goes_left
from hornbeam.inference.shap.path_dependent import ShapJob, ShapScratch, end_block, start_block
from hornbeam.jit import Float64s, Int64s, Struct, inline, kernel

_FREE = -1


class BackgroundJob(Struct):
    job: ShapJob
    n_background: int
    keys: Int64s
    """Background rows × used features."""
    n_integrals: int
    integrals: Float64s
    """∫ t^a (1 − t)^b dt, by a and b."""


@inline
def _credit(
    against: BackgroundJob,
    scratch: ShapScratch,
    n_taken: int,
    n_from_row: int,
    value: float,
    sums: Float64s,
) -> None:
    """The first `n_taken` frames hold players, with side 1 for those taken from the row."""
    job, stride, n_other = against.job, against.n_integrals, n_taken - n_from_row
    for first in range(n_taken):
        is_from_row = scratch.frames[first].side
        out = sums[scratch.frames[first].player * job.n_partners * job.block :]
        place = (n_from_row - is_from_row) * stride + n_other - 1 + is_from_row
        signed = value * (2 * is_from_row - 1)
        out[0] += signed * against.integrals[place]
        for second in range(first if job.n_partners > 1 else 0):
            partner = scratch.frames[second]
            integral = against.integrals[place - (stride if partner.side else 1)]
            out[(partner.player + 1) * job.block] += signed * (2 * partner.side - 1) * integral


@kernel
def _mix(against: BackgroundJob, scratch: ShapScratch, tree: int, row: int, other: Int64s) -> None:
    job, trees, frames, sides = against.job, against.job.trees, scratch.frames, scratch.last_depths
    nodes, size = trees.nodes[trees.roots[tree] :], job.n_players * job.n_partners * job.block
    number = n_taken = n_from_row = 0
    while True:
        node = nodes[number]
        if node.feature != LEAF:
            place = trees.places[node.feature]
            key = scratch.keys[place * job.block + row]
            row_child = node.left + 1 - key_goes_left(key, node, trees.sets)
            other_child = node.left + 1 - key_goes_left(other[place], node, trees.sets)
            player = job.players[place]
            number = other_child if sides[player] == 0 else row_child
            if row_child != other_child and sides[player] == _FREE:
                frame = frames[n_taken]
                frame.player, frame.side, frame.node, sides[player] = player, 1, other_child, 1
                n_taken, n_from_row = n_taken + 1, n_from_row + 1
            continue
        for output in range(job.first_value, trees.width):
            value = trees.values[(trees.first_values[tree] + node.left) * trees.width + output]
            sums = scratch.sums[(trees.outputs[tree] + output) * size + row :]
            _credit(against, scratch, n_taken, n_from_row, value, sums)
        while n_taken and frames[n_taken - 1].side == 0:
            n_taken -= 1
            sides[frames[n_taken].player] = _FREE
        if n_taken == 0:
            return
        frame = frames[n_taken - 1]
        frame.side, sides[frame.player], number, n_from_row = 0, 0, frame.node, n_from_row - 1


@kernel
def explain_against(against: BackgroundJob, task: int, thread: int) -> None:
    job, scratch = against.job, against.job.scratches[thread]
    start, count = start_block(job, scratch, task)
    for tree in range(len(job.trees.outputs)):
        for row in range(count):
            if job.stop[0]:
                return
            for other in range(against.n_background):
                _mix(against, scratch, tree, row, against.keys[other * job.trees.n_features :])
    end_block(job, scratch, start, count)
