"""hornbeam explain"""

from __future__ import annotations

from pathlib import Path

import click

from hornbeam.cli import options


@click.command(epilog=f"{options.OF_MODEL} {options.OF_FILES}")
@options.for_predicting
@click.option("--summary", is_flag=True, help="Give each column's mean absolute value instead.")
@click.option("--background", type=options.INPUT, help="Rows to compare with.")
@options.reads_tables
def explain(
    inputs: options.Inputs, model: Path, output: Path | None, summary: bool, background: Path | None
) -> None:
    """Write how each column moves each prediction (SHAP values)."""
    if summary and inputs.request.keep:
        raise ValueError("--summary has a row for each column, so it cannot --keep any.")
    with options.importing():
        from hornbeam.cli.prediction import FilePredictor

    predictor = FilePredictor(model, inputs, output, background)
    (predictor.write_shap_summary if summary else predictor.write_shap_values)()
