"""The lab without its web server: the user's files, and recent runs."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cached_property, lru_cache

from hornbeam.data.files.reading import File
from hornbeam.data.files.request import Request
from hornbeam.lab import settings as limits
from hornbeam.lab.column_choice import with_free_axes
from hornbeam.lab.open_files import OpenFiles
from hornbeam.lab.presets import PRESETS, Preset, preset_of
from hornbeam.lab.problems import Problem, synthetic_problem
from hornbeam.lab.runs import RUNS
from hornbeam.lab.runs.base import Run
from hornbeam.lab.settings import Columns, Data, Learner, Settings
from hornbeam.lab.views import Json, draw_problem, draw_run

MOST_UPLOAD_BYTES = 50 * 2**20
_RUNS_KEPT = 24


class Backend:
    def __init__(self) -> None:
        self._files, self._lock = OpenFiles(), threading.Lock()
        self._free_axes = lru_cache(_RUNS_KEPT)(self._move_axes)
        self._drawn = lru_cache(_RUNS_KEPT)(self._draw_points)
        self._run = lru_cache(_RUNS_KEPT)(self._fit)

    @contextmanager
    def _in_turn(self) -> Iterator[None]:
        """One request at a time. A run shows its warnings on the page, so none is printed."""
        with self._lock, warnings.catch_warnings(action="ignore", category=UserWarning):
            yield

    def open_file(
        self, source: File, name: str, request: Request, features: Sequence[str] = ()
    ) -> Json:
        """A file that cannot be read is kept too, with its error, for other options to be tried."""
        with self._in_turn():
            return self._files.open(source, name, request, features).describe()

    def read_again(self, number: int, request: Request, data: Data | None) -> Json:
        with self._in_turn():
            reading, added = self._files.read_again(number, request, data)
        return {"file": reading.describe(), "added": added}

    def opening(self) -> Json:
        """What the page needs to start."""
        with self._in_turn():
            latest, presets = self._files.latest, self._presets
        return {
            "presets": presets,
            "file": latest and latest.describe(),
            "limits": {
                "estimators": limits.MOST_ESTIMATORS,
                "depth": limits.MOST_DEPTH,
                "boosted_depth": limits.MOST_BOOSTED_DEPTH,
                "points": limits.MOST_POINTS,
                "added": limits.MOST_ADDED,
                "upload_bytes": MOST_UPLOAD_BYTES,
            },
        }

    @cached_property
    def _presets(self) -> list[Json]:
        """Kept, since their runs may have left the cache when the page is next loaded."""
        return list(map(self._describe, PRESETS))

    def _describe(self, preset: Preset) -> Json:
        step = preset.opening_step(self._run(preset.settings.data, preset.settings.learner))
        return {"title": preset.title, "settings": asdict(preset.settings) | {"step": step}}

    def view(self, settings: Settings) -> Json:
        """If the learner cannot be fitted, the view has its error and the points to add to."""
        with self._in_turn():
            data = settings.data
            if data.columns is not None:
                self._files.file(data.columns.file)  # It counts as used, even if its run is cached.
                data = replace(data, columns=self._free_axes(data.columns))
            view = draw_problem(self._problem(data))
            view["columns"] = data.columns and asdict(data.columns)
            try:
                run = self._run(data, settings.learner)
            except ValueError as error:
                return view | {"error": str(error)}
            return view | self._view_of_run(run, replace(settings, data=data))

    def _view_of_run(self, run: Run, settings: Settings) -> Json:
        pinned, notes = None, run.notes
        try:
            pinned = self._run(settings.data, settings.pinned) if settings.pinned else None
        except ValueError as error:
            notes = [*notes, f"The pinned learner cannot be fitted. {error}"]
        view = draw_run(run, pinned, settings.step, settings.chosen_class)
        view["remark"] = " ".join(notes)
        if (preset := preset_of(settings)) is None:
            return view | {"preset": None, "notice": run.idea}
        runs = (run, pinned) if preset.settings.learner == settings.learner else (pinned, run)
        return view | {"preset": preset.title, "notice": preset.notice(*runs)}

    def warm_up(self) -> None:
        """Load or compile the kernels, so that the first click is as quick as the rest."""
        for family in limits.FAMILIES:
            for source in ("moons", "curve"):
                self.view(Settings(Data(source), Learner(family, 2, 20)))
        for preset in PRESETS:
            self.view(preset.settings)

    def _move_axes(self, columns: Columns) -> Columns:
        return with_free_axes(self._files.file(columns.file), columns)

    def _draw_points(self, data: Data) -> Problem:
        if data.columns is None:
            return synthetic_problem(data)
        return self._files.file(data.columns.file).problem(data, data.columns)

    def _problem(self, data: Data) -> Problem:
        return self._drawn(replace(data, added=())).with_points(data.added)

    def _fit(self, data: Data, learner: Learner) -> Run:
        return RUNS[learner.family](self._problem(data), learner)
