"""hornbeam predict"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hornbeam.cli import options

if TYPE_CHECKING:
    from hornbeam.data.files.request import Request


@click.command(epilog=f"{options.OF_MODEL} {options.OF_FILES}")
@options.model_file
@options.table_files
@options.table_output
@options.keep
@options.known_offset
@click.option("--probabilities", is_flag=True, help="Add a column for each class.")
@click.option(
    "--interval",
    type=float,
    metavar="COVERAGE",
    help="Add bounds, or a set of classes, right this often, as in 0.9.",
)
@click.option(
    "--reasons",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Add the N columns that move each prediction most.",
)
@options.reads_tables
def predict(
    request: Request,
    model: Path,
    files: Sequence[Path],
    output: Path | None,
    keep: Sequence[str],
    offset: str | None,
    probabilities: bool,
    interval: float | None,
    reasons: int,
) -> None:
    """Write a prediction for each row of a table of any size."""
    options.check_table_output(output, model, *files)
    with options.importing():
        from hornbeam.cli.answers import answer_columns, require_calibration, stream
        from hornbeam.cli.roles import offset_column
        from hornbeam.estimators.loading import open_for_prediction

    estimator = open_for_prediction(model)
    offset = offset_column(estimator, offset)
    if probabilities and not hasattr(estimator, "predict_proba"):
        raise ValueError(f"--probabilities needs a classifier, and {model} predicts amounts.")
    if interval is not None:
        require_calibration(estimator, interval)
    stream(
        estimator,
        files,
        replace(request, keep=keep, also=[offset] if offset else []),
        lambda table: answer_columns(estimator, table, probabilities, interval, reasons, offset),
        output,
        is_explained=reasons > 0,
    )
