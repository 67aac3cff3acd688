"""hornbeam evaluate"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hornbeam.cli import options, summary

if TYPE_CHECKING:
    from hornbeam.data.files.request import Request

_MOST_CLASSES_SHOWN = 30


@click.command(epilog=f"{options.OF_MODEL} {options.OF_FILES}")
@options.model_file
@options.table_files
@options.known_target
@options.weight
@options.queries
@options.known_offset
@options.as_json
@options.reads_tables
def evaluate(
    request: Request,
    model: Path,
    files: Sequence[Path],
    target: str | None,
    weight: str | None,
    groups: str | None,
    offset: str | None,
    as_json: bool,
) -> None:
    """Score a model on a table, beside a naive baseline."""
    with options.importing():
        from hornbeam.cli.examples import read_test_rows
        from hornbeam.diagnostics.measures import score_judged
        from hornbeam.diagnostics.overlap import are_training_rows
        from hornbeam.diagnostics.recognition import seen_rows
        from hornbeam.estimators.loading import open_model

    estimator = open_model(model)
    target, examples = read_test_rows(estimator, files, request, target, weight, groups, offset)
    judged = examples.judged(estimator)
    scores = score_judged(judged)
    seen = seen_rows(judged)
    if are_training_rows(judged) or (seen and seen.fraction == 1):
        summary.tell(
            "These are the rows that the model was fitted to, so its scores flatter it, "
            "unless their outcomes are new."
        )
    elif seen:
        summary.tell(f"{seen.describe()}, so the scores flatter the model.")
    facts = {"task": examples.task, "target": target} | summary.score_facts(scores)
    lines = [f"{target!r} on {summary.count(scores.n_rows, 'row')}:", *summary.score_lines(scores)]
    if scores.by_class:
        facts["classes"] = [own._asdict() for own in scores.by_class]
        facts["rows_of_unknown_class"] = scores.n_unknown
        commonest = sorted(scores.by_class, key=lambda own: -own.rows)[:_MOST_CLASSES_SHOWN]
        rows = [
            (own.label, f"{own.rows:,}", summary.figure(own.recall), summary.figure(own.precision))
            for own in commonest
        ]
        lines += ["", *summary.aligned([("class", "rows", "recall", "precision"), *rows])]
        if n_more := len(scores.by_class) - len(commonest):
            lines.append(f"--json lists {n_more:,} more.")
    if scores.n_unknown:
        unknown = summary.count(scores.n_unknown, "row")
        lines.append(f"Classes that the model never saw are counted as errors, in {unknown}.")
    summary.show(facts, lines, as_json)
