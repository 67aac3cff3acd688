"""What bagging and forests share: members fitted to drawn rows, and judged on the others."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import astuple, replace
from functools import partial
from itertools import chain
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from hornbeam.core import peers
from hornbeam.core.model import FittedTree, Model, as_votes
from hornbeam.core.random import Purpose
from hornbeam.core.relays import in_turn
from hornbeam.core.schema import Schema
from hornbeam.data.dealing import joined_tables
from hornbeam.data.subset import take_rows
from hornbeam.data.table import Table
from hornbeam.data.targets import read_weights
from hornbeam.ensembles.averaging import final_means, running_means
from hornbeam.ensembles.bags import MOST_DRAWS_AN_ITEM, Bags
from hornbeam.ensembles.conformal import MOST_ROWS, best_judged, sample_rows
from hornbeam.ensembles.forest_quantiles import forest_quantiles
from hornbeam.ensembles.progress import progress_bar
from hornbeam.estimators import parameters as p
from hornbeam.estimators.bag_growth import Drawing
from hornbeam.estimators.cart_fit import Examples, outline_of, read_examples
from hornbeam.estimators.fingerprints import job_key
from hornbeam.estimators.harvest import Harvest, Run
from hornbeam.estimators.members import Ensemble, take
from hornbeam.estimators.outputs import Classifying, Regressing
from hornbeam.estimators.sharing import choose_way
from hornbeam.estimators.spread import readable_columns
from hornbeam.estimators.uncertainty import Calibrated, HeldOut, Intervals, Sets
from hornbeam.jit import Array
from hornbeam.predict.predictor import Predictor

BAG_CHOICES = p.COMMON | {
    "n_estimators": (p.whole(1),),
    "bootstrap": (p.FLAG,),
    "max_samples": (p.NOTHING, p.whole(1), p.POSITIVE),
    "oob_score": (p.FLAG, p.FUNCTION),
    "warm_start": (p.FLAG,),
}
_CELLS_KEPT, _FEWEST_KEPT = 2**20, 2_048
"""Of a wide table, fewer rows are kept for calibration."""


class Bagged(Ensemble, Calibrated):
    _saved_attributes: ClassVar[tuple[str, ...]] = (
        *Ensemble._saved_attributes,
        *Calibrated._saved_attributes,
        "_fits",
        "_out_of_bag",
    )
    _why_uncalibrated = (
        "has no out-of-bag rows (it drew none, or was warm-started on another table)"
    )
    _fits: list[dict[str, Any]]
    """For the first fit and each warm start: its members, and what they drew from."""
    _out_of_bag: dict[str, Any]
    n_estimators: int
    bootstrap: bool
    max_samples: Any
    oob_score: Any
    warm_start: bool
    verbose: Any

    def _check_parameters(self) -> None:
        raise NotImplementedError

    def _column_bags(self, seed: int, n_columns: int) -> Bags:
        return Bags(seed, int(Purpose.COLUMNS), n_columns, n_columns, False)

    def _fit_guests(
        self,
        template: Any,
        X: Any,
        examples: Examples,
        fit: dict[str, Any],
        parameters: dict[str, Any],
    ) -> list[Any]:
        raise NotImplementedError

    @property
    def _votes(self) -> bool:
        return getattr(self, "voting", "soft") == "hard"

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, parameters: dict[str, Any], run: Run
    ) -> Self:
        self._check_parameters()
        template = self._member_template()
        is_warm = self.warm_start and self.__sklearn_is_fitted__()
        is_own, done = self._is_own(template), len(self) if is_warm else 0
        if is_warm and (self.n_estimators < done or is_own == self._has_guests):
            raise ValueError(
                f"A warm start keeps the {done} members already fitted, so n_estimators must be "
                "at least that, and the kind of member the same. Or set warm_start=False."
            )
        class_weight = getattr(template, "class_weight", None) if is_own else None
        known = self._classes if is_warm else None
        examples = read_examples(X, y, sample_weight, self._is_classifier, class_weight, known)
        if self._votes and len(examples.y) > 1:
            raise ValueError("voting='hard' takes one output. Use voting='soft'.")
        fit = self._plan(examples, range(done, self.n_estimators), is_warm)
        if is_own:
            if parameters:
                raise ValueError(
                    f"Hornbeam's trees take no fit parameter {next(iter(parameters))!r}."
                )
            harvest = self._grow(template, examples, fit, is_warm, run)
            self._adopt_fitted(harvest.model(), examples.table, is_warm)
        else:
            earlier = self._guests if is_warm else []
            table = self._guest_table(X) if is_warm else X
            self._host(
                earlier + self._fit_guests(template, table, examples, fit, parameters), examples
            )
        self._note_targets(examples)
        self._fits, self._out_of_bag = [*self._fits, fit] if is_warm else [fit], {}
        if self.oob_score:
            left_out = harvest.left_out() if is_own else ()
            self._score_out_of_bag(examples.table if is_own else X, left_out, examples)
        self._calibration = None
        if len(examples.y) == 1 and all(map(partial(_leaves_out_of, fit), self._fits)):
            weights = examples.weights
            if class_weight is not None:  # It shapes the fit; coverage is of rows as they come.
                weights = read_weights(sample_weight, examples.table.n_rows)
                weights = None if weights is None else weights[examples.rows]
            self._keep_for_calibration(X, examples, weights)
        return self

    def _keep_for_calibration(self, X: Any, examples: Examples, weights: Array | None) -> None:
        table = examples.table
        width = table.matrix.nnz // table.n_rows + 1 if table.is_sparse else table.n_columns
        most = min(max(_CELLS_KEPT // width, _FEWEST_KEPT), MOST_ROWS)
        chosen, weights = sample_rows(len(examples.rows), weights, most)
        rows = examples.rows[chosen]
        kept = take(X, rows) if self._has_guests else joined_tables(take_rows(table, rows))
        rows, y = peers.joined(rows + peers.first_row()), peers.joined(examples.y[0, chosen])
        self._calibration = partial(_out_of_bag_rows, kept, rows, y, peers.joined(weights))

    def _plan(self, examples: Examples, members: range, is_warm: bool) -> dict[str, Any]:
        seed = self._fits[0]["bags"][0] if is_warm else p.resolve_seed(self.random_state)
        n_rows, n_draws = peers.count(examples.rows), self.max_samples
        if not isinstance(n_draws, Integral):
            n_draws = max(int((n_draws or 1) * n_rows), 1)
        if n_draws > n_rows * (MOST_DRAWS_AN_ITEM if self.bootstrap else 1):
            limit = f"{MOST_DRAWS_AN_ITEM} times" if self.bootstrap else "with bootstrap=False,"
            raise ValueError(
                f"max_samples asks for {n_draws:,} rows; the most is, {limit} the {n_rows:,} of X."
            )
        bags = Bags(seed, int(Purpose.BAG), n_rows, int(n_draws), bool(self.bootstrap))
        if self.oob_score and not bags.leaves_some_out:
            raise ValueError(
                "oob_score needs rows that are left out: set bootstrap=True or max_samples."
            )
        weightless = np.setdiff1d(np.arange(examples.table.n_rows), examples.rows, True)
        n_columns = self.n_features_in_ if is_warm else examples.table.n_columns
        return {
            "members": members,
            "bags": astuple(bags),
            "columns": astuple(self._column_bags(seed, n_columns)),
            "weightless": peers.joined(weightless + peers.first_row()),
            "targets": _checksum(examples.y),
        }

    def _grow(
        self, template: Any, examples: Examples, fit: dict[str, Any], is_warm: bool, run: Run
    ) -> Harvest:
        template._check_parameters()
        earlier, members = self.model_ if is_warm else None, fit["members"]
        outline = outline_of(template, examples, self.n_jobs, earlier, keeps_samples=True)
        bags, column_bags = Bags(*fit["bags"]), Bags(*fit["columns"])
        settings = replace(outline.settings, is_bootstrapped=bags.with_replacement)
        if column_bags.n_draws != column_bags.n_items:
            share = column_bags.n_draws / column_bags.n_items
            n_drawn = p.feature_count(template.max_features, outline.blank.schema, share)
            settings = replace(settings, n_drawn=n_drawn)
        way = choose_way(run.share, replace(outline, settings=settings), examples, self.n_jobs)
        facts = bags.seed, members.start, astuple(settings), outline.problem.bins.edges.tobytes()
        key = run.journal and job_key(self, *facts, way.digest())
        blank = replace(outline.blank, votes=self._votes)
        harvest = Harvest(blank, members, run, key, are_read=bool(self.oob_score))
        rebalances = getattr(self, "class_weight", None) == "balanced_subsample"
        with progress_bar(self.verbose, "trees") as advance:

            def keep(member: int, tree: FittedTree) -> None:
                harvest.keep(member, tree)
                advance(len(harvest.missing))

            way.grow(Drawing(bags, column_bags, rebalances), harvest.missing, keep)
        return harvest

    def _check_restored(self) -> None:
        super()._check_restored()
        done = 0
        for fit in self._fits:
            rows, columns, gaps = Bags(*fit["bags"]), Bags(*fit["columns"]), fit["weightless"]
            if not (
                rows.is_sound
                and columns.is_sound
                and columns.n_items == self.n_features_in_
                and (gaps.dtype, gaps.ndim) == (np.int64, 1)
                and np.all(np.diff(gaps, prepend=-1, append=rows.n_items + len(gaps)) > 0)
                and fit["members"] == range(done, done + len(fit["members"]))
            ):
                raise ValueError("its record of the rows that were drawn is wrong")
            done += len(fit["members"])
        if done != self.model_.n_trees or type(self._out_of_bag) is not dict:
            raise ValueError("its members are miscounted")

    def _each_draw(self) -> Iterator[Array]:
        """For each member, how many times it drew each row of the table that it was fitted on."""
        check_is_fitted(self)
        for fit in self._fits:
            bags, gaps = Bags(*fit["bags"]), fit["weightless"]
            for member in fit["members"]:
                counts = bags.counts(member)
                yield np.insert(counts, gaps - np.arange(len(gaps)), 0) if len(gaps) else counts

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each member drew."""
        return [np.repeat(np.arange(len(counts)), counts) for counts in self._each_draw()]

    def out_of_bag_members(self, X: Any) -> Iterator[tuple[Array, Array]]:
        """Given the training table: each member's outputs, and whether it left each row out."""
        return self._with_bags(self.member_outputs(X), self._each_draw())

    def _with_bags(
        self, members: Iterator[Array], draws: Iterator[Array]
    ) -> Iterator[tuple[Array, Array]]:
        votes = not self._has_guests and self.model_.votes
        for outputs, counts in zip(members, draws, strict=True):
            if len(counts) != len(outputs):
                raise ValueError(
                    f"Out-of-bag estimates need the table that every member was fitted on, which "
                    f"has {len(counts):,} rows, not {len(outputs):,}."
                )
            yield as_votes(outputs) if votes else outputs, counts == 0

    def _score_out_of_bag(self, X: Any, left_out: Iterable[Model], examples: Examples) -> None:
        """`left_out` has the members that follow the model's. Every peer scores all the rows."""
        later = (
            more.each_tree(self._features(X, more.used_features), self.n_jobs)
            for more in map(Predictor, left_out)
        )
        members = map(peers.joined, chain(self.member_outputs(X), chain.from_iterable(later)))
        rows, y = peers.joined(examples.rows + peers.first_row()), peers.joined(examples.y, 1)
        curve, means, weights = [], np.empty(0), peers.joined(examples.weights_or_ones)
        for means in running_means(self._with_bags(members, self._each_draw())):
            own = means if len(means) == len(rows) else means[rows]
            curve.append(self._score_raw(own, y, weights * ~np.isnan(own[:, 0])))
        score = curve[-1]
        if callable(self.oob_score):
            judged = ~np.isnan(means[rows, 0])
            truth = self._answer(self._as_raw(y[:, judged]))
            score = self.oob_score(truth, self._answer(means[rows][judged]))
        self._out_of_bag = {"means": means, "curve": np.array(curve), "score": float(score)}

    def _score_raw(self, raw: Array, y: Array, weights: Array) -> float:
        raise NotImplementedError

    def _as_raw(self, y: Array) -> Array:
        raise NotImplementedError

    def _estimate(self, name: str) -> Any:
        if not getattr(self, "_out_of_bag", None):
            raise AttributeError("Out-of-bag results are kept only by a fit with oob_score=True.")
        return self._out_of_bag[name]

    @property
    def oob_score_(self) -> float:
        """Accuracy or R², over the rows that some member left out."""
        return float(self._estimate("score"))

    @property
    def oob_curve_(self) -> Array:
        """The out-of-bag accuracy or R² of the first member, of the first two, and so on."""
        return np.asarray(self._estimate("curve"))

    def _staged_raw(self, X: Any) -> Iterator[Array]:
        if not self._has_guests:
            return super()._staged_raw(X)
        return running_means((outputs, 1) for outputs in self.member_outputs(X))

    def _raw(self, X: Any, offset: Any) -> Array:
        if offset is not None:
            raise ValueError(f"{type(self).__name__} takes no offset.")
        if self._has_guests:
            return sum(self.member_outputs(X), np.zeros(())) / len(self)
        return super()._raw(X, None)

    def _parameters_to_save(self) -> dict[str, Any]:
        return super()._parameters_to_save() | {"oob_score": bool(self.oob_score)}


def _leaves_out_of(latest: dict[str, Any], fit: dict[str, Any]) -> bool:
    """Whether the members of `fit` left out rows of the table that the latest fit was given."""
    is_same = fit["targets"] == latest["targets"]
    is_same = is_same and np.array_equal(fit["weightless"], latest["weightless"])
    return is_same and Bags(*fit["bags"]).leaves_some_out


def _out_of_bag_rows(X: Any, rows: Array, y: Array, weights: Array, bag: Bagged) -> HeldOut:
    """X has only these `rows` of the training table."""
    draws = (counts[rows] for counts in bag._each_draw())
    means, n_judges = final_means(bag._with_bags(bag.member_outputs(X), draws))
    means[~best_judged(n_judges)] = np.nan
    return HeldOut(X, y, weights, means)


def _checksum(y: Array) -> int:
    total = 0
    for output in y:
        total = in_turn(partial(zlib.crc32, np.ascontiguousarray(output).data), total)
    return total


class BaggedClassifying(Classifying, Bagged, Sets):
    @property
    def oob_decision_function_(self) -> Array:
        """Rows × classes, or rows × classes × outputs. NaN for a row that every member drew."""
        parts = self._by_output(self._estimate("means"))
        most = self._class_counts.max()
        padded = [np.pad(part, ((0, 0), (0, most - part.shape[1]))) for part in parts]
        return parts[0] if len(parts) == 1 else np.stack(padded, axis=2)

    def _score_raw(self, raw: Array, y: Array, weights: Array) -> float:
        is_right = np.all([part.argmax(axis=1) for part in self._by_output(raw)] == y, axis=0)
        return float((weights * is_right).sum() / weights.sum()) if weights.any() else np.nan

    def _as_raw(self, y: Array) -> Array:
        pairs = zip(y, self._class_counts, strict=True)
        return np.hstack([labels[:, None] == np.arange(count) for labels, count in pairs])

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        return map(self._shares, self._staged_raw(X))


class BaggedRegressing(Regressing, Bagged, Intervals):
    @property
    def _input_schema(self) -> Schema:
        return self._guest_schema if self._has_guests else self.model_.schema

    def _spread_columns(self, table: Table) -> tuple[Array, list[int]]:
        if self._has_guests:
            return readable_columns(table, self._guest_schema), []
        return super()._spread_columns(table)

    @property
    def oob_prediction_(self) -> Array:
        """NaN for a row that every member drew."""
        return self._answer(self._estimate("means"))

    def _score_raw(self, raw: Array, y: Array, weights: Array) -> float:
        judged = np.flatnonzero(weights)
        if len(judged) < 2:
            return np.nan
        y, weights = y[:, judged], weights[judged]
        spread = ((y - np.average(y, axis=1, weights=weights)[:, None]) ** 2 * weights).sum(axis=1)
        error = ((y - raw[judged].T) ** 2 * weights).sum(axis=1)
        return float(np.mean(1 - np.divide(error, spread, (error > 0) * 1.0, where=spread > 0)))

    def _as_raw(self, y: Array) -> Array:
        return y.T

    def predict_quantiles(self, X: Any, quantiles: Any) -> Array:
        """Rows × quantiles of the target, from the training targets in each row's leaves."""
        shares = np.atleast_1d(np.asarray(quantiles, np.float64))
        if shares.ndim != 1 or not np.all((shares >= 0) & (shares <= 1)):
            raise ValueError(
                f"quantiles must be shares from 0 to 1, such as [0.1, 0.9]. Got {quantiles!r}."
            )
        if self._has_guests:
            raise ValueError(self._refusal("cannot predict quantiles"))
        leaves = self._leaves(X)
        if self.n_outputs_ > 1:
            raise ValueError("predict_quantiles takes a model of one output.")
        return forest_quantiles(self.model_, leaves, shares)
