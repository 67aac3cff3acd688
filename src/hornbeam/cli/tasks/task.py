"""What a task provides to the commands: how to read its columns, fit, score and name outputs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from hornbeam.cli.choices import Decision
from hornbeam.cli.options import Inputs
from hornbeam.cli.summary import Summary
from hornbeam.data.files.writing import Columns
from hornbeam.data.table import Table
from hornbeam.jit import Array

if TYPE_CHECKING:
    from hornbeam.cli.labelled import LabelledRows
    from hornbeam.diagnostics.leaks import Finding


class FitResult(NamedTuple):
    summary: Summary
    make_page: Callable[[str], Any]
    """Makes the report, given its title."""


class Extras(NamedTuple):
    """What `predict` is to write beside the prediction."""

    probabilities: bool = False
    coverage: float | None = None
    times: Sequence[float] = ()


class Predictions(NamedTuple):
    columns: Columns
    classes: Array | None = None
    """For a classifier, the index of each row's predicted class."""


class CommandTask(ABC):
    name: ClassVar[str]
    """As --task spells it."""
    title: ClassVar[str]
    """As a sentence does."""
    takes: ClassVar[frozenset[str]]
    """Its options, among those that not every task has."""

    # Reading.

    @abstractmethod
    def check_fit(self, inputs: Inputs, decision: Decision, parameters: dict[str, Any]) -> None:
        """Refuse options that lack a column or contradict each other, before any row is read."""

    def implied_by(self, parameters: dict[str, Any]) -> str | None:
        """The value that --task has by default, or None if the target's values decide."""
        return self.name

    @abstractmethod
    def read(self, inputs: Inputs) -> LabelledRows:
        """The rows, with their special columns checked."""

    def recorded_names(self, inputs: Inputs) -> dict[str, str | None]:
        """What the model file is to record, so that later commands need not be told again."""
        return {"target": inputs.request.target, "offset": inputs.offset}

    @abstractmethod
    def for_model(self, estimator: Any, inputs: Inputs) -> Inputs:
        """The inputs of `evaluate` or `report`, completed with the names that a model records."""

    def leaks(self, rows: LabelledRows) -> list[Finding]:
        return []

    # Fitting and scoring.

    def settle(self, decision: Decision, rows: LabelledRows, inputs: Inputs) -> Decision:
        """Check the options for a threshold against the rows, and find the class that they name."""
        return decision

    @abstractmethod
    def fit(
        self, estimator: Any, rows: LabelledRows, decision: Decision, is_scored: bool
    ) -> FitResult:
        """Fit the estimator to every row."""

    @abstractmethod
    def subject(self, rows: LabelledRows, inputs: Inputs) -> str:
        """What was fitted, such as "regression of 'days'"."""

    @abstractmethod
    def evaluate(
        self, estimator: Any, rows: LabelledRows, inputs: Inputs, costs: tuple[float, float] | None
    ) -> Summary:
        """Score a fitted model."""

    def page_title(self, inputs: Inputs) -> str:
        return f"Predicting {inputs.request.target}"

    @abstractmethod
    def page_arguments(self, rows: LabelledRows) -> dict[str, Any]:
        """`y`, and those of the other arguments of `hornbeam.report` that are this task's."""

    # Predicting.

    def set_threshold(self, estimator: Any, threshold: float) -> str | None:
        """For a task that takes --threshold. Returns a note, if the threshold is easily misread."""
        raise ValueError(f"--threshold does not apply to {self.title}.")

    def check_extras(self, estimator: Any, extras: Extras) -> None:  # noqa: B027
        """Refuse what this model cannot give, before any row is read."""

    @abstractmethod
    def predict(self, estimator: Any, X: Table, extras: Extras, **offset: Array) -> Predictions:
        """The columns that `predict` writes, apart from the reasons."""

    def reason_values(self, shap_values: Array) -> Array:
        """With 0 for a column that is no reason for the row's prediction."""
        return shap_values
