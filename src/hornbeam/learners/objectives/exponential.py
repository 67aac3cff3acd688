"""AdaBoost's loss."""

from __future__ import annotations

from hornbeam.core import losses
from hornbeam.learners.objectives.families import MarginLoss
from hornbeam.trees.histogram.gradients import on_margins


class Exponential(MarginLoss):
    name, rule, link = "exponential", on_margins(losses.exponential, __name__), "half-logit"
