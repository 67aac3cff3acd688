"""hornbeam evaluate"""

from __future__ import annotations

from pathlib import Path

import click

from hornbeam.cli import options, summary
from hornbeam.cli.choices import require_two_classes
from hornbeam.cli.report import parse_costs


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
        from hornbeam.cli.tasks import task_of
        from hornbeam.estimators.loading import open_model

        estimator = open_model(model)  # Which imports its class, and scikit-learn.
    task = task_of(estimator)
    if threshold is not None:
        task.set_threshold(estimator, threshold)
    if error_costs:
        require_two_classes(estimator, "--costs")
    inputs = task.for_model(estimator, inputs)
    rows = task.read(inputs)
    facts, lines = task.evaluate(estimator, rows, inputs, error_costs)
    summary.show({"task": rows.task, "target": inputs.request.target} | facts, lines, as_json)
