"""Where is a ranker wrong? It has no errors row by row, so this goes query by query."""

from __future__ import annotations

from functools import partial

import numpy as np

from hornbeam.diagnostics.evaluation import Judged
from hornbeam.diagnostics.losses import each_ndcg, ndcg_places
from hornbeam.diagnostics.wording import alike, cell, counted, number, percent
from hornbeam.jit import Array
from hornbeam.plot import errors, style
from hornbeam.reporting.blocks import Chart, Listing, Section, chart
from hornbeam.reporting.evidence import Evidence

_MOST_PLACES, _MOST_QUERIES = 10, 7


def _places(judged: Judged) -> Array:
    """Each row's place in its query, from 0."""
    assert judged.queries is not None
    # Ties are broken by chance, since a file often lists the best rows first.
    chance = np.random.default_rng(0).permutation(len(judged))
    order = np.lexsort((chance, -judged.answers, judged.queries))
    queries, places = judged.queries[order], np.empty(len(judged), np.intp)
    places[order] = np.arange(len(judged)) - np.searchsorted(queries, queries)
    return places


def places_chart(judged: Judged) -> Chart:
    places = np.minimum(_places(judged), _MOST_PLACES)
    grades = [judged.mean(judged.y, places == at) for at in range(places.max() + 1)]
    names = [f"Place {at + 1}" if at < _MOST_PLACES else "Lower" for at in range(len(grades))]
    sentence = (
        f"The rows that it puts first have a mean grade of {number(grades[0])}, against "
        f"{number(judged.mean(judged.y))} for all rows."
    )
    draw = partial(style.bars, names, grades, alike(grades), "Mean grade")
    return chart("Relevance by place", sentence, draw)


def section(evidence: Evidence, groups: Array) -> Section:
    """`groups` has the query of each row that was given."""
    judged, title = evidence.judged, f"NDCG@{ndcg_places(evidence.judged)}"
    values, firsts = each_ndcg(judged, judged.answers)
    chance = each_ndcg(judged, np.zeros(len(judged)))[0]
    known, places = np.flatnonzero(~np.isnan(values)), _places(judged)
    n_worse = np.count_nonzero(values[known] < chance[known] - 1e-9)
    answer = (
        f"It does worse than a random order on {n_worse:,} of "
        f"{counted(len(known), 'query', 'queries')} ({percent(n_worse / len(known), 0)})."
    )
    low, middle = np.quantile(values[known], [0.1, 0.5])
    sentence = f"The median {title} is {middle:.2f}, and one query in ten has {low:.2f} or less."
    note = None
    if n_left := len(values) - len(known):
        note = f"Left out: {counted(n_left, 'query', 'queries')} with no relevant row."
    draw = partial(errors.draw_queries, values[known], title)
    figure = chart("Query by query", sentence, draw, note)
    lines, queries = [], np.asarray(judged.queries)
    for query in known[np.argsort(values[known], kind="stable")[:_MOST_QUERIES]]:
        rows = np.flatnonzero(queries == queries[firsts[query]])
        best = places[rows][judged.y[rows] == judged.y[rows].max()].min()
        name = cell(groups[judged.rows[firsts[query]]])
        lines.append([name, f"{len(rows):,}", f"{values[query]:.3f}", f"{best + 1:,}"])
    header = ["Query", "Rows", title, "Best row's place"]
    sentence = "Each has wrong grades, or is a case that the columns do not explain."
    table = Listing("The worst queries", sentence, header, lines, (1, 2, 3))
    return Section("mistakes", "Where is it wrong?", "note", answer, [figure, table])
