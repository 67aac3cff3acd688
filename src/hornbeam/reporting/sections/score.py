"""How good is it? Scores beside a baseline, with the margin that chance leaves."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from hornbeam.diagnostics.judged import Judged
from hornbeam.diagnostics.mistakes import confusion
from hornbeam.diagnostics.scores import Score, Scores, score_predictions
from hornbeam.diagnostics.wording import counted, joined, number, percent, quoted
from hornbeam.jit import Array
from hornbeam.plot import errors
from hornbeam.reporting.blocks import Cell, Chart, Listing, Section, Status, chart
from hornbeam.reporting.budget import affordable
from hornbeam.reporting.evidence import Evidence, sentences
from hornbeam.reporting.page import Tile

_RESAMPLES, _RESAMPLED_VALUES, _FEWEST_RESAMPLED = 60, 10_000, 10
_TRAINING_SECONDS, _MOST_CLASSES = 0.3, 12
_MEANINGS = {
    "accuracy": "Share of right answers",
    "balanced_accuracy": "With classes counted equally",
    "auc": "Chance of ordering a pair rightly",
    "log_loss": "Error of the probabilities",
    "mae": "Mean size of an error",
    "rmse": "Large errors count for more",
    "r2": "Share of the variance explained",
}
"""In the order that they are shown."""
_SHARES = ("accuracy", "balanced_accuracy")
_HEADINGS = {"held out": "Held out", "unchecked": "These rows", "training": "Training"}


@dataclass(frozen=True)
class Scored:
    scores: Scores
    margins: dict[str, float]
    """Two standard errors of each score; NaN if the rows are too few."""
    is_better: dict[str, bool]
    """Whether each beats the baseline by more than chance would."""
    training: Scores | None

    @property
    def in_order(self) -> list[Score]:
        places = {name: at for at, name in enumerate(_MEANINGS)}
        return sorted(self.scores.scores, key=lambda score: places.get(score.name, -1))


def _score(judged: Judged, weights: Array) -> Scores:
    if judged.labels is None:
        return score_predictions(judged.y, judged.predicted, weights)
    classes = np.arange(judged.predicted.shape[1])
    return score_predictions(judged.y, judged.predicted, weights, classes=classes)


def measure(evidence: Evidence) -> Scored:
    judged, training = evidence.judged, None
    if judged.labels is None:
        scores = _score(judged, judged.weights)
    else:  # By name, for the wording of the baseline.
        labels = np.array(judged.labels, object)
        known = labels[: judged.predicted.shape[1]]
        scores = score_predictions(
            labels[judged.y], judged.predicted, judged.weights, classes=known
        )
    if (
        evidence.training is not None
        and evidence.basis != "training"
        and evidence.training.can_predict
    ):
        most = affordable(_TRAINING_SECONDS, evidence.budget.predicting, 500, 20_000)
        rows = evidence.training.sample(most)
        training = _score(rows, rows.weights)
    margins, is_better = {}, {}
    resampled, scale = _resample(judged)
    for score in scores.scores:
        own = np.array([each[score.name] for each in resampled if score.name in each])
        own = own[np.isfinite(own).all(axis=1)] if len(own) else own
        spread, of_lead = np.nan, np.nan
        if len(own) > _RESAMPLES // 2:
            spread, of_lead = own[:, 0].std() * scale, np.diff(own).std() * scale
        lead = (score.baseline - score.value) * (1 if score.is_loss else -1)
        margins[score.name], is_better[score.name] = 2 * spread, bool(lead > 2 * of_lead)
    return Scored(scores, margins, is_better, training)


def _resample(judged: Judged) -> tuple[list[dict[str, tuple[float, float]]], float]:
    """A bootstrap of some of the rows, and what scales its spread to that of them all."""
    few = judged.sample(_RESAMPLED_VALUES)
    rng, resampled = np.random.default_rng(0), []
    for _ in range(_RESAMPLES * (len(few) >= _FEWEST_RESAMPLED)):
        with suppress(ValueError):  # A draw may hold no row that can be scored.
            scores = _score(few, few.weights * rng.poisson(1, len(few))).scores
            resampled.append({score.name: (score.value, score.baseline) for score in scores})
    return resampled, (len(few) / len(judged)) ** 0.5


def _show(score: Score, value: float) -> str:
    if score.name in _SHARES:
        return percent(value)
    if score.name in ("auc", "r2") and abs(value) < 10:
        return f"{min(value, 0.999) if value < 1 else value:.3f}".replace("-", "−")
    return number(value)


def _margin(scored: Scored, score: Score) -> str:
    margin = scored.margins[score.name]
    if not margin > 0:
        return ""
    return f"± {number(margin * (100 if score.name in _SHARES else 1), digits=2)}"


def _title(score: Score) -> str:
    return score.title[0].upper() + score.title[1:]


def tiles(scored: Scored) -> list[Tile]:
    return [
        Tile(_title(own), _show(own, own.value), _margin(scored, own), _show(own, own.baseline))
        for own in scored.in_order[:4]
    ]


def section(evidence: Evidence, scored: Scored) -> Section:
    judged = evidence.judged
    if judged.labels is None:
        (status, answer), figure = _judge_amounts(scored), _actual_chart(evidence)
    else:
        (status, answer), figure = _judge_classes(judged, scored), _class_chart(judged, scored)
    if evidence.basis == "training":
        status = "check"
        answer = f"These are the rows that it was fitted on, which flatter it. {answer}"
    elif evidence.overlap and evidence.overlap.is_beyond_chance and evidence.is_new:
        status, answer = "check", f"{answer} Rows shared with training flatter this."
    return Section("score", "How good is it?", status, answer, [_table(evidence, scored), figure])


def _judge_classes(judged: Judged, scored: Scored) -> tuple[Status, str]:
    labels, accuracy = judged.labels or [], scored.scores["accuracy"]
    commonest = quoted(labels[int(np.bincount(judged.y, judged.weights).argmax())])
    answer = (
        f"It is right on {percent(accuracy.value)} of rows, against "
        f"{percent(accuracy.baseline)} for always answering {commonest}."
    )
    status: Status = "good"
    if not scored.is_better["accuracy"]:
        others = [own for own in scored.in_order if scored.is_better[own.name]]
        if others:
            own = others[0]
            values = f"{_show(own, own.value)} against {_show(own, own.baseline)}"
            status = "note"
            answer += f" That is no clear gain, but its {own.title} is: {values}."
        else:
            status, answer = "check", f"{answer} These rows do not show that it beats guessing."
    if scored.scores.n_unknown:
        unknown = joined([quoted(label) for label in labels[judged.predicted.shape[1] :]])
        rows = counted(scored.scores.n_unknown, "row has", "rows have")
        status, answer = "check", f"{answer} {rows} a label that it never saw: {unknown}."
    return status, answer


def _judge_amounts(scored: Scored) -> tuple[Status, str]:
    mae, r2 = scored.scores["mae"], scored.scores["r2"].value
    answer = f"It is off by {number(mae.value)} on average, against {number(mae.baseline)} for "
    answer += "always answering the median"
    answer += f", and explains {percent(r2)} of the variance." if r2 > 0 else "."
    if any(scored.is_better.values()):
        return "good", answer
    return "check", f"{answer} These rows do not show that it beats guessing."


def _table(evidence: Evidence, scored: Scored) -> Listing:
    header = ["Measure", _HEADINGS.get(evidence.basis, evidence.basis.capitalize()), "Baseline"]
    training = {own.name: own.value for own in scored.training.scores} if scored.training else {}
    rows: list[list[str | Cell]] = [
        [
            Cell(_title(own), _MEANINGS.get(own.name)),
            Cell(_show(own, own.value), _margin(scored, own)),
            _show(own, own.baseline),
            *([_show(own, training.get(own.name, np.nan))] if training else []),
        ]
        for own in scored.in_order
    ]
    loss = scored.scores.scores[0]
    sentence = f"Its {loss.title} is {number(loss.value)}"
    if loss.baseline > 0:
        change = loss.value / loss.baseline - 1
        sentence += (
            f", {percent(abs(change), 0)} {'over' if change > 0 else 'under'} the baseline's"
        )
    if training:
        sentence += f"; on the rows that it was fitted on, {number(training[loss.name])}"
    note = sentences(
        "The baseline is the best single answer for all these rows.",
        "± is two standard errors.",
        evidence.sample_note(evidence.judged),
    )
    header += ["Training"] * bool(training)
    return Listing("Scores", f"{sentence}.", header, rows, (1, 2, 3), note)


def _class_chart(judged: Judged, scored: Scored) -> Chart:
    labels = judged.labels or []
    if "auc" in scored.margins:
        found, alarms = (
            judged.mean(judged.answers == 1, among) for among in (judged.y == 1, judged.y != 1)
        )
        sentence = (
            f"With the threshold at 50%, it finds {percent(found, 0)} of {quoted(labels[1])} and "
            f"wrongly flags {percent(alarms, 0)} of the rest."
        )
        return chart("What a threshold trades", sentence, partial(errors.draw_roc, judged))
    result = confusion(judged)
    recall = result.recall
    worst, best = int(np.nanargmin(recall)), int(np.nanargmax(recall))
    sentence = f"It finds {percent(recall[worst], 0)} of each class that is here."
    if recall[worst] < recall[best]:
        sentence = (
            f"It finds {percent(recall[best], 0)} of {quoted(labels[best])}, and "
            f"{percent(recall[worst], 0)} of {quoted(labels[worst])}, the hardest."
        )
    n_classes = np.count_nonzero(result.totals)
    note = f"The hardest {_MOST_CLASSES} of {n_classes:,}." if n_classes > _MOST_CLASSES else None
    return chart(
        "Class by class", sentence, partial(errors.draw_recall, result, _MOST_CLASSES), note
    )


def dots_note(judged: Judged) -> str | None:
    if len(judged) <= errors.MOST_POINTS:
        return None
    return f"The dots are a sample of {errors.MOST_POINTS:,} rows."


def _actual_chart(evidence: Evidence) -> Chart:
    judged = evidence.judged
    half, most = np.quantile(
        judged.errors, [0.5, 0.9], weights=judged.weights, method="inverted_cdf"
    )
    sentence = f"Half of the predictions are within {number(half)} of the truth, and nine in ten "
    sentence += f"within {number(most)}."
    draw = partial(errors.draw_actual, judged)
    return chart("Actual against predicted", sentence, draw, dots_note(judged))
