"""The scheduler's duty to a plan with a calendar: put each tick on record, and queue its run in the same commit."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from datetime import datetime

from loadbay.catalog import Catalog
from loadbay.catalog.queue import Entry
from loadbay.catalog.schedulers import Check
from loadbay.catalog.schedules import TickOutcome, Ticks
from loadbay.control.audience import Audience
from loadbay.control.plans import Plan
from loadbay.core.crashpoints import crash_point
from loadbay.scheduler.timing import Passed, passed


@dataclass(frozen=True)
class Post:
    """What all duties of a scheduler share."""

    catalog: Catalog
    audience: Audience
    # For looks at sources, which may take long.
    threads: Executor
    # Makes the scheduler ask this plan's duty again when it is due. Any thread may call it.
    nudge: Callable[[str], None]
    # Whether an execution of the plan is running.
    is_running: Callable[[str], bool]
    up_since: datetime


class Duty:
    """Only the scheduler's thread calls it."""

    def __init__(self, plan: Plan, post: Post, anchor: datetime, tick: datetime | None) -> None:
        assert plan.schedule is not None
        self.plan, self._schedule, self._post = plan, plan.schedule, post
        self._anchor = anchor
        # The first that is not yet on record.
        self.tick = tick

    def due(self, now: datetime) -> datetime | None:
        return self.tick

    def act(self, now: datetime) -> None:
        if not (ticks := self._passed(now)):
            return
        catalog, name = self._post.catalog, self.plan.name
        may_run = self._may_run(ticks)
        with catalog.database.transaction():
            id = catalog.queue.add(name, "SCHEDULE", tick=ticks.tick, wants_retry=True) if may_run else None
            self._record(ticks, "QUEUED" if id else "SKIPPED")
            catalog.schedulers.record_check(name, Check(now, ticks.next_time, None))
        self._move_on(ticks)

    def ended(self, entry: Entry, finished: bool) -> None:
        """Told of each of the plan's executions that went through the queue."""

    def settle(self) -> None:
        """Wait for what it has begun on other threads."""

    def retire(self) -> None:
        pass

    def _passed(self, now: datetime) -> Passed | None:
        if self.tick is None or now < self.tick:
            return None
        return passed(self._schedule, self._anchor, self.tick, now, self._post.up_since)

    def _may_run(self, ticks: Passed) -> bool:
        if ticks.tick is None:
            return False
        waiting = self._post.catalog.queue.waiting(self.plan.name)
        # A resumed execution does only a part of the work, so the run that makes up for an outage waits behind it.
        if ticks.is_catch_up:
            return all(entry.trigger != "SCHEDULE" for entry in waiting)
        return not waiting and not self._post.is_running(self.plan.name)

    def _record(self, ticks: Passed, outcome: TickOutcome) -> None:
        schedules, name = self._post.catalog.schedules, self.plan.name
        if ticks.missed:
            schedules.record(name, ticks.missed)
        if ticks.tick:
            schedules.record(name, Ticks(outcome, 1, ticks.tick, ticks.tick))
        schedules.set_next(name, ticks.next_time)
        crash_point("before_tick_commit")

    def _move_on(self, ticks: Passed) -> None:
        crash_point("after_tick")
        self.tick = ticks.next_time
        if missed := ticks.missed:
            since = f"{missed.first_time:%Y-%m-%d %H:%M:%S} UTC"
            message = f"Missed {missed.count:,} tick{'s' * (missed.count != 1)} since {since}."
            self._post.audience.log(self.plan.name, "warning", message)
