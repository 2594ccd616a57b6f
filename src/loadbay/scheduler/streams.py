"""The duty to a continuous load that follows a log. Its execution waits for changes, and the next follows it."""

from datetime import datetime, timedelta

from loadbay.catalog.queue import Entry
from loadbay.catalog.steps import Step
from loadbay.control.plans import Plan
from loadbay.scheduler.duties import Duty, Post
from loadbay.scheduler.timing import FIRST_RETRY, POLL, retry_delay

# Long enough for whoever waited for the load to take it.
_GIVING_WAY = timedelta(seconds=1)


class Stream(Duty):
    def __init__(self, plan: Plan, post: Post, anchor: datetime) -> None:
        super().__init__(plan, post, anchor, None)
        # None while its execution waits or runs.
        self._next: datetime | None = post.catalog.now()
        self._started = self._next
        self._awaited: int | None = None
        self._failures = 0

    def due(self, now: datetime) -> datetime | None:
        return self._next

    def act(self, now: datetime) -> None:
        queue, name = self._post.catalog.queue, self.plan.name
        if queue.waiting(name) or self._post.is_running(name):
            # It may be the resume of an execution that was killed, which lacks the steps that had succeeded.
            self._post.catalog.executions.want(name)
            self._next = now + FIRST_RETRY
            return
        self._awaited = queue.add_again(name) if self._failures else queue.add(name, "EVENT")
        self._started, self._next = now, None

    def ended(self, entry: Entry, finished: bool) -> None:
        if entry.id != self._awaited:
            return
        catalog, self._awaited = self._post.catalog, None
        now, steps = catalog.now(), catalog.steps.of(entry.id)
        if entry.status == "OK":
            self._failures = 0
            # Neither a service, which cannot wait for changes, nor a log that ends at once is asked without a pause.
            self._next = max(now, self._started + (POLL if entry.is_idle and not entry.is_wanted else FIRST_RETRY))
        else:
            self._failures += 1
            # One table that keeps failing must not delay the changes of the others.
            is_flowing = any(
                s.status == "OK" and _rows(s) and s.end_time and s.end_time >= self._started for s in steps
            )
            delay = FIRST_RETRY if is_flowing else retry_delay(self._failures)
            self._next = max(now + FIRST_RETRY, self._started + (self._schedule.retry or delay))
        if entry.is_wanted:
            self._next = max(self._next, now + _GIVING_WAY)

    def retire(self) -> None:
        if self._awaited:
            self._post.catalog.executions.want(self._awaited)


def _rows(step: Step) -> int:
    return step.rows_inserted + step.rows_updated + step.rows_deleted
