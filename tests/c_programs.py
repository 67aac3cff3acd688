"""Build an exported C file, and call it as its header tells a user to."""

import ctypes
import re
import shutil
import subprocess

import numpy as np
import pandas as pd

from tests.programs import require_program

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]


def gcc():
    return require_program(shutil.which("gcc"), "gcc")


class CProgram:
    def __init__(self, path, more_source="", optimisation="-O0"):
        source, header = path.read_text("ascii") + more_source, path.with_suffix(".h").read_text()
        library = path.with_suffix(".so")
        command = [gcc(), *STRICT, optimisation, "-shared", "-fPIC", "-x", "c", "-", "-o", library]
        subprocess.run([*command, "-lm"], input=source.encode(), check=True)
        self.library = ctypes.CDLL(str(library))
        self.n_values = int(re.search(r"N_VALUES = (\d+)", header)[1])
        self.in_texts = [array == "texts" for array in re.findall(r"_INPUT_.*/\* in (\w+)", header)]
        names = (ctypes.c_char_p * len(self.in_texts)).in_dll(self.library, "model_inputs")
        self.names = [name.decode(errors="surrogatepass") for name in names]

    def arguments(self, row):
        numbers, texts = np.full(len(self.names), np.nan), (ctypes.c_char_p * len(self.names))()
        for at, value in enumerate(map(row.__getitem__, self.names)):
            if isinstance(value, bytes):
                texts[at] = value
            elif not pd.isna(value) and self.in_texts[at]:
                texts[at] = str(value).encode(errors="surrogatepass")
            elif not pd.isna(value):
                numbers[at] = value.total_seconds() if isinstance(value, pd.Timedelta) else value
        return numbers.ctypes, texts

    def predict(self, row):
        """The status and the values."""
        values = np.empty(self.n_values)
        return self.library.model_predict(*self.arguments(row), values.ctypes), values
