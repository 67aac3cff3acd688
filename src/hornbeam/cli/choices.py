"""The options for metrics, thresholds and costs, and the summary of what a fit chose."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from hornbeam.cli import summary

if TYPE_CHECKING:
    from hornbeam.diagnostics.evaluation import Judged


class Decision(NamedTuple):
    """How the threshold is to be set: as a number, or else by a metric, or else by costs."""

    threshold: float | None = None
    metric: str | None = None
    costs: tuple[float, float] | None = None
    positive_class: Any = None

    @classmethod
    def of(cls, text: str | None, costs: tuple[float, float] | None) -> Decision:
        """From the values of --threshold and --costs."""
        from hornbeam.learners.metrics.thresholds import THRESHOLD_METRICS

        if text is None:
            return cls(costs=costs)
        if text in THRESHOLD_METRICS:
            return cls(metric=text, costs=costs)
        with suppress(ValueError):
            if 0 <= float(text) <= 1:
                return cls(float(text), costs=costs)
        raise ValueError(
            f"--threshold takes a probability from 0 to 1, or one of {', '.join(THRESHOLD_METRICS)}"
            f" to tune it by. Got {text!r}."
        )

    @property
    def is_tuned(self) -> bool:
        return bool(self.metric or self.costs)

    def apply(self, estimator: Any) -> None:
        if self.positive_class is not None:
            estimator.positive_class_ = self.positive_class
        if self.threshold is not None:
            estimator.threshold_ = self.threshold
        elif self.is_tuned:
            if estimator.fitted_.kept_counts(estimator.n_jobs) is None:
                raise ValueError(
                    "A threshold is tuned on held-out rows of both classes, and this fit had none. "
                    "Leave out --no-score, or give --threshold a number."
                )
            costs = None if self.metric else self.costs
            estimator.tune_threshold(metric=self.metric or "f1", costs=costs)


class Cost(NamedTuple):
    """What the errors on some rows cost, at the prices of --costs."""

    total: float
    sentence: str

    @classmethod
    def of(cls, judged: Judged, costs: tuple[float, float]) -> Cost:
        from hornbeam.diagnostics.two_classes import count_cells
        from hornbeam.learners.metrics.thresholds import read_costs

        cells = count_cells(judged.y, judged.answers, judged.weights, judged.positive)
        total, label = float(cells.cost(read_costs(costs))), (judged.labels or [])[judged.positive]
        return cls(
            total,
            f"The total cost is {summary.figure(total)}, at {costs[0]:g} for wrongly predicting "
            f"{label!r} and {costs[1]:g} for missing it.",
        )


def require_two_classes(estimator: Any, option: str) -> None:
    if not estimator.fitted_.task.has_two_classes:
        raise ValueError(f"{option} is for a model of two classes, and this is not one.")


def check_metrics(names: Sequence[str], task: str) -> None:
    from hornbeam.learners import tasks
    from hornbeam.learners.metrics.named import metric_names

    known = metric_names(getattr(tasks, task.capitalize()))
    for name in names:
        if name not in known:
            from hornbeam.estimators.porting.advice import our_metric

            instead = f" Write --metric {ours}." if (ours := our_metric(name)) in known else ""
            raise ValueError(
                f"For {task}, --metric takes {', '.join(map(repr, known))}. Got {name!r}.{instead}"
            )


def class_named(text: str, classes: Any) -> Any:
    from hornbeam.data.columns import category_text

    by_text = {category_text(label): label for label in classes.tolist()}
    return by_text.get(text, by_text.get(text.lower(), text))


def choice_facts(estimator: Any) -> dict[str, Any]:
    facts = {}
    if getattr(estimator, "n_estimators", None) == "auto" and hasattr(estimator, "best_params_"):
        facts["best_params"] = estimator.best_params_
    if hasattr(estimator, "evals_result_") and estimator.eval_metric is not None:
        last = {name: curve[-1] for name, curve in estimator.evals_result_.items() if len(curve)}
        facts["metrics"] = getattr(estimator, "cv_metrics_", last)
    if getattr(estimator, "threshold_", None) is not None:
        facts |= {"threshold": estimator.threshold_, "positive_class": estimator.positive_class_}
    return facts


def _literal(value: Any) -> str:
    """As --set reads it. Single quotes would each need escaping for the shell."""
    text = value if isinstance(value, str) else repr(value)
    return text if '"' in text else text.replace("'", '"')


def choice_lines(facts: dict[str, Any]) -> list[str]:
    """`facts` has those of `choice_facts`, and the classes."""
    lines = []
    if "best_params" in facts:
        settings = (f"{name}={_literal(value)}" for name, value in facts["best_params"].items())
        options = " ".join(f"--set {shlex.quote(setting)}" for setting in settings)
        lines.append(f"To fit what it chose again, without trials: --model boosting {options}")
    if metrics := facts.get("metrics"):
        values = (f"{name} {summary.figure(value)}" for name, value in metrics.items())
        lines.append(f"On the fit's validation rows: {', '.join(values)}.")
    if "threshold" in facts:
        lines.append(threshold_line(facts["threshold"], facts["positive_class"], facts["classes"]))
    return lines


def threshold_line(threshold: float, positive: Any, classes: Any) -> str:
    is_second = positive == (second := classes.tolist()[1])
    when = summary.when_predicted(threshold, is_second)
    reason = "" if is_second else f", since the threshold is for {second!r}"
    return f"The positive class is {positive!r}, {when}{reason}."
