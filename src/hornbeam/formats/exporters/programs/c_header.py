"""The declarations of a C program, which are both its header and the start of its source."""

from __future__ import annotations

import re
from itertools import chain, count
from pathlib import Path

from hornbeam.core.model import Model
from hornbeam.formats.exporters.interface import Interface, all_inputs
from hornbeam.formats.exporters.programs.decoding import Decoding, input_types

FIRST_LINE = "/* A model that Hornbeam exported. */"
_HOW_GIVEN = {
    "number": "in numbers",
    "duration": "in numbers, as seconds",
    "integer": "in texts, as decimal digits",
    "date": "in texts, as ISO 8601",
    "text": "in texts",
}
_ROW = "const double *numbers, const char *const *texts"
_SIGNATURES = {
    "predict": f"int {{}}_predict({_ROW}, double *values)",
    "class": "int {}_class(const double *values, int target)",
    "set": "void {}_set(const double *values, unsigned char *is_in)",
    "predict_interval": f"int {{}}_predict_interval({_ROW}, double *values, double *bounds)",
}
_COMMENTS = {
    "predict": """\
/* Predicts one row, and writes {NAME}_N_VALUES {values}. Any thread may call it.
   Both arrays have a place for every input, and only the places listed above are read. A missing
   value is NaN or NULL, and texts may be NULL if all of its values are. Text is UTF-8.
   Returns 0, or 1 more than the number of an input that cannot be read. The values are then
   NaN. */""",
    "class": """\
/* From those probabilities, the predicted class as a place in {name}_labels, or -1 for NaN.
   The target is 0 unless the model has several. */""",
    "set": "/* From the probabilities, whether each class is in the set of coverage {coverage}. */",
    "predict_interval": "/* The same, and the bounds of the interval of coverage {coverage}. */",
}


def identifier(text: str) -> str:
    """Only ASCII letters and digits are kept, so that a user's text cannot become code."""
    return "_".join(re.findall(r"[A-Za-z0-9]+", text))[:48]


def default_name(path: Path) -> str:
    name = identifier(path.stem)
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


def header_path(path: Path) -> Path:
    """The user named only the source, so a header of theirs must not be replaced."""
    found = path.with_suffix(".h")
    if found == path or (found.exists() and not found.read_bytes().startswith(FIRST_LINE.encode())):
        raise ValueError(f"The export's header would replace {found}. Choose another name.")
    return found


def _constants(names: list[str]) -> list[str]:
    found: dict[str, None] = {}
    for at, name in enumerate(names):
        stem = identifier(name).upper() or str(at)
        tries = chain([stem], (f"{stem}_{number}" for number in count(at)))
        found[next(tried for tried in tries if tried not in found)] = None
    return list(found)


def declarations(model: Model, interface: Interface, name: str) -> tuple[str, dict[str, str]]:
    """Their text, and the signature of each function."""
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name)):
        raise ValueError(
            f"The name of a C export starts its functions' names, so it must be a letter and then "
            f"letters, digits or underscores. Got {name!r}."
        )
    upper, regions, classes = name.upper(), interface.regions, interface.classes
    inputs = zip(
        _constants(all_inputs(model, interface)), input_types(model, interface), strict=True
    )
    lines = [f"    {upper}_INPUT_{constant}, /* {_HOW_GIVEN[kind]} */" for constant, kind in inputs]
    blocks = [
        "\n".join(["enum {", *lines, f"    {upper}_N_INPUTS", "};"]),
        f"enum {{ {upper}_N_VALUES = {Decoding.of(model, interface).n_values} }};",
        f"/* The inputs' names. */\nextern const char *const {name}_inputs[{upper}_N_INPUTS];",
    ]
    if classes:
        blocks.append(
            f"/* The classes. */\nextern const char *const {name}_labels[{sum(map(len, classes))}];"
        )
    functions = [
        "predict",
        *["class"] * bool(classes),
        *["set" if classes else "predict_interval"] * bool(regions),
    ]
    signatures = {key: _SIGNATURES[key].format(name) for key in functions}
    words = {
        "values": "probabilities" if classes else "predictions",
        "coverage": regions and regions.coverage,
    }
    for key, signature in signatures.items():
        blocks.append(f"{_COMMENTS[key].format(name=name, NAME=upper, **words)}\n{signature};")
    guard = f"#ifndef {upper}_HORNBEAM_H\n#define {upper}_HORNBEAM_H\n"
    opening = guard + '#ifdef __cplusplus\nextern "C" {\n#endif'
    return "\n\n".join([opening, *blocks, "#ifdef __cplusplus\n}\n#endif\n#endif"]), signatures


def header(model: Model, interface: Interface, name: str = "model") -> bytes:
    return f"{FIRST_LINE}\n\n{declarations(model, interface, name)[0]}\n".encode()
