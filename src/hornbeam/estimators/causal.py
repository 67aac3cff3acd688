"""The causal forest, which estimates the effect of a treatment on each row."""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator

from hornbeam.core.cores import limited_to
from hornbeam.data.inference import name_columns
from hornbeam.data.matching import match_columns
from hornbeam.data.subset import only_columns
from hornbeam.estimators import parameters as p
from hornbeam.estimators.base import STAGED, TreeEstimator, with_parameters
from hornbeam.estimators.fitted import FittedModel
from hornbeam.estimators.tree import TREE_CHOICES, DecisionTree
from hornbeam.jit import Array
from hornbeam.learners.cart import CartConfig
from hornbeam.learners.causal.centring import Centred, centre
from hornbeam.learners.causal.estimates import (
    POPULATIONS,
    AverageEffect,
    Stretch,
    explained_fraction,
)
from hornbeam.learners.causal.train import CausalConfig, check_overlap, train_causal_forest
from hornbeam.learners.dataset import read_dataset
from hornbeam.learners.tasks import Treatment
from hornbeam.learners.validation.row_records import record_rows

_EVEN = p.Choice(
    "an even number from 2 up", lambda value: p.whole(2).accepts(value) and value % 2 == 0
)


@with_parameters
class CausalForest(TreeEstimator, BaseEstimator):
    """Estimates [how much a treatment changes the outcome](treatment-effects.md) of each row.

    The columns must hold all that affects both the treatment and the outcome, and nothing that the
    treatment changes. `predict` gives a row's outcome if treated, less its outcome if not.

    Parameters
    ----------
    n_estimators : int
        The number of trees, which come in pairs. More give narrower intervals.
    control : label or None
        The label of the control arm in `treatment`. All other arms count as treated. It is needed
        unless there are two arms, and one is 0, False, `"no"` or `"control"`.
    min_samples_leaf : int
        The fewest rows of each arm in a leaf, among those that chose the tree's splits.

    Attributes
    ----------
    oob_prediction_ : ndarray
        Each training row's effect, from the trees that left it out. NaN for a row of weight 0.
    propensity_ : ndarray
        Each training row's probability of being treated, likewise.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y, treated, _ = hb.datasets.campaign(2000)
    >>> model = hb.CausalForest().fit(X, y, treatment=treated)
    >>> model.predict_interval(X).shape
    (2000, 2)
    """

    n_estimators: int = 500
    control: Any = None
    min_samples_leaf: int = 5
    max_depth: int | None = None
    max_features: float | str | None = 0.7
    max_bins: int | str | None = "auto"
    monotonic_cst: ClassVar[None] = None  # type: ignore[misc]

    _task = Treatment
    _choices: ClassVar = (
        p.COMMON
        | {name: TREE_CHOICES[name] for name in ("max_depth", "max_features", "max_bins")}
        | {"n_estimators": (_EVEN,), "min_samples_leaf": (p.whole(1),)}
    )
    _lacks = STAGED | {"explain_words", "text_features_"}
    _saved: ClassVar = {
        "oob_prediction": "oob_prediction_",
        "propensity": "propensity_",
        "stretch": "_stretch",
        "averages": "_averages",
    }
    _documented_like = (DecisionTree,)
    __metadata_request__fit: ClassVar = {"treatment": True, "groups": True}
    __metadata_request__score: ClassVar = {"treatment": True, "groups": True}

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        treatment: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit to a table of numbers, text, dates and missing values.

        Parameters
        ----------
        y : array-like or str
            The outcome: a number, or True and False.
        groups : array-like or str
            Rows of one group, such as a customer or a school, are sampled together, and standard
            errors allow for their being alike.
        """
        p.check_parameters(self, self._choices)
        train = read_dataset(Treatment(), X, y, sample_weight, None, groups)
        table, task = train.table, Treatment().with_control(self.control)
        task, treated = task.read_arms(treatment, table.n_rows, train.used)
        columns = p.column_config(self, name_columns(table))
        tree = self._config(CartConfig, criterion="squared_error", columns=columns)
        config = self._config(CausalConfig, tree=tree, seed=p.resolve_seed(self.random_state))
        result = train_causal_forest(config, train, treated)

        fitted = FittedModel(type(self).__name__, task, result.model, table.has_text_names)
        fitted.training_rows = record_rows((), result.model, table, train.used)
        self._adopt(fitted)
        self.oob_prediction_, self.propensity_ = np.full((2, table.n_rows), np.nan)
        self.oob_prediction_[train.used] = result.out_of_bag
        self.propensity_[train.used] = result.rows.propensities
        self._stretch = tuple(result.stretch)
        self._averages = {name: tuple(found) for name, found in result.averages.items()}
        return self

    def predict(self, X: Any) -> Array:  # type: ignore[override]
        """Each row's effect. For the training rows, `oob_prediction_` is less noisy."""
        return self._raw(X, None)[:, 0]

    def predict_interval(self, X: Any, coverage: float = 0.95) -> Array:  # type: ignore[override]
        """Rows × (low, high): each effect's [interval](treatment-effects.md#intervals).

        Parameters
        ----------
        coverage : float
            The fraction of intervals that should hold the true effect.
        """
        fitted, stretch = self.fitted_, Stretch(*self._stretch)
        p.require_coverage(coverage)
        with limited_to(self.n_jobs):
            parts = fitted.leaves_in_parts(self._input(X), self.n_jobs)
            found = [stretch.effects_and_variances(fitted.model, leaves) for leaves in parts]
        effects, variances = np.hstack(found)
        margins = NormalDist().inv_cdf((1 + coverage) / 2) * np.sqrt(variances)
        return np.column_stack([effects - margins, effects + margins])

    def average_effect(self, over: str = "all") -> AverageEffect:
        """The doubly robust `estimate` of the mean effect, and its `standard_error`.

        Parameters
        ----------
        over : {"all", "treated", "overlap"}
            Which training rows to average over. `"overlap"` favours those that could have been in
            either arm, and is the one to trust where some could not.
        """
        if self.fitted_ and not (choice := p.named(*POPULATIONS)).accepts(over):
            raise ValueError(
                f"average_effect is of the training rows, and over is {choice.description}. For "
                "other rows, take the mean of predict, or make a report."
            )
        return AverageEffect(*self._averages[over])

    def centred(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        treatment: Any = None,
        groups: Any = None,
    ) -> Centred:
        """These rows' outcomes and treatments, less what their columns predict of them.

        It fits new forests to the rows, and uses none of the model's trees. Scores and the Qini
        curve build on the result, which may change between releases.
        """
        task: Any = self.fitted_.task
        table, schema = self._input(X), self.fitted_.schema
        places = match_columns(table, schema, type(self).__name__).tolist()
        table = table if places == list(range(table.n_columns)) else only_columns(table, places)
        rows = read_dataset(task, table, y, sample_weight, None, groups)
        treated = task.read_arms(treatment, table.n_rows, rows.used)[1]
        found = centre(rows, treated, p.column_config(self, schema), 0, self.n_jobs)
        check_overlap(found, schema)
        return found

    def score(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        treatment: Any = None,
        groups: Any = None,
    ) -> float:
        """The [R-score](treatment-effects.md#judging-a-model) on held-out rows.

        It is above 0 if the model's effects fit them better than one effect for all rows does.
        """
        rows = self.centred(X, y, sample_weight, treatment=treatment, groups=groups)
        return explained_fraction(rows, self.predict(X)[rows.rows])

    def apply(self, X: Any) -> Array:
        """Each row's leaf in each tree: rows × trees."""
        return self._leaves(X).astype(np.intp)

    def _check_restored(self) -> None:
        stretch, averages = Stretch(*self._stretch), map(self.average_effect, POPULATIONS)
        numbers = [*stretch, *(number for average in averages for number in average)]
        if not (all(map(math.isfinite, numbers)) and stretch.factor > 0 <= stretch.variance):
            raise ValueError("its estimates are wrong")
        for values in self.oob_prediction_, self.propensity_:
            if (values.dtype, values.shape) != (np.float64, (len(self.propensity_),)):
                raise ValueError("its out-of-bag results are wrong")
