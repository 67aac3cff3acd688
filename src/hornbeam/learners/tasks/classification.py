"""Classification: one or several labels for each row."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from hornbeam.core import portable, sums, workers
from hornbeam.core.model import Link, Model
from hornbeam.data.errors import listing
from hornbeam.data.targets import read_labels, renumber_labels, split_outputs
from hornbeam.inference.links import probabilities, samme_decisions
from hornbeam.jit import Array
from hornbeam.learners.outcomes import Outcomes
from hornbeam.learners.tasks.task import Task, squeezed

_CLEAR_MINORITY = 0.4
_AFFIRMATIVE = ("1", "t", "true", "y", "yes", "pos", "positive")


@dataclass(frozen=True, eq=False)
class Classification(Task):
    metric, predicts_response = "accuracy", True
    classes: tuple[Array, ...] = ()
    """Each target's labels. If empty, `read` takes those of the rows that have weight."""
    class_weight: Any = None
    takes_several_targets: bool = True
    """If not, the one target must also have two classes or more."""
    threshold: float | None = None
    """Of two classes, the second is predicted from this probability up. None is the likelier."""
    positive: int = 1
    """The number of the class that F1, average precision and costs take as positive."""
    knows_positive: bool = False
    """If not, as in an imported model, `read` chooses it."""
    positive_label: Any = None
    """The user's choice of it, for `read`."""
    factors: Array | None = None
    """What `read` multiplied the weights of each class by, if there is one target."""

    def read(
        self, y: Any, n_rows: int, weights: Array | None, groups: Any = None, suffix: str = ""
    ) -> tuple[Self, Outcomes]:
        name, columns = f"y{suffix}", split_outputs(y) if self.takes_several_targets else [y]
        if self.classes and len(self.classes) != len(columns):
            raise ValueError(f"y has {len(columns)} outputs, but the model has {self.n_targets}.")
        all_classes, all_codes, positive, factors = [], [], self.positive, None
        for at, column in enumerate(columns):
            known = self.classes[at] if self.classes else None
            classes, codes = _encode(column, n_rows, weights, known, name)
            if known is None and len(classes) < 2 and not self.takes_several_targets:
                raise ValueError(
                    f"{name} has only one class, {classes.tolist()[0]!r}, among the rows that have "
                    "weight. A classifier needs two or more."
                )
            if len(columns) == 1 and not (self.knows_positive and self.positive_label is None):
                positive = _positive_class(classes, codes, weights, self.positive_label)
            if (class_weight := self._class_weight_of(at, len(columns))) is not None:
                factors = class_factors(class_weight, classes, codes, weights)
                weights = factors[codes] if weights is None else weights * factors[codes]
                if not workers.anywhere(weights.any()):
                    raise ValueError("class_weight gives every row a weight of zero.")
            all_classes.append(classes)
            all_codes.append(codes)
        codes = all_codes[0] if len(columns) == 1 else np.column_stack(all_codes)
        task = replace(self.with_positive(positive), classes=tuple(all_classes), factors=factors)
        return task, Outcomes(codes, weights)

    def with_positive(self, positive: int) -> Self:
        return replace(self, positive=positive, knows_positive=True, positive_label=None)

    @property
    def has_two_classes(self) -> bool:
        return self.class_counts == [2]

    def sample_weights(self, outcomes: Outcomes) -> Array | None:
        if self.factors is None:
            return outcomes.weights
        return np.asarray(outcomes.weights / np.where(self.factors, self.factors, 1)[outcomes.y])

    def _class_weight_of(self, target: int, n_targets: int) -> Any:
        if (given := self.class_weight) is None or isinstance(given, str):
            return given
        each = given if isinstance(given, list | tuple) else [given]
        if len(each) != n_targets or not all(isinstance(one, Mapping) for one in each):
            raise ValueError(
                f"class_weight must be a list of {n_targets} dicts, one for each output."
            )
        return each[target]

    @property
    def n_targets(self) -> int:
        return len(self.classes)

    @property
    def n_boosted_outputs(self) -> int:
        """Two classes need only the log-odds of the second."""
        return 1 if (count := len(self.classes[0])) == 2 else count

    @property
    def class_counts(self) -> list[int]:
        return list(map(len, self.classes))

    def by_target(self, scores: Array) -> list[Array]:
        """Split columns that have all targets' classes side by side."""
        if len(self.classes) == 1:
            return [scores]
        return np.split(scores, np.cumsum(self.class_counts)[:-1], axis=1)

    def response(self, raw: Array, link: Link) -> Array:
        return probabilities(raw, link)

    def probabilities(self, raw: Array, link: Link) -> Any:
        """As `predict_proba` gives them: trees of several targets have a list."""
        found = probabilities(raw, link)
        return self.by_target(found) if link == "shares" and len(self.classes) > 1 else found

    def decisions(self, raw: Array, link: Link) -> Array:
        return samme_decisions(raw) if link == "samme" else squeezed(raw)

    def predictions(self, raw: Array, link: Link) -> Array:
        classes = self.classes
        if self.threshold is not None:
            return classes[0][self.predicted_numbers(probabilities(raw, link))]
        if raw.shape[1] == len(classes) and len(classes[0]) == 2:
            numbers = (raw.T > 0).astype(np.intp)  # Each target has its second class's log-odds.
            return classes[0][numbers[0]] if len(classes) == 1 else self.as_given(numbers)
        return self.as_given([scores.argmax(axis=1) for scores in self.by_target(raw)])

    def predicted_numbers(self, response: Array) -> Array:
        """From one target's probabilities, the position of each row's predicted class."""
        if self.threshold is None:
            return np.asarray(response.argmax(axis=1))
        return (response[:, 1] >= self.threshold).astype(np.intp)

    def as_given(self, y: Any) -> Array:
        """From class numbers, as targets × rows, to labels in the form of `predictions`."""
        labels = [classes[numbers] for classes, numbers in zip(self.classes, y, strict=True)]
        if len(labels) == 1:
            return np.asarray(labels[0])
        if len({column.dtype.kind for column in labels}) > 1:
            labels = [column.astype(object) for column in labels]
        return np.column_stack(labels)

    def score(self, y: Any, predictions: Array, sample_weight: Any) -> float:
        from sklearn.metrics import accuracy_score  # It would slow every start.

        return float(accuracy_score(y, predictions, sample_weight=sample_weight))

    def held_out_score(self, y: Array, response: Array, weights: Array) -> float:
        """Accuracy, for `y` as targets × rows. Rows of weight 0 may have NaN in `response`."""
        is_right = np.all([part.argmax(axis=1) for part in self.by_target(response)] == y, axis=0)
        return float((weights * is_right).sum() / weights.sum()) if weights.any() else np.nan

    def held_out_loss(self, y: Array, response: Array, weights: Array | None) -> float:
        """The log loss of one target."""
        of_truth = np.maximum(response[np.arange(len(response)), y[0]], np.finfo(float).tiny)
        return float(np.average(-portable.log(of_truth), weights=weights))

    def saved(self) -> dict[str, Any]:
        saved: dict[str, Any] = {"classes": list(self.classes)}
        if self.has_two_classes:
            positive = self.positive if self.knows_positive else None
            saved |= {"threshold": self.threshold, "positive": positive}
        return saved

    @classmethod
    def restore(cls, saved: dict[str, Any], model: Model) -> Self:
        link, n_outputs = model.link, model.n_outputs
        counts = [len(classes) if classes.ndim == 1 else 0 for classes in saved["classes"]]
        if link == "shares":
            matches = sum(counts) == n_outputs and all(counts)
        elif link in ("logit", "half-logit", "logistic", "step"):
            matches = counts in ([2] * n_outputs, [max(n_outputs, 2)])
        else:
            matches = link in ("softmax", "samme") and counts == [n_outputs]
        if not matches:
            raise ValueError("its classes do not suit its trees")
        threshold, positive = saved.get("threshold"), saved.get("positive")
        is_probability = type(threshold) is float and 0 <= threshold <= 1 and counts == [2]
        if not (threshold is None or is_probability) or repr(positive) not in ("0", "1", "None"):
            raise ValueError("its threshold or its positive class is wrong")
        task = cls(tuple(saved["classes"]), threshold=threshold)
        return task if positive is None else task.with_positive(positive)


def _positive_class(classes: Array, y: Array, weights: Array | None, given: Any) -> int:
    """The second, unless the labels are text, whose order means nothing, and the first is rarer."""
    labels = classes.tolist()
    if given is not None:
        return position_of_positive(labels, given)
    if len(labels) != 2 or not isinstance(labels[1], str) or labels[1].lower() in _AFFIRMATIVE:
        return 1
    # By rows, since weights may have been chosen to balance the classes.
    counts = sums.weight_by_group(y if weights is None else y[weights > 0], None, 2)
    return int(counts[0] >= _CLEAR_MINORITY * counts.sum())


def position_of_positive(labels: list[Any], label: Any) -> int:
    if len(labels) != 2 or label not in labels:
        raise ValueError(
            f"The positive class must be one of two classes, but is {label!r}, and the classes are "
            f"{listing(labels)}."
        )
    return labels.index(label)


def _encode(
    y: Any, n_rows: int, weights: Array | None, known: Array | None, name: str
) -> tuple[Array, Array]:
    """The classes, and each row's position among them."""
    found, codes = read_labels(y, n_rows, name)
    present = found
    if weights is not None:  # A row of weight 0 is a deleted one, whatever its label.
        has_weight = sums.weight_by_group(codes[weights > 0], None, len(found)) > 0
        codes[weights == 0], present = np.argmax(has_weight), found[has_weight]
    classes = present if known is None else known
    return classes, codes if classes is found else renumber_labels(found, codes, classes, name)


def class_factors(class_weight: Any, classes: Array, y: Array, weights: Array | None) -> Array:
    """What each class's weights are multiplied by."""
    if isinstance(class_weight, str):
        totals = sums.weight_by_group(y, weights, len(classes))
        even = totals.sum() / np.count_nonzero(totals)
        return np.divide(even, totals, np.zeros(len(totals)), where=totals > 0)
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    # A fold may lack a rare class, so a stray label is an error only if it may be a misspelling.
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(
            f"class_weight names {listing(unknown)}, but the classes are {listing(labels)}. "
            "Name each by its label, and not by its position as scale_pos_weight does."
        )
    for label, factor in class_weight.items():
        is_number = isinstance(factor, Real) and not isinstance(factor, bool)
        if not (is_number and 0 <= float(factor) < math.inf):
            raise ValueError(f"class_weight must be 0 or more, but is {factor!r} for {label!r}.")
    return np.array([class_weight.get(label, 1.0) for label in labels], np.float64)
