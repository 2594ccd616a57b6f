"""Steps. WAITING leads to RUNNING and then to OK, ERROR or CANCELED. A retry is WAITING again, as the next attempt."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Literal

from loadbay.catalog.database import Database, storable
from loadbay.core.steps import StepResult

StepStatus = Literal["WAITING", "RUNNING", "OK", "ERROR", "DISABLED", "CANCELED", "TIMEOUT"]


@dataclass(frozen=True)
class Step:
    name: str
    load: str
    status: StepStatus
    error: str | None
    message: str | None
    blocked_by: str | None
    start_time: datetime | None
    end_time: datetime | None
    attempt: int
    rows_inserted: int
    rows_updated: int
    rows_deleted: int
    rows_rejected: int


@dataclass(frozen=True)
class Attempt:
    execution_id: int
    step: str
    number: int


_COLUMNS = ", ".join(field.name for field in fields(Step))


class Steps:
    def __init__(self, database: Database, now: Callable[[], datetime]) -> None:
        self._database = database
        self._now = now

    def add(self, execution_id: int, name: str, load: str, position: int) -> Attempt:
        [row] = self._database.rows(
            "INSERT INTO execution_step (execution_id, name, load, position, status) VALUES (?, ?, ?, ?, 'WAITING') "
            "ON CONFLICT (execution_id, name) DO UPDATE SET status = 'WAITING', attempt = execution_step.attempt + 1, "
            "error = NULL, message = NULL, start_time = NULL, end_time = NULL RETURNING attempt",
            *(execution_id, name, load, position),
        )
        return Attempt(execution_id, name, row["attempt"])

    def start(self, attempt: Attempt) -> None:
        self._database.change(
            "UPDATE execution_step SET status = 'RUNNING', start_time = ? "
            "WHERE execution_id = ? AND name = ? AND attempt = ? AND status = 'WAITING'",
            *(self._now(), attempt.execution_id, attempt.step, attempt.number),
        )

    def finish(self, attempt: Attempt, status: StepStatus, result: StepResult) -> None:
        self._database.change(
            "UPDATE execution_step SET status = ?, error = ?, message = ?, end_time = ?, "
            "rows_inserted = rows_inserted + ?, rows_updated = rows_updated + ?, "
            "rows_deleted = rows_deleted + ?, rows_rejected = rows_rejected + ? "
            "WHERE execution_id = ? AND name = ? AND attempt = ? AND status = 'RUNNING'",
            *(status, storable(result.error), storable(result.message), self._now()),
            *(result.rows_inserted, result.rows_updated, result.rows_deleted, result.rows_rejected),
            *(attempt.execution_id, attempt.step, attempt.number),
        )

    def close_unfinished(self, execution_id: int, error: str | None) -> None:
        self._database.change(
            "UPDATE execution_step SET status = 'ERROR', error = ?, end_time = ? "
            "WHERE execution_id = ? AND status = 'RUNNING'",
            *(storable(error or "Interrupted."), self._now(), execution_id),
        )
        self._database.change(
            "UPDATE execution_step SET status = 'CANCELED', end_time = ? WHERE execution_id = ? AND status = 'WAITING'",
            *(self._now(), execution_id),
        )
        self._database.change("DELETE FROM load_claim WHERE execution_id = ?", execution_id)

    def claim(self, execution_id: int, load: str) -> int:
        """Try to reserve the load, and return the execution that has it now."""
        with self._database.transaction():
            self._database.change("INSERT INTO load_claim VALUES (?, ?) ON CONFLICT DO NOTHING", load, execution_id)
            [row] = self._database.rows("SELECT execution_id FROM load_claim WHERE load = ?", load)
        return int(row["execution_id"])

    def release(self, execution_id: int, load: str) -> None:
        self._database.change("DELETE FROM load_claim WHERE load = ? AND execution_id = ?", load, execution_id)

    def claimed(self) -> set[str]:
        return {row["load"] for row in self._database.rows("SELECT load FROM load_claim")}

    def of(self, execution_id: int) -> list[Step]:
        sql = f"SELECT {_COLUMNS} FROM execution_step WHERE execution_id = ? ORDER BY position"
        return [Step(**row) for row in self._database.rows(sql, execution_id)]

    def last_result(self, load: str) -> tuple[int, Step] | None:
        """The load's newest step that ran to an end, a failed one first, and its execution."""
        rows = self._database.rows(
            f"SELECT execution_id, {_COLUMNS} FROM execution_step "
            "WHERE load = ? AND start_time IS NOT NULL AND end_time IS NOT NULL "
            "ORDER BY execution_id DESC, status = 'OK' LIMIT 1",
            load,
        )
        return (rows[0].pop("execution_id"), Step(**rows[0])) if rows else None
