"""Print summaries, for people or as JSON."""

from __future__ import annotations

import json
import math
import re
import sys
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from hornbeam.diagnostics.overlap import Seen
    from hornbeam.diagnostics.scores import Focus, Scores

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Summary(NamedTuple):
    """The same results for `--json` and for people."""

    facts: dict[str, Any]
    lines: list[str]


def tell(note: str) -> None:
    print(note, file=sys.stderr, flush=True)


def show(facts: dict[str, Any], lines: Sequence[str], as_json: bool) -> None:
    print(json.dumps(_plain(facts), indent=2) if as_json else "\n".join(lines))


def _plain(value: Any) -> Any:
    """As the types of JSON, which has no NaN or infinity."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int) else str(value)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def figure(value: float) -> str:
    if value != value:
        return "-"
    if 1e-9 <= abs(value) < 1e-4:
        return f"{value:.{3 - math.floor(math.log10(abs(value)))}f}"
    return f"{value:,.0f}" if 999.95 <= abs(value) < 1e15 else f"{value:#.4g}" if value else "0"


def aligned(rows: Sequence[Sequence[str]], left: Collection[int] = (0,)) -> list[str]:
    """A table's lines. Control characters are escaped, so that data cannot move the cursor."""
    cells = [[_CONTROLS.sub(lambda found: repr(found[0])[1:-1], c) for c in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell.ljust(widths[at]) if at in left else cell.rjust(widths[at])
            for at, cell in enumerate(row)
        ).rstrip()
        for row in cells
    ]


def score_facts(scores: Scores) -> dict[str, Any]:
    focus = scores.focus
    of_focus = {"scored_class": focus.label, "threshold": focus.threshold} if focus else {}
    return {
        "rows_scored": scores.n_rows,
        **of_focus,
        "scores": {score.name: score.value for score in scores.scores},
        "baseline": {score.name: score.baseline for score in scores.scores},
    }


def score_lines(scores: Scores) -> list[str]:
    rows = [
        (item.title, figure(item.value), figure(item.baseline)) for item in scores.worth_showing
    ]
    lines = [*aligned([("", "model", "baseline"), *rows]), "", f"Baseline: {scores.baseline}."]
    first = scores.scores[0]
    if first.value >= first.baseline if first.is_loss else first.value <= first.baseline:
        lines.append(f"By {first.title}, the model is no better than that.")
    if scores.focus and scores.focus.matters:
        lines += _focus_lines(scores.focus, scores.by_class[1].label)
    return lines


def of_scores(scores: Scores, target: str | None) -> Summary:
    heading = f"{target!r} on {count(scores.n_rows, 'row')}:"
    return Summary(score_facts(scores), [heading, *score_lines(scores)])


def of_held_out(scores: Scores, method: str) -> Summary:
    heading = f"On {count(scores.n_rows, 'held-out row')} ({method}):"
    return Summary({"held_out": method} | score_facts(scores), ["", heading, *score_lines(scores)])


def warn_of_training_rows(seen: Seen | None, are_all: bool = False) -> None:
    if are_all or (seen and seen.fraction == 1):
        tell(
            "These are the rows that the model was fitted to. If their targets are the same too, "
            "its scores are optimistic."
        )
    elif seen:
        tell(f"{seen.describe()}, so the scores are optimistic.")


def when_predicted(threshold: float, is_second: bool) -> str:
    """In terms of a class's own probability, although a threshold is on the second class's."""
    from hornbeam.diagnostics.wording import threshold_text

    if is_second:
        return f"predicted at a probability of {threshold_text(threshold, 4)} or more"
    return f"predicted at a probability above {threshold_text(1 - threshold, 4)}"


def _focus_lines(focus: Focus, second: str) -> list[str]:
    from hornbeam.diagnostics.two_classes import flagged, is_seldom_flagged

    when = when_predicted(0.5 if focus.threshold is None else focus.threshold, focus.number == 1)
    lines = [
        f"Precision, recall and F1 are of {focus.label!r}, {when}. Their baseline flags as many "
        "rows at random."
    ]
    if is_seldom_flagged(focus.cells):
        how = "--threshold" if focus.threshold is None else "a lower --threshold"
        if focus.number == 0:
            how = f"a higher --threshold, which is a probability of {second!r}"
        lines.append(
            f"The model {'seldom' if flagged(focus.cells) else 'never'} predicts {focus.label!r}. "
            f"To find more, pass {how}."
        )
    return lines
