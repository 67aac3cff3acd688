"""hornbeam evaluate"""

from __future__ import annotations

from pathlib import Path

import click

from hornbeam.cli import options, summary
from hornbeam.cli.choices import Cost, override_threshold, require_two_classes
from hornbeam.cli.report import parse_costs

_MOST_CLASSES_SHOWN = 30


@click.command(epilog=f"{options.OF_MODEL} {options.OF_FILES}")
@options.for_scoring
@options.threshold
@options.costs
@options.reads_tables
def evaluate(
    inputs: options.Inputs, model: Path, threshold: float | None, costs: str | None, as_json: bool
) -> None:
    """Score a model on a table, beside a naive baseline."""
    error_costs = parse_costs(costs)
    with options.importing():
        from hornbeam.cli.labelled import read_test_rows
        from hornbeam.diagnostics.losses import score_judged
        from hornbeam.diagnostics.overlap import are_training_rows, seen_rows
        from hornbeam.estimators.loading import open_model

    estimator = open_model(model)
    override_threshold(estimator, threshold)
    if error_costs:
        require_two_classes(estimator, "--costs")
    target, data = read_test_rows(estimator, inputs)
    judged = data.judged(estimator)
    scores = score_judged(judged)
    seen = seen_rows(judged)
    if are_training_rows(judged) or (seen and seen.fraction == 1):
        summary.tell(
            "These are the rows that the model was fitted to. If their targets are the same too, "
            "its scores are optimistic."
        )
    elif seen:
        summary.tell(f"{seen.describe()}, so the scores are optimistic.")
    facts = {"task": data.task, "target": target} | summary.score_facts(scores)
    lines = [f"{target!r} on {summary.count(scores.n_rows, 'row')}:", *summary.score_lines(scores)]
    if error_costs:
        facts["cost"], sentence = Cost.of(judged, error_costs)
        lines.append(sentence)
    if scores.by_class:
        facts["classes"] = [row._asdict() for row in scores.by_class]
        facts["rows_of_unknown_class"] = scores.n_unknown
        commonest = sorted(scores.by_class, key=lambda row: -row.rows)[:_MOST_CLASSES_SHOWN]
        rows = [
            (row.label, f"{row.rows:,}", summary.figure(row.recall), summary.figure(row.precision))
            for row in commonest
        ]
        lines += ["", *summary.aligned([("class", "rows", "recall", "precision"), *rows])]
        if n_more := len(scores.by_class) - len(commonest):
            lines.append(f"--json lists {n_more:,} more.")
    if scores.n_unknown:
        unknown = summary.count(scores.n_unknown, "row")
        lines.append(f"Classes that the model never saw are counted as errors, in {unknown}.")
    summary.show(facts, lines, as_json)
