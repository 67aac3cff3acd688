"""The boosters' losses. Importing one here makes its name a value of `loss`."""

# ruff: noqa: F401
from typing import Any

from hornbeam.ensembles.losses import kinds
from hornbeam.ensembles.losses.absolute import Absolute
from hornbeam.ensembles.losses.deviances import Gamma, Poisson, Tweedie
from hornbeam.ensembles.losses.exponential import Exponential
from hornbeam.ensembles.losses.huber import Huber
from hornbeam.ensembles.losses.logistic import Logistic
from hornbeam.ensembles.losses.pinball import Pinball
from hornbeam.ensembles.losses.squared import Squared


def _by_name(kind: type) -> dict[str, Any]:
    found: list[Any] = [own for own in globals().values() if isinstance(own, type)]
    return {own.name: own for own in found if issubclass(own, kind)}


OF_AMOUNTS: dict[str, type[kinds.OfAmounts]] = _by_name(kinds.OfAmounts)
OF_CLASSES: dict[str, type[kinds.OfMargins]] = _by_name(kinds.OfMargins)
