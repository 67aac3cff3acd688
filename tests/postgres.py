"""A PostgreSQL server of the tests' own, on a socket in a temporary folder."""

import atexit
import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path


@cache
def programs_folder():
    """None if no server is installed. Debian puts only `pg_config` and the clients on PATH."""
    path = os.get_exec_path()
    if shutil.which("pg_config"):
        path.append(subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
    initdb = shutil.which("initdb", path=os.pathsep.join(path))
    return initdb and Path(initdb).resolve().parent


@cache
def socket_folder():
    folder = tempfile.mkdtemp()
    user = "nobody" if os.geteuid() == 0 else None  # The server refuses to be root.
    if user:
        shutil.chown(folder, user)

    def run(program, *arguments):
        command = [programs_folder() / program, "-D", "data", *arguments]
        subprocess.run(
            command,
            check=True,
            cwd=folder,
            user=user,
            env=_environment(),
            stdout=subprocess.DEVNULL,
        )

    atexit.register(shutil.rmtree, folder)
    run("initdb", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")
    run("pg_ctl", "-l", "log", "-o", f"-k {folder} -h '' -p 5432 -F", "start")
    atexit.register(run, "pg_ctl", "-m", "immediate", "stop")
    return folder


def _environment():
    """Without the variables that could point a program to another server."""
    return {name: value for name, value in os.environ.items() if not name.startswith("PG")}


def run_psql(script):
    """The rows that it selects, as CSV."""
    server = f"host={socket_folder()} port=5432 user=test dbname=postgres client_encoding=UTF8"
    command = [programs_folder() / "psql", server, "-Xq", "--csv", "-v", "ON_ERROR_STOP=1"]
    return subprocess.check_output(command, input=script, encoding="utf-8", env=_environment())


def create_table(name, frame):
    """A script that copies the frame into a temporary table."""
    types = {"O": "text", "M": "timestamp", "f": "float8", "b": "boolean", "i": "bigint"}
    types["u"] = "numeric"
    columns = ", ".join(
        '"{}" {}'.format(
            name.replace('"', '""'), "timestamptz" if hasattr(kind, "tz") else types[kind.kind]
        )
        for name, kind in frame.dtypes.items()
    )
    rows = frame.to_csv(header=False, index=False, na_rep="missing")
    return (
        f"CREATE TEMP TABLE {name} ({columns});\n"
        f"COPY {name} FROM STDIN (FORMAT csv, NULL 'missing');\n{rows}\\.\n"
    )
