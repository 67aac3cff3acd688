"""Open the page in a browser without showing its address to the machine's other users.

Anyone can read a command line. So the browser is given a file that only this user can read, and
that redirects to the address.
"""

from __future__ import annotations

import html
import tempfile
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

_REDIRECT = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="refresh" content="0; url={address}">
<title>Hornbeam lab</title>
<a href="{address}">Open the Hornbeam lab</a>
</html>
"""


class Launcher:
    def __init__(self) -> None:
        self._file: Path | None = None

    def open(self, address: str) -> None:
        # A browser that is a snap, as on Ubuntu, sees neither /tmp nor hidden folders.
        home = Path.home()
        folder = home if (home / "snap").is_dir() else None
        with tempfile.NamedTemporaryFile(  # It is created with mode 600.
            "w", encoding="utf-8", prefix="hornbeam-lab-", suffix=".html", dir=folder, delete=False
        ) as file:
            self._file = Path(file.name)
            file.write(_REDIRECT.format(address=html.escape(address)))
        # In a thread, because some browsers do not return until they are closed.
        threading.Thread(target=webbrowser.open, args=(self._file.as_uri(),), daemon=True).start()

    def remove_file(self) -> None:
        """To be called when the page is visited, and again when the lab stops."""
        if self._file is not None:
            with suppress(OSError):  # It is gone already, or on Windows the browser still holds it.
                self._file.unlink()
