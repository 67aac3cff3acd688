"""One self-contained page that says how good a model is, what drives it and where it is wrong."""

from importlib.util import find_spec

if not (find_spec("jinja2") and find_spec("matplotlib")):
    raise ImportError(
        "hornbeam.report needs the matplotlib and jinja2 packages, from the extra hornbeam[plot]: "
        "pip install matplotlib jinja2"
    )

from hornbeam.reporting.assembly import report
from hornbeam.reporting.page import Report

__all__ = ["Report", "report"]
