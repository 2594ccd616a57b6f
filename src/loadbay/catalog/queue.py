"""The queue is the SCHEDULED executions, oldest first. One that has ended stays open until a scheduler reviews it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from loadbay.catalog.database import Database, storable
from loadbay.catalog.executions import Request, Status, Trigger
from loadbay.catalog.totals import Totals
from loadbay.core.errors import DefinitionError

MAX_WAITING_PER_PLAN = 1000


@dataclass(frozen=True)
class Entry:
    id: int
    plan: str
    trigger: Trigger
    status: Status
    wants_retry: bool
    is_interrupted: bool
    end_time: datetime | None
    scheduled_time: datetime | None
    is_wanted: bool
    is_idle: bool


class Queue:
    def __init__(self, database: Database, now: Callable[[], datetime]) -> None:
        self._database = database
        self._now = now

    def add(
        self,
        plan: str,
        trigger: Trigger,
        request: Request = Request(),  # noqa: B008 (it is frozen)
        *,
        tick: datetime | None = None,
        wants_retry: bool = False,
    ) -> int | None:
        """None if that tick has an execution already, or the execution to resume has been resumed."""
        rows = self._database.rows(
            'INSERT INTO execution (plan, status, "trigger", scheduled_time, created_time, resumed_from, description, '
            "reference, load_time, effective_time, options, wants_retry, needs_review) "
            "VALUES (?, 'SCHEDULED', ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, TRUE) ON CONFLICT DO NOTHING RETURNING id",
            *(plan, trigger, tick, self._now(), request.resumed_from),
            *(storable(request.description), storable(request.reference)),
            *(request.options.load_time, request.options.effective_time, request.repeated(), wants_retry),
        )
        return rows[0]["id"] if rows else None

    def ask(self, plan: str, request: Request, *, wants_retry: bool = False) -> int:
        """Queue a manual run, or return the identical one that waits already."""
        asked = {
            "trigger": "MANUAL",
            "options": request.repeated(),
            "effective_time": request.options.effective_time,
            "description": storable(request.description),
            "reference": storable(request.reference),
            "wants_retry": wants_retry,
            "is_canceled": False,
        }
        with self._database.transaction():
            waiting = self._database.rows("SELECT * FROM execution WHERE status = 'SCHEDULED' AND plan = ?", plan)
            if same := [row["id"] for row in waiting if asked.items() <= row.items()]:
                return int(same[0])
            if len(waiting) >= MAX_WAITING_PER_PLAN:
                raise DefinitionError(
                    f'{len(waiting):,} runs of "{plan}" wait already, which is the limit. Is `loadbay serve` running?'
                )
            id = self.add(plan, "MANUAL", request, wants_retry=wants_retry)
            self._database.change("UPDATE execution SET is_wanted = TRUE WHERE status = 'RUNNING' AND plan = ?", plan)
        assert id is not None
        return id

    def add_again(self, plan: str) -> int | None:
        """A drop folder's retries in a row share one execution, so that a target that is down for a week leaves two."""
        rows = self._database.rows(
            "UPDATE execution SET status = 'SCHEDULED', owner = NULL, error = NULL, end_time = NULL, "
            "load_time = NULL, effective_time = NULL, needs_review = TRUE, is_wanted = FALSE "
            "WHERE id = (SELECT max(id) FROM execution WHERE plan = ?) "
            "AND status IN ('ERROR', 'TIMEOUT') AND \"trigger\" = 'RETRY' "
            "AND resumed_from IS NULL AND NOT is_canceled RETURNING id",
            plan,
        )
        return rows[0]["id"] if rows else self.add(plan, "RETRY")

    def waiting(self, plan: str) -> list[Entry]:
        return self._entries("status = 'SCHEDULED' AND plan = ?", plan)

    def is_running(self, plan: str) -> bool:
        return bool(self._database.rows("SELECT id FROM execution WHERE status = 'RUNNING' AND plan = ?", plan))

    def heads(self, limit: int) -> list[Entry]:
        """The oldest that could start now: one of each plan that is not running."""
        return self._entries(
            "status = 'SCHEDULED' "
            "AND NOT EXISTS (SELECT 1 FROM execution WHERE status = 'RUNNING' AND plan = e.plan) "
            "AND id = (SELECT min(id) FROM execution WHERE status = 'SCHEDULED' AND plan = e.plan) ORDER BY id LIMIT ?",
            limit,
        )

    def refuse(self, id: int, error: str) -> None:
        """End an execution that cannot even start."""
        with self._database.transaction():
            if self._database.change(
                "UPDATE execution SET status = 'ERROR', error = ?, end_time = ? WHERE id = ? AND status = 'SCHEDULED'",
                *(storable(error), self._now(), id),
            ):
                Totals(self._database).add_execution(id)

    def depths(self) -> dict[str, int]:
        sql = "SELECT plan, count(*) AS depth FROM execution WHERE status = 'SCHEDULED' GROUP BY plan"
        return {row["plan"]: row["depth"] for row in self._database.rows(sql)}

    def to_review(self) -> list[Entry]:
        return self._entries("needs_review = TRUE AND end_time IS NOT NULL ORDER BY end_time")

    def reviewed(self, id: int, retry_time: datetime | None = None) -> None:
        self._database.change("UPDATE execution SET needs_review = FALSE, retry_time = ? WHERE id = ?", retry_time, id)

    def next_retry(self) -> datetime | None:
        [row] = self._database.rows("SELECT min(retry_time) AS time FROM execution WHERE retry_time IS NOT NULL")
        time: datetime | None = row["time"]
        return time

    def due_retries(self) -> list[Entry]:
        return self._entries("retry_time <= ?", self._now())

    def is_overtaken(self, entry: Entry) -> bool:
        """Whether a regular run has come since, or the same request has succeeded."""
        return bool(
            self._database.rows(
                "SELECT id FROM execution WHERE plan = ? AND id > ? AND (\"trigger\" IN ('SCHEDULE', 'EVENT') "
                "OR status = 'OK' AND options = (SELECT options FROM execution WHERE id = ?)) LIMIT 1",
                *(entry.plan, entry.id, entry.id),
            )
        )

    def interruptions(self, id: int) -> int:
        """How many of the execution and of those that it resumes were interrupted, in a row."""
        [row] = self._database.rows(
            "WITH RECURSIVE chain (id) AS (SELECT ? UNION SELECT resumed_from FROM execution JOIN chain USING (id) "
            "WHERE is_interrupted) SELECT count(*) AS n FROM execution JOIN chain USING (id) WHERE is_interrupted",
            id,
        )
        return int(row["n"])

    def _entries(self, condition: str, *values: object) -> list[Entry]:
        columns = (
            'id, plan, "trigger", status, wants_retry, is_interrupted, end_time, scheduled_time, is_wanted, is_idle'
        )
        rows = self._database.rows(f"SELECT {columns} FROM execution AS e WHERE {condition}", *values)
        return [Entry(**row) for row in rows]
