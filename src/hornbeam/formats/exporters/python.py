"""One Python module, which needs only the standard library."""

from __future__ import annotations

import base64
import json
import math
import subprocess
import sys
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np

from hornbeam.core.model import Model
from hornbeam.formats.exporters.interface import Interface, all_inputs
from hornbeam.formats.exporters.names import plain_labels
from hornbeam.formats.exporters.programs.characters import role_table
from hornbeam.formats.exporters.programs.decoding import Decoding, offset_inputs, scale_columns
from hornbeam.formats.exporters.programs.python_source import fixed_code
from hornbeam.formats.exporters.programs.statements import Statements
from hornbeam.formats.exporters.runtime import Answers, Input, as_cells
from hornbeam.jit import Array

_DOCSTRING = '''\
"""A model that Hornbeam exported. It needs only the standard library of Python 3.11 or later.

Each function takes a row, and gives its answer, or takes a list of rows and gives a list. A row is
a dict with the keys in COLUMNS, or a list in their order. None is a missing value.
"""'''
_FUNCTION = 'def {}(rows):\n    """{}"""\n    return MODEL.each_row({}, rows)'
_RUNNER = """\
import json, runpy, sys
module, rows = runpy.run_path(sys.argv[1]), json.load(sys.stdin)
names = "predict", "predict_proba", "predict_interval", "predict_set"
json.dump({name: module[name](rows) for name in names if name in module}, sys.stdout)
"""


def _literal(value: Any) -> str:
    """In ASCII, so that no text can end its string, and no editor or codec can change it."""
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return ascii(value)


class _Tables:
    """Each method adds a table, unless there is an equal one, and returns its name."""

    def __init__(self) -> None:
        self.names: dict[str, str] = {}
        """By their source."""

    def _define(self, source: str) -> str:
        return self.names.setdefault(source, f"TABLE{len(self.names)}")

    def array(self, numbers: Array) -> str:
        """Packed, since Python would take seconds and gigabytes to compile a forest's numbers."""
        code = {"f4": "f", "f8": "d", "u1": "B", "u8": "Q"}.get(numbers.dtype.str[1:], "q")
        packed = base64.encodebytes(zlib.compress(numbers.astype(f"<{code}").tobytes(), 1))
        return self._define(f'unpack("{code}", b"""\n{packed.decode()}""")')

    def categories(self, categories: Sequence[str], aliases: Mapping[str, int]) -> str:
        return self._define(f"Categories({list(categories)!a}, {aliases!a})")

    def replacements(self, replacements: Mapping[str, str]) -> str:
        return self._define(ascii(replacements))

    def scores(self, vocabulary: Any, weights: Array) -> str:
        known = map(self.array, (vocabulary.hashes, vocabulary.rarities))
        each, roles = ", ".join(map(self.array, weights)), ", ".join(map(self.array, role_table()))
        return self._define(
            f"TextScores({vocabulary.ngrams}, {', '.join(known)}, [{each}], {roles})"
        )


class _Statements(Statements):
    language = "Python"
    templates: ClassVar = {
        "absolute": "abs({})",
        "minimum": "min({}, {})",
        "maximum": "max({}, {})",
        "where": "({1} if {0} else {2})",
    }

    def _sorted(self, numbers: Array) -> str:
        return str(self.tables.array(numbers))

    def _add_up(self, total: str, term: str, count: int) -> list[str]:
        return [f"for k in range({count}):", f"    {total} += {term}"]

    def _number(self, value: float) -> str:
        return _literal(value)


def _trees(name: str, tables: _Tables, model: Model, columns: Sequence[int]) -> str:
    written = _Statements(tables, model, columns)
    trees, (inputs, places) = written.trees, np.array(written.copied, np.int64).reshape(-1, 2).T
    lines = [
        f"x, n = [0.0] * {written.counts['x']}, [0] * {written.counts['n']}",
        f"for at, place in zip({tables.array(inputs)}, {tables.array(places)}):",
        "    x[place] = read_number(row, at)",
        *written.lines,
        "return x",
    ]
    arrays = ("thresholds", "threshold_starts", "nodes", "roots", "outputs", "values", "sets")
    fields = {field: tables.array(getattr(trees, field)) for field in arrays} | {
        "features": f"features_of_{name.lower()}",
        "ordered": tables.array(written.ordered),
        "categorical": tables.array(written.categorical),
        "slot_bits": trees.slot_bits,
        "child_shift": trees.child_shift,
        "width": model.width,
    }
    body = "\n    ".join(lines)
    return (
        f"def features_of_{name.lower()}(row):\n    {body}\n\n\n{name} = {_call('Trees', fields)}"
    )


def _call(name: str, fields: dict[str, Any]) -> str:
    return f"{name}(\n" + "".join(f"    {key}={value},\n" for key, value in fields.items()) + ")"


def render(model: Model, interface: Interface) -> bytes:
    tables, decoding, regions = _Tables(), Decoding.of(model, interface), interface.regions
    classes = [plain_labels(labels).tolist() for labels in interface.classes]
    settings = {
        "base": model.base.tolist(),
        "divisor": model.divisor,
        "median_weights": model.weights.tolist() if model.combination == "median" else None,
        "offsets": offset_inputs(model, interface),
        **{
            name: getattr(decoding, name)
            for name in ("link", "inner_link", "factor", "target_starts")
        },
        "classes": classes,
        "threshold": interface.threshold,
        "underscores_are_spaces": model.schema.underscores_are_spaces,
    }
    fields = {"names": "COLUMNS", "trees": "TREES"} | {
        key: _literal(item) for key, item in settings.items()
    }
    blocks = [
        f"COLUMNS = {_literal(all_inputs(model, interface))}",
        _trees("TREES", tables, model, range(model.schema.n_columns)),
        f"MODEL = {_call('Model', fields)}",
        _FUNCTION.format("predict", "The predicted label or value.", "MODEL.prediction"),
    ]
    if classes:
        blocks.append(f"CLASSES = {_literal(classes if len(classes) > 1 else classes[0])}")
        blocks.append(_FUNCTION.format("predict_proba", "Those of CLASSES.", "MODEL.values"))
    if regions and classes:
        answer = f"lambda row: MODEL.plausible({regions.limit!r}, row)"
        blocks.append(
            _FUNCTION.format("predict_set", f"Its coverage is {regions.coverage}.", answer)
        )
    elif regions and regions.forest:
        blocks.append(_trees("SCALE", tables, regions.forest, scale_columns(model, interface)))
        answer = f"lambda row: MODEL.interval({regions.limit!r}, SCALE, {regions.floor!r}, row)"
        blocks.append(
            _FUNCTION.format("predict_interval", f"Its coverage is {regions.coverage}.", answer)
        )
    constants = "\n".join(f"{name} = {source}" for source, name in tables.names.items())
    program = "\n\n\n".join([constants, *blocks])
    return f"{_DOCSTRING}\n\n{fixed_code(program)}\n\n\n{program}\n".encode()


def run(content: bytes, inputs: dict[str, Input], interface: Interface) -> Answers:
    """In a process that can import nothing but the standard library."""
    rows = list(zip(*map(as_cells, inputs.values()), strict=True))
    with TemporaryDirectory() as folder:
        (path := Path(folder) / "exported.py").write_bytes(content)
        command = [sys.executable, "-I", "-S", "-c", _RUNNER, str(path)]
        done = subprocess.run(command, input=json.dumps(rows).encode(), capture_output=True)
    if done.returncode:
        raise ValueError(
            f"The exported module failed: {done.stderr.decode(errors='replace').splitlines()[-1]}"
        )
    found = json.loads(done.stdout)
    labels = (
        np.array(found["predict"], object).reshape(len(rows), -1).T if interface.classes else ()
    )
    numbers = np.array(found.get("predict_proba", found["predict"]), float).reshape(len(rows), -1)
    regions = found.get("predict_interval")
    if "predict_set" in found:
        known = plain_labels(interface.classes[0]).tolist()
        regions = [[label in plausible for label in known] for plausible in found["predict_set"]]
    return Answers("Python", numbers, list(labels), regions=regions and np.array(regions, float))
