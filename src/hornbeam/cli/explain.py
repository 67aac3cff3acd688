"""hornbeam explain"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from hornbeam.cli import options


def explain(
    model: options.ModelFile,
    file: options.TableFile,
    output: options.TableOutput = None,
    summary: Annotated[
        bool, typer.Option("--summary", help="Give each column's mean absolute value instead.")
    ] = False,
    background: Annotated[
        Path | None,
        typer.Option(metavar="FILE", exists=True, dir_okay=False, help="Rows to compare with."),
    ] = None,
    missing: options.Missing = None,
    decimal: options.DecimalMark = None,
    dates: options.DateOrder = None,
) -> None:
    """Write how much each column moves each row's raw prediction (SHAP values)."""
    options.check_output(output, model, file, *filter(None, [background]))
    import numpy as np

    from hornbeam.cli.reasons import of_prediction
    from hornbeam.data.files.reading import read_table
    from hornbeam.data.files.request import Request
    from hornbeam.data.files.writing import write_table
    from hornbeam.estimators.loading import open_model

    estimator = open_model(model)
    request = Request(
        schema=estimator.model_.schema, missing=missing or (), decimal=decimal, dates=dates
    )
    table = read_table(file, request)
    explanation = estimator.explain(table, background and read_table(background, request))
    predicted, values, bases = of_prediction(estimator, table, explanation)
    if summary:
        sizes = np.abs(values).sum(axis=0) / max(len(values), 1)
        order = np.argsort(-sizes, kind="stable")
        write_table(
            {
                "column": np.array(explanation.feature_names, object)[order],
                "importance": sizes[order],
            },
            output,
        )
        return
    columns = {
        f"shap_{name}": own for name, own in zip(explanation.feature_names, values.T, strict=True)
    }
    write_table({"prediction": predicted, "base": bases} | columns, output)
