"""What steps said while they ran."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from loadbay.catalog.database import LARGEST_ID, Database, storable
from loadbay.catalog.steps import Attempt
from loadbay.core.steps import Level

KEPT_ATTEMPTS = 10


@dataclass(frozen=True)
class LogLine:
    id: int
    time: datetime
    step: str
    level: Level
    message: str


class Logs:
    def __init__(self, database: Database, now: Callable[[], datetime]) -> None:
        self._database = database
        self._now = now

    def add(self, attempt: Attempt, level: Level, message: str) -> None:
        self._database.change(
            "INSERT INTO log (execution_id, step, attempt, time, level, message) VALUES (?, ?, ?, ?, ?, ?)",
            *(attempt.execution_id, attempt.step, attempt.number, self._now(), level, storable(message)),
        )

    def thin(self, attempt: Attempt) -> None:
        """Of a long row of retries, keep the first few and this one."""
        if attempt.number > KEPT_ATTEMPTS:
            self._database.change(
                "DELETE FROM log WHERE execution_id = ? AND step = ? AND attempt > ? AND attempt < ?",
                *(attempt.execution_id, attempt.step, KEPT_ATTEMPTS, attempt.number),
            )

    def of(
        self, execution_id: int, step: str | None = None, after: int = 0, *, limit: int = LARGEST_ID, debug: bool = True
    ) -> list[LogLine]:
        rows = self._database.rows(
            "SELECT id, time, step, level, message FROM log "
            "WHERE execution_id = ? AND id > ? AND (step = coalesce(?, step) "
            "OR step IN (SELECT name FROM execution_step WHERE execution_id = ? AND load = ?)) "
            "AND (? OR level <> 'debug') ORDER BY id LIMIT ?",
            *(execution_id, after, step, execution_id, step, debug, limit),
        )
        return [LogLine(**row) for row in rows]
