"""Executions. RUNNING leads to OK, ERROR or CANCELED; only a scheduler's retry goes from ERROR back to RUNNING."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from loadbay.catalog.database import Database, storable
from loadbay.catalog.owners import Owners, describe_owner
from loadbay.catalog.steps import Step, Steps
from loadbay.core.errors import PlanActiveError

Status = Literal["SCHEDULED", "RUNNING", "OK", "ERROR", "CANCELED", "TIMEOUT"]
Trigger = Literal["MANUAL", "SCHEDULE", "EVENT", "RETRY"]

_COLUMNS = 'id, plan, status, "trigger", resumed_from, created_time, start_time, end_time, error'
_ACTIVE = "status IN ('SCHEDULED', 'RUNNING')"


@dataclass(frozen=True)
class Execution:
    id: int
    plan: str
    status: Status
    trigger: Trigger
    resumed_from: int | None
    created_time: datetime
    start_time: datetime | None
    end_time: datetime | None
    error: str | None
    steps: list[Step] = field(default_factory=list)


class Executions:
    def __init__(self, database: Database, steps: Steps, owners: Owners, now: Callable[[], datetime]) -> None:
        self._database = database
        self._steps = steps
        self._owners = owners
        self._now = now

    def start(self, plan: str, trigger: Trigger, owner: str, tick: datetime | None = None) -> int:
        """Retries in a row share one execution, so that a target that is down for a week leaves two."""
        self.close_orphans("plan = ?", plan)
        with self._database.transaction():
            if trigger == "RETRY" and (reopened := self._reopen(plan, owner)):
                return reopened
            now = self._now()
            created = self._database.rows(
                'INSERT INTO execution (plan, status, "trigger", owner, scheduled_time, created_time, start_time) '
                "VALUES (?, 'RUNNING', ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING id",
                *(plan, trigger, owner, tick, now, now),
            )
            if not created:
                raise self._refusal(plan)
            return int(created[0]["id"])

    def finish(self, id: int, owner: str, status: Status, error: str | None = None) -> None:
        with self._database.transaction():
            if self._database.change(
                "UPDATE execution SET status = ?, error = ?, end_time = ? "
                "WHERE id = ? AND owner = ? AND status = 'RUNNING'",
                *(status, storable(error), self._now(), id, owner),
            ):
                self._steps.close_unfinished(id, error)

    def close_orphans(self, condition: str = "TRUE", *values: object) -> None:
        for row in self._database.rows(f"SELECT id, owner FROM execution WHERE {_ACTIVE} AND {condition}", *values):
            if row["owner"] and not self._owners.alive(row["owner"]):
                error = f"Interrupted: {describe_owner(row['owner'])} left it unfinished. The next run goes on from it."
                self.finish(row["id"], row["owner"], "ERROR", error)

    def get(self, id: int) -> Execution | None:
        rows = self._database.rows(f"SELECT {_COLUMNS} FROM execution WHERE id = ?", id)
        return Execution(**rows[0], steps=self._steps.of(id)) if rows else None

    def newest(self, name: str | None, limit: int) -> list[Execution]:
        """Without their steps. A name selects that plan's executions and those in which that load took part."""
        if name is None:
            rows = self._database.rows(f"SELECT {_COLUMNS} FROM execution ORDER BY id DESC LIMIT ?", limit)
        else:
            rows = self._database.rows(
                f"SELECT {_COLUMNS} FROM execution WHERE id IN ("
                "SELECT id FROM (SELECT id FROM execution WHERE plan = ? ORDER BY id DESC LIMIT ?) AS of_plan UNION "
                "SELECT execution_id FROM (SELECT DISTINCT execution_id FROM execution_step WHERE load = ? "
                "ORDER BY execution_id DESC LIMIT ?) AS of_load) ORDER BY id DESC LIMIT ?",
                *(name, limit, name, limit, limit),
            )
        return [Execution(**row) for row in rows]

    def _reopen(self, plan: str, owner: str) -> int | None:
        rows = self._database.rows(
            "UPDATE execution SET status = 'RUNNING', owner = ?, error = NULL, end_time = NULL "
            "WHERE id = ? AND plan = ? AND status = 'ERROR' AND \"trigger\" = 'RETRY' RETURNING id",
            *(owner, next((latest.id for latest in self.newest(plan, 1)), None), plan),
        )
        return rows[0]["id"] if rows else None

    def _refusal(self, plan: str) -> PlanActiveError:
        for row in self._database.rows(f"SELECT * FROM execution WHERE {_ACTIVE} AND plan = ?", plan):
            return PlanActiveError(
                f'"{plan}" is already active: execution {row["id"]}, run by {describe_owner(row["owner"])} since '
                f"{row['created_time']:%Y-%m-%d %H:%M:%S} UTC. Wait for its end: loadbay logs {row['id']} --follow"
            )
        return PlanActiveError(f'"{plan}" has already run for this tick of its schedule.')
