"""hornbeam predict"""

from __future__ import annotations

from typing import Annotated

import typer

from hornbeam.cli import options


def predict(
    model: options.ModelFile,
    file: options.TableFile,
    output: options.TableOutput = None,
    reasons: Annotated[
        int,
        typer.Option(metavar="N", min=0, help="Add the N columns that move each prediction most."),
    ] = 0,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add a column for each class.")
    ] = False,
    missing: options.Missing = None,
    decimal: options.DecimalMark = None,
    dates: options.DateOrder = None,
) -> None:
    """Write a prediction for each row of a table."""
    options.check_output(output, model, file)
    from hornbeam.cli.reasons import reason_columns
    from hornbeam.data.files.reading import read_table
    from hornbeam.data.files.request import Request
    from hornbeam.data.files.writing import write_table
    from hornbeam.estimators.loading import open_model

    estimator = open_model(model)
    if probabilities and not hasattr(estimator, "predict_proba"):
        raise ValueError(f"--probabilities needs a classifier, and {model} predicts amounts.")
    request = Request(
        schema=estimator.model_.schema, missing=missing or (), decimal=decimal, dates=dates
    )
    table = read_table(file, request)
    predicted = estimator.predict(table)
    columns = {"prediction": predicted}
    if predicted.ndim > 1:
        if probabilities:
            raise ValueError("--probabilities takes a model of one output.")
        columns = {f"prediction_{at}": own for at, own in enumerate(predicted.T)}
    if probabilities:
        names = (f"probability_{label}" for label in estimator.classes_)
        columns |= zip(names, estimator.predict_proba(table).T, strict=True)
    if reasons:
        columns |= reason_columns(estimator, table, reasons)
    write_table(columns, output)
