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
    from hornbeam.cli.labelled import read_test_rows
    from hornbeam.estimators.loading import open_model

    estimator = open_model(model)
    target, examples = read_test_rows(estimator, inputs)
    training = read_test_rows(estimator, inputs._replace(files=[train]))[1] if train else None
    page = make_page(estimator, examples, training, title or f"Predicting {target}", error_costs)
    page.save(output)
    facts = {"target": target, "output": output} | summary.score_facts(page.scores)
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


def make_page(
    estimator: Any, rows: LabelledRows, training: LabelledRows | None, title: str, costs: Any = None
) -> Any:
    from hornbeam import reporting
    from hornbeam.reporting.row_names import numbers_in_file

    sample = _in_memory(rows)
    training = sample if training is rows else training and training.in_memory(_MOST_CELLS)
    rows = sample
    train = training and {
        "X": training.X,
        "y": training.y,
        "sample_weight": training.weights,
        "offset": training.offsets,
        "groups": training.queries,
        "row_names": numbers_in_file(training.row_numbers),
    }
    return reporting.report(
        estimator,
        rows.X,
        rows.y,
        train=train,
        sample_weight=rows.weights,
        title=title,
        costs=costs,
        offset=rows.offsets,
        groups=rows.queries,
        row_names=numbers_in_file(rows.row_numbers),
    )
