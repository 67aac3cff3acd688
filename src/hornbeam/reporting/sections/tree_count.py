"""Would more trees help?"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hornbeam.diagnostics import curves, tree_count
from hornbeam.diagnostics.losses import named_measure, training_measure
from hornbeam.diagnostics.metrics import deciding_measure, name_in_sentence, title_of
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
            f"and tested on {len(fold.given):,} more, so its loss may differ from the score above."
        )
        of_fold = section(fold)
        if not of_fold.blocks:
            return of_fold
        return replace(of_fold, answer=f"{of_fold.answer} That is in the first fold.", note=note)
    is_out_of_bag = evidence.basis == "out of bag" and evidence.judged.leaves_rows_out
    if evidence.is_flattered or not (evidence.is_new or is_out_of_bag):
        return _without_held_out_rows(evidence)
    is_bagging, judged = curves.is_bagging(model), evidence.judged
    cost = 1.5 * budget.staging + 1.5 * budget.by_member * is_bagging
    most = affordable(_SECONDS, cost, 500, 20_000)
    rows, training = judged.sample(most), evidence.scorable_training
    training = training.sample(most // 2) if training else None
    measure = named_measure("brier") if is_bagging and judged.labels else training_measure(judged)
    # Rows of one class, or with one target, cannot give every metric.
    metric = deciding_measure(model) if np.ptp(rows.y) else None
    measure, n_rows = metric or measure, tree_count.rows_that_count(rows, metric)
    if evidence.is_new:
        curve = curves.curves_of(training, rows, measure, CURVE_POINTS)
        losses = curve.validation
    else:
        curve = curves.curves_of(rows, None, measure, CURVE_POINTS)
        losses = curve.out_of_bag
    assert losses is not None
    if is_bagging:
        advice = tree_count.advise_bagging(rows, are_training=not evidence.is_new)
    else:
        advice = tree_count.advise_boosting(model, curve.n_trees, losses, metric, n_rows)
    show = percent if curve.metric == "error" else alike(losses[-1:], 4)
    noun, middle = "tree" if is_bagging else "round", max(len(losses) // 2 - 1, 0)
    sentence = (
        f"{title_of(curve.metric)} {'on these rows' if evidence.is_new else 'out of bag'} is "
        f"{show(losses[middle])} after {counted(int(curve.n_trees[middle]), noun)}, and "
        f"{show(losses[-1])} after all {curve.n_trees[-1]:,}."
    )
    draw = partial(ensembles.draw_learning_curve, curve, is_bagging)
    title = f"{title_of(curve.metric) if metric else 'Error'} as {noun}s are added"
    figure = chart(title, sentence, draw, evidence.sample_note(rows))
    blocks: list[Chart | Listing] = [figure, _table(curve, noun, show)]
    losses = tree_count.as_losses(losses, curve.is_higher_better)
    has_risen = not is_bagging and tree_count.has_risen(losses, n_rows)
    status: Status = "check" if advice.would_help or has_risen else "good"
    return Section("trees", _QUESTION, status, advice.answer, blocks if len(losses) > 1 else [])


def _table(curve: curves.LearningCurve, noun: str, show: Callable[[float], str]) -> Listing:
    losses = ensembles.named_losses(curve)
    judged_by = tree_count.as_losses(next(iter(losses.values())), curve.is_higher_better)
    n_points = len(curve.n_trees)
    places = {max(n_points // part - 1, 0) for part in (20, 10, 4, 2, 1)} | {n_points * 3 // 4 - 1}
    places = {at for at in places | {int(np.nanargmin(judged_by))} if at >= 0}
    rows = [
        [f"{curve.n_trees[at]:,}", *(show(values[at]) for values in losses.values())]
        for at in sorted(places)
    ]
    best = tree_count.as_losses(np.nanmin(judged_by), curve.is_higher_better)
    is_near = judged_by <= np.nanmin(judged_by) + 0.01 * abs(best)
    enough = counted(int(curve.n_trees[is_near.argmax()]), noun)
    extreme = "highest" if curve.is_higher_better else "lowest"
    sentence = f"It first comes within 1% of its {extreme} after {enough}."
    if noun == "tree":
        sentence = "The trees are independent, so the figures vary by chance as they settle."
    return Listing(title_of(curve.metric), sentence, [f"{noun.title()}s", *losses], rows, (1, 2, 3))


def _without_held_out_rows(evidence: Evidence) -> Section:
    if len(getattr(evidence.model, "validation_score_", ())):
        advice = tree_count.more_trees(evidence.model)
        return Section("trees", _QUESTION, "check" if advice.would_help else "good", advice.answer)
    return Section("trees", _QUESTION, "note", "Only rows that it was not fitted on can tell.")


def _about_blend(model: Any) -> Section:
    """An Auto model's boosters stop early, so what counts is whether any was cut short."""
    boosters = sorted(model.blend_, key=lambda booster: -booster["weight"])
    cut_weight = sum(booster["weight"] for booster in boosters if not booster["stopped_early"])
    status: Status = "good"
    name = next(iter(model.evals_result_), "loss")
    subject = f"the validation {'loss' if name == 'loss' else name_in_sentence(name)}"
    answer = f"No. Each of its boosters went on until {subject} stopped improving."
    if cut_weight:
        remedy = "A larger time_budget" if model.time_budget else "More rounds"
        status = "check" if model.time_budget else "note"
        answer = (
            f"Perhaps. Boosters with {percent(cut_weight, 0)} of the weight were cut short while "
            f"they were still improving. {remedy} would let them finish."
        )
    rows = []
    for booster in boosters:
        preset = printable(str(booster["style"]).capitalize())
        ending = "Stopped early" if booster["stopped_early"] else "Cut short"
        rows.append([preset, percent(booster["weight"], 0), f"{booster['trees']:,}", ending])
    sentence = f"It blends {counted(len(boosters), 'preset')}, weighted by {subject}."
    header = ["Preset", "Weight", "Trees", "Ending"]
    table = Listing("The blend", sentence, header, rows, (1, 2), is_wide=True)
    return Section("trees", _QUESTION, status, answer, [table])
