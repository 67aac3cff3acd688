"""hornbeam inspect"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hornbeam.cli import options, summary

if TYPE_CHECKING:
    from hornbeam.data.files.request import Request


@click.command(epilog=options.OF_FILE)
@click.argument("file", type=options.TABLE)
@options.column("--target", "Also infer its task, and look for leaks.")
@options.drop
@options.as_json
@options.text
@options.reads_tables
def inspect(
    request: Request,
    file: Path,
    target: str | None,
    drop: Sequence[str],
    as_json: bool,
    text: Sequence[str],
) -> None:
    """Show each column's type and gaps, copies of rows, and likely ids and leaks."""
    with options.importing():
        from hornbeam.cli.markers import likely_markers
        from hornbeam.cli.profiles import count_copies, profile, sketch
        from hornbeam.data.files.cell_types import Doubt
        from hornbeam.data.files.reading import read_table
        from hornbeam.data.files.target import looks_like_classes, take_target, without_columns
        from hornbeam.diagnostics.leaks import likely_ids, likely_leaks

    doubts: list[Doubt] = []
    request = replace(request, target=target, drop=drop, text=text)
    table = read_table(options.source(file), request, doubts)
    names, in_doubt = table.names or [], {doubt.column for doubt in doubts}
    columns = [{"name": name} | profile(table.column(at)) for at, name in enumerate(names)]
    for column in columns:
        column["type"] = "unclear" if column["name"] in in_doubt else column["type"]
    settled = without_columns(table, {at for at, name in enumerate(names) if name in in_doubt})
    findings = [finding for finding in likely_ids(settled) if finding.column != target]
    facts: dict[str, Any] = {"rows": table.n_rows, "columns": columns}
    rows = [
        (own["name"], own["type"], f"{own['gaps']:,}", f"{own['distinct']:,}", sketch(own))
        for own in columns
    ]
    lines = [
        f"{summary.count(table.n_rows, 'row')} and {summary.count(table.n_columns, 'column')}.",
        "",
        *summary.aligned([("column", "type", "gaps", "distinct", "values"), *rows], left=(0, 1, 4)),
    ]
    notes = []
    X, y = settled, None
    if target is not None and target not in in_doubt:
        X, y = take_target(settled, target)
        task = "classification" if looks_like_classes(y) else "regression"
        findings += likely_leaks(X, y)
        facts |= {"target": target, "task": task, "rows_with_target": len(y)}
        notes.append(f"The task is {task} of {target!r}, on {summary.count(len(y), 'row')}.")
    facts["copies"] = n_copies = count_copies(X, y)
    if n_copies:
        notes.append(
            f"{summary.count(n_copies, 'row')} {'is a copy' if n_copies == 1 else 'are copies'} "
            "of other rows. Copies are held out together, so that they inflate no score."
        )
    facts["findings"] = [own._asdict() for own in findings] + likely_markers(settled, request)
    facts["doubts"] = [{"column": doubt.column, "sentence": doubt.message} for doubt in doubts]
    notes += [own["sentence"] for own in facts["doubts"] + facts["findings"]]
    summary.show(facts, lines + [""] * bool(notes) + notes, as_json)
