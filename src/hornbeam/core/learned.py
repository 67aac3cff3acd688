"""What every kind of learned feature provides. See docs/adding-features.md.

The kinds themselves are in `hornbeam.data.kinds`, one to a file.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from hornbeam.core.expressions import Expression
from hornbeam.jit import Array, record

if TYPE_CHECKING:
    from hornbeam.core.schema import Schema

MAX_LEARNED = 2**20
TERM = record(
    feature=np.int64,  # A column of floats, or an earlier lookup or text score.
    low=np.float64,
    high=np.float64,
    centre=np.float64,
    weight=np.float64,
    spread=np.float64,  # The clipped feature's standard deviation in training.
)
"""One term of a sum: `(clip(x, low, high) - centre) * weight`, or 0 if x is missing."""
Terms: TypeAlias = Annotated[Array, TERM]
Evaluator: TypeAlias = Callable[[Sequence[Array] | Array, int | None], Sequence[Array] | Array]
"""From each input's values, and `n_jobs`, to the values of some learned features."""


class TrainingSample(NamedTuple):
    """Some of one fold's training rows. Every worker of a distributed fit has the same ones."""

    schema: Schema
    values: dict[int, Array]
    """For each feature that may be read, its values in the form that `evaluate` takes."""
    residuals: Array
    """Outputs × rows: the loss's negative gradient before the first tree, at about unit size."""
    weights: Array


class LearnedFeature:
    """A float32 feature that a booster learns, and computes from other features.

    A subclass is a frozen dataclass, and its fields are saved. Unless it overrides `inputs` and
    `with_inputs`, one of them is `columns`: the numbers of the columns, or parts, that it reads.
    """

    is_compiled: ClassVar[bool] = False
    """Whether kernels fit and compute it, in place of `fit` and `evaluate`."""
    is_fitted: ClassVar[bool] = True
    """Whether boosters fit it. If not, only imported models have it."""
    reads_text: ClassVar[bool] = False
    """Whether it is made from its column's cells, as the table is read, and not from features."""
    may_be_missing: ClassVar[bool] = True
    switch: ClassVar[str] = "linear_columns=False"
    """The argument that turns its kind off."""
    columns: tuple[int, ...]
    terms: Terms = np.empty(0, TERM)
    """If it is nearly a sum of terms, explanations credit each input with its term in a row."""

    @classmethod
    def fit(cls, sample: TrainingSample) -> list[Self]:
        """The features of this kind that are worth offering to the trees."""
        raise NotImplementedError

    def evaluate(self, values: list[Array]) -> Array:
        """Its value in each row, or NaN, from those of its inputs.

        An input is float64 with NaN where missing, or else int64 keys with `MISSING`.
        """
        raise NotImplementedError

    @classmethod
    def evaluator(cls, features: Sequence[Self], inputs: Array) -> Evaluator:
        """Computes these features from all that they read, which are the ascending `inputs`.

        A kind whose features share work overrides this, in place of `evaluate`.
        """
        return partial(_evaluate_each, features, inputs)

    @property
    def inputs(self) -> Array:
        """The features that it reads."""
        return np.array(self.columns)

    def with_inputs(self, inputs: Array) -> Self:
        """The same feature, for a schema in which its inputs have these numbers."""
        feature: Any = self
        return replace(feature, columns=tuple(inputs.tolist()))

    @property
    def sizes(self) -> Array:
        """The proportions in which its inputs share its credit."""
        if len(self.terms):  # Each term's variance in training.
            return np.asarray((self.terms["spread"] * self.terms["weight"]) ** 2)
        return np.ones(len(self.inputs))

    def as_sum_of_terms(self, values: Array) -> Array:
        """Some of its values, on the scale of the sum of its `terms`."""
        return values

    @property
    def credit_group(self) -> Hashable:
        """Features with equal groups are one player in SHAP values."""
        return id(self)

    @property
    def description(self) -> str:
        """How an error names its kind."""
        return f"a learned feature of the kind {type(self).__name__}"

    def name(self, name_of: Callable[[int], str]) -> str:
        """How a rule shows it. `name_of` gives the name of an input."""
        return f"{type(self).__name__.lower()}({', '.join(map(name_of, self.columns))})"

    def is_valid(self, schema: Schema, number: int) -> bool:
        """Whether it is safe to use as that feature, though it may come from a damaged file."""
        columns = self.columns
        are_whole = type(columns) is tuple and all(type(at) is int for at in columns)
        return are_whole and 0 <= min(columns, default=-1) <= max(columns) < schema.first_learned

    @property
    def identity(self) -> Hashable:
        """Equal for features that compute the same, which merged models then list once."""
        values = saved_fields(self).values()
        plain = [item.tobytes() if isinstance(item, np.ndarray) else item for item in values]
        return type(self).__name__, tuple(plain)

    @classmethod
    def share_arrays(cls, features: Sequence[Self]) -> Sequence[Self]:
        """A merged model's features of this kind, changed to share whatever they must."""
        return features

    def expression(self, features: Any) -> Expression | None:
        """What `evaluate` does, for exports, before the rounding to float32.

        `features[i]` is the expression of feature i, and `features.schema` is the model's.
        """
        return None

    def refusal(self, subject: str, format: str) -> ValueError:
        return ValueError(
            f"{subject} is part of {self.description}, which cannot be exported to {format}. "
            f"Fit with {self.switch}, or keep the model with save."
        )


@np.errstate(all="ignore")
def _evaluate_each(
    features: Sequence[LearnedFeature],
    inputs: Array,
    values: Sequence[Array] | Array,
    n_jobs: int | None,
) -> list[Array]:
    def evaluate(feature: LearnedFeature) -> Array:
        # Copies, since one feature must not change what the next one reads.
        read = [values[at].copy() for at in np.searchsorted(inputs, feature.inputs)]
        return np.asarray(feature.evaluate(read), np.float32)

    return list(map(evaluate, features))


def saved_fields(kind: Any) -> dict[str, Any]:
    """Those of a kind of column or of a learned feature, by name."""
    return {field.name: getattr(kind, field.name) for field in fields(kind)}
