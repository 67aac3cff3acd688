"""hornbeam predict"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from hornbeam.cli import options


def predict(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", exists=True, dir_okay=False, help="A saved model.")
    ],
    file: options.TableFile,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", dir_okay=False, help="CSV or .parquet; by default stdout."),
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add a column for each class.")
    ] = False,
    missing: options.Missing = None,
    decimal: options.DecimalMark = None,
    dates: options.DateOrder = None,
) -> None:
    """Write a prediction for each row of a table."""
    options.check_output(output, model, file)
    import hornbeam
    from hornbeam.data.files.reading import read_table
    from hornbeam.data.files.request import Request
    from hornbeam.data.files.writing import write_table

    estimator = hornbeam.load(model)
    if probabilities and not hasattr(estimator, "predict_proba"):
        raise ValueError(f"--probabilities needs a classifier, and {model} predicts amounts.")
    request = Request(
        schema=estimator.model_.schema, missing=missing or (), decimal=decimal, dates=dates
    )
    table = read_table(file, request)
    columns = {"prediction": estimator.predict(table)}
    if probabilities:
        names = (f"probability_{label}" for label in estimator.classes_)
        columns |= zip(names, estimator.predict_proba(table).T, strict=True)
    write_table(columns, output)
