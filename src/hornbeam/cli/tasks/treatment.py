"""Treatment effects: the target is an outcome, and `--treatment` says which rows were treated."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from hornbeam.cli import summary
from hornbeam.cli.choices import Decision
from hornbeam.cli.options import Inputs
from hornbeam.cli.report import make_page
from hornbeam.cli.special_columns import given_or_recorded, inputs_for, required_column
from hornbeam.cli.summary import Summary
from hornbeam.cli.tasks.task import CommandTask, Extras, FitResult, Predictions
from hornbeam.data.columns import Numbers, category_text
from hornbeam.data.errors import listing
from hornbeam.data.files.writing import Columns
from hornbeam.data.table import Table
from hornbeam.data.targets import read_flags
from hornbeam.jit import Array

if TYPE_CHECKING:
    from hornbeam.cli.labelled import LabelledRows
    from hornbeam.diagnostics.effects import JudgedEffects
    from hornbeam.diagnostics.leaks import Finding
    from hornbeam.learners.causal.estimates import AverageEffect

_MARGIN = NormalDist().inv_cdf(0.975)
"""Of a 95% interval, in standard errors."""
_POPULATIONS = {"all": "all rows", "treated": "treated rows", "overlap": "where the arms overlap"}
_PERCENTILES, _MOST_ARMS = (10, 50, 90), 20
_PYTHON_CONTROL = re.compile(r""", as in control=(['"]).*\1""")
"""How the estimator's error says to name the control arm."""


class TreatmentTask(CommandTask):
    name, title = "treatment", "treatment effects"
    takes = frozenset({"--treatment", "--control", "--groups", "--interval"})

    def check_fit(self, inputs: Inputs, decision: Decision, parameters: dict[str, Any]) -> None:
        if not (inputs.request.target and inputs.treatment):
            raise ValueError(
                "Treatment effects need --target COLUMN, with each row's outcome, and --treatment "
                "COLUMN, with its arm."
            )

    def read(self, inputs: Inputs) -> LabelledRows:
        from hornbeam.cli.labelled import read_rows

        rows, subject = read_rows(inputs), f"The target {inputs.request.target!r}"
        if rows.y.dtype.kind != "O":
            return rows
        try:
            return replace(rows, y=read_flags(rows.y, len(rows.y), subject, ""))
        except ValueError:
            raise ValueError(
                f"{subject} holds {listing(sorted(set(rows.y)))}, but an effect is a difference "
                "of numbers, of true and false, or of yes and no."
            ) from None

    def recorded_names(self, inputs: Inputs) -> dict[str, str | None]:
        names = {"treatment": inputs.treatment, "groups": inputs.groups}
        return super().recorded_names(inputs) | names

    def for_model(self, estimator: Any, inputs: Inputs) -> Inputs:
        treatment = required_column(estimator, "treatment", inputs.treatment)
        groups = given_or_recorded(estimator, "groups", inputs.groups)
        return inputs_for(estimator, inputs, task=self.name, treatment=treatment, groups=groups)

    def leaks(self, rows: LabelledRows) -> list[Finding]:
        from hornbeam.diagnostics.leaks import likely_leaks

        return likely_leaks(rows.X, rows.y, rows.weights, is_classes=len(np.unique(rows.y)) == 2)

    def fit(
        self, estimator: Any, rows: LabelledRows, decision: Decision, is_scored: bool
    ) -> FitResult:
        try:
            rows.fit(estimator)
        except ValueError as error:
            raise ValueError(_PYTHON_CONTROL.sub(" with --control LABEL", str(error))) from None
        parts = [
            _arms(estimator, rows),
            _averages({over: estimator.average_effect(over) for over in _POPULATIONS}),
            _spread(estimator.oob_prediction_, rows.weights),
        ]
        if is_scored:
            parts.append(_scores(_judge(estimator, rows)))
        facts, lines = _joined(parts)
        # The page knows the training table, and judges each row by the trees that left it out.
        page = partial(make_page, self, estimator, rows, None)
        return FitResult(Summary(facts, [*lines, ""]), page)

    def subject(self, rows: LabelledRows, inputs: Inputs) -> str:
        return f"the effect of {inputs.treatment!r} on {inputs.request.target!r},"

    def evaluate(
        self, estimator: Any, rows: LabelledRows, inputs: Inputs, costs: tuple[float, float] | None
    ) -> Summary:
        from hornbeam.learners.causal.estimates import average_effects

        judged = _judge(estimator, rows)
        summary.warn_of_training_rows(judged.seen)
        size = summary.count(len(judged.rows), "row")
        heading = f"The effect of {inputs.treatment!r} on {inputs.request.target!r}, in {size}:"
        averages = _averages(average_effects(judged.centred, judged.predicted))
        spread = _spread(judged.predicted, judged.centred.weights)
        return _joined([Summary({}, [heading]), averages, spread, _scores(judged)])

    def page_title(self, inputs: Inputs) -> str:
        return f"The effect of {inputs.treatment} on {inputs.request.target}"

    def page_arguments(self, rows: LabelledRows) -> dict[str, Any]:
        return {"y": rows.y, "treatment": rows.treatments, "groups": rows.groups}

    def predict(self, estimator: Any, X: Table, extras: Extras, **offset: Array) -> Predictions:
        columns: Columns = {"effect": Numbers(estimator.predict(X))}
        if extras.coverage is not None:
            low, high = estimator.predict_interval(X, extras.coverage).T
            columns |= {"lower": Numbers(low), "upper": Numbers(high)}
        return Predictions(columns)


def _judge(estimator: Any, rows: LabelledRows) -> JudgedEffects:
    from hornbeam.diagnostics.effects import judge_effects

    return judge_effects(estimator, rows.X, rows.y, rows.treatments, rows.weights, rows.groups)


def _joined(parts: list[Summary]) -> Summary:
    """As paragraphs."""
    facts = {name: value for part in parts for name, value in part.facts.items()}
    return Summary(facts, [line for part in parts for line in ("", *part.lines)][1:])


def _arms(estimator: Any, rows: LabelledRows) -> Summary:
    """As the file spells them."""
    used, values = np.flatnonzero(~np.isnan(estimator.propensity_)), np.asarray(rows.treatments)
    is_treated = estimator.fitted_.task.read_arms(values, len(values), used)[1][used]
    facts, sentences = dict[str, Any](), []
    for arm, members in ("treated", used[is_treated]), ("control", used[~is_treated]):
        labels = sorted(map(category_text, set(values[members].tolist())))
        facts |= {arm: labels, f"rows_{arm}": len(members)}
        size = summary.count(len(members), "row")
        sentences.append(f"{arm.capitalize()}: {listing(labels)} ({size}).")
    names = np.array(list(map(category_text, values[used].tolist())), object)
    y, weights = rows.y[used], np.ones(len(used)) if rows.weights is None else rows.weights[used]
    distinct, codes, sizes = np.unique(names, return_inverse=True, return_counts=True)
    means = np.bincount(codes, weights * y) / np.bincount(codes, weights)
    arms = list(zip(distinct.tolist(), sizes.tolist(), means.tolist(), strict=True))
    facts["arms"] = {label: {"rows": size, "mean_outcome": mean} for label, size, mean in arms}
    lines = [" ".join(sentences)]
    if 2 < len(arms) <= _MOST_ARMS:  # Pooling hides that the treated arms may differ.
        cells = [(repr(label), f"{size:,}", summary.figure(mean)) for label, size, mean in arms]
        lines += ["", *summary.aligned([("Arm", "rows", "mean outcome"), *cells])]
    return Summary(facts, lines)


def _with_interval(estimate: float, standard_error: float) -> dict[str, float]:
    margin = _MARGIN * standard_error
    bounds = {"lower": estimate - margin, "upper": estimate + margin}
    return {"estimate": estimate, "standard_error": standard_error} | bounds


def _figures(found: dict[str, float]) -> tuple[str, str]:
    """The estimate and its interval."""
    estimate, low, high = (summary.figure(found[key]) for key in ("estimate", "lower", "upper"))
    return estimate, f"{low} to {high}"


def _averages(averages: dict[str, AverageEffect]) -> Summary:
    found = {over: _with_interval(*average) for over, average in averages.items()}
    rows = [(title, *_figures(found[over])) for over, title in _POPULATIONS.items()]
    lines = summary.aligned([("Average effect", "estimate", "95% interval"), *rows])
    return Summary({"average_effect": found}, lines)


def _spread(effects: Array, weights: Array | None) -> Summary:
    from hornbeam.diagnostics.statistics import weighted_quantile

    weights = np.ones(len(effects)) if weights is None else weights
    effects, weights = effects[weights > 0], weights[weights > 0]
    found = {str(at): weighted_quantile(effects, at / 100, weights) for at in _PERCENTILES}
    low, median, high = map(summary.figure, found.values())
    line = (
        f"The rows' predicted effects have a median of {median}. A tenth are below {low}, and a "
        f"tenth above {high}."
    )
    return Summary({"effect_percentiles": found}, [line])


def _scores(judged: JudgedEffects) -> Summary:
    """Whether the differences between the rows' predicted effects are real."""
    from hornbeam.learners.causal.estimates import explained_fraction

    qini = _with_interval(judged.qini.coefficient, judged.qini.standard_error)
    r_score = explained_fraction(judged.centred, judged.predicted)
    facts = {
        "rows_scored": len(judged.rows),
        "held_out": "out of bag" if judged.is_out_of_bag else None,
        "scores": {"qini": qini["estimate"], "r_score": r_score},
        "baseline": {"qini": 0.0, "r_score": 0.0},
        "qini": qini,
    }
    estimate, interval = _figures(qini)
    verdict = "So the effect does vary: the rows with a higher predicted effect gain more."
    if judged.seen or not qini["lower"] > 0:
        verdict = "So these rows do not show that a higher predicted effect means a greater gain."
    lines = [
        f"{'Out of bag, the' if judged.is_out_of_bag else 'The'} Qini coefficient is {estimate} "
        f"(95% interval {interval}), and the R-score {summary.figure(r_score)}.",
        verdict,
    ]
    return Summary(facts, lines)
