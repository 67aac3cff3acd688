"""hornbeam predict"""

from __future__ import annotations

import math
from pathlib import Path

import click

from hornbeam.cli import options


def _parse_times(text: str | None) -> list[float]:
    try:
        times = [] if text is None else list(map(float, text.split(",")))
    except ValueError:
        times = [math.nan]
    if not all(0 <= time < math.inf for time in times):
        raise ValueError(f"--times takes numbers from 0 up, such as 12,24. Got {text!r}.")
    return times


@click.command(epilog=f"{options.OF_MODEL} {options.OF_FILES}")
@options.for_predicting
@click.option("--probabilities", is_flag=True, help="Add a column for each class.")
@click.option(
    "--interval",
    type=float,
    metavar="COVERAGE",
    help="Add an interval, or a set of classes, with a coverage such as 0.9.",
)
@click.option(
    "--times",
    metavar="T,T...",
    help="For survival, add the probability of lasting beyond each of these times.",
)
@click.option(
    "--reasons",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Add the N columns that move each prediction most, or that make a row strange.",
)
@options.threshold
@options.reads_tables
def predict(
    inputs: options.Inputs,
    model: Path,
    output: Path | None,
    probabilities: bool,
    interval: float | None,
    times: str | None,
    reasons: int,
    threshold: float | None,
) -> None:
    """Write a prediction for each row of a table of any size."""
    if interval is not None and not 0 < interval < 1:
        raise ValueError(f"--interval is between 0 and 1, such as 0.9, but got {interval:g}.")
    with options.importing():
        from hornbeam.cli.prediction import FilePredictor
        from hornbeam.cli.tasks.task import Extras

    extras = Extras(probabilities, interval, _parse_times(times))
    predictor = FilePredictor(model, inputs, output)
    if threshold is not None:
        predictor.set_threshold(threshold)
    predictor.write_predictions(extras, reasons)
