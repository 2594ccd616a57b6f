"""What is remembered of each plan's schedule: its switch, its failures, and what became of its ticks."""

from collections.abc import Callable
from dataclasses import astuple, dataclass, fields
from datetime import datetime
from typing import Literal

from loadbay.catalog.database import Database, storable

# CHECKED: a drop folder was looked at, and no run was needed or possible.
TickOutcome = Literal["QUEUED", "CHECKED", "SKIPPED", "MISSED"]


@dataclass(frozen=True)
class ScheduleState:
    # What an interval without a start is counted from.
    anchor: datetime
    # The switch, which overrides the definition's `enabled`. None if nobody has touched it.
    is_enabled: bool | None = None
    disabled_reason: str | None = None
    # The first tick that is not yet on record. None while the schedule is off.
    next_time: datetime | None = None
    failures: int = 0
    # The keys of the definition that the two times were worked out from.
    rhythm: str | None = None


@dataclass(frozen=True)
class Ticks:
    """Ticks in a row that had the same outcome."""

    outcome: TickOutcome
    count: int
    first_time: datetime
    last_time: datetime


_COLUMNS = "plan, anchor_time, is_enabled, disabled_reason, next_time, failures, rhythm"


class Schedules:
    def __init__(self, database: Database, now: Callable[[], datetime]) -> None:
        self._database = database
        self._now = now

    def states(self, condition: str = "TRUE", *values: object) -> dict[str, ScheduleState]:
        found = {}
        for row in self._database.rows(f"SELECT {_COLUMNS} FROM schedule WHERE {condition}", *values):
            plan, anchor, switch = row.pop("plan"), row.pop("anchor_time"), row.pop("is_enabled")
            found[plan] = ScheduleState(anchor, None if switch is None else bool(switch), **row)
        return found

    def state(self, plan: str) -> ScheduleState | None:
        return self.states("plan = ?", plan).get(plan)

    def switch(self, plan: str, on: bool, reason: str | None = None) -> None:
        """Switching off forgets the next tick, so that none is missed while it is off."""
        with self._database.transaction():
            self._add(plan)
            self._database.change(
                "UPDATE schedule SET is_enabled = ?, disabled_reason = ?, "
                "switched = (SELECT max(switched) + 1 FROM schedule), "
                f"{'failures = 0' if on else 'next_time = NULL'} WHERE plan = ?",
                *(on, storable(reason), plan),
            )

    def reset(self, plan: str) -> None:
        """For a schedule that is gone, so that the next of its name does not find its switch and failures."""
        sql = (
            "UPDATE schedule SET is_enabled = NULL, disabled_reason = NULL, failures = 0, rhythm = NULL WHERE plan = ?"
        )
        self._database.change(sql, plan)

    def switched_since(self, serial: int) -> dict[str, int]:
        rows = self._database.rows("SELECT plan, switched FROM schedule WHERE switched > ?", serial)
        return {row["plan"]: row["switched"] for row in rows}

    def set_rhythm(self, plan: str, rhythm: str, anchor: datetime) -> None:
        self._add(plan)
        sql = "UPDATE schedule SET rhythm = ?, anchor_time = ?, next_time = NULL WHERE plan = ?"
        self._database.change(sql, rhythm, anchor, plan)

    def set_next(self, plan: str, tick: datetime | None) -> None:
        self._database.change("UPDATE schedule SET next_time = ? WHERE plan = ?", tick, plan)

    def count_failure(self, plan: str) -> int:
        [row] = self._database.rows(
            "UPDATE schedule SET failures = failures + 1 WHERE plan = ? RETURNING failures", plan
        )
        return int(row["failures"])

    def record(self, plan: str, ticks: Ticks) -> None:
        if not self._database.change(
            "UPDATE tick SET count = count + ?, last_time = ? "
            "WHERE id = (SELECT max(id) FROM tick WHERE plan = ?) AND outcome = ?",
            *(ticks.count, ticks.last_time, plan, ticks.outcome),
        ):
            sql = "INSERT INTO tick (plan, outcome, count, first_time, last_time) VALUES (?, ?, ?, ?, ?)"
            self._database.change(sql, plan, *astuple(ticks))

    def ticks(self, plan: str, limit: int) -> list[Ticks]:
        """Newest first."""
        columns = ", ".join(field.name for field in fields(Ticks))
        rows = self._database.rows(f"SELECT {columns} FROM tick WHERE plan = ? ORDER BY id DESC LIMIT ?", plan, limit)
        return [Ticks(**row) for row in rows]

    def _add(self, plan: str) -> None:
        sql = "INSERT INTO schedule (plan, anchor_time) VALUES (?, ?) ON CONFLICT DO NOTHING"
        self._database.change(sql, plan, self._now())
