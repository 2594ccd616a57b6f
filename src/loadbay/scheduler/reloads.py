"""When a table without change capture is reloaded next. Everything here is pure."""

from datetime import datetime, timedelta
from functools import cache, partial

from loadbay.control.reloads import Reloading
from loadbay.definitions.schedules import Schedule
from loadbay.scheduler.calendars import next_after

# A continuous load has no interval to go by, and its executions may follow each other within seconds.
CONTINUOUS_RELOAD = timedelta(minutes=5)


def reloading(schedule: Schedule, anchor: datetime, moment: datetime) -> Reloading | None:
    """None if every run reloads."""
    every = schedule.reload_every or (CONTINUOUS_RELOAD if schedule.continuous else None)
    return Reloading(moment, cache(partial(_next_reload, schedule, anchor, every))) if every else None


def _next_reload(schedule: Schedule, anchor: datetime, every: timedelta | int, last: datetime) -> datetime | None:
    """Ticks count whether they ran, failed or were missed."""
    if isinstance(every, timedelta):
        return last + every
    due: datetime | None = last
    for _ in range(every):
        due = due and next_after(schedule, due, anchor)
    return due
