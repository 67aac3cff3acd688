"""Who the lab answers, how it refuses, and its command."""

import json
import signal
import subprocess
import sys
import urllib.request
from dataclasses import asdict

import pytest

from hornbeam.cli.lab import lab
from hornbeam.lab.backend import MOST_UPLOAD_BYTES, Backend
from hornbeam.lab.presets import PRESETS
from hornbeam.lab.server import listen, make_app
from tests.systems import IS_WINDOWS

OWN = {"Origin": "http://localhost"}
SETTINGS = asdict(PRESETS[0].settings)
ROWS = "".join(f"{row};{row % 7},5;{'ab'[row > 20]}\r\n" for row in range(40))
TABLE = f"größe;share;kind\r\n{ROWS}".encode("cp1252")


@pytest.fixture
def client():
    """Calls the application in this process: no request leaves it."""
    return make_app(Backend(), "secret").test_client()


def test_the_page_may_load_nothing_from_elsewhere(client):
    with client.get("/secret/") as response:
        policy = response.headers["Content-Security-Policy"]
    assert response.status_code == 200
    assert policy.startswith("default-src 'none'")
    sources = {source for rule in policy.split(";") for source in rule.split()[1:]}
    assert sources == {"'none'", "'self'", "'script'"}


@pytest.mark.parametrize("path", ["/", "/opening", "/other/opening", "/static/main.js"])
def test_nothing_is_served_without_the_secret(client, path):
    response = client.get(path)
    assert response.status_code == 404
    assert "secret" not in response.text


@pytest.mark.parametrize("host", ["other.example", "localhost.other.example"])
def test_another_host_name_is_refused(client, host):
    assert client.get("/secret/opening", headers={"Host": host}).status_code == 400


@pytest.mark.parametrize("origin", ["http://other.example", "http://localhost:81", "null", None])
@pytest.mark.parametrize("path", ["/secret/view", "/secret/file", "/secret/file/0"])
def test_a_post_from_another_origin_is_refused(client, path, origin):
    headers = {"Origin": origin} if origin else {}
    assert client.post(path, json=SETTINGS, headers=headers).status_code == 403


def test_oversized_requests_are_refused(client):
    padded = SETTINGS | {"padding": "x" * 40_000}
    assert client.post("/secret/view", json=padded, headers=OWN).status_code == 413
    length = {"CONTENT_LENGTH": str(MOST_UPLOAD_BYTES + 1)}
    assert client.post("/secret/file", headers=OWN, environ_overrides=length).status_code == 413


def test_the_most_added_points_fit_in_a_request(client):
    data = SETTINGS["data"] | {"added": [[-1 / 3e-100 / 7, -1 / 7e100, 1]] * 200}
    response = client.post("/secret/view", json=SETTINGS | {"data": data}, headers=OWN)
    assert len(response.json["training"]["across"]) == 350


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("data", {"n_points": 10**9}, "n_points must be a number from 10 to 500"),
        ("data", {"noise": float("nan")}, "noise must be"),
        ("data", {"seed": 1.5}, "whole number"),
        ("data", {"source": ["circle"]}, "source must be one of"),
        ("data", {"added": [[0, 0, 1]] * 201}, "At most 200 points"),
        ("data", {"added": [[0, 0]]}, "must have 3 values"),
        ("data", {"added": [[0, 0, 2]]}, "class must be from 0 to 1"),
        ("data", {"added": [[0, "0", 1]]}, "must be a number"),
        ("data", {"source": "file"}, "columns must be"),
        ("data", {"source": "file", "columns": {"file": 3, "target": 0, "across": 1}}, "no longer"),
        ("learner", {"n_estimators": 201}, "n_estimators must be"),
        ("learner", {"family": "boosting"}, "depth must be"),
        ("pinned", {"rate": True}, "rate must be"),
    ],
)
def test_settings_out_of_bounds_are_named(client, part, change, message):
    settings = SETTINGS | {part: SETTINGS[part] | change}
    response = client.post("/secret/view", json=settings, headers=OWN)
    assert response.status_code == 400
    assert message in response.json["error"]


def test_an_upload_is_read_as_people_save_it_and_leaves_no_copy(client, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    file = client.post("/secret/file?name=../mine.csv", data=TABLE, headers=OWN).json
    assert (file["names"], file["features"]) == (["größe", "share", "kind"], [0, 1])
    assert list(tmp_path.iterdir()) == []


def test_the_reading_options_reach_the_reader_and_its_notes_come_back(client):
    file = client.post("/secret/file?no-header=on&drop=column_2", data=ROWS, headers=OWN).json
    assert file["names"] == ["column_1", "column_3"]
    file = client.post("/secret/file?target=kind", data=TABLE + TABLE, headers=OWN).json
    assert "header" in file["notes"][0]


def test_an_unreadable_upload_is_called_by_the_users_name_for_it(client):
    response = client.post("/secret/file?name=mine.csv&target=days", data=TABLE, headers=OWN)
    assert response.json["error"].startswith("mine.csv")
    assert "'days'" in response.json["error"]


def test_it_listens_on_loopback_only_and_names_a_port_that_is_taken():
    server, address = listen(Backend(), 0)
    try:
        host, port = server.socket.getsockname()
        assert host == "127.0.0.1"
        assert address.startswith(f"http://127.0.0.1:{port}/")
        with pytest.raises(ValueError, match=f"Cannot listen on port {port}"):
            listen(Backend(), port)
    finally:
        server.close()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "waitress", None)
    with pytest.raises(ImportError, match=r"needs waitress, from the extra hornbeam\[lab\]"):
        lab.main(["--no-browser"], standalone_mode=False)


# Windows sends Ctrl-C only to every process of a console, so the command presses it itself.
INTERRUPTED_BY_A_FILE = """
import _thread, os, time, hornbeam.cli
def watch():
    while not os.path.exists("ctrl-c"):
        time.sleep(0.05)
    _thread.interrupt_main()
_thread.start_new_thread(watch, ())
hornbeam.cli.main()
"""


def test_the_command_serves_a_file_until_it_is_interrupted(tmp_path):
    (tmp_path / "mine.csv").write_bytes(TABLE)
    program = ["-c", INTERRUPTED_BY_A_FILE] if IS_WINDOWS else ["-m", "hornbeam"]
    command = [sys.executable, *program, "lab", str(tmp_path / "mine.csv"), "--no-browser"]
    command += ["--target", "kind", "--column", "Share", "--column", "größe"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        cwd=tmp_path,
        preexec_fn=None if IS_WINDOWS else lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            address = process.stdout.readline().strip()
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(address + "opening", timeout=60) as response:
                file = json.load(response)["file"]
            (tmp_path / "ctrl-c").touch() if IS_WINDOWS else process.send_signal(signal.SIGINT)
            errors = process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert file["columns"] == {"file": 0, "target": 2, "across": 1, "up": 0, "task": None}
    assert process.returncode == 0
    assert "Traceback" not in errors
