"""Serve the page to this machine's user, and to nobody else.

Loopback keeps out other machines; the Host and Origin checks, other sites in the user's browser;
and a secret in the address, the machine's other users.
"""

from __future__ import annotations

import io
import logging
import mimetypes
import secrets
from collections.abc import Callable
from typing import Any

import waitress
from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException

from hornbeam.lab.backend import MOST_UPLOAD_BYTES, Backend
from hornbeam.lab.reading_options import request_of
from hornbeam.lab.settings import read_data, read_settings
from hornbeam.lab.views import Json

LOOPBACK = "127.0.0.1"
_MOST_SETTINGS_BYTES = 2**15
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def make_app(backend: Backend, secret: str, on_visit: Callable[[], None] = lambda: None) -> Flask:
    # Browsers refuse a module of any other type, and the Windows registry may name one.
    mimetypes.add_type("text/javascript", ".js")
    app = Flask(__name__, static_url_path=f"/{secret}/static")
    app.config.update(
        TRUSTED_HOSTS=[LOOPBACK, "localhost"], MAX_CONTENT_LENGTH=_MOST_SETTINGS_BYTES
    )

    @app.before_request
    def refuse_other_sites() -> None:
        # Browsers send Origin with every POST, and with a script's GET from another site.
        expected = f"http://{request.host}"
        if request.origin != expected and (request.origin or request.method == "POST"):
            abort(403, "The lab serves only its own page.")

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.get(f"/{secret}/")
    def page() -> Response:
        on_visit()
        return app.send_static_file("index.html")

    @app.get(f"/{secret}/opening")
    def opening() -> Json:
        return backend.opening()

    @app.post(f"/{secret}/view")
    def view() -> Json:
        return backend.view(read_settings(request.get_json()))

    @app.post(f"/{secret}/file")
    def file() -> Json:
        request.max_content_length = MOST_UPLOAD_BYTES
        content, name = io.BytesIO(request.get_data(cache=False)), request.args.get("name")
        return backend.open_file(content, name or "The file", request_of(request.args))

    @app.post(f"/{secret}/file/<int:number>")
    def read_again(number: int) -> Json:
        given = request.get_json()
        data = None if given is None else read_data(given)
        return backend.read_again(number, request_of(request.args), data)

    @app.errorhandler(ValueError)
    def mistake(error: ValueError) -> tuple[Json, int]:
        return {"error": str(error)}, 400

    @app.errorhandler(HTTPException)
    def refusal(error: HTTPException) -> tuple[Json, int]:
        hint = "Open the whole address that `hornbeam lab` printed; it changes at each start."
        return {"error": hint if error.code == 404 else error.description}, error.code or 500

    return app


def listen(
    backend: Backend, port: int, on_visit: Callable[[], None] = lambda: None
) -> tuple[Any, str]:
    """A server to `run`, and the page's address. Port 0 is any free one."""
    secret = secrets.token_urlsafe(16)
    # A page asks for all its modules at once, and waitress would warn of each that waits.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    try:
        server = waitress.create_server(
            make_app(backend, secret, on_visit),
            host=LOOPBACK,
            port=port,
            max_request_body_size=MOST_UPLOAD_BYTES + 1,
            max_request_header_size=2**15,
        )
    except OSError as error:
        raise ValueError(
            f"Cannot listen on port {port}: {error.strerror}. Without --port, a free one is taken."
        ) from error
    return server, f"http://{LOOPBACK}:{server.effective_port}/{secret}/"
