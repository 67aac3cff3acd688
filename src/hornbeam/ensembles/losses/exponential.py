"""AdaBoost's loss."""

from __future__ import annotations

from hornbeam.backends.cpu.gradients import on_margins
from hornbeam.core import losses
from hornbeam.ensembles.losses.kinds import OfMargins


class Exponential(OfMargins):
    name, rule, link = "exponential", on_margins(losses.exponential, __name__), "half-logit"
