"""Write the tables of docs/migrating.md from the source: `python -m tools.migrating_tables`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from hornbeam.estimators.porting.libraries import LIBRARIES, library_named
from hornbeam.estimators.porting.table import RANKING, Library, Role, Setting, usual_names
from tools.api_reference import markdown_table

PAGE = Path(__file__).parents[1] / "docs" / "migrating.md"
_TABLE = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end of table -->)", re.DOTALL)


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _equivalent(setting: Setting) -> str:
    if setting.role is Role.IGNORED:
        return "Not needed"
    if usual_names(setting.names) == [setting.ours] and not setting.note:
        return "The same"
    return _code(setting.ours.split()) or "No equivalent"


def _settings(library: Library) -> Iterator[str]:
    """Settings that have the same equivalent and note share a row."""
    rows: dict[tuple[str, str], list[str]] = {}
    for setting in library.settings:
        rows.setdefault((_equivalent(setting), setting.note), []).extend(usual_names(setting.names))
    last = "Not needed", "No equivalent"
    order = sorted(rows, key=lambda row: last.index(row[0]) if row[0] in last else -1)
    cells = ((_code(rows[row]), *row) for row in order if rows[row])
    return markdown_table(f"{library.title} | Hornbeam | Note", cells)


def _objectives(library: Library, loss: str) -> str:
    same, similar = (
        _code(usual_names(table.get(loss, ""))) for table in (library.objectives, library.similar)
    )
    return "; ".join(filter(None, [same, similar and f"similar: {similar}"]))


def _losses() -> Iterator[str]:
    peers = [library for library in LIBRARIES if library.package != "sklearn"]
    losses = dict.fromkeys(loss for peer in peers for loss in (*peer.objectives, *peer.similar))
    rows = (
        (
            f"`{loss}`" if loss == RANKING else f'`"{loss}"`',
            *(_objectives(at, loss) for at in peers),
        )
        for loss in sorted(losses, key=lambda loss: loss == RANKING)
    )
    return markdown_table(" | ".join(["`loss`", *(peer.title for peer in peers)]), rows)


def _metrics() -> Iterator[str]:
    metrics = dict.fromkeys(metric for library in LIBRARIES for metric in library.metrics)
    rows = (
        (f'`"{metric}"`', *(_code(usual_names(at.metrics.get(metric, ""))) for at in LIBRARIES))
        for metric in sorted(metrics, key=lambda metric: metric == "loss")
    )
    return markdown_table(" | ".join(["`eval_metric`", *(at.title for at in LIBRARIES)]), rows)


def _table(name: str) -> str:
    others = {"losses": _losses, "metrics": _metrics}
    return next(others[name]() if name in others else _settings(library_named(name)))


def with_current_tables(page: str) -> str:
    return _TABLE.sub(lambda found: f"{found[1]}\n{_table(found[2])}\n\n{found[3]}", page)


if __name__ == "__main__":
    PAGE.write_text(with_current_tables(PAGE.read_text("utf-8")), "utf-8")
