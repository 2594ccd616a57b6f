"""When a load is looked at next."""

from datetime import datetime, timedelta

# Events can be missed, and network mounts give none.
POLL = timedelta(seconds=5)
LONGEST_POLL = timedelta(minutes=5)
FIRST_RETRY = timedelta(seconds=1)
LONGEST_RETRY = timedelta(seconds=30)


def poll_after(look_seconds: float) -> timedelta:
    """Looking at a huge or distant folder takes at most about a twentieth of the time."""
    return min(max(POLL, timedelta(seconds=20 * look_seconds)), LONGEST_POLL)


def first_tick(every: timedelta, planned: datetime | None, now: datetime) -> datetime:
    """A restart keeps the rhythm that was planned, and makes up for missed ticks with one."""
    return now if planned is None else min(planned, now + every)


def tick_after(tick: datetime, every: timedelta, now: datetime) -> datetime:
    """Counted from the tick and not from the end of its run, so that the rhythm does not drift."""
    return tick if now < tick else tick + every * ((now - tick) // every + 1)


def retry_delay(failures: int) -> timedelta:
    return min(FIRST_RETRY * (1 << min(failures - 1, 16)), LONGEST_RETRY)
