"""When a load is looked at or tried again, and what becomes of ticks. Everything here is pure."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from loadbay.catalog.schedulers import Check
from loadbay.catalog.schedules import ScheduleState, Ticks
from loadbay.definitions.schedules import Schedule
from loadbay.scheduler.calendars import next_after, ticks_between

# Events can be missed, and network mounts give none.
POLL = timedelta(seconds=5)
LONGEST_POLL = timedelta(minutes=5)
FIRST_RETRY = timedelta(seconds=1)
LONGEST_RETRY = timedelta(seconds=30)
MAX_CONSECUTIVE_FAILURES = 30
# A scheduler that comes to a tick later than this was as good as down: its machine slept, or its clock jumped.
GRACE = timedelta(minutes=1)
INSTANT = timedelta(microseconds=1)


@dataclass(frozen=True)
class Passed:
    """The ticks that have come and are not yet on record."""

    missed: Ticks | None
    # The one to run.
    tick: datetime | None
    is_catch_up: bool
    next_time: datetime | None


def is_on(schedule: Schedule, state: ScheduleState | None) -> bool:
    return schedule.enabled if state is None or state.is_enabled is None else state.is_enabled


def next_check(schedule: Schedule, state: ScheduleState | None, check: Check | None, now: datetime) -> datetime | None:
    """When a running scheduler next turns to it. What its last check foresaw may be outdated by an edit or a switch."""
    if not is_on(schedule, state):
        return None
    tick = state.next_time if state else None
    foreseen = check.next_time if check and (state is None or check.last_time >= state.anchor) else None
    return foreseen if foreseen and (foreseen >= now or tick is None) else tick


def passed(schedule: Schedule, anchor: datetime, first: datetime, now: datetime, up_since: datetime) -> Passed:
    count, last, following = 1, first, next_after(schedule, first, anchor)
    if following is not None and following <= now:
        count, last = _span(schedule, first, now, anchor)
        following = next_after(schedule, last, anchor)
    is_late = last < up_since or now - last > GRACE
    if is_late and schedule.missed == "skip":
        return Passed(Ticks("MISSED", count, first, last), None, False, following)
    if count == 1:
        return Passed(None, last, is_late, following)
    missed = Ticks("MISSED", count - 1, first, _span(schedule, first, last - INSTANT, anchor)[1])
    return Passed(missed, last, is_late, following)


def _span(schedule: Schedule, first: datetime, until: datetime, anchor: datetime) -> tuple[int, datetime]:
    count, _, last = ticks_between(schedule, first - INSTANT, until, anchor)
    return count, last or first


def retry_time(schedule: Schedule, failed_at: datetime, regular: datetime | None) -> datetime | None:
    """None to wait for the next regular run, which does the same work."""
    if schedule.retry is None:
        return None
    due = failed_at + schedule.retry
    return None if regular is not None and regular <= due else due


def poll_after(look_seconds: float) -> timedelta:
    """Looking at a huge or distant folder takes at most about a twentieth of the time."""
    return min(max(POLL, timedelta(seconds=20 * look_seconds)), LONGEST_POLL)


def retry_delay(failures: int) -> timedelta:
    return min(FIRST_RETRY * (1 << min(failures - 1, 16)), LONGEST_RETRY)
