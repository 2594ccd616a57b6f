"""A DuckDB file admits one writing process: this one holds it only while a session is open, for all its threads."""

import queue
import re
import threading
from collections import defaultdict
from collections.abc import Hashable
from pathlib import Path

import duckdb

from loadbay.connectors.database import wait_for_lock
from loadbay.connectors.source import quoted_text
from loadbay.connectors.standby import STANDBY
from loadbay.core.environment import Connection
from loadbay.core.errors import DefinitionError, UnavailableError
from loadbay.core.names import quote
from loadbay.core.steps import StepContext
from loadbay.core.uris import parse_url

# DuckDB's own default is most of the machine's memory, and its cache grows to fill it.
_SETTINGS = {"autoinstall_known_extensions": "false", "memory_limit": "2GB", "enable_progress_bar": "false"}
# A row group of these is a quarter of that limit.
_LONG_ROW_BYTES = 4096
# DuckDB gives such a file's catalog another name.
_RESERVED = ("", "main", "memory", "system", "temp")
# Before the next engine is started, so that the run that has just ended is on record first.
_PAUSE = 0.02
_HOLDER = re.compile(r"Conflicting lock is held in (.*?\(PID \d+\)(?: by user \w+)?)")


class SharedFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.table_locks: dict[Hashable, threading.Lock] = defaultdict(threading.Lock)
        self._mutex = threading.Lock()
        self._database: duckdb.DuckDBPyConnection | None = None
        self._sessions = 0
        self._is_read_only = False
        # What makes the file a session's default, if it is attached to an engine that was started ahead.
        self._use: str | None = None

    def join(self, connection: Connection, context: StepContext, read_only: bool) -> duckdb.DuckDBPyConnection:
        wait_for_lock(lambda: self._open(connection, read_only), connection, context)
        assert self._database is not None
        session = self._database.cursor()
        if self._use:
            session.execute(self._use)
        return session

    def leave(self) -> None:
        with self._mutex:
            self._sessions -= 1
            if not self._sessions and self._database is not None:
                database, self._database = self._database, None
                database.close()
                if STANDBY.is_on and _engines.empty():
                    threading.Timer(_PAUSE, lambda: _engines.put(duckdb.connect())).start()

    def make_room(self, connection: Connection, row_bytes: int) -> None:
        """DuckDB holds the long values of a row group in memory all at once, so for those it gets its own default."""
        if row_bytes > _LONG_ROW_BYTES and self._database and "memory_limit" not in parse_url(connection.url).query:
            with self._database.cursor() as session:
                session.execute("RESET memory_limit")

    def _open(self, connection: Connection, read_only: bool) -> str | None:
        with self._mutex:
            if self._sessions and self._is_read_only and not read_only:
                return f"{self.path} is being read by another load"
            try:
                if self._database is None:
                    self._database = _configured(self._connect(read_only), connection)
                    self._is_read_only = read_only
            except duckdb.Error as error:
                if "Could not set lock" not in str(error) and "used by another process" not in str(error):
                    raise UnavailableError(f"{self.path} cannot be opened: {error}") from error
                holder = _HOLDER.search(str(error))
                return f"{self.path} is held by {holder[1] if holder else 'another process'}"
            self._sessions += 1
            return None

    def _connect(self, read_only: bool) -> duckdb.DuckDBPyConnection:
        """Starting an engine costs ten times as much as attaching a file. Each serves once, so nothing lingers."""
        self._use = None
        name = self.path.name.partition(".")[0]
        try:
            engine = _engines.get_nowait() if STANDBY.is_on and name.lower() not in _RESERVED else None
        except queue.Empty:
            engine = None
        if engine is None:
            return duckdb.connect(self.path, read_only=read_only)
        try:
            engine.execute(
                f"ATTACH {quoted_text(str(self.path))} AS {quote(name)} (TYPE duckdb, READ_ONLY {read_only})"
            )
            engine.execute(f"SET temp_directory = {quoted_text(f'{self.path}.tmp')}")
        except duckdb.Error:
            engine.close()
            raise
        self._use = f"USE {quote(name)}.main"
        return engine


_engines: queue.SimpleQueue[duckdb.DuckDBPyConnection] = queue.SimpleQueue()
_files: dict[Path, SharedFile] = {}


def shared_file(path: Path) -> SharedFile:
    return _files.setdefault(path, SharedFile(path))


def _configured(database: duckdb.DuckDBPyConnection, connection: Connection) -> duckdb.DuckDBPyConnection:
    """Set these after opening: a program that has the file open with other settings could not share it otherwise."""
    for name, value in (_SETTINGS | parse_url(connection.url).query).items():
        try:
            database.execute(f'SET "{name.replace(chr(34), "")}" = $1', [value])
        except duckdb.Error as error:
            database.close()
            raise DefinitionError(f'The connection "{connection.name}" has a wrong setting: {error}') from error
    return database
