"""A query under construction, and the names of its columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from hornbeam.formats.exporters.sql_dialect import Columns, Dialect, Result, Step


class Query:
    def __init__(self, dialect: Dialect, table: str, keep: str | Sequence[str]) -> None:
        self.dialect, self.table_parts = dialect, dialect.table_parts(table)
        self.keep = [keep] if isinstance(keep, str) else list(dict.fromkeys(keep))
        check_distinct(dialect, self.keep)
        self.handed_on: list[str] = []
        """Columns of the last step that every later one copies."""
        self._steps: list[Step] = []
        self._constants: Columns = {}

    def add_constant(self, constant: str) -> str:
        """The name by which the next step can read the constant."""
        name = f"constant{len(self._constants)}"
        self._constants[name] = constant
        return name

    def add_step(self, name: str, columns: Columns) -> None:
        """The next step, or the results, can name only these columns and those handed on."""
        columns = {name: name for name in self.handed_on} | columns
        self._check_width(len(columns))
        self._steps.append(Step(name, columns, self._constants))
        self._constants = {}

    def finish(self, results: list[Result]) -> str:
        dialect = self.dialect
        self._check_width(len(self.keep) + len(results))
        names = _told_apart(dialect, [result.name for result in results])
        taken = {resolved_name(dialect, name) for name in names}
        for name in self.keep:
            if resolved_name(dialect, name) in taken:
                raise ValueError(
                    f"The kept column {name!r} has the name of a result in {dialect.name}. "
                    "Leave it out."
                )
        results = [result._replace(name=name) for result, name in zip(results, names, strict=True)]
        return dialect.statement(".".join(self.table_parts), self.keep, self._steps, results)

    def _check_width(self, n_columns: int) -> None:
        if n_columns > self.dialect.max_columns:
            raise ValueError(
                f"The query needs {n_columns:,} columns, and {self.dialect.name} allows "
                f"{self.dialect.max_columns:,}. Use duckdb, or fewer columns or classes."
            )


def resolved_name(dialect: Dialect, name: str) -> bytes:
    """Equal for two names that the database takes for the same."""
    stored = _shortened(dialect, name).encode()
    return stored.lower() if dialect.ignores_case else stored  # Only ASCII letters are folded.


def check_distinct(dialect: Dialect, names: Iterable[str]) -> None:
    first: dict[bytes, str] = {}
    for name in names:
        if (other := first.setdefault(resolved_name(dialect, name), name)) != name:
            reason = (
                "ignores case"
                if dialect.ignores_case
                else f"reads only the first {dialect.max_name_bytes} bytes of a name"
            )
            raise ValueError(
                f"The columns {other!r} and {name!r} are one to {dialect.name}, which {reason}. "
                "Rename one."
            )


def _shortened(dialect: Dialect, name: str, ending: str = "") -> str:
    """Cut between characters, so that with its ending it is as long as the database allows."""
    if dialect.max_name_bytes is not None:
        name = name.encode()[: dialect.max_name_bytes - len(ending)].decode(errors="ignore")
    return name + ending


def _told_apart(dialect: Dialect, names: list[str]) -> list[str]:
    """Names that the database would confuse end in _1, _2 and so on, skipping any that is taken.

    None of them keeps its name, under which a user would get the wrong class's probability.
    """
    resolved = [resolved_name(dialect, name) for name in names]
    counts, last_numbers = Counter(resolved), Counter[bytes]()
    taken, distinct = set(resolved), []
    for name, key in zip(names, resolved, strict=True):
        new_name = name
        while counts[key] > 1 and resolved_name(dialect, new_name) in taken:
            last_numbers[key] += 1
            new_name = _shortened(dialect, name, f"_{last_numbers[key]}")
        taken.add(resolved_name(dialect, new_name))
        distinct.append(new_name)
    return distinct
