"""A throw-away MariaDB that keeps a binary log. The superuser is `root`, with no password.

With LOADBAY_TEST_MYSQL set to the folder of MySQL's own `mysqld`, that is run instead.
"""

import os
import shutil
import subprocess
import uuid
from contextlib import suppress

import pymysql

from tests.servers import ServerMissing
from tests.servers.processes import Server
from tests.support import query

MYSQL = os.environ.get("LOADBAY_TEST_MYSQL")


class MariaDb(Server):
    """Keyword arguments are server settings."""

    def __init__(self, **settings):
        self._program = shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")
        if MYSQL:
            self._program = f"{MYSQL}/mysqld"
            settings = {"mysqlx": "OFF", "performance_schema": "OFF", "sync_binlog": 0} | settings
        if not self._program:
            raise ServerMissing("MariaDB is not installed: run `make servers`")
        log = {"server_id": 1, "log_bin": "binlog", "binlog_format": "ROW", "binlog_row_metadata": "FULL"}
        self._settings = log | {"bind_address": "127.0.0.1", "character_set_server": "utf8mb4"} | settings

    def prepare(self):
        self._options = ["--no-defaults", f"--datadir={self.folder}/data", "--innodb-log-file-size=32M"]
        # A server that starts deletes the temporary tables in its tmpdir, another server's too.
        self._options.append(f"--tmpdir={self.folder}")
        self._options += ["--user=root"] if os.geteuid() == 0 else []
        command = ["mariadb-install-db", *self._options, "--auth-root-authentication-method=normal", "--skip-test-db"]
        if MYSQL:
            command = [self._program, *self._options, "--initialize-insecure"]
        subprocess.run(command, check=True, capture_output=True)

    def commands(self):
        settings = self._settings | {"port": self.port, "socket": self.folder / "socket"}
        return [[self._program, *self._options, *(f"--{name}={value}" for name, value in settings.items())]]

    def is_ready(self):
        try:
            return query(self.url(), "SELECT 1")
        except pymysql.OperationalError:
            return False

    def url(self, database="mysql"):
        return f"mysql://root@127.0.0.1:{self.port}/{database}"

    def create_database(self):
        """The URL of a new, empty database."""
        name = f"db_{uuid.uuid4().hex[:12]}"
        query(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    def drop_database(self, url):
        name = url.rpartition("/")[2]
        # A session left in a transaction would hold the drop up.
        for (session,) in query(self.url(), f"SELECT id FROM information_schema.processlist WHERE db = '{name}'"):
            with suppress(pymysql.Error):
                query(self.url(), f"KILL {session}")
        query(self.url(), f"DROP DATABASE IF EXISTS {name}")
