"""Compile an exported C file and call it, for `hornbeam export --verify`."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hornbeam.formats.exporters.interface import Interface
from hornbeam.formats.exporters.names import plain_labels
from hornbeam.formats.exporters.programs.c_tables import utf8
from hornbeam.formats.exporters.runtime import Answers, Input, as_cells

_DRIVER = """
#include <stdio.h>
#include <stdlib.h>

/* A row is its numbers, and for each input a length, which is -1 for no text, and the bytes. */
int main(int argc, char **argv) {
    static double numbers[NAME_N_INPUTS], values[NAME_N_VALUES];
    static char *texts[NAME_N_INPUTS];
    FILE *rows = argc == 3 ? fopen(argv[1], "rb") : NULL;
    FILE *answers = rows ? fopen(argv[2], "wb") : NULL;
    while (answers && fread(numbers, sizeof numbers, 1, rows)) {
        for (int at = 0; at < NAME_N_INPUTS; at++) {
            double length;
            if (!fread(&length, sizeof length, 1, rows)) return 1;
            texts[at] = length < 0 ? NULL : calloc((size_t)length + 1, 1);
            if (length > 0 && !(texts[at] && fread(texts[at], (size_t)length, 1, rows))) return 1;
        }
        const char *const *given = (const char *const *)texts;
        double status = name_predict(numbers, given, values);
        fwrite(&status, sizeof status, 1, answers);
        fwrite(values, sizeof values, 1, answers);
        /*MORE*/
        for (int at = 0; at < NAME_N_INPUTS; at++) free(texts[at]);
    }
    return !answers || fclose(answers) || fclose(rows);
}
"""
_CLASS = "{{ double found = name_class(values, {}); fwrite(&found, sizeof found, 1, answers); }}"
_SET = """{ unsigned char is_in[NAME_N_VALUES]; name_set(values, is_in);
          for (int at = 0; at < NAME_N_VALUES; at++) values[at] = is_in[at];
          fwrite(values, sizeof values, 1, answers); }"""
_INTERVAL = """{ double bounds[2]; name_predict_interval(numbers, given, values, bounds);
          fwrite(bounds, sizeof bounds, 1, answers); }"""


def driver(interface: Interface, name: str) -> bytes:
    """A `main` to follow the exported source. It takes the files of the rows and of the answers."""
    more = [_CLASS.format(target) for target in range(len(interface.classes))]
    more += [_SET if interface.classes else _INTERVAL] * bool(interface.regions)
    source = _DRIVER.replace("/*MORE*/", "\n".join(more))
    return (
        source.replace("NAME_", "\0")
        .replace("name_", f"{name}_")
        .replace("\0", f"{name.upper()}_")
        .encode()
    )


def packed_rows(inputs: dict[str, Input]) -> bytes:
    pieces = []
    for row in zip(*map(as_cells, inputs.values()), strict=True):
        pieces.append(np.array([cell if type(cell) is float else np.nan for cell in row]).tobytes())
        for cell in row:
            text = utf8(cell) if isinstance(cell, str) else b""
            pieces += [np.float64(len(text) if isinstance(cell, str) else -1).tobytes(), text]
    return b"".join(pieces)


def read_answers(
    content: bytes, inputs: dict[str, Input], interface: Interface, runtime: str
) -> Answers:
    n_rows, n_targets = len(next(iter(inputs.values())).values), len(interface.classes)
    statuses, found = np.split(np.frombuffer(content).reshape(n_rows, -1), [1], axis=1)
    for row in np.flatnonzero(statuses)[:1]:
        raise ValueError(
            f"The exported C cannot read {[*inputs][int(statuses[row, 0]) - 1]!r} at row {row}."
        )
    n_regions = (len(interface.classes[0]) if n_targets else 2) if interface.regions else 0
    n_values = found.shape[1] - n_targets - n_regions
    numbers, places, regions = np.split(found, [n_values, n_values + n_targets], axis=1)
    every = np.array(
        [one for labels in interface.classes for one in plain_labels(labels).tolist()], object
    )
    return Answers(
        runtime, numbers, list(every[places.T.astype(int)]), regions=regions if n_regions else None
    )


def run(
    content: bytes, inputs: dict[str, Input], interface: Interface, name: str = "model"
) -> Answers:
    compiler = (
        shlex.split(os.environ.get("CC", "")) or [*filter(shutil.which, ("cc", "gcc", "clang"))][:1]
    )
    if not (compiler and shutil.which(compiler[0])):
        raise ValueError(
            f"--verify compiles this format, but found no {compiler[0] if compiler else 'compiler'}"
            ". Install gcc or clang, or name one in CC."
        )
    with TemporaryDirectory() as folder:
        source, program, rows, answers = (
            Path(folder) / one for one in ("a.c", "a.exe", "rows", "answers")
        )
        source.write_bytes(content + driver(interface, name))
        rows.write_bytes(packed_rows(inputs))
        for command in (
            [*compiler, "-std=c99", source, "-o", program, "-lm"],
            [program, rows, answers],
        ):
            if (done := subprocess.run(list(map(str, command)), capture_output=True)).returncode:
                cause = done.stderr.decode(errors="replace")[:500]
                raise ValueError(f"{command[0]} failed on the export: {cause}")
        return read_answers(
            answers.read_bytes(), inputs, interface, f"C, built by {Path(compiler[0]).name},"
        )
