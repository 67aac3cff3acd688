"""hornbeam fit"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hornbeam.cli import options, summary
from hornbeam.cli.families import make_estimator, parse_settings

if TYPE_CHECKING:
    from hornbeam.data.files.request import Request


@options.reads_tables
def fit(
    request: Request,
    file: options.TableFile,
    target: options.Target,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", dir_okay=False, help="Where to save.")
    ],
    task: options.Task = None,
    model: Annotated[options.Family, typer.Option(help="The kind of model.")] = "boosting",
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="An estimator's parameter. Repeatable."),
    ] = None,
    drop: options.Drop = None,
    weight: options.Weight = None,
    groups: options.Groups = None,
    time: options.Time = None,
    no_score: Annotated[bool, typer.Option("--no-score", help="Skip the held-out score.")] = False,
    as_json: options.Json = False,
    text: options.Text = None,
) -> None:
    """Fit a model to a table, score it on held-out rows, and save it."""
    options.check_output(output, file)
    parameters = parse_settings(settings or ())
    from hornbeam.cli.examples import read_examples, warn_of_columns
    from hornbeam.cli.scoring import fit_and_score

    request = replace(request, target=target, drop=drop or (), text=text or ())
    examples = read_examples(file, request, task, weight, groups, time)
    estimator = make_estimator(model, examples.is_classes, parameters)
    findings = warn_of_columns(examples, request)
    judged = None if no_score else fit_and_score(estimator, examples)
    if no_score:
        examples.fit(estimator)
    estimator.origin_ = {"target": target, "missing": list(request.missing)}
    estimator.save(output)

    n_rows, n_columns, n_trees = len(examples.y), examples.X.n_columns, estimator.model_.n_trees
    facts = {
        "model": model,
        "task": examples.task,
        "target": target,
        "classes": getattr(estimator, "classes_", None),
        "rows": n_rows,
        "columns": n_columns,
        "trees": n_trees,
        "output": output,
        "findings": findings,
    }
    classes = f" ({summary.count(estimator.n_classes_, 'class')})" if examples.is_classes else ""
    lines = [
        f"Fitted {model} for {examples.task}{classes} of {target!r} on "
        f"{summary.count(n_rows, 'row')} and {summary.count(n_columns, 'column')}."
    ]
    if judged is not None:
        facts |= {"held_out": judged.method} | summary.score_facts(judged.scores)
        lines += [
            "",
            f"On {summary.count(judged.scores.n_rows, 'held-out row')} ({judged.method}):",
        ]
        lines += [*summary.score_lines(judged.scores), ""]
    elif not no_score:
        lines.append("There are too few rows, groups or times to hold some out for a score.")
    summary.show(facts, [*lines, f"Saved {summary.count(n_trees, 'tree')} to {output}."], as_json)
