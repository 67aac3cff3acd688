"""hornbeam compare"""

from __future__ import annotations

from collections.abc import Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any

import click

from hornbeam.cli import options, summary
from hornbeam.cli.families import CLASS_NAMES, budget_parameters, make_estimator

if TYPE_CHECKING:
    from hornbeam.cli.labelled import LabelledRows
    from hornbeam.cli.scoring import Fold
    from hornbeam.diagnostics.scores import Scores

_MOST_FOLDS = 100


@click.command(epilog=options.OF_FILES)
@options.for_fitting(options.column("--target", "The column to predict.", required=True))
@options.task()
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="KIND",
    help=f"Only this one of {', '.join(CLASS_NAMES)}. Repeatable.",
)
@click.option(
    "--folds",
    "n_folds",
    type=click.IntRange(2, _MOST_FOLDS),
    default=5,
    show_default=True,
    metavar="N",
    help="How many folds.",
)
@options.reads_tables
def compare(
    inputs: options.Inputs,
    models: Sequence[str],
    n_folds: int,
    time_budget: float | None,
    as_json: bool,
) -> None:
    """Cross-validate every kind of model, and rank them."""
    for family in set(models) - CLASS_NAMES.keys():
        raise ValueError(f"There is no model {family!r}. Choose from {', '.join(CLASS_NAMES)}.")
    budget = budget_parameters(models or CLASS_NAMES, time_budget)
    from hornbeam.cli.labelled import warn_of_columns
    from hornbeam.cli.scoring import describe_folds, make_folds
    from hornbeam.cli.tasks import task_to_fit

    task = task_to_fit(inputs)
    data, target = task.read(inputs), inputs.request.target
    if len(folds := make_folds(data, n_folds)) < 2:
        raise ValueError("There are too few rows, groups or times to make two folds.")
    findings = warn_of_columns(data, task.leaks(data), inputs.request)
    results, failures = [], {}
    for family in dict.fromkeys(models or CLASS_NAMES):
        try:
            results.append(_cross_validate(family, budget if family == "auto" else {}, data, folds))
        except ValueError as error:
            failures[family] = str(error)
    if not results:
        raise ValueError(next(iter(failures.values())))
    results.sort(key=lambda result: result[0].scores[0].value)

    best, method = results[0][0], f"{len(folds)} folds{describe_folds(data)}"
    facts: dict[str, Any] = {"task": data.task, "target": target, "held_out": method}
    facts |= {"findings": findings} | summary.score_facts(best)
    del facts["scores"]
    focus = best.focus
    facts |= {"models": [result for _, result in results], "failures": failures}
    lines = [
        f"{data.task.capitalize()} of {target!r}, on "
        f"{summary.count(best.n_rows, 'held-out row')} ({method}):",
        *_table(results),
        "",
        f"Baseline: {best.baseline}.",
        *([f"Average precision is of {focus.label!r}."] if focus and focus.matters else []),
        f"± is the standard error of {best.scores[0].title} over the folds. Seconds are per fold.",
        *(f"{family} could not be fitted: {cause}" for family, cause in failures.items()),
    ]
    summary.show(facts, lines, as_json)


def _cross_validate(
    family: str, parameters: dict[str, Any], data: LabelledRows, folds: list[Fold]
) -> tuple[Scores, dict[str, Any]]:
    import statistics

    import numpy as np
    from tqdm import tqdm

    from hornbeam.cli.scoring import fit_fold

    estimator = make_estimator(family, data.task, {"verbose": 0} | parameters)
    predictions, losses, seconds = [], [], []
    for fold in tqdm(folds, family, unit="fold", leave=False, disable=None):
        start = perf_counter()
        predictions.append(fit_fold(estimator, data, fold)[1])
        seconds.append(perf_counter() - start)
        losses.append(data.score(fold[1], predictions[-1]).scores[0].value)
    scores = data.score(np.concatenate([held for _, held in folds]), np.concatenate(predictions))
    return scores, {
        "model": family,
        "scores": summary.score_facts(scores)["scores"],
        "fold_losses": losses,
        "standard_error": statistics.stdev(losses) / len(losses) ** 0.5,
        "seconds": statistics.median_low(seconds),  # The first fold may wait for the compiler.
    }


def _table(results: list[tuple[Scores, dict[str, Any]]]) -> list[str]:
    from hornbeam.diagnostics.scores import AT_THRESHOLD

    def row(name: str, cells: list[str], error: str, seconds: str) -> list[str]:
        return [name, cells[0], error, *cells[1:], seconds]

    # No model here has a tuned threshold, so only the order of its rows can be compared.
    measures = [score for score in results[0][0].worth_showing if score.name not in AT_THRESHOLD]
    rows = [row("model", [score.title for score in measures], "±", "seconds")]
    for scores, facts in results:
        values = [summary.figure(scores[score.name].value) for score in measures]
        error = summary.figure(facts["standard_error"])
        rows.append(row(facts["model"], values, error, f"{facts['seconds']:.2f}"))
    rows.append(row("baseline", [summary.figure(score.baseline) for score in measures], "", ""))
    return summary.aligned(rows)
