"""One self-contained page that says how good a model is, what drives it and where it is wrong."""

from hornbeam.extras import require_extra

require_extra("plot", "The report", "matplotlib", "jinja2")

from hornbeam.reporting.assembly import report
from hornbeam.reporting.page import Report

__all__ = ["Report", "report"]
