"""What follows the end of a queued execution: a resume, a retry, or the end of the schedule."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from loadbay.catalog import Catalog
from loadbay.catalog.queue import Entry
from loadbay.control.audience import Audience
from loadbay.scheduler.duties import Duty
from loadbay.scheduler.timing import MAX_CONSECUTIVE_FAILURES, retry_time

# A run that kills the process each time, say by filling the memory, must not do so for ever.
MAX_INTERRUPTIONS = 3


class Retries:
    def __init__(self, catalog: Catalog, audience: Audience) -> None:
        self._catalog, self._queue, self._audience = catalog, catalog.queue, audience

    def review(self, entry: Entry, duty: Duty | None) -> None:
        with self._catalog.database.transaction():
            again = None
            if entry.is_interrupted and self._queue.interruptions(entry.id) < MAX_INTERRUPTIONS:
                self._resume(entry)
            elif entry.status in ("ERROR", "TIMEOUT") and duty and (entry.wants_retry or entry.trigger != "MANUAL"):
                again = self._count_failure(entry, duty)
            self._queue.reviewed(entry.id, again)

    def queue_due(self, duties: Mapping[str, Duty]) -> datetime | None:
        """Return when the next is due."""
        due = self._queue.next_retry()
        if due is None or due > self._catalog.now():
            return due
        for entry in self._queue.due_retries():
            duty = duties.get(entry.plan)
            with self._catalog.database.transaction():
                if duty and duty.plan.schedule and duty.plan.schedule.retry and not self._queue.is_overtaken(entry):
                    self._resume(entry)
                self._queue.reviewed(entry.id)
        return self._queue.next_retry()

    def _resume(self, entry: Entry) -> None:
        request = replace(self._catalog.executions.request(entry.id), resumed_from=entry.id)
        self._queue.add(entry.plan, "RETRY", request, wants_retry=entry.wants_retry)

    def _count_failure(self, entry: Entry, duty: Duty) -> datetime | None:
        schedules, schedule = self._catalog.schedules, duty.plan.schedule
        assert schedule is not None and entry.end_time is not None
        failures = schedules.count_failure(entry.plan)
        if schedule.retry is not None and failures >= MAX_CONSECUTIVE_FAILURES:
            reason = f"It failed {failures} times in a row, last in execution {entry.id}."
            schedules.switch(entry.plan, False, reason)
            advice = f"When that is mended: loadbay schedule enable {entry.plan}"
            self._audience.log(entry.plan, "error", f"The schedule is now off. {reason} {advice}")
            return None
        if not entry.wants_retry or self._catalog.steps.in_doubt(entry.id):
            return None
        return retry_time(schedule, entry.end_time, duty.tick)
