"""How a plan's executions went, without their steps."""

from dataclasses import dataclass
from datetime import datetime

from loadbay.catalog.database import Database
from loadbay.catalog.executions import Status, Trigger


@dataclass(frozen=True)
class Outcome:
    id: int
    plan: str
    status: Status
    trigger: Trigger
    created_time: datetime
    start_time: datetime | None
    end_time: datetime | None
    error: str | None
    # The first step that failed, and why.
    cause: str | None


class Outcomes:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, id: int) -> Outcome | None:
        return next(iter(self._where("id = ?", id)), None)

    def of(self, plan: str, offset: int, limit: int) -> list[Outcome]:
        """Newest first."""
        return self._where("plan = ? ORDER BY id DESC LIMIT ? OFFSET ?", plan, limit, offset)

    def last_success(self, plan: str) -> Outcome | None:
        return next(iter(self._where("plan = ? AND status = 'OK' ORDER BY id DESC LIMIT 1", plan)), None)

    def _where(self, condition: str, *values: object) -> list[Outcome]:
        rows = self._database.rows(
            'SELECT id, plan, status, "trigger", created_time, start_time, end_time, error, '
            "CASE WHEN status IN ('ERROR', 'TIMEOUT') THEN (SELECT s.name || ': ' || s.error FROM execution_step AS s "
            "WHERE s.execution_id = e.id AND s.status IN ('ERROR', 'TIMEOUT') ORDER BY s.position, s.part LIMIT 1) "
            f"END AS cause FROM execution AS e WHERE {condition}",
            *values,
        )
        return [Outcome(**row) for row in rows]
