"""The lab without its web server: the user's files, and recent runs."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property, lru_cache
from itertools import count

from hornbeam.data.files.reading import File, read_table
from hornbeam.data.files.request import Request
from hornbeam.lab import settings as limits
from hornbeam.lab.own_file import OwnFile
from hornbeam.lab.presets import PRESETS, preset_of
from hornbeam.lab.problems import Problem, synthetic_problem
from hornbeam.lab.runs import Run, fit_run
from hornbeam.lab.settings import Columns, Data, Learner, Settings
from hornbeam.lab.views import Json, draw_view

MOST_UPLOAD_BYTES = 50 * 2**20
_FILES_KEPT, _RUNS_KEPT = 3, 24


class Workbench:
    def __init__(self) -> None:
        self._files: dict[int, tuple[OwnFile, Columns]] = {}
        self._numbers, self._lock = count(), threading.Lock()
        self._drawn = lru_cache(_RUNS_KEPT)(self._draw_points)
        self._run = lru_cache(_RUNS_KEPT)(self._fit)

    def open_file(
        self, source: File, name: str, request: Request, features: Sequence[str] = ()
    ) -> Json:
        file = OwnFile(name, read_table(source, replace(request, also=features)))
        with self._lock:
            columns = file.first_columns(next(self._numbers), request.target, list(features))
            self._files[columns.file] = file, columns
            if len(self._files) > _FILES_KEPT:
                del self._files[min(self._files)]
        return _describe(file, columns)

    def opening(self) -> Json:
        """What the page needs to start."""
        with self._lock:
            latest = self._files[max(self._files)] if self._files else None
        return {
            "presets": self._presets,
            "file": latest and _describe(*latest),
            "limits": {
                "members": limits.MOST_MEMBERS,
                "depth": limits.MOST_DEPTH,
                "boosted_depth": limits.MOST_BOOSTED_DEPTH,
                "points": limits.MOST_POINTS,
                "added": limits.MOST_ADDED,
                "upload_bytes": MOST_UPLOAD_BYTES,
            },
        }

    @cached_property
    def _presets(self) -> list[Json]:
        described = []
        for preset in PRESETS:
            settings = preset.settings
            with self._lock:
                step = preset.telling_step(self._run(settings.data, settings.learner))
            described.append({"title": preset.title, "settings": asdict(settings) | {"step": step}})
        return described

    def view(self, settings: Settings) -> Json:
        with self._lock:
            run = self._run(settings.data, settings.learner)
            rival = self._run(settings.data, settings.rival) if settings.rival else None
            view = draw_view(run, rival, settings.step, settings.chosen_class)
            preset = preset_of(settings)
            if preset is None:
                return view | {"preset": None, "notice": run.idea}
            runs = (run, rival) if preset.settings.learner == settings.learner else (rival, run)
            return view | {"preset": preset.title, "notice": preset.notice(*runs)}

    def warm_up(self) -> None:
        """Load or compile the kernels, so that the first click is as quick as the rest."""
        for family in limits.FAMILIES:
            for source in ("moons", "curve"):
                self.view(Settings(Data(source), Learner(family, 2, 20)))
        for preset in PRESETS:
            self.view(preset.settings)

    def _draw_points(self, data: Data) -> Problem:
        if data.columns is None:
            return synthetic_problem(data)
        if data.columns.file not in self._files:
            raise ValueError("That file is no longer open. Open it again.")
        return self._files[data.columns.file][0].problem(data, data.columns)

    def _fit(self, data: Data, learner: Learner) -> Run:
        return fit_run(self._drawn(replace(data, added=())).with_points(data.added), learner)


def _describe(file: OwnFile, columns: Columns) -> Json:
    return {
        "name": file.name,
        "names": file.names,
        "features": file.features,
        "targets": file.targets,
        "columns": asdict(columns),
    }
