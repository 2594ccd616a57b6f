"""Which scheduler is in charge, and when it looks at each load."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from loadbay.catalog.database import Database, among, storable
from loadbay.catalog.owners import Owners, describe_owner

SILENCE_LIMIT = timedelta(seconds=60)


@dataclass(frozen=True)
class SchedulerState:
    running: bool = False
    process: str | None = None
    heartbeat_time: datetime | None = None
    problem: str | None = None
    # Whether the one that was in charge ended without saying so, or has fallen silent.
    dead: bool = False


@dataclass(frozen=True)
class Check:
    last_time: datetime
    next_time: datetime | None
    error: str | None


class Schedulers:
    def __init__(self, database: Database, owners: Owners, now: Callable[[], datetime]) -> None:
        self._database = database
        self._owners = owners
        self._now = now

    def take_charge(self, owner: str) -> bool:
        """False while another scheduler lives."""
        for row in self._database.rows("SELECT owner FROM scheduler"):
            if self._owners.alive(row["owner"]):
                return bool(row["owner"] == owner)
            self._database.change("DELETE FROM scheduler WHERE owner = ?", row["owner"])
        sql = "INSERT INTO scheduler VALUES (1, ?, ?, NULL) ON CONFLICT DO NOTHING"
        return self._database.change(sql, owner, self._now()) == 1

    def beat(self, owner: str, problem: str | None) -> None:
        sql = "UPDATE scheduler SET heartbeat_time = ?, problem = ? WHERE owner = ?"
        self._database.change(sql, self._now(), storable(problem), owner)

    def resign(self, owner: str) -> None:
        self._database.change("DELETE FROM scheduler WHERE owner = ?", owner)

    def state(self) -> SchedulerState:
        for row in self._database.rows("SELECT * FROM scheduler"):
            if self._now() - row["heartbeat_time"] < SILENCE_LIMIT and self._owners.alive(row["owner"]):
                return SchedulerState(True, describe_owner(row["owner"]), row["heartbeat_time"], row["problem"])
            return SchedulerState(False, describe_owner(row["owner"]), row["heartbeat_time"], dead=True)
        return SchedulerState()

    def record_check(self, load: str, check: Check) -> None:
        self._database.change(
            "INSERT INTO load_check VALUES (?, ?, ?, ?) ON CONFLICT (load) DO UPDATE "
            "SET last_time = excluded.last_time, next_time = excluded.next_time, error = excluded.error",
            *(load, check.last_time, check.next_time, storable(check.error)),
        )

    def check_errors(self) -> dict[str, str]:
        """Those that no later success has outdated."""
        rows = self._database.rows(
            "SELECT load, load_check.error FROM load_check LEFT JOIN load_state USING (load) "
            "WHERE load_check.error IS NOT NULL AND last_time > coalesce(success_time, '')"
        )
        return {row["load"]: row["error"] for row in rows}

    def checks(self, only: Collection[str] | None = None) -> dict[str, Check]:
        chosen, names = among("load", only)
        rows = self._database.rows(f"SELECT * FROM load_check WHERE {chosen}", names)
        return {row.pop("load"): Check(**row) for row in rows}
