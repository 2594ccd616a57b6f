"""When each step that `reload_every` spaces out last reloaded. Retention leaves this alone."""

from datetime import datetime

from loadbay.catalog.database import Database


class Reloads:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, load: str) -> dict[str, datetime]:
        rows = self._database.rows("SELECT step, time FROM reload WHERE load = ?", load)
        return {row["step"]: row["time"] for row in rows}

    def note(self, load: str, step: str, time: datetime) -> None:
        sql = "INSERT INTO reload VALUES (?, ?, ?) ON CONFLICT (load, step) DO UPDATE SET time = excluded.time"
        self._database.change(sql, load, step, time)

    def forget(self, load: str) -> None:
        self._database.change("DELETE FROM reload WHERE load = ?", load)
