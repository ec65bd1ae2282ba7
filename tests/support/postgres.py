"""A throwaway PostgreSQL server. `python -m tests.support.postgres COMMAND…` runs a command beside one."""

import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager
from urllib.parse import urlsplit

import psycopg

from tests.support.ports import free_port
from tests.support.programs import program


class Postgres:
    def __init__(self):
        self.port = free_port()
        self.url = f"postgres://postgres@127.0.0.1:{self.port}/postgres"
        self._pg_ctl = program("pg_ctl")
        self._owner = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.

    def __enter__(self):
        self._folder = tempfile.mkdtemp(prefix="ctxadmin-postgres-")
        if self._owner:
            shutil.chown(self._folder, self._owner)
        self._control(
            "init", "-o", "--username=postgres --auth=trust --encoding=UTF8 --locale=C.UTF-8 --no-sync"
        )
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        options += (
            " -c fsync=off -c jit=off"  # Without fsync, only a crash of the whole machine loses a commit.
        )
        self._control("start", "--log", f"{self._folder}/log", "-o", options)

    def stop(self):
        """Stop as a crash would, with no checkpoint."""
        self._control("stop", "--mode=immediate", check=False)

    def _control(self, *arguments, check=True):
        command = [self._pg_ctl, "--silent", f"--pgdata={self._folder}/data", *arguments]
        subprocess.run(command, user=self._owner, cwd=self._folder, check=check)


@contextmanager
def scratch_database(server_url=None):
    """The URL of a new, empty database: on this server, the one in DATABASE_URL, or else its own."""
    server_url = server_url or os.environ.get("DATABASE_URL")
    if not server_url:
        with Postgres() as server:
            yield server.url
        return
    name = f"scratch_{uuid.uuid4().hex}"
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield urlsplit(server_url)._replace(path=name).geturl()
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


if __name__ == "__main__":
    with Postgres() as postgres:
        sys.exit(subprocess.call(sys.argv[1:], env={**os.environ, "DATABASE_URL": postgres.url}))
