"""Draw how anomaly scores are spread, and where the threshold cuts them."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.inputs import require_kind
from hornbeam.diagnostics.rows import read_rows
from hornbeam.diagnostics.wording import counted, number
from hornbeam.estimators.isolation import IsolationForest
from hornbeam.jit import Array
from hornbeam.plot import layout, ticks
from hornbeam.plot.style import BLUE, DASHED, INK, ORANGE, drawing

_BINS, _MARKS_PER_BIN = 40, 8


@documented(
    "X, _, _ = hb.datasets.moons()\nax = hb.plot.anomaly_scores(hb.IsolationForest().fit(X), X)"
)
def anomaly_scores(model: Any, X: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a histogram of an isolation forest's scores, with its threshold.

    The flagged rows are also marked along the bottom.
    """
    require_kind(model, IsolationForest, "anomaly_scores", "an IsolationForest")
    return draw_scores(model.anomaly_score(read_rows(model, X).inputs.X), -model.offset_, ax)


def draw_scores(scores: Array, threshold: float, ax: Axes | None) -> Axes:
    width = (np.ptp(np.append(scores, threshold)) or 0.1) / _BINS
    bins = np.ceil((scores - threshold) / width)  # So that no bar straddles the threshold.
    flagged = scores[scores > threshold]
    with drawing(ax, grid="y") as ax:
        numbers, counts = np.unique(bins, return_counts=True)
        colours = np.where(numbers > 0, ORANGE, BLUE).tolist()
        ax.bar(threshold + (numbers - 0.5) * width, counts, 0.9 * width, color=colours)
        # Beside the common scores, a bar of a few rows is too low to see.
        marked = flagged[np.unique(flagged * _MARKS_PER_BIN // width, return_index=True)[1]]
        ax.plot(marked, np.full(len(marked), -0.035 * counts.max()), "|", color=ORANGE, alpha=0.7)
        line = ax.axvline(threshold, **DASHED | {"color": INK})
        ticks.as_numbers(ax.xaxis)
        ticks.as_numbers(ax.yaxis, whole=True)
        ax.set(xlabel="Anomaly score", ylabel="Rows", ylim=(-0.07 * counts.max(), None))
        names = [f"{counted(len(flagged), 'row')} flagged", f"Threshold, {number(threshold)}"]
        layout.legend(ax, [Patch(color=ORANGE), line], names)
    return ax
