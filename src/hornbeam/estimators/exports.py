"""Hand a fitted estimator to an exporter."""

from __future__ import annotations

import os
from typing import Any

from hornbeam.formats.exporters import export_model
from hornbeam.learners.tasks import Classification


def export(
    estimator: Any, path: str | os.PathLike[str], format: str | None, options: dict[str, Any]
) -> None:
    model, task = estimator.fitted_.require_trees("cannot be exported"), estimator.fitted_.task
    task.require_response("An export")
    classes = list(task.classes) if isinstance(task, Classification) else None
    export_model(model, classes, path, format, **options)
