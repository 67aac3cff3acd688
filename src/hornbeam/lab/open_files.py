"""The files that the user has opened, kept so that each can be read again with other options."""

from __future__ import annotations

import io
import os
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path

from hornbeam.data.files.reading import File, read_table
from hornbeam.data.files.request import Request
from hornbeam.diagnostics.wording import counted
from hornbeam.lab.column_choice import first_columns, same_column, with_free_axes
from hornbeam.lab.reading_options import fields_of
from hornbeam.lab.settings import Columns, Data, Points
from hornbeam.lab.user_table import UserTable
from hornbeam.lab.views import Json

_READINGS_KEPT = 3


@dataclass(frozen=True)
class Reading:
    """One attempt to read a file. It has a table and columns, or else an error."""

    number: int
    name: str
    content: Path | bytes
    request: Request
    file: UserTable | None = None
    columns: Columns | None = None
    notes: Sequence[str] = ()
    error: str = ""

    def describe(self) -> Json:
        file = self.file
        return {
            "number": self.number,
            "name": self.name,
            "options": fields_of(self.request),
            "names": file.names if file else [],
            "features": file.features if file else [],
            "targets": file.targets if file else [],
            "columns": self.columns and asdict(self.columns),
            "notes": list(self.notes),
            "error": self.error,
        }


class OpenFiles:
    def __init__(self) -> None:
        self._readings: OrderedDict[int, Reading] = OrderedDict()
        self._numbers = count()

    def __getitem__(self, number: int) -> Reading:
        if number not in self._readings:
            raise ValueError("That file is no longer open. Open it again.")
        self._readings.move_to_end(number)
        return self._readings[number]

    def file(self, number: int) -> UserTable:
        reading = self[number]
        if reading.file is None:
            raise ValueError(reading.error)
        return reading.file

    @property
    def latest(self) -> Reading | None:
        """The readable file that was last used."""
        return next((one for one in reversed(self._readings.values()) if one.file), None)

    def open(self, source: File, name: str, request: Request, axes: Sequence[str]) -> Reading:
        return self._keep(self._read(_content_of(source), name, request, axes))

    def read_again(
        self, number: int, request: Request, data: Data | None
    ) -> tuple[Reading, Points]:
        """With those columns and added points of `data` that the new table still allows."""
        before = self[number]
        after = self._read(before.content, before.name, request)
        if after.file is None or after.columns is None:
            # The earlier table stays open, so the user's choices outlast a mistyped option.
            return replace(after, number=number), ()
        if before.file is None or data is None or data.columns is None:
            return self._keep(after), ()
        before.file.check_columns(data.columns.target, data.columns.axes)
        has_new_target = request.target not in (None, before.request.target)
        columns, are_same = _carry_columns(
            before.file, data.columns, after.file, after.columns, has_new_target
        )
        added = _carry_points(before.file, data, after.file, columns) if are_same else ()
        notes = list(after.notes)
        if n_lost := len(data.added) - len(added):
            notes.append(f"Removed {counted(n_lost, 'added point')}, of another column or class.")
        return self._keep(replace(after, columns=columns, notes=notes)), added

    def _read(
        self, content: Path | bytes, name: str, request: Request, axes: Sequence[str] = ()
    ) -> Reading:
        reading, notes = Reading(next(self._numbers), name, content, request), list[str]()
        try:
            options = replace(request, also=axes, notify=notes.append)
            file = UserTable(name, read_table(_source_of(content, name), options))
            columns = first_columns(file, reading.number, request.target, axes)
        except ValueError as error:
            return replace(reading, error=str(error))
        except OSError as error:
            return replace(reading, error=f"{name} cannot be read: {error.strerror}.")
        return replace(reading, file=file, columns=columns, notes=notes)

    def _keep(self, reading: Reading) -> Reading:
        self._readings[reading.number] = reading
        if len(self._readings) > _READINGS_KEPT:
            self._readings.popitem(last=False)
        return reading


def _content_of(source: File) -> Path | bytes:
    """A pipe can be read only once, so its bytes are kept."""
    if not isinstance(source, str | os.PathLike):
        return source.read()
    path = Path(source)
    return path if path.is_file() else path.read_bytes()


def _source_of(content: Path | bytes, name: str) -> File:
    if isinstance(content, Path):
        return content
    stream = io.BytesIO(content)
    stream.name = name
    return stream


def _carry_columns(
    before: UserTable, chosen: Columns, after: UserTable, defaults: Columns, has_new_target: bool
) -> tuple[Columns, bool]:
    """The chosen columns in the new table, and whether each of them keeps its place on the page."""
    target = same_column(before, chosen.target, after, after.targets)
    axes = [same_column(before, at, after, after.features) for at in chosen.axes]
    if target is None and all(at is None for at in axes):
        return defaults, False
    new_target = defaults.target if target is None or has_new_target else target
    across, up, *_ = [*(new_target if at is None else at for at in axes), None]
    assert across is not None
    task = chosen.task if new_target == target and target in after.features else None
    try:
        columns = with_free_axes(after, Columns(defaults.file, new_target, across, up, task))
    except ValueError:
        return defaults, False
    return columns, (columns.target, columns.axes) == (target, axes)


def _carry_points(before: UserTable, data: Data, after: UserTable, columns: Columns) -> Points:
    """Classes are matched by name, since another reading may number them differently."""
    assert data.columns is not None
    try:
        old = before.problem(data, data.columns).with_points(data.added).classes
        new = after.problem(data, columns).classes
    except ValueError:
        return ()
    if not old and not new:
        return data.added
    named = [(place, old[int(label)]) for *place, label in data.added if old]
    return tuple((*place, new.index(name)) for place, name in named if name in new)
