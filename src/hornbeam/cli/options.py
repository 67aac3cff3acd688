"""Arguments that several commands share."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

import typer

TableFile = Annotated[
    Path, typer.Argument(metavar="FILE", exists=True, dir_okay=False, help="A CSV or Parquet file.")
]
ModelFile = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL",
        exists=True,
        dir_okay=False,
        help="A model file of Hornbeam, XGBoost, LightGBM or CatBoost.",
    ),
]
TableOutput = Annotated[
    Path | None,
    typer.Option("--output", "-o", dir_okay=False, help="CSV or .parquet; by default stdout."),
]
Missing = Annotated[
    list[str] | None,
    typer.Option(metavar="TEXT", help="Text that marks a gap among numbers or dates. Repeatable."),
]
DecimalMark = Annotated[
    Literal["point", "comma"] | None, typer.Option(help="The decimal mark, if it is unclear.")
]
DateOrder = Annotated[
    Literal["day-first", "month-first"] | None,
    typer.Option(help="The order in dates such as 01/02/2024, if it is unclear."),
]


def check_output(output: Path | None, *inputs: Path) -> None:
    """Before any work, so that none is wasted."""
    if output is None:
        return
    for path in inputs:
        if output.exists() and output.samefile(path):
            raise ValueError(f"The output would replace the input {path}. Choose another name.")
    if not output.resolve().parent.is_dir():
        raise ValueError(f"Cannot write {output}: there is no folder {output.parent}.")
