"""Keep some of each leaf's targets, from which a forest predicts quantiles."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from hornbeam.core.model import SAMPLE, ModelNodes
from hornbeam.jit import Array, Float64s, Int32s, Int64s, kernel

MOST_SAMPLES = 64


def sample_leaves(
    nodes: Array,
    impurities: Array,
    leaves: Array,
    targets: Array,
    weights: Array,
    key: int,
    run: Callable[..., Any] = operator.call,
) -> Array:
    """Set each node's `n_samples`, and return the samples. `targets` must ascend.

    A leaf of equal targets needs none. A large leaf keeps evenly spaced quantiles, starting at a
    point that the tree's `key` decides, so that different trees keep different quantiles. For rows
    that lie on several workers, `run` is `in_turn`.
    """
    ends, places = np.empty((2, len(nodes)), np.int64)
    credits = np.empty(len(nodes))
    samples = np.zeros(plan_samples(nodes, impurities, key, ends, credits, places), SAMPLE)

    def fill(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        fill_samples(nodes, leaves, targets, weights, ends, *state)
        return state

    *_, samples = run(fill, (credits, places, samples))
    return samples


@kernel
def plan_samples(
    nodes: ModelNodes,
    impurities: Float64s,
    key: int,
    ends: Int64s,
    credits: Float64s,
    places: Int64s,
) -> int:
    """Set each node's `n_samples`, and return their total."""
    count = 0
    for number in range(len(nodes)):
        node, places[number] = nodes[number], count
        node.n_samples = min(node.n_rows, MOST_SAMPLES) * (impurities[number] > 0)
        count += node.n_samples
        ends[number], credits[number] = count, (key % 998 + 1) / 1000
    return count


@kernel
def fill_samples(
    nodes: ModelNodes,
    leaves: Int32s,
    targets: Float64s,
    weights: Float64s,
    ends: Int64s,
    credits: Float64s,
    places: Int64s,
    samples: Annotated[Array, SAMPLE],
) -> None:
    for row in range(len(leaves)):
        leaf, weight, due = leaves[row], weights[row], 1
        if weight == 0:
            continue
        if nodes[leaf].n_rows > MOST_SAMPLES:
            credits[leaf] += weight / nodes[leaf].cover * MOST_SAMPLES
            weight, due = nodes[leaf].cover / MOST_SAMPLES, int(credits[leaf])
            credits[leaf] -= due
        for place in range(places[leaf], min(places[leaf] + due, ends[leaf])):
            samples[place].value = targets[row]
            samples[place].weight = weight
            places[leaf] = place + 1
