"""AdaBoost of any estimator. The parameters are described in docs/api.md."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from hornbeam.core.building import with_trees
from hornbeam.core.model import MODEL_NODE, Model
from hornbeam.core.random import Purpose, member_key
from hornbeam.data.table import as_table
from hornbeam.data.targets import one_a_row
from hornbeam.estimators import parameters as p
from hornbeam.estimators.members import ESTIMATOR, Ensemble, take
from hornbeam.estimators.outputs import Classifying, Regressing
from hornbeam.estimators.tree import DecisionTree, shared_cart
from hornbeam.inference.links import probabilities, samme_decisions
from hornbeam.inference.medians import weighted_median
from hornbeam.inference.predictor import Predictor
from hornbeam.jit import Array
from hornbeam.learners.adaboost import R2, Round, Samme, adaboost_rounds
from hornbeam.learners.cart import Examples, Prepared, prepare, read_examples, training_table
from hornbeam.learners.forest.bags import resample
from hornbeam.learners.progress import progress_bar
from hornbeam.trees.cart.builder import Cart

_CHOICES = p.COMMON | {
    "estimator": ESTIMATOR,
    "n_estimators": (p.whole(1),),
    "learning_rate": (p.POSITIVE,),
}
Learn = Callable[[int, Array], tuple[Any, Array]]


class AdaBoost(Ensemble):
    _choices: ClassVar[dict[str, Any]] = _CHOICES
    _saved_attributes = (*Ensemble._saved_attributes, "estimator_weights_", "estimator_errors_")
    _default_depth: ClassVar[int]
    n_estimators: int
    learning_rate: float
    verbose: Any

    def _default_member(self) -> DecisionTree:
        return super()._default_member().set_params(max_depth=self._default_depth)

    def _adopt(self, model: Model, has_text_names: bool) -> None:
        super()._adopt(model, has_text_names)
        self._lock_weights()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "model_" in state:
            self._lock_weights()

    def _lock_weights(self) -> None:
        """Predictions use the model's own copy of them."""
        if isinstance(self.estimator_weights_, np.ndarray):  # `_check_restored` refuses any other.
            self.estimator_weights_.flags.writeable = False

    def _check_restored(self) -> None:
        super()._check_restored()
        for values in self.estimator_weights_, self.estimator_errors_:
            is_vector = isinstance(values, np.ndarray) and values.ndim == 1
            if not (is_vector and values.dtype == np.float64 and len(values) >= len(self)):
                raise ValueError("its learners' weights or errors do not suit its trees")

    def _rule(self, examples: Examples) -> Samme | R2:
        raise NotImplementedError

    def _read(self, X: Any, y: Any, sample_weight: Any, classes: list[Array] | None) -> Examples:
        table = as_table(X)
        y = one_a_row(y, table.n_rows, "y") if table.n_rows else y
        return read_examples(table, y, sample_weight, self._is_classifier, None, classes)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit learners in turn, each to rows weighted by how those before it fared."""
        p.check_parameters(self, self._choices)
        template, examples = self._member_template(), self._read(X, y, sample_weight, None)
        rule = self._rule(examples)
        seed = p.resolve_seed(self.random_state)
        is_own = self._is_own(template)
        rounds: list[Round] = []
        with ExitStack() as stack:
            if is_own:
                template._check_parameters()
                prepared = prepare(
                    template, examples, training_table(template, examples), self.n_jobs
                )
                settings = replace(prepared.settings, is_bootstrapped=not self._is_classifier)
                prepared = replace(prepared, settings=settings)
                cart = stack.enter_context(shared_cart(prepared, self.n_jobs))
                learn = self._tree_learner(template, examples, prepared, cart, seed)
            else:
                learn = self._guest_learner(template, examples, take(X, examples.rows), seed)
            advance = stack.enter_context(progress_bar(self.verbose, "rounds"))
            for done in adaboost_rounds(
                rule, learn, examples.weights_or_ones, self.n_estimators, self.learning_rate
            ):
                rounds.append(done._replace(row_weights=np.empty(0)))
                advance(self.n_estimators)
        # As in scikit-learn, rounds that never ran have weight 0 and error 1.
        self.estimator_weights_ = np.zeros(self.n_estimators)
        self.estimator_errors_ = np.ones(self.n_estimators)
        self.estimator_weights_[: len(rounds)] = [done.say for done in rounds]
        self.estimator_errors_[: len(rounds)] = [done.error for done in rounds]
        self._note_targets(examples)
        if is_own:
            model = with_trees(
                prepared.blank, [done.learner._replace(weight=done.say) for done in rounds]
            )
            changes: Any = (
                {"link": "samme", "votes": True}
                if self._is_classifier
                else {"combination": "median"}
            )
            self._adopt_fitted(replace(model, **changes), examples.table)
            self._record_rows(examples.table, examples.rows)
        else:
            self._host([done.learner for done in rounds], examples)
        return self

    def _tree_learner(
        self, template: Any, examples: Examples, prepared: Prepared, cart: Cart, seed: int
    ) -> Learn:
        order, places = prepared.order, np.argsort(prepared.order)
        factors: Any = 1.0
        if examples.classes and template.class_weight is not None:
            y = examples.y[0]
            factors = p.class_factors(
                template.class_weight, examples.classes[0], y, examples.weights
            )[y]

        def learn(number: int, weights: Array) -> tuple[Any, Array]:
            key = member_key(seed, Purpose.TREE, number)
            drawn = weights * factors if self._is_classifier else resample(key, weights)
            tree = cart.grow(drawn[order].astype(np.float64), key)
            values = np.frombuffer(tree.values).reshape(-1, examples.width)
            answers = values.argmax(axis=1) if self._is_classifier else values[:, 0]
            answers = answers.take(np.frombuffer(tree.nodes, MODEL_NODE)["left"], mode="clip")
            if drawn.all():
                return tree, answers[cart.leaves()][places]
            predictor = Predictor(with_trees(prepared.blank, [tree]))
            leaves = predictor.leaves(prepared.select(predictor.used_features), 1)
            return tree, answers[leaves[examples.rows, 0]]

        return learn

    def _guest_learner(self, template: Any, examples: Examples, X: Any, seed: int) -> Learn:
        if self._is_classifier and not has_fit_parameter(template, "sample_weight"):
            raise ValueError(
                f"{type(template).__name__} does not take sample_weight, which AdaBoost needs."
            )
        y = examples.y[0]

        def learn(number: int, weights: Array) -> tuple[Any, Array]:
            key = member_key(seed, Purpose.MEMBER, number)
            guest = self._new_guest(template, key)
            if self._is_classifier:
                guest.fit(X, y, sample_weight=weights / weights.sum())
            else:
                rows = np.repeat(np.arange(len(y)), resample(key, weights))
                guest.fit(take(X, rows), y[rows])
            return guest, np.asarray(guest.predict(X))

        return learn

    def _guest_outputs(self, X: Any) -> Iterator[Array]:
        table = self._guest_table(X)
        for guest in self._guests:
            answers = np.asarray(guest.predict(table))[:, None]
            yield (
                (answers == np.arange(self._class_counts[0])) * 1.0
                if self._is_classifier
                else answers
            )

    def staged_sample_weights(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[Array]:
        """Given what `fit` was, the row weights of each round and then those that it left behind.

        Each array sums to 1.
        """
        check_is_fitted(self)
        examples = self._read(X, y, sample_weight, self._classes)
        outputs, last = self.member_outputs(X), np.empty(0)

        def replay(number: int, weights: Array) -> tuple[Any, Array]:
            nonlocal last
            last = weights / weights.sum()
            if number == len(self):
                return None, examples.y[0]
            own = next(outputs)[examples.rows]
            return None, own.argmax(axis=1) if self._is_classifier else own[:, 0]

        start, count = examples.weights_or_ones, 0
        for done in adaboost_rounds(
            self._rule(examples), replay, start, len(self) + 1, self.learning_rate
        ):
            count += 1
            yield np.bincount(examples.rows, done.row_weights, examples.table.n_rows)
        for _ in range(count, len(self) + 1):  # A perfect learner leaves the weights as they were.
            yield np.bincount(examples.rows, last, examples.table.n_rows)

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        from sklearn.metrics import accuracy_score, r2_score  # It would slow every start.

        score = accuracy_score if self._is_classifier else r2_score
        return (score(y, stage, sample_weight=sample_weight) for stage in self.staged_predict(X))

    @property
    def feature_importances_(self) -> Array:
        """The members' importances, weighted by their say."""
        if not self._has_external_members:
            return super().feature_importances_
        each = [guest.feature_importances_ for guest in self._guests]
        return np.asarray(np.average(each, axis=0, weights=self.estimator_weights_[: len(self)]))


class AdaBoostClassifier(Classifying, AdaBoost):
    """SAMME: a weighted vote of learners, by default stumps."""

    _default_depth = 1

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        categorical_features: Any = None,
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int | None = None,
    ) -> None:
        self._keep(locals())

    def _rule(self, examples: Examples) -> Samme:
        if examples.width < 2:
            raise ValueError(
                "y has only one class among the rows that have weight. AdaBoost needs two."
            )
        return Samme(examples.y[0], examples.width)

    def _staged_raw(self, X: Any) -> Iterator[Array]:
        if not self._has_external_members:
            yield from super()._staged_raw(X)
            return
        votes, says = np.zeros(()), self.estimator_weights_
        for count, outputs in enumerate(self.member_outputs(X), 1):
            votes = votes + says[count - 1] * outputs
            yield votes / says[:count].sum()

    def _raw(self, X: Any, offset: Any) -> Array:
        return (
            deque(self._staged_raw(X), 1)[0]
            if self._has_external_members
            else super()._raw(X, offset)
        )

    def _shares(self, raw: Array) -> Array:
        return probabilities(raw, "samme")

    def decision_function(self, X: Any) -> Array:
        """As in scikit-learn: for two classes, twice the second's lead in the share of the vote."""
        return samme_decisions(self._raw(X, None))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        return map(samme_decisions, self._staged_raw(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        return map(self._shares, self._staged_raw(X))


class AdaBoostRegressor(Regressing, AdaBoost):
    """AdaBoost.R2: the weighted median of learners, by default trees of depth 3."""

    _choices: ClassVar = _CHOICES | {"loss": (p.named("linear", "square", "exponential"),)}
    _default_depth = 3
    loss: str

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        categorical_features: Any = None,
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int | None = None,
    ) -> None:
        self._keep(locals())

    def _rule(self, examples: Examples) -> R2:
        return R2(examples.y[0], self.loss)

    def _medians(self, X: Any, counts: range) -> Iterator[Array]:
        answers = np.hstack(list(self.member_outputs(X)))
        for count in counts:
            yield weighted_median(answers[:, :count], self.estimator_weights_[:count])[:, None]

    def _staged_raw(self, X: Any) -> Iterator[Array]:
        return (
            self._medians(X, range(1, len(self) + 1))
            if self._has_external_members
            else super()._staged_raw(X)
        )

    def _raw(self, X: Any, offset: Any) -> Array:
        if self._has_external_members:
            return next(self._medians(X, range(len(self), len(self) + 1)))
        return super()._raw(X, offset)
