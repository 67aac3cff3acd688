"""hornbeam report"""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hornbeam.cli import options, summary

if TYPE_CHECKING:
    from hornbeam.cli.labelled import LabelledRows
    from hornbeam.cli.scoring import HeldOutScore
    from hornbeam.cli.tasks.task import CommandTask

_MOST_CELLS = 2**25
"""Of a table that is streamed."""


def parse_costs(text: str | None) -> tuple[float, float] | None:
    """From the value of --costs, the cost of a false positive and of a false negative."""
    if text is None:
        return None
    try:
        first, second = map(float, text.split(","))
    except ValueError:
        first = second = math.nan
    if not (0 < first < math.inf and 0 < second < math.inf):
        raise ValueError(
            "--costs takes two numbers above 0, the cost of a false positive and of a false "
            f"negative, such as 1,20. Got {text!r}."
        )
    return first, second


@click.command(epilog=f"{options.OF_MODEL} {options.OF_FILES}")
@options.for_scoring
@options.output("PAGE", "An HTML file.")
@click.option(
    "--train",
    type=click.Path(exists=True, path_type=Path),
    metavar="FILE",
    help="The training table, to compare with.",
)
@click.option("--title", help="The page's title.")
@options.costs
@options.reads_tables
def report(
    inputs: options.Inputs,
    model: Path,
    output: Path,
    train: Path | None,
    title: str | None,
    costs: str | None,
    as_json: bool,
) -> None:
    """Write a page on a model's score, drivers and mistakes."""
    options.check_output(output, model, *inputs.files, train)
    error_costs = parse_costs(costs)
    require_extra()
    from hornbeam.cli.tasks import task_of
    from hornbeam.estimators.loading import open_model

    estimator = open_model(model)
    task = task_of(estimator)
    inputs = task.for_model(estimator, inputs)
    examples = task.read(inputs)
    training = task.read(inputs._replace(files=[train])) if train else None
    title = title or task.page_title(inputs)
    page = make_page(task, estimator, examples, training, title, error_costs)
    page.save(output)
    facts = {"target": inputs.request.target, "output": output} | summary.score_facts(page.scores)
    summary.show(facts, [str(page), "", f"Saved the report to {output}."], as_json)


def require_extra() -> None:
    import hornbeam.reporting  # noqa: F401


def _in_memory(rows: LabelledRows) -> LabelledRows:
    sample = rows.in_memory(_MOST_CELLS)
    if len(sample.y) < len(rows.y):
        summary.tell(f"The report uses a sample of {len(sample.y):,} of {len(rows.y):,} rows.")
    return sample


def make_page_of_fit(
    estimator: Any, examples: LabelledRows, verdict: HeldOutScore, title: str, costs: Any = None
) -> Any:
    """Make the page from the predictions that `fit` was scored by, so that the figures agree."""
    import numpy as np

    from hornbeam.cli.scoring import were_held_out
    from hornbeam.reporting.assembly import assemble
    from hornbeam.reporting.evidence import Evidence, Validation
    from hornbeam.reporting.row_names import numbers_in_file

    sample = _in_memory(examples)
    assert examples.row_numbers is not None
    given = sample.judged(estimator)
    rows = np.searchsorted(examples.row_numbers, np.asarray(sample.row_numbers))[given.rows]
    is_held = were_held_out(examples, verdict.predicted)[rows]
    held, fold = rows[is_held], None
    if verdict.fold_model is not None:
        fitted, parts = verdict.fold_model
        training, tested = (examples.subset(part).in_memory(_MOST_CELLS) for part in parts)
        fold = Evidence(tested.judged(fitted), training.judged(fitted))
    validation = Validation(
        replace(given.take(np.flatnonzero(is_held)), held_out=verdict.predicted[held]),
        replace(examples.relations.only(held), rows=np.arange(len(held))),
        verdict.scores,
        verdict.method,
        verdict.is_out_of_bag,
        fold,
    )
    names = numbers_in_file(sample.row_numbers)
    return assemble(Evidence(given, given, validation, costs), title, sample.queries, names, names)


def make_page_of_fold(
    task: CommandTask, fold_model: Any, held: LabelledRows, training: LabelledRows, title: str
) -> Any:
    """For a model that keeps no held-out predictions, the page is about a fold's model instead."""
    page = make_page(task, fold_model, held, training, title)
    note = (
        f"This page shows a model that was fitted to {len(training.y):,} of the rows, so that it "
        "can be judged on others. The saved model has the same settings, and was fitted to all."
    )
    return replace(page, lead=f"{page.lead} {note}")


def make_page(
    task: CommandTask,
    estimator: Any,
    rows: LabelledRows,
    training: LabelledRows | None,
    title: str,
    costs: Any = None,
) -> Any:
    from hornbeam import reporting
    from hornbeam.reporting.row_names import numbers_in_file

    def arguments(part: LabelledRows) -> dict[str, Any]:
        names = numbers_in_file(part.row_numbers)
        return {"sample_weight": part.weights, "row_names": names} | task.page_arguments(part)

    sample = _in_memory(rows)
    training = sample if training is rows else training and training.in_memory(_MOST_CELLS)
    train = training and {"X": training.X} | arguments(training)
    return reporting.report(
        estimator, sample.X, train=train, title=title, costs=costs, **arguments(sample)
    )
