"""Running totals, for counters that must never fall. Retention leaves them alone."""

from dataclasses import dataclass
from datetime import datetime

from loadbay.catalog.database import Database
from loadbay.core.steps import StepResult


@dataclass(frozen=True)
class ExecutionTotal:
    plan: str
    status: str
    count: int
    seconds: float
    last_time: datetime
    last_seconds: float


@dataclass(frozen=True)
class StepTotal:
    load: str
    status: str
    count: int
    seconds: float
    inserted: int
    updated: int
    deleted: int
    rejected: int


class Totals:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add_execution(self, id: int) -> None:
        """In the transaction that ends it."""
        [row] = self._database.rows("SELECT plan, status, start_time, end_time FROM execution WHERE id = ?", id)
        seconds = _seconds(row["start_time"], row["end_time"])
        self._database.change(
            "INSERT INTO execution_total AS t VALUES (?, ?, 1, ?, ?, ?) ON CONFLICT (plan, status) DO UPDATE SET "
            "count = t.count + 1, seconds = t.seconds + excluded.seconds, "
            "last_time = excluded.last_time, last_seconds = excluded.last_seconds",
            *(row["plan"], row["status"], seconds, row["end_time"], seconds),
        )

    def add_step(self, load: str, status: str, start: datetime, end: datetime, result: StepResult) -> None:
        self._database.change(
            "INSERT INTO step_total AS t VALUES (?, ?, 1, ?, ?, ?, ?, ?) ON CONFLICT (load, status) DO UPDATE SET "
            "count = t.count + 1, seconds = t.seconds + excluded.seconds, inserted = t.inserted + excluded.inserted, "
            "updated = t.updated + excluded.updated, deleted = t.deleted + excluded.deleted, "
            "rejected = t.rejected + excluded.rejected",
            *(load, status, _seconds(start, end)),
            *(result.rows_inserted, result.rows_updated, result.rows_deleted, result.rows_rejected),
        )

    def of_executions(self) -> list[ExecutionTotal]:
        return [ExecutionTotal(**row) for row in self._database.rows("SELECT * FROM execution_total")]

    def of_steps(self) -> list[StepTotal]:
        return [StepTotal(**row) for row in self._database.rows("SELECT * FROM step_total")]


def _seconds(start: datetime | None, end: datetime) -> float:
    """A clock that is set back must not lower a counter."""
    return max((end - (start or end)).total_seconds(), 0)
