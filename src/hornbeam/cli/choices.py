"""The options of `hornbeam fit` that choose a threshold, and its summary of what the fit chose."""

from __future__ import annotations

import shlex
from contextlib import suppress
from typing import Any, NamedTuple

from hornbeam.cli import summary


class Decision(NamedTuple):
    """How the threshold is to be set: as a number, by a metric or by costs."""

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
            return cls(metric=text)
        with suppress(ValueError):
            if 0 <= float(text) <= 1:
                return cls(float(text))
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
            estimator.tune_threshold(metric=self.metric or "f1", costs=self.costs)


def class_named(text: str, classes: Any) -> Any:
    from hornbeam.data.columns import category_text

    by_text = {category_text(label): label for label in classes.tolist()}
    return by_text.get(text, by_text.get(text.lower(), text))


def choice_facts(estimator: Any) -> dict[str, Any]:
    facts = {}
    if getattr(estimator, "n_estimators", None) == "auto" and hasattr(estimator, "best_params_"):
        facts["best_params"] = estimator.best_params_
    if getattr(estimator, "eval_metric", None) is not None:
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
        positive, threshold = facts["positive_class"], facts["threshold"]
        reach = f"of {summary.figure(threshold)} or more"
        if positive != (second := facts["classes"].tolist()[1]):
            reach = f"above {summary.figure(1 - threshold)}, since the threshold is for {second!r}"
        lines.append(f"The positive class is {positive!r}, predicted at a probability {reach}.")
    return lines
