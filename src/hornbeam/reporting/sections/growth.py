"""Would more trees help?"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hornbeam.diagnostics import curves, saturation
from hornbeam.diagnostics.measures import TITLES, named_measure, own_measure
from hornbeam.diagnostics.overlap import leaves_rows_out
from hornbeam.diagnostics.wording import alike, counted, percent, printable
from hornbeam.plot import ensembles
from hornbeam.reporting.blocks import Chart, Listing, Section, Status, chart
from hornbeam.reporting.budget import CURVE_POINTS, affordable
from hornbeam.reporting.evidence import Evidence

_QUESTION = "Would more trees help?"
_SECONDS = 1.0


def section(evidence: Evidence) -> Section:
    model, budget = evidence.model, evidence.budget
    if hasattr(model, "cv_loss_"):
        return _about_blend(model)
    if curves.why_no_curve(model):
        answer = "It is one tree. A forest or a booster on the same rows is nearly always better."
        return Section("trees", _QUESTION, "note", answer)
    if evidence.validation and (fold := evidence.validation.fold):
        note = (
            f"This is the first fold's model, fitted on {counted(len(fold.training or ()), 'row')} "
            f"and judged on {len(fold.given):,} more, so its loss may differ from the score above."
        )
        of_fold = section(fold)
        if not of_fold.blocks:
            return of_fold
        return replace(of_fold, answer=f"{of_fold.answer} That is in the first fold.", note=note)
    is_out_of_bag = evidence.basis == "out of bag" and leaves_rows_out(evidence.judged)
    if evidence.is_flattered or not (evidence.is_new or is_out_of_bag):
        return _without_held_out_rows(evidence)
    is_bag, judged = curves.is_bag(model), evidence.judged
    cost = 1.5 * budget.staging + 1.5 * budget.by_member * is_bag
    most = affordable(_SECONDS, cost, 500, 20_000)
    rows, training = judged.sample(most), evidence.scorable_training
    training = training.sample(most // 2) if training else None
    measure = named_measure("brier") if is_bag and judged.labels else own_measure(judged)
    if evidence.is_new:
        curve = curves.curves_of(training, rows, measure, CURVE_POINTS)
        losses = curve.validation
    else:
        curve = curves.curves_of(rows, None, measure, CURVE_POINTS)
        losses = curve.out_of_bag
    assert losses is not None
    if is_bag:
        advice = saturation.judge_bag(rows, are_training=not evidence.is_new)
    else:
        advice = saturation.judge_boosting(model, curve.n_trees, losses, len(rows))
    show = percent if curve.metric == "error" else alike(losses[-1:], 4)
    noun, middle = "tree" if is_bag else "round", max(len(losses) // 2 - 1, 0)
    sentence = (
        f"{TITLES[curve.metric]} {'on these rows' if evidence.is_new else 'out of bag'} is "
        f"{show(losses[middle])} after {counted(int(curve.n_trees[middle]), noun)}, and "
        f"{show(losses[-1])} after all {curve.n_trees[-1]:,}."
    )
    draw = partial(ensembles.draw_learning_curve, curve, is_bag)
    figure = chart(f"Error as {noun}s are added", sentence, draw, evidence.sample_note(rows))
    blocks: list[Chart | Listing] = [figure, _table(curve, noun, show)]
    has_risen = not is_bag and saturation.has_risen(losses, len(rows))
    status: Status = "check" if advice.would_help or has_risen else "good"
    return Section("trees", _QUESTION, status, advice.answer, blocks if len(losses) > 1 else [])


def _table(curve: curves.LearningCurve, noun: str, show: Callable[[float], str]) -> Listing:
    kinds = {
        "Held out": curve.validation,
        "Out of bag": curve.out_of_bag,
        "Training": curve.training,
    }
    losses = {name: own for name, own in kinds.items() if own is not None}
    judged_by, n_points = next(iter(losses.values())), len(curve.n_trees)
    places = {max(n_points // part - 1, 0) for part in (20, 10, 4, 2, 1)} | {n_points * 3 // 4 - 1}
    places = {at for at in places | {int(np.nanargmin(judged_by))} if at >= 0}
    rows = [
        [f"{curve.n_trees[at]:,}", *(show(own[at]) for own in losses.values())]
        for at in sorted(places)
    ]
    is_near = judged_by <= np.nanmin(judged_by) + 0.01 * abs(np.nanmin(judged_by))
    enough = counted(int(curve.n_trees[is_near.argmax()]), noun)
    sentence = f"It first comes within 1% of its lowest after {enough}."
    if noun == "tree":
        sentence = "A bag's trees come in no order, so the figures wander by chance as they settle."
    return Listing(TITLES[curve.metric], sentence, [f"{noun.title()}s", *losses], rows, (1, 2, 3))


def _without_held_out_rows(evidence: Evidence) -> Section:
    if len(getattr(evidence.model, "validation_score_", ())):
        advice = saturation.more_trees(evidence.model)
        return Section("trees", _QUESTION, "check" if advice.would_help else "good", advice.answer)
    return Section("trees", _QUESTION, "note", "Only rows that it was not fitted on can tell.")


def _about_blend(model: Any) -> Section:
    """Its members chose their own rounds, so what counts is whether any was cut short."""
    styles = sorted(model.blend_, key=lambda style: -style["weight"])
    cut_share = sum(style["weight"] for style in styles if not style["stopped_early"])
    status: Status = "good"
    answer = "No. Each of its boosters went on until the loss on held-out rows stopped falling."
    if cut_share:
        remedy = "A larger time_budget" if model.time_budget else "More rounds"
        status = "check" if model.time_budget else "note"
        answer = (
            f"Perhaps. Boosters with {percent(cut_share, 0)} of the say were cut short while "
            f"they still gained. {remedy} would let them finish."
        )
    rows = [
        [
            printable(str(style["style"]).capitalize()),
            percent(style["weight"], 0),
            f"{style['trees']:,}",
            "Stopped gaining" if style["stopped_early"] else "Cut short",
        ]
        for style in styles
    ]
    sentence = (
        f"It has {counted(len(styles), 'style')} of booster, with a say that depends on the loss "
        "on held-out rows."
    )
    header = ["Style", "Say", "Trees", "Ending"]
    table = Listing("The blend", sentence, header, rows, (1, 2), is_wide=True)
    return Section("trees", _QUESTION, status, answer, [table])
