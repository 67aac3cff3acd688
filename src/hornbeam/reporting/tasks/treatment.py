"""A causal forest's page: the average effect, the arms' overlap, and how the effect varies."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hornbeam.data.columns import Labels, has_value
from hornbeam.diagnostics.effects import JudgedEffects, judge_effects
from hornbeam.diagnostics.rows import ModelRows
from hornbeam.diagnostics.scores import Score, Scores
from hornbeam.diagnostics.statistics import Z_95, bin_numbers, weighted_quantile
from hornbeam.diagnostics.wording import alike, in_sentence, listed, percent, quoted
from hornbeam.jit import Array
from hornbeam.learners.causal.centring import Centred
from hornbeam.learners.causal.estimates import AverageEffect, average_effects, explained_fraction
from hornbeam.plot import treatment
from hornbeam.reporting.blocks import Cell, Chart, Listing, Section, Status, chart
from hornbeam.reporting.evidence import sentences
from hornbeam.reporting.page import Tile
from hornbeam.reporting.sections import importances
from hornbeam.reporting.table_evidence import TableEvidence
from hornbeam.reporting.tasks.findings import Findings, Request

ARGUMENTS = ("treatment", "groups")
_N_GROUPS, _ROWS_PER_GROUP, _MOST_DRAWN, _COVERAGE = 5, 100, 2_000, 0.95
_N_PARTS, _FEWEST_IN_PART = 4, 10
_SOME_ONE_SIDED, _MANY_ONE_SIDED, _AS_IF_RANDOM = 0.02, 0.1, 0.005
_POPULATIONS = {
    "all": Cell("All rows", "If all were treated, rather than none"),
    "treated": Cell("Treated rows", "What the treatment did for them"),
    "overlap": Cell("Where the arms overlap", "Rows that could be in either arm count most"),
}
_ASSUMPTION = (
    "The columns must hold everything that affects both who was treated and the outcome, and "
    "nothing that the treatment changed. No data can check that. A treatment that was given at "
    "random meets the first part. Otherwise, a cause that is not in the table can make every "
    "effect here wrong, and the intervals do not allow for it."
)
Writer = Callable[[float], str]


def findings(request: Request, treatment: Any, groups: Any) -> Findings:
    model, X, y, weights = request[:4]
    judged = judge_effects(model, X, y, treatment, weights, groups)
    evidence = TableEvidence(judged.rows, request.training, judged.seen)
    if judged.is_out_of_bag:
        evidence.basis = "out of bag"
    averages = average_effects(judged.centred, judged.predicted)
    mean, qini = averages["all"], judged.qini
    write = alike([mean.standard_error * Z_95], 2)
    varies = not judged.seen and qini.coefficient > 2 * qini.standard_error
    sections = [
        _average(judged, averages, write),
        _overlap(judged.centred, judged.rows.inputs.names),
        _variation(judged, varies, write),
        _for_whom(evidence, varies, write),
        Section("assumption", "What must be true for this to hold?", "note", _ASSUMPTION),
    ]
    r_score = Score("r_score", explained_fraction(judged.centred, judged.predicted), 0.0)
    named = r_score, Score("qini", qini.coefficient, 0.0)
    scores = Scores(named, len(judged.rows), "one effect for all rows")
    task = model.fitted_.task
    purpose = "estimates the effect of a treatment"
    if (task.control, task.treated) != ("0", ("1",)):
        purpose = f"compares {listed(task.treated)} with the control arm, {quoted(task.control)}"
    tiles = _tiles(judged, mean, write)
    return Findings(evidence, purpose, scores, tiles, sections, "The effect on {}")


def _tiles(judged: JudgedEffects, mean: AverageEffect, write: Writer) -> list[Tile]:
    rows, qini = judged.centred, judged.qini
    low, high = map(write, weighted_quantile(judged.predicted, [0.1, 0.9], rows.weights))
    of_area, n_treated = alike([2 * qini.standard_error], 2), np.count_nonzero(rows.treated)
    margin, area_margin = write(Z_95 * mean.standard_error), of_area(2 * qini.standard_error)
    treated = percent(rows.mean(rows.treated.astype(np.float64)))
    return [
        Tile("Average effect", write(mean.estimate), f"± {margin}", "Of treating a row"),
        Tile(
            "Median prediction",
            write(weighted_quantile(judged.predicted, 0.5, rows.weights)),
            "",
            f"80% are from {low} to {high}",
        ),
        Tile("Qini coefficient", of_area(qini.coefficient), f"± {area_margin}", "Baseline 0"),
        Tile("Treated", treated, "", f"{n_treated:,} of {len(rows.treated):,} rows"),
    ]


def _interval(effect: AverageEffect, write: Writer) -> str:
    margin = Z_95 * effect.standard_error
    return f"{write(effect.estimate - margin)} to {write(effect.estimate + margin)}"


def _average(judged: JudgedEffects, averages: dict[str, AverageEffect], write: Writer) -> Section:
    mean, rows = averages["all"], judged.centred
    margin, interval = Z_95 * mean.standard_error, f"95% interval {_interval(mean, write)}"
    answer = f"These rows do not show one: the estimate is {write(mean.estimate)} ({interval})."
    if abs(mean.estimate) > margin:
        verb, size = "raises" if mean.estimate > 0 else "lowers", write(abs(mean.estimate))
        answer = f"The treatment {verb} the outcome by {size} on average ({interval})."
    arms = rows.treated, ~rows.treated
    means = [float(np.average(judged.outcomes[arm], weights=rows.weights[arm])) for arm in arms]
    side = "higher" if means[0] >= means[1] else "lower"
    difference = f"The treated arm's mean outcome is {write(abs(means[0] - means[1]))} {side}"
    if abs(means[0] - means[1] - mean.estimate) > margin:
        answer += f" {difference}, but that ignores how the arms' rows differ."
    if np.isin(judged.outcomes, (0, 1)).all():
        answer += " The outcome is 0 or 1, so 0.01 is one percentage point."
    shown = {_POPULATIONS[name]: effect for name, effect in averages.items()}
    if not np.allclose(in_fit := judged.rows.model.average_effect(), mean):
        shown[Cell("The training rows", "As the model found in its fit")] = in_fit
    lines: list[list[str | Cell]] = [
        [name, write(effect.estimate), _interval(effect, write)] for name, effect in shown.items()
    ]
    note = "Each allows for what the columns say of the outcome and of who is treated."
    effects = Listing(
        "Average effects", None, ["Over", "Effect", "95% interval"], lines, (1, 2), note
    )
    by_arm = [
        [name, f"{np.count_nonzero(arm):,}", write(outcome)]
        for name, arm, outcome in zip(("Treated", "Control"), arms, means, strict=True)
    ]
    note = "That difference is the effect only if the treatment was given at random."
    plain = Listing(
        "The arms", f"{difference}.", ["Arm", "Rows", "Mean outcome"], by_arm, (1, 2), note
    )
    return Section("average", "What is the average effect?", "note", answer, [effects, plain])


def _overlap(rows: Centred, names: list[str]) -> Section:
    one_sided = rows.mean(rows.is_one_sided.astype(np.float64))
    low, high = (
        percent(end, 0) for end in weighted_quantile(rows.propensities, [0.05, 0.95], rows.weights)
    )
    sentence = f"For nine rows in ten, the probability of being treated was from {low} to {high}."
    if low == high:
        sentence = f"The probability of being treated was about {low} for nearly every row."
    telling = f"{quoted(names[rows.telling_column])} says most about who was treated."
    status: Status = "good"
    if one_sided > _SOME_ONE_SIDED:
        status = "check" if one_sided > _MANY_ONE_SIDED else "note"
        answer = (
            f"Not everywhere. For {percent(one_sided)} of the rows, nearly all similar rows are in "
            f"one arm, so their effects are guessed from other rows. {telling} The average over "
            "where the arms overlap is the one to trust."
        )
    elif rows.explained < _AS_IF_RANDOM:
        answer = "Yes. The columns hardly tell who was treated, as in a randomised trial."
    else:
        answer = f"Yes. {sentence} {telling}"
    note = (
        "An effect is found by comparing similar rows in the two arms, so both are needed. Each "
        "probability is estimated from the row's columns."
    )
    figure = chart(
        "Who was likely to be treated", sentence, partial(treatment.draw_overlap, rows), note
    )
    return Section("overlap", "Do the arms overlap?", status, answer, [figure])


def _variation(judged: JudgedEffects, varies: bool, write: Writer) -> Section:
    question = "Does the effect really vary?"
    groups = judged.groups(int(np.clip(len(judged.rows) // _ROWS_PER_GROUP, 2, _N_GROUPS)))
    if len(groups) == 1:
        return Section("variation", question, "check", "It predicts one effect for all these rows.")
    if judged.seen:
        answer = (
            f"{judged.seen.describe()}, which would flatter it. Only held-out rows can tell, or "
            "the whole training table in its original order."
        )
        return Section("variation", question, "check", answer)
    lowest, highest = groups[0], groups[-1]
    sentence = (
        f"The measured effect is {write(highest.observed.estimate)} in the "
        f"{percent(highest.fraction, 0)} of rows with the highest predictions, and "
        f"{write(lowest.observed.estimate)} in the {percent(lowest.fraction, 0)} with the lowest."
    )
    answer = f"Yes. Its order of the rows clearly beats a random one. {sentence}"
    if not varies:
        answer = (
            "These rows do not show it. Choosing whom to treat by its predictions is not clearly "
            "better than choosing at random."
        )
    note = "A group's effect is measured from its rows' outcomes, as the average effect is."
    draw = partial(treatment.draw_effect_groups, groups)
    blocks = [_qini_chart(judged, write), chart("Effects by predicted group", sentence, draw, note)]
    basis = "Each row's effect is predicted by the trees that left it out." * judged.is_out_of_bag
    status: Status = "good" if varies else "check"
    return Section("variation", question, status, answer, blocks, basis or None)


def _qini_chart(judged: JudgedEffects, write: Writer) -> Chart:
    curve = judged.qini
    gain = float(np.interp(0.5, curve.fraction, curve.gain))
    sentence = (
        "Treating the half with the highest predictions changes the mean outcome by "
        f"{write(gain)}, against {write(curve.gain[-1] / 2)} for a random half."
    )
    note = "The Qini coefficient is the area above the dashed line, less any below it. "
    note += "± is two standard errors."
    return chart("Qini curve", sentence, partial(treatment.draw_qini, curve), note)


def _for_whom(evidence: TableEvidence[Any], varies: bool, write: Writer) -> Section:
    caution = "These say where the effect is larger, not that changing a column would change it."
    found = importances.section(evidence, "For whom is the effect largest?", caution)
    if not found.blocks:
        return found
    rows = evidence.sample(_MOST_DRAWN)
    bounds = evidence.model.predict_interval(rows.inputs.X, _COVERAGE)
    above, below = percent(rows.mean(bounds[:, 0] > 0), 0), percent(rows.mean(bounds[:, 1] < 0), 0)
    sentence = f"The interval is above 0 for {above} of the rows, and below 0 for {below}."
    draw = partial(treatment.draw_effects, bounds, _COVERAGE)
    figure = chart("Each row's effect", sentence, draw, evidence.sample_note(rows))
    doubt = "These rows do not show that it varies, so this may be noise." * (not varies)
    leading = int(evidence.ranked_columns[0])
    answer = sentences(_contrast(rows, bounds.mean(axis=1), leading, write), found.answer, doubt)
    return replace(found, answer=answer, blocks=[*found.blocks, figure])


def _contrast(rows: ModelRows, effects: Array, at: int, write: Writer) -> str | None:
    """Compares a column's categories, or its quarters, with the highest and lowest predictions."""
    column, values = rows.inputs.column(at), rows.inputs.values(at)
    present = np.flatnonzero(has_value(column))
    if isinstance(column, Labels):
        parts = column.codes[present]
    else:
        parts = bin_numbers(values[present], _N_PARTS)
    large = np.flatnonzero(np.bincount(parts) >= _FEWEST_IN_PART)
    if len(large) < 2:
        return None
    ranked = sorted((present[parts == part] for part in large), key=partial(rows.mean, effects))

    def describe(places: Array) -> tuple[str, str]:
        ends = dict.fromkeys(map(in_sentence, np.sort(values[places])[[0, -1]]))
        return write(rows.mean(effects, places)), " to ".join(ends)

    (high, where_high), (low, where_low) = describe(ranked[-1]), describe(ranked[0])
    return (
        f"It predicts an effect of {high} on average where {quoted(rows.inputs.names[at])} is "
        f"{where_high}, and of {low} where it is {where_low}."
    )
