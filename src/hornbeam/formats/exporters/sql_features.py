"""Features as SQL expressions. Feature i is named `fi`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from hornbeam.core.learned import Linear, Lookup
from hornbeam.core.schema import Categories, Durations, Instants, Integers, Schema
from hornbeam.core.text import boolean_aliases
from hornbeam.formats.exporters.limits import check_calendar_zone
from hornbeam.formats.exporters.sql_dialect import Columns, Dialect

_MOST_LEVELS_IN_A_CASE = 64


def feature_steps(
    dialect: Dialect, schema: Schema, used: list[int], column: Callable[[int], str]
) -> Iterator[tuple[str, Columns]]:
    """Named steps, each of which reads the one before. The last has the `used` features."""
    learned = schema.learned_among(used)
    lookups = {at: how for at, how in learned.items() if isinstance(how, Lookup)}
    linears = {at: how for at, how in learned.items() if isinstance(how, Linear)}
    in_terms = {at for how in linears.values() for at in how.inputs.tolist()}
    plain = (in_terms | set(used)) - learned.keys()

    def kept(features: Iterable[int]) -> Columns:
        return {f"f{feature}": f"f{feature}" for feature in sorted(features)}

    read = plain | {at for how in lookups.values() for at in how.columns}
    given = {at: column(int(schema.feature_columns[at])) for at in sorted(read)}
    if given and dialect.to_bits:
        yield "bits", {f"bits{at}": dialect.to_bits.format(own) for at, own in given.items()}
    yield (
        "features",
        {f"f{at}": _from_column(dialect, schema, at, own) for at, own in given.items()},
    )
    if pairs := {how.columns: how for how in lookups.values() if len(how.columns) > 1}:
        yield (
            "cells",
            kept(read) | {_cell_name(how): _cell(dialect, schema, how) for how in pairs.values()},
        )
    if lookups:
        yield (
            "lookups",
            kept(plain) | {f"f{at}": _look_up(dialect, schema, how) for at, how in lookups.items()},
        )
    if linears:
        yield (
            "linear",
            kept(used) | {f"f{at}": _linear(dialect, how) for at, how in linears.items()},
        )


def _cell_name(how: Lookup) -> str:
    return "cell{}_{}".format(*how.columns)


def _cell(dialect: Dialect, schema: Schema, how: Lookup) -> str:
    first, second = how.columns
    number = f"CAST(f{first} + 1 AS BIGINT) * {schema.category_counts[second] + 1} + f{second} + 1"
    return f"COALESCE({dialect.position(how.cells.tolist(), number)}, {len(how.cells)})"


def _look_up(dialect: Dialect, schema: Schema, how: Lookup) -> str:
    if len(how.columns) > 1:
        return dialect.item(how.values, _cell_name(how))
    (column,) = how.columns
    return dialect.item(how.by_code(int(schema.category_counts[column])), f"f{column} + 1")


def _linear(dialect: Dialect, how: Linear) -> str:
    """Added in order. It is not rounded to float32: the thresholds allow for that."""
    terms = []
    for feature, *numbers in how.terms[["feature", "low", "high", "centre", "weight"]].tolist():
        low, high, centre, weight = map(dialect.exact, numbers)
        clipped = (
            f"{dialect.least}({dialect.greatest}(COALESCE(f{feature}, {centre}), {low}), {high})"
        )
        terms.append(f"({clipped} - {centre}) * {weight}")
    return "\n    + ".join(terms)


def _from_column(dialect: Dialect, schema: Schema, feature: int, given: str) -> str:
    """`given` is the feature's column. A gap is NULL, or -1 in a category."""
    column, bits = int(schema.feature_columns[feature]), f"bits{feature}"
    match kind := schema.kinds.get(column):
        case Categories():
            return _code(dialect, kind, given, bits)
        case Integers():
            if kind.origin > dialect.max_integer:
                raise ValueError(
                    f"{schema.describe(column)} holds integers beyond 2^63, which {dialect.name} "
                    "would round. Use another dialect, or subtract a constant before fitting."
                )
            return dialect.integer(given)
        case Instants() if feature == column:
            return _ticks(dialect, kind, given)
        case Instants():
            check_calendar_zone(schema, column, "SQL")
            return _calendar_part(dialect, schema.derived[feature - schema.n_columns][1], given)
        case Durations():
            return dialect.duration(given, bits)
    return dialect.number(given, bits)


def _code(dialect: Dialect, kind: Categories, given: str, bits: str) -> str:
    names, template = kind.categories, "{}"
    if len(trimmed := dict.fromkeys(name.strip(" ") for name in names)) == len(names):
        names, template = tuple(trimmed), "TRIM({})"  # Padding makes no new category.
    level = template.format(dialect.level(given, bits, names))
    codes = {name: code for code, name in enumerate(names)}
    if len(codes) > _MOST_LEVELS_IN_A_CASE:
        return f"COALESCE({dialect.position(names, level)}, -1)"
    codes |= boolean_aliases(names)
    cases = " ".join(
        f"WHEN {dialect.operand.format(dialect.literal(own))} THEN {code}"
        for own, code in codes.items()
    )
    return f"CASE {level} {cases} ELSE -1 END"


def _ticks(dialect: Dialect, kind: Instants, given: str) -> str:
    seconds, rest = dialect.seconds(given), dialect.to_nanoseconds.format(given)
    if kind.unit == "ns":
        return f"{seconds} * 1000000000 + {rest}"
    return f"{seconds} * 1000000 + {dialect.quotient.format(f'{rest} + 999', 1000)}"


def _calendar_part(dialect: Dialect, part: str, given: str) -> str:
    seconds = dialect.seconds(given)
    if part == "time of day":
        return dialect.to_double.format(f"({seconds} % 86400 + 86400) % 86400") + " / 3600"
    return dialect.to_double.format(dialect.calendar[part].format(seconds))
