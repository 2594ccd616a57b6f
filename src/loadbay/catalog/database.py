"""The catalog's connection and its migrations. All that is particular to SQLite is here."""

import json
import sqlite3
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from loadbay.core.errors import DefinitionError, UnavailableError
from loadbay.core.secrets import redact

MIGRATIONS = sorted((Path(__file__).parent / "migrations").glob("*.sql"))
BUSY_SECONDS = 30
LARGEST_ID = 2**63 - 1


def storable(text: str | None) -> str | None:
    """Free text without its secrets, and without what a database refuses: NUL, and a file name's stray bytes."""
    return text and redact(text).replace("\0", "\\x00").encode(errors="backslashreplace").decode()


def among(column: str, names: Collection[str] | None) -> tuple[str, str]:
    """Return a condition and its one value. None stands for every name."""
    if names is None:
        return "?", "1"
    return f"{column} IN (SELECT value FROM json_each(?))", json.dumps(list(names))


class Database:
    """One connection, which the threads of a process take in turn. Columns named `…time` are datetimes."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._turn = threading.RLock()
        with self._access():
            self._connection = sqlite3.connect(
                path or ":memory:", timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
        try:
            self._configure()
            self._migrate()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with self._turn:
            self._connection.close()

    def rows(self, sql: str, *values: object) -> list[dict[str, Any]]:
        with self._access():
            cursor = self._connection.execute(sql, _encode(values))
            names = [column[0] for column in cursor.description]
            return [{name: _decode(name, value) for name, value in zip(names, row, strict=True)} for row in cursor]

    def change(self, sql: str, *values: object) -> int:
        """Return how many rows were changed."""
        with self._access():
            return self._connection.execute(sql, _encode(values)).rowcount

    def change_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self.transaction():
            self._connection.executemany(sql, map(_encode, rows))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """One inside another joins it."""
        with self._access():
            if self._connection.in_transaction:
                yield
                return
            self._connection.execute("BEGIN IMMEDIATE")
            with self._connection:
                yield

    @contextmanager
    def _access(self) -> Iterator[None]:
        with self._turn:
            try:
                yield
            except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
                raise
            except sqlite3.DatabaseError as error:
                raise UnavailableError(f"The catalog {self._path} cannot be used: {error}.") from error

    def _configure(self) -> None:
        with self._access():
            # SQLite does not wait for its turn to change the journal, and two processes may create the file at once.
            deadline = time.monotonic() + BUSY_SECONDS
            while True:
                try:
                    self._connection.execute("PRAGMA journal_mode = WAL")
                    break
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                        raise
                    time.sleep(0.01)
            # A power cut may lose the last of the history. What has been loaded is recorded in the target.
            self._connection.execute("PRAGMA synchronous = NORMAL")
            self._connection.execute("PRAGMA foreign_keys = ON")

    def _migrate(self) -> None:
        if self._version() == len(MIGRATIONS):
            return
        with self.transaction():
            found = self._version()
            if found > len(MIGRATIONS):
                raise DefinitionError(
                    f"The catalog {self._path} has version {found}, and this loadbay knows only "
                    f"version {len(MIGRATIONS)}. Upgrade loadbay."
                )
            for version, migration in enumerate(MIGRATIONS[found:], start=found + 1):
                for statement in migration.read_text(encoding="utf-8").split(";\n"):
                    self.change(statement)
                self.change("INSERT INTO schema_version VALUES (?)", version)

    def _version(self) -> int:
        if not self.rows("SELECT name FROM sqlite_master WHERE name = 'schema_version'"):
            return 0
        return int(self.rows("SELECT max(version) AS version FROM schema_version")[0]["version"])


def _encode(values: Sequence[object]) -> list[object]:
    return [v.astimezone(UTC).isoformat(timespec="microseconds") if isinstance(v, datetime) else v for v in values]


def _decode(name: str, value: Any) -> Any:
    return datetime.fromisoformat(value) if value is not None and name.endswith("time") else value
