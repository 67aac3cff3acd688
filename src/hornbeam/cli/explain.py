"""hornbeam explain"""

from __future__ import annotations

from pathlib import Path

import click

from hornbeam.cli import options

_MOST_WORDS = 64


@click.command(epilog=f"{options.OF_MODEL} {options.OF_FILES}")
@options.for_predicting
@click.option("--summary", is_flag=True, help="Give each column's mean absolute value instead.")
@click.option("--background", type=options.INPUT, help="Rows to compare with.")
@click.option(
    "--words",
    type=click.IntRange(1, _MOST_WORDS),
    metavar="N",
    help="Also list the N words of free text that move each row most.",
)
@options.reads_tables
def explain(
    inputs: options.Inputs,
    model: Path,
    output: Path | None,
    summary: bool,
    background: Path | None,
    words: int | None,
) -> None:
    """Write how each column moves each prediction (SHAP values)."""
    if summary and inputs.request.keep:
        raise ValueError("--summary has a row for each column, so it cannot --keep any.")
    if summary and words:
        raise ValueError("--summary has a row for each column, so it cannot list --words.")
    with options.importing():
        from hornbeam.cli.prediction import FilePredictor

    predictor = FilePredictor(model, inputs, output, background)
    if summary:
        predictor.write_shap_summary()
    else:
        predictor.write_shap_values(words or 0)
