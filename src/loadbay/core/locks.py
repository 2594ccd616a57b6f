"""A lock on a file that ends with its holder, however the holder ends."""

import sqlite3
from pathlib import Path


class FileLock:
    """Excludes other processes and other threads. SQLite does the locking, so it works wherever Python does."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._holder: sqlite3.Connection | None = None

    def acquire(self, wait: float = 0) -> bool:
        connection = sqlite3.connect(self.path, timeout=wait, isolation_level=None, check_same_thread=False)
        try:
            connection.execute("PRAGMA journal_mode = OFF")
            connection.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            connection.close()
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            return False
        self._holder = connection
        return True

    def release(self) -> None:
        if self._holder is not None:
            self._holder.close()
            self._holder = None
