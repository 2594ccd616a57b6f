"""Executions. SCHEDULED leads to RUNNING, and that to OK, ERROR, TIMEOUT or CANCELED. Only the queue goes back."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

from loadbay.catalog.database import LARGEST_ID, Database, storable
from loadbay.catalog.owners import Owners, describe_owner
from loadbay.catalog.steps import Step, Steps
from loadbay.catalog.totals import Totals
from loadbay.core.errors import DefinitionError, PlanActiveError
from loadbay.core.steps import RunOptions

Status = Literal["SCHEDULED", "RUNNING", "OK", "ERROR", "CANCELED", "TIMEOUT"]
Trigger = Literal["MANUAL", "SCHEDULE", "EVENT", "RETRY"]

HEARTBEAT_SECONDS = 1
# An owner that lives but has been silent this long is frozen, and `stop` takes its execution from it.
LEASE = timedelta(seconds=5)

_COLUMNS = (
    'id, plan, status, "trigger", resumed_from, created_time, start_time, end_time, error, '
    "description, reference, load_time, effective_time, options"
)
_ACTIVE = "status = 'RUNNING'"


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
    description: str | None
    reference: str | None
    load_time: datetime | None
    effective_time: datetime | None
    params: dict[str, str]
    steps: list[Step] = field(default_factory=list)


@dataclass(frozen=True)
class Request:
    """What an execution was started with, which its resume repeats."""

    options: RunOptions = field(default_factory=RunOptions)
    select: tuple[str, ...] = ()
    description: str | None = None
    reference: str | None = None
    resumed_from: int | None = None
    # With any, only these loads of the plan run.
    only: tuple[str, ...] = ()
    # Parameters whose values are encrypted.
    hidden: Mapping[str, str] = field(default_factory=dict)

    def repeated(self) -> str:
        kept = {"params": dict(self.options.params), "full": self.options.full, "select": self.select}
        kept |= {"start": self.options.start, "end": self.options.end, "workspaces": self.options.workspaces}
        return json.dumps(kept | {"only": self.only, "hidden": dict(self.hidden)}, sort_keys=True)


class Executions:
    def __init__(self, database: Database, steps: Steps, owners: Owners, now: Callable[[], datetime]) -> None:
        self._database = database
        self._steps = steps
        self._owners = owners
        self._now = now

    def start(
        self, plan: str, trigger: Trigger, owner: str, tick: datetime | None = None, request: Request | None = None
    ) -> int:
        self.close_orphans("plan = ?", plan)
        with self._database.transaction():
            now, request = self._now(), request or Request()
            options = request.options
            created = self._database.rows(
                'INSERT INTO execution (plan, status, "trigger", owner, scheduled_time, created_time, start_time, '
                "heartbeat_time, resumed_from, description, reference, load_time, effective_time, options) "
                "VALUES (?, 'RUNNING', ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING id",
                *(plan, trigger, owner, tick, now, now, now, request.resumed_from),
                *(storable(request.description), storable(request.reference)),
                *(options.load_time, options.effective_time, request.repeated()),
            )
            if not created:
                for row in self._database.rows("SELECT id FROM execution WHERE resumed_from = ?", request.resumed_from):
                    raise DefinitionError(
                        f"Execution {request.resumed_from} has been resumed already, by execution {row['id']}. "
                        f"To go on from there: loadbay resume {row['id']}"
                    )
                raise self.refusal(plan)
            return int(created[0]["id"])

    def start_queued(self, id: int, plan: str, owner: str, options: RunOptions) -> int:
        if not self._database.change(
            "UPDATE execution SET status = 'RUNNING', owner = ?, start_time = coalesce(start_time, ?), "
            "heartbeat_time = ?, load_time = ?, effective_time = ? WHERE id = ? AND status = 'SCHEDULED' "
            f"AND NOT EXISTS (SELECT 1 FROM execution WHERE {_ACTIVE} AND plan = ?)",
            *(owner, self._now(), self._now(), options.load_time, options.effective_time, id, plan),
        ):
            raise PlanActiveError(f"Execution {id} cannot start now.")
        return id

    def finish(self, id: int, owner: str, status: Status, error: str | None = None) -> None:
        with self._database.transaction():
            if self._database.change(
                "UPDATE execution SET status = ?, error = ?, end_time = ? "
                "WHERE id = ? AND owner = ? AND status = 'RUNNING'",
                *(status, storable(error), self._now(), id, owner),
            ):
                self._steps.close_unfinished(id, "CANCELED" if status == "CANCELED" else "ERROR", error)
                Totals(self._database).add_execution(id)

    def cancel(self, id: int) -> bool:
        """Take it out of the queue, or ask its owner to stop it. False if it has ended."""
        with self._database.transaction():
            if self._database.change(
                "UPDATE execution SET is_canceled = TRUE, status = 'CANCELED', end_time = ? "
                "WHERE id = ? AND status = 'SCHEDULED'",
                *(self._now(), id),
            ):
                Totals(self._database).add_execution(id)
                return True
            return bool(
                self._database.change(f"UPDATE execution SET is_canceled = TRUE WHERE id = ? AND {_ACTIVE}", id)
            )

    def want(self, plan_or_id: str | int) -> None:
        """Let an execution know that something waits for its end."""
        column = "id" if isinstance(plan_or_id, int) else "plan"
        self._database.change(
            f"UPDATE execution SET is_wanted = TRUE WHERE end_time IS NULL AND {column} = ?", plan_or_id
        )

    def is_wanted(self, id: int) -> bool:
        return bool(self._database.rows("SELECT id FROM execution WHERE id = ? AND is_wanted", id))

    def keep_as_idle(self, id: int, plan: str) -> None:
        """It takes the place of the plan's last idle execution."""
        self._database.change("DELETE FROM execution WHERE plan = ? AND is_idle AND id < ?", plan, id)
        self._database.change("UPDATE execution SET is_idle = TRUE WHERE id = ? AND \"trigger\" = 'EVENT'", id)

    def running_trigger(self, id: int) -> Trigger | None:
        """None if it has been closed."""
        rows = self._database.rows(f'SELECT "trigger" FROM execution WHERE id = ? AND {_ACTIVE}', id)
        return rows[0]["trigger"] if rows else None

    def is_called_off(self, id: int) -> bool:
        return not self._database.rows(f"SELECT id FROM execution WHERE id = ? AND {_ACTIVE} AND NOT is_canceled", id)

    def beat(self, id: int) -> None:
        self._database.change(f"UPDATE execution SET heartbeat_time = ? WHERE id = ? AND {_ACTIVE}", self._now(), id)

    def close_if_silent(self, id: int) -> None:
        silent = f"SELECT owner FROM execution WHERE id = ? AND {_ACTIVE} AND heartbeat_time < ?"
        for row in self._database.rows(silent, id, self._now() - LEASE):
            error = f"Closed, because {describe_owner(row['owner'])} did not answer. End that process if it is frozen."
            self.finish(id, row["owner"], "CANCELED", error)

    def active(self, plan: str) -> int | None:
        self.close_orphans("plan = ?", plan)
        rows = self._database.rows(f"SELECT id FROM execution WHERE {_ACTIVE} AND plan = ?", plan)
        return rows[0]["id"] if rows else None

    def all_active(self) -> list[tuple[int, str]]:
        rows = self._database.rows(f"SELECT id, plan FROM execution WHERE {_ACTIVE}")
        return [(row["id"], row["plan"]) for row in rows]

    def last_of_plan(self, plan: str) -> int | None:
        """The one that is running, although newer ones may wait in the queue."""
        sql = f"SELECT coalesce((SELECT id FROM execution WHERE {_ACTIVE} AND plan = ?), max(id)) AS id FROM execution"
        last: int | None = self._database.rows(f"{sql} WHERE plan = ?", plan, plan)[0]["id"]
        return last

    def request(self, id: int) -> Request:
        [row] = self._database.rows(f"SELECT {_COLUMNS} FROM execution WHERE id = ?", id)
        kept = json.loads(row["options"])
        times = row["load_time"], row["effective_time"]
        options = RunOptions(
            kept["full"], kept["params"], *times, kept["start"], kept["end"], tuple(kept["workspaces"])
        )
        said = row["description"], row["reference"], row["resumed_from"]
        return Request(options, tuple(kept["select"]), *said, tuple(kept["only"]), kept.get("hidden", {}))

    def close_orphans(self, condition: str = "TRUE", *values: object) -> None:
        for row in self._database.rows(f"SELECT id, owner FROM execution WHERE {_ACTIVE} AND {condition}", *values):
            if row["owner"] and not self._owners.alive(row["owner"]):
                error = f"Interrupted: {describe_owner(row['owner'])} left it unfinished. Resume it, or run it again."
                with self._database.transaction():
                    mark = f"UPDATE execution SET is_interrupted = NOT is_canceled WHERE {_ACTIVE}"
                    self._database.change(f"{mark} AND id = ? AND owner = ?", row["id"], row["owner"])
                    self.finish(row["id"], row["owner"], "ERROR", error)

    def get(self, id: int) -> Execution | None:
        rows = self._database.rows(f"SELECT {_COLUMNS} FROM execution WHERE id = ?", id)
        return _execution(rows[0], self._steps.of(id)) if rows else None

    def newest(self, name: str | None, limit: int) -> list[Execution]:
        """Without their steps. A name selects that plan's executions and those in which that load took part."""
        found = self.page(name, None, None, limit) + (self.page_of_load(name, None, limit) if name else [])
        return sorted({each.id: each for each in found}.values(), key=lambda each: -each.id)[:limit]

    def page(self, plan: str | None, status: Status | None, before: int | None, limit: int) -> list[Execution]:
        """Newest first, without their steps."""
        given = {name: value for name, value in {"plan": plan, "status": status}.items() if value is not None}
        condition = "".join(f"{name} = ? AND " for name in given)
        return self._bare(f"{condition}id < ? ORDER BY id DESC LIMIT ?", *given.values(), before or LARGEST_ID, limit)

    def page_of_load(self, load: str, before: int | None, limit: int) -> list[Execution]:
        """It hops from one execution to the next in the index, since each may have thousands of the load's steps."""
        return self._bare(
            "id IN (WITH RECURSIVE hop (id, number) AS (SELECT ?, 0 UNION ALL SELECT (SELECT max(execution_id) "
            "FROM execution_step WHERE load = ? AND execution_id < hop.id), number + 1 FROM hop "
            "WHERE id IS NOT NULL AND number < ?) SELECT id FROM hop WHERE number > 0) ORDER BY id DESC",
            *(before or LARGEST_ID, load, limit),
        )

    def newest_by_plan(self) -> dict[str, Execution]:
        """Without their steps. It hops from one plan to the next in the index."""
        found = self._bare(
            "id IN (WITH RECURSIVE hop (name) AS (SELECT min(plan) FROM execution UNION ALL "
            "SELECT (SELECT min(plan) FROM execution WHERE plan > name) FROM hop WHERE name IS NOT NULL) "
            "SELECT (SELECT max(id) FROM execution WHERE plan = name) FROM hop)"
        )
        return {each.plan: each for each in found}

    def exists(self, id: int) -> bool:
        return bool(self._database.rows("SELECT id FROM execution WHERE id = ?", id))

    def resume_of(self, id: int) -> int | None:
        return next(
            (row["id"] for row in self._database.rows("SELECT id FROM execution WHERE resumed_from = ?", id)), None
        )

    def _bare(self, condition: str, *values: object) -> list[Execution]:
        rows = self._database.rows(f"SELECT {_COLUMNS} FROM execution WHERE {condition}", *values)
        return [_execution(row, []) for row in rows]

    def refusal(self, plan: str) -> PlanActiveError:
        for row in self._database.rows(f"SELECT * FROM execution WHERE {_ACTIVE} AND plan = ?", plan):
            return PlanActiveError(
                f'"{plan}" is already active: execution {row["id"]}, run by {describe_owner(row["owner"])} since '
                f"{row['created_time']:%Y-%m-%d %H:%M:%S} UTC. Watch it with `loadbay logs {row['id']} --follow`, "
                f"end it with `loadbay stop {row['id']}`, or run after it with --wait."
            )
        for row in self._database.rows("SELECT id FROM execution WHERE status = 'SCHEDULED' AND plan = ?", plan):
            return PlanActiveError(f'"{plan}" waits in the queue. Take it out with `loadbay stop {row["id"]}`.')
        return PlanActiveError(f'"{plan}" has already run for this tick of its schedule.')


def _execution(row: dict[str, Any], steps: list[Step]) -> Execution:
    params = json.loads(row.pop("options")).get("params", {})
    return Execution(**row, params=params, steps=steps)
