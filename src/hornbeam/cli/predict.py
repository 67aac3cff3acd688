"""hornbeam predict"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from hornbeam.cli import options

if TYPE_CHECKING:
    from hornbeam.data.files.request import Request


@options.reads_tables
def predict(
    request: Request,
    model: options.ModelFile,
    files: options.TableFiles,
    output: options.TableOutput = None,
    keep: options.Keep = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add a column for each class.")
    ] = False,
    interval: Annotated[
        float | None,
        typer.Option(
            metavar="COVERAGE", help="Add bounds, or a set of classes, right this often, as in 0.9."
        ),
    ] = None,
    reasons: Annotated[
        int,
        typer.Option(metavar="N", min=0, help="Add the N columns that move each prediction most."),
    ] = 0,
) -> None:
    """Write a prediction for each row of a table of any size."""
    options.check_table_output(output, model, *files)
    from hornbeam.cli.answers import answer_columns, require_calibration, stream
    from hornbeam.estimators.loading import open_model

    estimator = open_model(model)
    if probabilities and not hasattr(estimator, "predict_proba"):
        raise ValueError(f"--probabilities needs a classifier, and {model} predicts amounts.")
    if interval is not None:
        require_calibration(estimator, interval)
    stream(
        estimator,
        files,
        replace(request, keep=keep or ()),
        lambda table: answer_columns(estimator, table, probabilities, interval, reasons),
        output,
        is_explained=reasons > 0,
    )
