"""Settings that show an effect from the textbook. Each sentence takes its figures from the runs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.jit import Array
from hornbeam.lab.runs.base import Run
from hornbeam.lab.settings import Data, Learner, Settings

_SETTLED = 15
"""From this many trees on, nearly every point has been out of some bag."""


@dataclass(frozen=True)
class Preset:
    title: str
    settings: Settings
    notice: Callable[[Any, Any], str]
    """From the learner's run and the pinned one's."""
    opening_step: Callable[[Any], int | None] = lambda run: None
    """The step at which the page opens it; by default the last."""


def _lowest(errors: Array) -> int:
    return int(np.argmin(errors)) + 1


def _flipped_weight(boosted: Any) -> Array:
    return np.asarray(boosted.weights[:, boosted.problem.flipped].sum(axis=1))


def _averaging(forest: Any, tree: Run) -> str:
    test = forest.errors["test"]
    distance = np.abs(forest.out_of_bag_errors - test)[_SETTLED - 1 :].max()
    return (
        f"One full tree isolates every flipped label and gets {tree.errors['test'][-1]:.1%} of "
        f"test points wrong; {forest.n_steps} trees averaged get {test[-1]:.1%}. From {_SETTLED} "
        f"trees on, the out-of-bag error, which needs no test points, stays within "
        f"{np.ceil(100 * distance):.0f} percentage points of the test error."
    )


def _stumps(stumps: Run, pinned: None) -> str:
    training = stumps.errors["training"]
    return (
        f"A stump is one straight cut, and the first gets {training[0]:.1%} of training points "
        f"wrong. Step through: the points missed grow, the next cut attends to them, and "
        f"{_lowest(training)} stumps together classify every training point."
    )


def _xor(stumps: Run, pairs: Run) -> str:
    return (
        f"A sum of stumps cannot let one feature's effect depend on the other, so in "
        f"{stumps.n_steps} rounds test error never falls below {stumps.errors['test'].min():.1%}, "
        f"though training error does. Boosted trees of depth 2 reach "
        f"{pairs.errors['test'][-1]:.1%}. Swap shows the other."
    )


def _noise(boosted: Any, forest: Run) -> str:
    flipped, weights = boosted.problem.flipped, _flipped_weight(boosted)
    return (
        f"The ringed points have flipped labels. They are {flipped.mean():.0%} of the points, but "
        f"by round {_lowest(-weights)} they hold {weights.max():.0%} of the weight, and AdaBoost "
        f"bends to fit them. It ends with {boosted.errors['test'][-1]:.1%} test error; a forest, "
        f"which never reweights, has {forest.errors['test'][-1]:.1%}."
    )


def _shrinkage(fast: Run, slow: Run) -> str:
    quick, patient = fast.errors["test"], slow.errors["test"]
    return (
        f"At learning rate 1, test error is lowest ({quick.min():.3f}) at round "
        f"{_lowest(quick)}, then rises to {quick[-1]:.3f} as the stumps chase noise. At rate "
        f"0.1 the lowest comes later, at round {_lowest(patient)}, and is lower "
        f"({patient.min():.3f})."
    )


PRESETS = (
    Preset(
        "A forest beats its trees",
        Settings(Data("circle", noise=0.1, seed=8), Learner("forest"), Learner("tree")),
        _averaging,
    ),
    Preset(
        "Stumps draw a circle",
        Settings(Data("circle", seed=22), Learner("adaboost", 1, 50)),
        _stumps,
        lambda run: _lowest(run.errors["training"]),
    ),
    Preset(
        "Stumps cannot learn XOR",
        Settings(Data("xor", seed=11), Learner("adaboost", 1, 200), Learner("adaboost", 2, 50)),
        _xor,
    ),
    Preset(
        "AdaBoost chases noise",
        Settings(Data("moons", noise=0.1, seed=9), Learner("adaboost", 2), Learner("forest")),
        _noise,
        lambda run: _lowest(-_flipped_weight(run)),
    ),
    Preset(
        "Slow learning wins",
        Settings(
            Data("curve", 40, noise=0.3, seed=5),
            Learner("boosting", 1, 300),
            Learner("boosting", 1, 300, rate=0.1),
        ),
        _shrinkage,
        lambda run: _lowest(run.errors["test"]),
    ),
)


def preset_of(settings: Settings) -> Preset | None:
    """The preset that these settings show, at any step, and with its learners swapped or not."""
    for preset in PRESETS:
        shown = preset.settings
        same_learners = {shown.learner, shown.pinned} == {settings.learner, settings.pinned}
        if shown.data == settings.data and same_learners:
            return preset
    return None
