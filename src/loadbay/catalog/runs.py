"""The latest runs of a plan or load, however long history is. A load's run is its part of an execution."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from loadbay.catalog.database import Database

# Summing stops here, so that a load of thousands of steps shows fewer runs and not a slow page.
MOST_STEPS = 20_000

# It hops from one execution to the next, where DISTINCT would read every step of each.
_OF_LOAD = """
WITH RECURSIVE taken (id) AS (
    SELECT max(execution_id) FROM execution_step WHERE load = ?1
    UNION ALL SELECT (SELECT max(execution_id) FROM execution_step WHERE load = ?1 AND execution_id < id)
    FROM taken WHERE id IS NOT NULL LIMIT ?2
)
SELECT id FROM taken UNION SELECT id FROM (SELECT id FROM execution WHERE plan = ?1 ORDER BY id DESC LIMIT ?2)
"""
_STATUS = """
CASE WHEN plan = ?1 OR status = 'OK' THEN status ELSE coalesce((
    SELECT status FROM execution_step INDEXED BY execution_step_not_ok
    WHERE load = ?1 AND execution_id = execution.id AND status <> 'OK'
    ORDER BY instr('RUNNING ERROR TIMEOUT WAITING CANCELED DISABLED', status) LIMIT 1
), 'OK') END
"""


@dataclass(frozen=True)
class Run:
    id: int
    plan: str
    status: str
    created_time: datetime


@dataclass(frozen=True)
class Measured:
    run: Run
    steps: int
    start_time: datetime | None
    end_time: datetime | None
    inserted: int
    updated: int
    deleted: int
    rejected: int

    @property
    def rows(self) -> int:
        return self.inserted + self.updated + self.deleted

    @property
    def seconds(self) -> float | None:
        return (self.end_time - self.start_time).total_seconds() if self.start_time and self.end_time else None


def latest(database: Database, name: str, limit: int) -> list[Run]:
    """Newest first."""
    columns = f"id, plan, {_STATUS} AS status, created_time"
    query = f"SELECT {columns} FROM execution WHERE id IN ({_OF_LOAD}) ORDER BY id DESC LIMIT ?2"
    return [Run(**row) for row in database.rows(query, name, limit)]


def measured(database: Database, name: str, limit: int) -> list[Measured]:
    """Newest first. A plan's figures are of all its steps."""
    sums = ", ".join(f"coalesce(sum(rows_{n}), 0) AS {n}" for n in ("inserted", "updated", "deleted", "rejected"))
    query = (
        f"SELECT count(*) AS steps, min(start_time) AS start_time, max(end_time) AS end_time, {sums} "
        "FROM execution_step WHERE execution_id = ?"
    )
    found, steps = [], 0
    for run in latest(database, name, limit):
        [row] = (
            database.rows(query, run.id) if run.plan == name else database.rows(f"{query} AND load = ?", run.id, name)
        )
        found.append(Measured(run, **row))
        if (steps := steps + row["steps"]) >= MOST_STEPS:
            break
    return found


def outcomes(database: Database, plans: Collection[str]) -> dict[str, str | None]:
    """How each load, and each of these plans, last ended."""
    last = "SELECT status FROM execution WHERE plan = value AND end_time IS NOT NULL ORDER BY id DESC LIMIT 1"
    query = f"SELECT load AS name, status FROM load_state UNION ALL SELECT value, ({last}) FROM json_each(?)"
    return {row["name"]: row["status"] for row in database.rows(query, json.dumps(list(plans)))}


def unfinished_plans(database: Database) -> set[str]:
    query = "SELECT plan FROM execution WHERE status"
    return {row["plan"] for row in database.rows(f"{query} = 'RUNNING' UNION ALL {query} = 'SCHEDULED'")}


def success_time(database: Database, plan: str) -> datetime | None:
    query = "SELECT end_time FROM execution WHERE plan = ? AND status = 'OK' ORDER BY id DESC LIMIT 1"
    return next((row["end_time"] for row in database.rows(query, plan)), None)
