"""Scores with their bootstrap standard errors, and how they are written."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from hornbeam.diagnostics.evaluation import Judged
from hornbeam.diagnostics.losses import score_judged
from hornbeam.diagnostics.scores import Score, Scores
from hornbeam.diagnostics.statistics import sample_rows
from hornbeam.diagnostics.wording import alike, percent
from hornbeam.jit import Array
from hornbeam.reporting.blocks import Cell
from hornbeam.reporting.budget import affordable
from hornbeam.reporting.evidence import Evidence
from hornbeam.reporting.page import Tile

_RESAMPLES, _RESAMPLED_ROWS, _RESAMPLED_VALUES, _FEWEST_RESAMPLED = 50, 6_000, 60_000, 10
_MOST_RANKED = 50_000
"""For scores of an order, which are quick, and may rest on a few events or anomalies."""
_TRAINING_SECONDS = 0.3
_NEARLY_NO_ERROR = 0.04
"""As a fraction of the baseline's."""
_BEST_AT_ONE, _NEARLY_ONE = ("r2", "auc", "balanced_accuracy", "c_index"), 0.99
_MEANINGS = {
    "accuracy": "Rows predicted right",
    "balanced_accuracy": "With classes counted equally",
    "auc": "Pairs in the right order",
    "log_loss": "Error of the probabilities",
    "average_precision": "Precision over all thresholds",
    "precision": "Flagged rows that are right",
    "recall": "Rows of the class that are flagged",
    "f1": "Precision and recall together",
    "deviance": "The loss that it was fitted to",
    "loss": "The loss that it was fitted to",
    "pinball": "Error of the quantiles",
    "explained": "Of the baseline's loss",
    "mae": "Mean size of an error",
    "rmse": "Large errors count for more",
    "r2": "Variance explained",
    "c_index": "Pairs in the right order",
    "integrated_brier_score": "Error of the curves; lower is better",
}
"""In the order that they are shown."""
_PERCENTAGES = ("accuracy", "balanced_accuracy", "explained", "precision", "recall")
_FIRST_IF_RARE = ("average_precision", "auc", "precision", "recall", "f1")
Draw = dict[str, tuple[float, float]]
"""Each score of one resample, and its baseline."""


@dataclass(frozen=True)
class Scored:
    scores: Scores
    margins: dict[str, float]
    """Two standard errors of each score; NaN if the rows are too few."""
    is_better: dict[str, bool]
    """Whether each beats the baseline by more than chance would."""
    training: Scores | None
    has_focus: bool
    """Whether the scores of one class are shown."""

    @property
    def is_rare(self) -> bool:
        return self.has_focus and self.scores.focus is not None and self.scores.focus.is_rare

    @property
    def in_order(self) -> list[Score]:
        names = dict.fromkeys([*_FIRST_IF_RARE * self.is_rare, *_MEANINGS])
        places = {name: at for at, name in enumerate(names)}
        shown = self.scores.scores if self.has_focus else self.scores.worth_showing
        return sorted(shown, key=lambda score: places.get(score.name, -1))

    @property
    def is_near_perfect(self) -> bool:
        named = (score for score in self.scores.scores if score.name in _BEST_AT_ONE)
        if any(score.value >= _NEARLY_ONE for score in named):
            return True
        main = self.scores["accuracy"] if "accuracy" in self.margins else self.scores.scores[0]
        best = 0 if main.is_loss else 1
        return abs(main.value - best) <= _NEARLY_NO_ERROR * abs(main.baseline - best)

    def margin(self, score: Score) -> str:
        return margin_text(score, self.margins[score.name])

    def tiles(self) -> list[Tile]:
        return [score_tile(score, self.margin(score)) for score in self.in_order[:4]]


def score_tile(score: Score, margin: str) -> Tile:
    baseline = f"Baseline {show(score, score.baseline)}"
    return Tile(heading(score), show(score, score.value), margin, baseline)


def score_line(score: Score, margin: str) -> list[str | Cell]:
    """Its name, its value and its baseline, for a table."""
    value, baseline = show(score, score.value), show(score, score.baseline)
    return [Cell(heading(score), meaning(score)), Cell(value, margin), baseline]


def margin_text(score: Score, margin: float) -> str:
    if not margin > 0 or np.isnan(score.value):
        return ""
    if score.name in _PERCENTAGES:
        return f"± {alike([10])(100 * margin)}"
    return f"± {alike([score.value if score.is_loss else 0.5])(margin)}"


def show(score: Score, value: float) -> str:
    if score.name == "precision" and np.isnan(value):
        return "none flagged"
    if score.name in _PERCENTAGES:
        return percent(value)
    if not score.is_loss and abs(value) < 10:
        return f"{min(value, 0.999) if value < 1 else value:.3f}".replace("-", "−")
    return alike([score.value])(value)


def meaning(score: Score) -> str | None:
    places = score.name.partition("@")[2]
    return f"Order of the top {places}" if places else _MEANINGS.get(score.name)


def heading(score: Score) -> str:
    return score.title[0].upper() + score.title[1:]


def score_evidence(evidence: Evidence) -> Scored:
    scores, training = evidence.scores, None
    positive = scores.focus.number if scores.focus else None
    if evidence.basis != "training" and (rows := evidence.scorable_training):
        most = affordable(_TRAINING_SECONDS, evidence.budget.predicting, 500, 20_000)
        training = score_judged(rows.sample(most), positive=positive)
    margins, is_better = _bootstrap_margins(scores, *_resample(evidence.judged, positive))
    return Scored(scores, margins, is_better, training, evidence.examines_threshold)


def _bootstrap_margins(
    scores: Scores, resampled: list[Draw], scale: float
) -> tuple[dict[str, float], dict[str, bool]]:
    """Two standard errors of each score, and whether it clearly beats its baseline."""
    margins, is_better = {}, {}
    for score in scores.scores:
        pairs = np.reshape([draw[score.name] for draw in resampled if score.name in draw], (-1, 2))
        pairs = pairs[np.isfinite(pairs).all(axis=1)]
        spread = of_lead = np.nan
        if len(pairs) > _RESAMPLES // 2:
            spread, of_lead = pairs[:, 0].std() * scale, np.diff(pairs).std() * scale
        lead = (score.baseline - score.value) * (1 if score.is_loss else -1)
        margins[score.name] = 2 * spread
        is_better[score.name] = bool(lead > 2 * of_lead + 1e-9 * abs(score.baseline))
    return margins, is_better


def _resample(judged: Judged, positive: int | None) -> tuple[list[Draw], float]:
    """A bootstrap of some of the rows or queries, and what scales its spread to that of all."""
    most = np.clip(_RESAMPLED_VALUES // judged.predicted[:1].size, 500, _RESAMPLED_ROWS)
    few = judged.sample(int(most))
    units = np.unique(few.rows if few.queries is None else few.queries, return_inverse=True)[1]
    resampled = _draws(lambda counts: score_judged(few, few.weights * counts, positive), units)
    return resampled, (len(few) / len(judged)) ** 0.5


def _draws(score: Callable[[Array], Scores], units: Array) -> list[Draw]:
    """`score` is given how often each row is drawn. The rows of a unit are drawn together."""
    rng, resampled = np.random.default_rng(0), []
    for _ in range(_RESAMPLES if units.max() + 1 >= _FEWEST_RESAMPLED else 0):
        with suppress(ValueError):  # A draw may hold no row that can be scored.
            drawn = score(rng.poisson(1, units.max() + 1)[units])
            resampled.append({one.name: (one.value, one.baseline) for one in drawn.scores})
    return resampled


def score_with_margins(score: Callable[[Array, Array], Scores], weights: Array) -> Scored:
    """For any task. `score` is given some rows' positions, and weights for those rows."""
    scores, few = score(np.arange(len(weights)), weights), sample_rows(len(weights), _MOST_RANKED)

    def score_draw(counts: Array) -> Scores:
        return score(few[counts > 0], (weights[few] * counts)[counts > 0])

    resampled, scale = _draws(score_draw, np.arange(len(few))), (len(few) / len(weights)) ** 0.5
    return Scored(scores, *_bootstrap_margins(scores, resampled, scale), None, False)
