"""A throw-away PostgreSQL: `with Postgres() as server: url = server.create_database()`."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from tests.servers import ServerMissing, free_port


def programs() -> Path:
    """The folder that holds initdb, pg_ctl and psql. Debian keeps it off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = shutil.which("initdb") or (debian and debian[-1])
    if not initdb:
        raise ServerMissing("PostgreSQL is not installed: install the package postgresql, or put initdb on the PATH")
    return Path(initdb).resolve().parent


class Postgres:
    """Keyword arguments are server settings. The superuser is `postgres`, with no password."""

    def __init__(self, **settings: str) -> None:
        self.programs = programs()
        self.port = free_port()
        self._settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "", "port": self.port, **settings}
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        self._running = False

    def __enter__(self) -> "Postgres":
        self._folder = Path(tempfile.mkdtemp(prefix="loadbay-postgres-"))
        self.log = self._folder / "server.log"
        try:
            if self._user:
                shutil.chown(self._folder, self._user)
            self._run("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-locale", "--no-sync")
            with (self._folder / "data/postgresql.conf").open("a") as configuration:
                configuration.writelines(f"{name} = '{value}'\n" for name, value in self._settings.items())
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop("immediate")
        shutil.rmtree(self._folder)

    def start(self) -> None:
        """Returns once connections are accepted, on the same port and with the same data as before."""
        if not self._running:
            self._run("pg_ctl", "start", "--wait", f"--log={self.log}")
            self._running = True

    def stop(self, mode: str = "fast") -> None:
        """Drops every connection. The mode `immediate` is a crash: the next start recovers from the log."""
        if self._running:
            self._run("pg_ctl", "stop", "--wait", f"--mode={mode}")
            self._running = False

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def create_database(self) -> str:
        """The URL of a new, empty database."""
        name = f"db_{uuid.uuid4().hex[:12]}"
        self._execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def drop_database(self, url: str) -> None:
        self._execute(f"DROP DATABASE IF EXISTS {url.rpartition('/')[2]} WITH (FORCE)")

    def _execute(self, statement: str) -> None:
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)

    def _run(self, program: str, *arguments: str) -> None:
        command = [self.programs / program, *arguments, "--pgdata=data"]
        done = subprocess.run(command, cwd=self._folder, user=self._user, capture_output=True, text=True)
        if done.returncode:
            log = self.log.read_text() if self.log.exists() else ""
            raise RuntimeError(f"{program} failed:\n{done.stderr}{log}")
