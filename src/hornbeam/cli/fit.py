"""hornbeam fit"""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import hornbeam
from hornbeam.cli import options, summary
from hornbeam.cli.choices import Decision, check_metrics, choice_facts, choice_lines, class_named
from hornbeam.cli.families import CLASS_NAMES, budget_parameters, make_estimator, parse_settings
from hornbeam.cli.report import make_page, make_page_of_fit, parse_costs, require_extra

_ON_DASK = ("boosting", "forest", "extra-trees")


@click.command(epilog=options.OF_FILES)
@options.for_fitting
@options.output("MODEL", "Where to save the model.")
@options.task("ranking")
@click.option(
    "--model",
    type=click.Choice(list(CLASS_NAMES)),
    help="The kind of model: by default auto, or boosting where an option needs it.",
)
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    help="An estimator's parameter. Repeatable.",
)
@options.column(
    "--free-text",
    "Read only these columns by their words; by default they are found. Repeatable.",
    multiple=True,
)
@options.column("--offset", "Added to the raw prediction, such as the log of an exposure.")
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    metavar="NAME",
    help="What stops the rounds, such as auc or mae. If it is repeated, the first decides.",
)
@click.option(
    "--threshold",
    metavar="VALUE",
    help="The second class's probability from which it is predicted; or f1, balanced_accuracy or "
    "accuracy, to tune it.",
)
@click.option(
    "--costs",
    metavar="FP,FN",
    help="What a false positive and a false negative cost. Tunes a threshold that is not given.",
)
@click.option(
    "--positive-class", metavar="LABEL", help="The class that F1 and --costs take as positive."
)
@click.option("--report", type=options.OUTPUT, metavar="PAGE", help="Also write an HTML report.")
@click.option("--checkpoint", type=options.OUTPUT, help="Save progress here, to resume if stopped.")
@click.option("--scheduler", metavar="ADDRESS", help="Fit on this Dask cluster.")
@click.option("--no-score", is_flag=True, help="Skip the held-out score.")
@options.reads_tables
def fit(
    inputs: options.Inputs,
    output: Path,
    model: str | None,
    time_budget: float | None,
    settings: Sequence[str],
    free_text: Sequence[str],
    metrics: Sequence[str],
    threshold: str | None,
    costs: str | None,
    positive_class: str | None,
    report: Path | None,
    checkpoint: Path | None,
    scheduler: str | None,
    no_score: bool,
    as_json: bool,
) -> None:
    """Fit a model to a table, score it on held-out rows, and save it."""
    request, target, offset = inputs.request, inputs.request.target, inputs.offset
    for path in output, report, checkpoint:
        options.check_output(path, *inputs.files)
    if checkpoint and checkpoint.resolve() in (output.resolve(), report and report.resolve()):
        raise ValueError(f"The checkpoint {checkpoint} is deleted at the end. Choose another name.")
    parameters, error_costs = parse_settings(settings), parse_costs(costs)
    model = _choose_family(model, inputs, scheduler is not None, parameters)
    parameters |= budget_parameters([model], time_budget)
    for option, value in {
        "--free-text": free_text,
        "--metric": metrics,
        "--offset": offset,
    }.items():
        if value and model not in ("auto", "boosting"):
            raise ValueError(f"{option} takes --model auto or boosting, but not {model}.")
    if metrics:
        parameters["eval_metric"] = metrics[0] if len(metrics) == 1 else list(metrics)
    request = replace(request, text=[*request.text, *free_text])
    if report is not None:
        if no_score:
            raise ValueError("--report needs the held-out score, so leave out --no-score.")
        if report.resolve() == output.resolve():
            raise ValueError(f"The report would replace the model {output}. Choose another name.")
        require_extra()
    with options.importing():
        from hornbeam.cli.labelled import read_rows, warn_of_columns
        from hornbeam.cli.scoring import fit_and_score, fit_to_all
        from hornbeam.formats.checkpoint import open_checkpoint
        from hornbeam.learners.tasks.classification import position_of_positive

    decision = Decision.of(threshold, error_costs)
    with ExitStack() as stack:
        client = None if scheduler is None else stack.enter_context(_connect(scheduler))
        data = read_rows(inputs._replace(request=request))
        check_metrics(metrics, data.task)
        given = {"--threshold": threshold, "--costs": costs, "--positive-class": positive_class}
        for option in filter(given.get, given):
            if not (data.is_classes and len(data.classes) == 2):
                raise ValueError(f"{option} is for a target of two classes, unlike {target!r}.")
        if positive_class is not None:
            decision = decision._replace(positive_class=class_named(positive_class, data.classes))
            position_of_positive(data.classes.tolist(), decision.positive_class)
            if model in ("auto", "boosting"):
                parameters["positive_class"] = decision.positive_class
        if free_text:
            parameters["text_features"] = _feature_names(data.X.names or [], free_text)
        estimator = make_estimator(model, data.task, parameters, client is not None)
        if checkpoint and "checkpoint" not in inspect.signature(estimator.fit).parameters:
            raise ValueError(f"--model {model} takes no --checkpoint.")
        findings = warn_of_columns(data, request)
        opened = stack.enter_context(open_checkpoint(checkpoint))
        data = replace(data, fit_options={"checkpoint": opened, "client": client})
        score = None if no_score else fit_and_score(estimator, data, decision)
        if no_score:
            fit_to_all(estimator, data)
        if score is None:
            decision.apply(estimator)
        names = {"target": target, "offset": offset, "queries": data.is_ranking and inputs.groups}
        units = {name: unit for name, unit in data.X.units.items() if name in (target, offset)}
        estimator.origin_ = {key: name for key, name in names.items() if name}
        estimator.origin_ |= {"missing": list(request.missing), "units": units}
        estimator.save(output)
    if report is not None:
        title = f"Predicting {target}"
        if score is None:
            make_page(estimator, data, data, title, error_costs).save(report)
        else:
            make_page_of_fit(estimator, data, score, title, error_costs).save(report)

    n_rows, n_columns, n_trees = len(data.y), data.X.n_columns, estimator.model_.n_trees
    facts = {
        "model": model,
        "task": data.task,
        "target": target,
        "classes": getattr(estimator, "classes_", None),
        "rows": n_rows,
        "columns": n_columns,
        "free_text": estimator.text_features_,
        "trees": n_trees,
        "output": output,
        "report": report,
        "findings": findings,
    } | choice_facts(estimator)
    classes = f" ({summary.count(estimator.n_classes_, 'class')})" if data.is_classes else ""
    lines = [
        f"Fitted {model} for {data.task}{classes} of {target!r} on "
        f"{summary.count(n_rows, 'row')} and {summary.count(n_columns, 'column')}."
    ]
    if facts["free_text"]:
        lines.append(f"Read as free text: {', '.join(map(repr, facts['free_text']))}.")
    named = parameters["text_features"] if free_text else []
    if unread := [name for name in named if name not in facts["free_text"]]:
        lines.append(f"No word was of use in: {', '.join(map(repr, unread))}.")
    lines += choice_lines(facts)
    if score is not None:
        facts |= {"held_out": score.method} | summary.score_facts(score.scores)
        lines += ["", f"On {summary.count(score.scores.n_rows, 'held-out row')} ({score.method}):"]
        lines += summary.score_lines(score.scores)
        if score.cost is not None:
            facts["cost"] = score.cost.total
            lines.append(score.cost.sentence)
        lines.append("")
    elif not no_score:
        lines.append("There are too few rows, groups or times to hold some out for a score.")
    also = f", and the report to {report}" if report else ""
    lines.append(f"Saved {summary.count(n_trees, 'tree')} to {output}{also}.")
    summary.show(facts, lines, as_json)


def _feature_names(names: list[str], given: Sequence[str]) -> list[str]:
    from hornbeam.data.files.request import find_column

    return [names[find_column(names, name)] for name in given]


def _choose_family(
    given: str | None, inputs: options.Inputs, on_dask: bool, parameters: dict[str, Any]
) -> str:
    is_ranking = inputs.task == "ranking"
    needs_booster = is_ranking or on_dask
    if inputs.offset and given is None:
        needs_booster |= not parameters.keys() <= hornbeam.AutoRegressor().get_params().keys()
    family = given or ("boosting" if needs_booster else "auto")
    if is_ranking and family != "boosting":
        raise ValueError(f"--task ranking takes --model boosting, but not {family}.")
    if on_dask and is_ranking:
        raise ValueError("A ranker is fitted on one machine, so it takes no --scheduler.")
    if on_dask and family not in _ON_DASK:
        raise ValueError(f"--scheduler takes --model {', '.join(_ON_DASK)}, but not {family}.")
    if is_ranking and not inputs.groups:
        raise ValueError("--task ranking needs --groups COLUMN, with each row's query.")
    return family


@contextmanager
def _connect(address: str) -> Iterator[Any]:
    from hornbeam.distributed import ClusterError  # First, since it says how to install Dask.

    from distributed import Client  # isort: skip

    try:
        client = Client(address, set_as_default=False)
    except OSError as error:
        raise ValueError(f"No Dask scheduler answers at {address}.") from error
    try:
        with client:
            yield client
    except ClusterError as error:
        raise ValueError(str(error)) from error
