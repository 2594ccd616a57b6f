"""The troubles that stand, and the outbox of alerts about them.

An alert is written with the change that it tells of, then copied for each destination that wants it, and deleted
once sent. A destination is known by its place in the project's list, since its URL is a secret.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from loadbay.catalog.database import Database, storable
from loadbay.catalog.owners import Owners

Trouble = Literal["error", "unreachable", "late", "rejects", "disabled"]
Event = Trouble | Literal["failing", "schema_change", "recovered"]

_FACTS = "name, event, detail, execution_id, time"


@dataclass(frozen=True)
class Alert:
    id: int
    # Of a load or plan.
    name: str
    event: Event
    detail: str
    execution_id: int | None
    time: datetime
    failures: int


class Alerts:
    def __init__(self, database: Database, owners: Owners, now: Callable[[], datetime]) -> None:
        self._database = database
        self._owners = owners
        self._now = now

    def add(self, name: str, event: Event, detail: str | None, execution_id: int | None = None) -> None:
        sql = f"INSERT INTO alert ({_FACTS}) VALUES (?, ?, ?, ?, ?)"
        self._database.change(sql, name, event, storable(detail or ""), execution_id, self._now())

    def begin(self, name: str, trouble: Trouble, detail: str | None, execution_id: int | None = None) -> None:
        """Alert, unless the trouble stands already."""
        with self._database.transaction():
            if self._database.change("INSERT INTO trouble VALUES (?, ?) ON CONFLICT DO NOTHING", name, trouble):
                self.add(name, trouble, detail, execution_id)

    def end(self, name: str, trouble: Trouble, recovery: str | None = None, execution_id: int | None = None) -> None:
        """With `recovery`, alert if that was the last thing that kept the load from being well."""
        others = "SELECT kind FROM trouble WHERE name = ? AND kind IN ('error', 'unreachable', 'late')"
        with self._database.transaction():
            ended = self._database.change("DELETE FROM trouble WHERE name = ? AND kind = ?", name, trouble)
            if ended and recovery and not self._database.rows(others, name):
                self.add(name, "recovered", recovery, execution_id)

    def standing(self, trouble: Trouble) -> set[str]:
        return {row["name"] for row in self._database.rows("SELECT name FROM trouble WHERE kind = ?", trouble)}

    def address(self, destinations: Callable[[Event], Sequence[int]]) -> None:
        new = "SELECT id, event FROM alert WHERE destination IS NULL ORDER BY id LIMIT 200"
        copy = f"INSERT INTO alert ({_FACTS}, destination) SELECT {_FACTS}, ? FROM alert WHERE id = ?"
        while self._database.rows(new):
            with self._database.transaction():
                for row in self._database.rows(new):
                    for destination in destinations(row["event"]):
                        self._database.change(copy, destination, row["id"])
                    self.remove(row["id"])

    def drop_beyond(self, destinations: int) -> None:
        if self._database.rows("SELECT id FROM alert WHERE destination >= ? LIMIT 1", destinations):
            self._database.change("DELETE FROM alert WHERE destination >= ?", destinations)

    def is_due(self, destination: int) -> bool:
        """Only the oldest may go, so that a recovery never overtakes its failure."""
        oldest = "SELECT retry_time, sender FROM alert WHERE destination = ? ORDER BY id LIMIT 1"
        return any(
            (row["retry_time"] is None or row["retry_time"] <= self._now())
            and (row["sender"] is None or not self._owners.alive(row["sender"]))
            for row in self._database.rows(oldest, destination)
        )

    def claim(self, destination: int, sender: str) -> Alert | None:
        with self._database.transaction():
            if not self.is_due(destination):
                return None
            [row] = self._database.rows(
                "UPDATE alert SET sender = ? WHERE id = (SELECT min(id) FROM alert WHERE destination = ?) "
                f"RETURNING id, {_FACTS}, failures",
                *(sender, destination),
            )
        return Alert(**row)

    def postpone(self, id: int, until: datetime, error: str) -> None:
        sql = "UPDATE alert SET sender = NULL, failures = failures + 1, retry_time = ?, error = ? WHERE id = ?"
        self._database.change(sql, until, storable(error), id)

    def remove(self, id: int) -> None:
        self._database.change("DELETE FROM alert WHERE id = ?", id)

    def stuck(self) -> Mapping[int, str]:
        """Why the last try failed, by destination."""
        rows = self._database.rows("SELECT destination, error FROM alert WHERE error IS NOT NULL")
        return {row["destination"]: row["error"] for row in rows}
