"""The scheduler's duty to one plan: look at its source, and run it when there is work."""

import threading
import time
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime, timedelta

from loadbay import loads
from loadbay.catalog import Catalog
from loadbay.catalog.executions import Trigger
from loadbay.catalog.schedulers import Check
from loadbay.control.audience import Audience
from loadbay.control.plans import Plan
from loadbay.control.runner import execute
from loadbay.core.errors import DefinitionError, PlanActiveError, describe_error
from loadbay.loads import Waiting, Watchable
from loadbay.scheduler.timing import FIRST_RETRY, POLL, first_tick, poll_after, retry_delay, tick_after


@dataclass(frozen=True)
class Post:
    """What all duties of a scheduler share."""

    catalog: Catalog
    audience: Audience
    cancel: threading.Event
    # Makes the scheduler take a turn now.
    nudge: Callable[[], None]


class Duty:
    """`look` runs on one thread at a time. While it does, only `wake` may be called."""

    def __init__(self, plan: Plan, post: Post, planned: datetime | None) -> None:
        self.plan = plan
        self._post = post
        self._now = post.catalog.now
        self._load = plan.loads.get(plan.name)
        # None for a continuous load.
        self._every = plan.schedule.every.duration if plan.schedule and plan.schedule.every else None
        self._tick = first_tick(self._every, planned, self._now()) if self._every else self._now()
        self._next_look = self._tick
        self._woken = False
        self._watch: ExitStack | None = None
        self._already_run: Hashable | None = None
        self._failures = 0
        self._poll, self._took = POLL, 0.0
        self._said: dict[str, str | None] = {}

    def due_in(self, now: datetime) -> float:
        # A failing run renames files too, so its own events must not cut the back-off short.
        if self._woken and not self._failures:
            return 0
        return max((self._next_look - now).total_seconds(), 0)

    def wake(self) -> None:
        if not self._woken:
            self._woken = True
            self._post.nudge()

    def retire(self) -> None:
        if self._watch is not None:
            self._watch.close()

    def look(self) -> None:
        # Cleared first, so that an event from here on causes one more look.
        self._woken = False
        started, error = self._now(), None
        try:
            again = self._run_what_waits(self._tick if self._every and started >= self._tick else None)
        except PlanActiveError:
            again = FIRST_RETRY
        except Exception as raised:
            error, again = describe_error(raised), self._back_off()
        now = self._now()
        if self._every:
            self._tick = tick_after(self._tick, self._every, now)
            self._next_look = self._tick if again is None else min(self._tick, now + again)
        else:
            self._next_look = now + (self._poll if again is None else again)
        self._say_once("check", error)
        self._post.catalog.schedulers.record_check(self.plan.name, Check(started, self._next_look, error))

    def _run_what_waits(self, tick: datetime | None) -> timedelta | None:
        """Return how soon to look again, or None for the regular time."""
        kind = loads.kind_of(self._load.kind) if self._load else None
        if not isinstance(kind, Watchable):
            self._run_at(tick)
            return None
        waiting = self._waiting(kind)
        if waiting.fingerprint not in (None, self._already_run):
            trigger: Trigger = "RETRY" if self._failures else "SCHEDULE" if self._every else "EVENT"
            post = self._post
            if not execute(self.plan, post.catalog, post.audience, post.cancel, trigger, tick).finished:
                return self._back_off()
            self._already_run, self._failures = waiting.fingerprint, 0
            if not self._every:
                return timedelta(0)
            waiting = self._waiting(kind)
        self._failures = 0
        # Work that has gone and comes back the same is new work.
        if waiting.fingerprint != self._already_run:
            self._already_run = None
        # A periodic load waits once for what was settling at its tick. More would make it continuous.
        if waiting.look_again is None or (self._every and tick is None):
            return None
        settled = timedelta(seconds=waiting.look_again)
        return settled if self._every else min(settled, self._poll)

    def _run_at(self, tick: datetime | None) -> None:
        """A failure waits for the next tick, since running again at once could repeat what is not safe to repeat."""
        if not self._every:
            raise DefinitionError("This kind of load cannot be continuous. Give it an interval: {every: 5m}.")
        if tick is not None:
            post = self._post
            try:
                execute(self.plan, post.catalog, post.audience, post.cancel, "SCHEDULE", tick)
            except PlanActiveError as active:
                post.audience.log(self.plan.name, "info", f"Skipped. {active}")
            self._failures = 0

    def _waiting(self, kind: Watchable) -> Waiting:
        if self._watch is None and not self._every:
            self._start_watching(kind)
        started = time.monotonic()
        waiting = kind.waiting(self._load, self.plan.environment)
        # The lesser of two looks, as one alone may have paid for a login.
        took, self._took = min(self._took, spent := time.monotonic() - started), spent
        self._poll = poll_after(took)
        return waiting

    def _start_watching(self, kind: Watchable) -> None:
        watch = ExitStack()
        try:
            watch.enter_context(kind.watch(self._load, self.plan.environment, self.wake))
        except Exception as error:
            self._say_once("watch", f"Polling, because the source cannot be watched: {describe_error(error)}")
        else:
            self._watch = watch

    def _back_off(self) -> timedelta:
        self._failures += 1
        return retry_delay(self._failures)

    def _say_once(self, topic: str, problem: str | None) -> None:
        if problem is not None and problem != self._said.get(topic):
            self._post.audience.log(self.plan.name, "error" if topic == "check" else "warning", problem)
        self._said[topic] = problem
