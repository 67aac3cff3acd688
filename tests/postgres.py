"""A PostgreSQL server of the tests' own, on a socket in a temporary folder."""

import atexit
import os
import shutil
import subprocess
import tempfile
from functools import cache

import pytest


@cache
def socket_folder():
    folder = tempfile.mkdtemp()
    user = "nobody" if os.geteuid() == 0 else None  # The server refuses to be root.
    if user:
        shutil.chown(folder, user)

    def run(*command):
        subprocess.run(command, check=True, cwd=folder, user=user, stdout=subprocess.DEVNULL)

    atexit.register(shutil.rmtree, folder)
    run("initdb", "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")
    run("pg_ctl", "-D", "data", "-l", "log", "-o", f"-k {folder} -h '' -p 5432", "start")
    atexit.register(run, "pg_ctl", "-D", "data", "-m", "immediate", "stop")
    return folder


def run_psql(script):
    """The rows that it selects, as CSV."""
    if not all(map(shutil.which, ["initdb", "pg_ctl", "psql"])):
        pytest.skip("PostgreSQL's programs are not on PATH")
    server = f"host={socket_folder()} port=5432 user=test dbname=postgres client_encoding=UTF8"
    environment = {name: own for name, own in os.environ.items() if not name.startswith("PG")}
    command = ["psql", server, "-Xq", "--csv", "-v", "ON_ERROR_STOP=1"]
    return subprocess.check_output(command, input=script, encoding="utf-8", env=environment)
