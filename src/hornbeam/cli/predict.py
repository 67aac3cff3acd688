"""hornbeam predict"""

from __future__ import annotations

from pathlib import Path

import click

from hornbeam.cli import options


@click.command(epilog=f"{options.OF_MODEL} {options.OF_FILES}")
@options.for_predicting
@click.option("--probabilities", is_flag=True, help="Add a column for each class.")
@click.option(
    "--interval",
    type=float,
    metavar="COVERAGE",
    help="Add a prediction interval, or a set of classes, with a coverage such as 0.9.",
)
@click.option(
    "--reasons",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Add the N columns that move each prediction most.",
)
@options.threshold
@options.reads_tables
def predict(
    inputs: options.Inputs,
    model: Path,
    output: Path | None,
    probabilities: bool,
    interval: float | None,
    reasons: int,
    threshold: float | None,
) -> None:
    """Write a prediction for each row of a table of any size."""
    with options.importing():
        from hornbeam.cli.prediction import FilePredictor

    predictor = FilePredictor(model, inputs, output)
    if threshold is not None:
        predictor.set_threshold(threshold)
    predictor.write_predictions(probabilities, interval, reasons)
