"""Steps. WAITING leads to DISABLED, CANCELED or RUNNING, and that to OK, ERROR, TIMEOUT or CANCELED.

A retry is WAITING again, as the next attempt.
"""

import json
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Literal

from loadbay.catalog.database import Database, storable
from loadbay.catalog.load_states import LoadStates
from loadbay.catalog.totals import Totals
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
    rows_warned: int
    layer: str | None


@dataclass(frozen=True)
class Attempt:
    execution_id: int
    step: str
    number: int


_COLUMNS = ", ".join(field.name for field in fields(Step))
_CHAIN = "WITH RECURSIVE chain (id) AS (SELECT ? UNION SELECT resumed_from FROM execution JOIN chain USING (id))"


class Steps:
    def __init__(self, database: Database, states: LoadStates, now: Callable[[], datetime]) -> None:
        self._states = states
        self._database = database
        self._now = now

    def add(
        self, execution_id: int, name: str, load: str, position: int, part: int = 0, layer: str | None = None
    ) -> Attempt:
        [row] = self._database.rows(
            "INSERT INTO execution_step (execution_id, name, load, position, part, layer, status) "
            "VALUES (?, ?, ?, ?, ?, ?, 'WAITING') "
            "ON CONFLICT (execution_id, name) DO UPDATE SET status = 'WAITING', attempt = execution_step.attempt + 1, "
            "error = NULL, message = NULL, blocked_by = NULL, start_time = NULL, end_time = NULL RETURNING attempt",
            *(execution_id, name, load, position, part, layer),
        )
        return Attempt(execution_id, name, row["attempt"])

    def add_dependencies(
        self, execution_id: int, level: Literal["load", "step"], edges: Mapping[str, Mapping[str, bool]]
    ) -> None:
        self._database.change_many(
            "INSERT INTO execution_dependency VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            ((execution_id, level, name, *edge) for name, needs in edges.items() for edge in needs.items()),
        )

    def start(self, attempt: Attempt) -> bool:
        """False if the execution has been canceled or closed."""
        return bool(
            self._database.change(
                "UPDATE execution_step SET status = 'RUNNING', start_time = ? "
                "WHERE execution_id = ? AND name = ? AND attempt = ? AND status = 'WAITING' "
                "AND NOT (SELECT is_canceled FROM execution WHERE id = execution_id)",
                *(self._now(), attempt.execution_id, attempt.step, attempt.number),
            )
        )

    def withdraw(self, attempt: Attempt) -> bool:
        """Remove the step that stood for a load until it was expanded. False if the execution has been closed."""
        return bool(
            self._database.change(
                "DELETE FROM execution_step WHERE execution_id = ? AND name = ? AND attempt = ? AND status = 'RUNNING'",
                *(attempt.execution_id, attempt.step, attempt.number),
            )
        )

    def disable(self, attempt: Attempt, blocked_by: str) -> None:
        self._database.change(
            "UPDATE execution_step SET status = 'DISABLED', blocked_by = ?, end_time = ? "
            "WHERE execution_id = ? AND name = ? AND attempt = ? AND status = 'WAITING'",
            *(blocked_by, self._now(), attempt.execution_id, attempt.step, attempt.number),
        )

    def finish(self, attempt: Attempt, status: StepStatus, result: StepResult) -> None:
        finished = self._database.rows(
            "UPDATE execution_step SET status = ?, error = ?, message = ?, end_time = ?, is_idle = ?, "
            "is_in_doubt = FALSE, "
            "rows_inserted = rows_inserted + ?, rows_updated = rows_updated + ?, "
            "rows_deleted = rows_deleted + ?, rows_rejected = rows_rejected + ?, rows_warned = rows_warned + ? "
            "WHERE execution_id = ? AND name = ? AND attempt = ? AND status = 'RUNNING' "
            "RETURNING load, start_time, end_time",
            *(status, storable(result.error), storable(result.message), self._now(), result.is_idle and status == "OK"),
            *(result.rows_inserted, result.rows_updated, result.rows_deleted, result.rows_rejected),
            *(result.rows_warned, attempt.execution_id, attempt.step, attempt.number),
        )
        for row in finished:
            self._states.note_step(attempt.execution_id, row["load"], result)
            Totals(self._database).add_step(row["load"], status, row["start_time"], row["end_time"], result)

    def close_unfinished(self, execution_id: int, status: StepStatus, error: str | None) -> None:
        self._database.change(
            "UPDATE execution_step SET status = ?, error = ?, end_time = ? "
            "WHERE execution_id = ? AND status = 'RUNNING'",
            *(status, storable(error or "Interrupted."), self._now(), execution_id),
        )
        self._database.change(
            "UPDATE execution_step SET status = 'CANCELED', end_time = ? WHERE execution_id = ? AND status = 'WAITING'",
            *(self._now(), execution_id),
        )
        for row in self._database.rows("SELECT load FROM load_claim WHERE execution_id = ?", execution_id):
            self.release(execution_id, row["load"])
        self._states.forget_refusal(execution_id)
        self._database.change("DELETE FROM connection_ticket WHERE execution_id = ?", execution_id)

    def put_in_doubt(self, attempt: Attempt) -> None:
        """Until it is finished."""
        sql = "UPDATE execution_step SET is_in_doubt = TRUE WHERE execution_id = ? AND name = ?"
        self._database.change(sql, attempt.execution_id, attempt.step)

    def in_doubt(self, execution_id: int) -> frozenset[str]:
        """Those that were cut off and are not safe to repeat, in the execution or in those that it resumes."""
        sql = f"{_CHAIN} SELECT name FROM execution_step WHERE is_in_doubt AND execution_id IN (SELECT id FROM chain)"
        return frozenset(row["name"] for row in self._database.rows(sql, execution_id))

    def loads_to_come(self, execution_id: int) -> set[str]:
        sql = "SELECT DISTINCT load FROM execution_step WHERE execution_id = ? AND status IN ('WAITING', 'RUNNING')"
        return {row["load"] for row in self._database.rows(sql, execution_id)}

    def drop_idle(self, execution_id: int, *, may_be_resumed: bool) -> None:
        """A load whose steps were all idle keeps one row, so that its history still shows that it ran."""
        change, chosen = self._database.change, "FROM execution_step WHERE execution_id = ? AND is_idle"
        if not (idle := self._database.rows(f"SELECT * {chosen}", execution_id)):
            return
        change(f"DELETE FROM log WHERE execution_id = ? AND step IN (SELECT name {chosen})", execution_id, execution_id)
        change(
            "DELETE FROM execution_dependency WHERE execution_id = ? AND level = 'step' "
            f"AND (name IN (SELECT name {chosen}) OR needs IN (SELECT name {chosen}))",
            *[execution_id] * 3,
        )
        change(f"DELETE {chosen}", execution_id)
        if may_be_resumed:
            names = json.dumps([row["name"] for row in idle])
            change("UPDATE execution SET idle_steps = ? WHERE id = ?", names, execution_id)
        counts = Counter(row["load"] for row in idle)
        for load, row in {row["load"]: row for row in idle}.items():
            change(
                "INSERT INTO execution_step (execution_id, name, load, layer, position, part, status, message, "
                "start_time, end_time) SELECT ?, ?, ?, ?, ?, 0, 'OK', ?, ?, ? "
                "WHERE NOT EXISTS (SELECT 1 FROM execution_step WHERE execution_id = ? AND load = ?)",
                *(execution_id, load, load, row["layer"], row["position"]),
                f"Nothing new in {counts[load]:,} table{'s' * (counts[load] != 1)}.",
                *(row["start_time"], row["end_time"], execution_id, load),
            )

    def claim(self, execution_id: int, load: str) -> int:
        """Try to reserve the load, and return the execution that has it now. One that has ended reserves nothing."""
        with self._database.transaction():
            if self._database.change(
                "INSERT INTO load_claim SELECT ?, id FROM execution WHERE id = ? AND status = 'RUNNING' "
                "ON CONFLICT DO NOTHING",
                *(load, execution_id),
            ):
                return execution_id
            rows = self._database.rows("SELECT execution_id FROM load_claim WHERE load = ?", load)
        return int(rows[0]["execution_id"]) if rows else execution_id

    def release(self, execution_id: int, load: str) -> None:
        if self._database.change("DELETE FROM load_claim WHERE load = ? AND execution_id = ?", load, execution_id):
            self._states.note_end(execution_id, load)

    def claimed(self) -> set[str]:
        return {row["load"] for row in self._database.rows("SELECT load FROM load_claim")}

    def of(self, execution_id: int) -> list[Step]:
        sql = f"SELECT {_COLUMNS} FROM execution_step WHERE execution_id = ? ORDER BY position, part"
        return [Step(**row) for row in self._database.rows(sql, execution_id)]

    def page(self, execution_id: int, after: str, limit: int) -> list[Step]:
        sql = f"SELECT {_COLUMNS} FROM execution_step WHERE execution_id = ? AND name > ? ORDER BY name LIMIT ?"
        return [Step(**row) for row in self._database.rows(sql, execution_id, after, limit)]

    def needs(self, execution_id: int, level: Literal["load", "step"], names: Collection[str]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for row in self._database.rows(
            "SELECT name, needs FROM execution_dependency WHERE execution_id = ? AND level = ? "
            f"AND name IN ({', '.join('?' * len(names)) or 'NULL'}) ORDER BY name, needs",
            *(execution_id, level, *names),
        ):
            found.setdefault(row["name"], []).append(row["needs"])
        return found

    def succeeded(self, execution_id: int) -> frozenset[str]:
        """The steps that did, in the execution or in those that it resumes."""
        rows = self._database.rows(
            f"{_CHAIN} SELECT name FROM execution_step WHERE status = 'OK' AND execution_id IN (SELECT id FROM chain)",
            execution_id,
        )
        idle = self._database.rows(f"{_CHAIN} SELECT idle_steps FROM execution JOIN chain USING (id)", execution_id)
        return frozenset(row["name"] for row in rows).union(*(json.loads(row["idle_steps"] or "[]") for row in idle))
