"""When a load is late."""

from collections.abc import Mapping
from datetime import datetime
from functools import partial

from loadbay.catalog import Catalog
from loadbay.catalog.load_states import LoadState
from loadbay.catalog.log_states import KnownLog
from loadbay.definitions.base import write_duration
from loadbay.definitions.expectations import write_size
from loadbay.definitions.records import Load
from loadbay.definitions.schedules import Schedule
from loadbay.scheduler.calendars import next_after


def deadline_of(load: Load, state: LoadState) -> datetime | None:
    """Return the moment after which the load is late, unless something comes first."""
    expect, since = load.expect, state.expected_time
    # The clock starts when `run` or `serve` first sees the expectation as it is now.
    if expect is None or since is None or state.expectation != expect.model_dump_json():
        return None
    last, earlier = state.success_time, state.earlier_success_time
    if load.kind == "files":
        last, earlier = state.delivery_time, state.earlier_delivery_time
    if expect.within:
        return max(since, last or since) + expect.within
    if not expect.cron:
        return None
    following = partial(next_after, Schedule(cron=expect.cron, timezone=expect.timezone), anchor=since)

    def owed_after(arrival: datetime | None) -> datetime | None:
        """An arrival meets the next deadline, so the one after that is owed."""
        first = following(since)
        if arrival is None or first is None or (met := following(arrival)) is None or met < first:
            return first
        return following(met)

    # What comes late makes up for the deadline that it missed, and does not meet the next one as well.
    if last and (missed := owed_after(earlier)) and missed < last:
        return following(last)
    return owed_after(last)


def lateness(load: Load, deadline: datetime) -> str:
    what = "A delivery" if load.kind == "files" else "A success"
    return f"{what} was due by {deadline:%Y-%m-%d %H:%M:%S} UTC and has not come."


def excess(load: Load, log: KnownLog | None, now: datetime) -> str | None:
    """Say how the load is further behind its source's log than `expect` allows."""
    if load.expect is None or log is None:
        return None
    lag, retained, said = load.expect.lag, load.expect.retained, []
    if lag and log.lag(now) > lag:
        since = f"{log.complete_time:%Y-%m-%d %H:%M:%S} UTC"
        said.append(f"It may lack the changes since {since}, and the lag expected is {write_duration(lag)} at most.")
    if retained and (size := log.retained_bytes or 0) > retained:
        said.append(f"The source retains {write_size(size)} of log for it, more than {write_size(retained)}.")
    return " ".join(said) or None


class Deadlines:
    """Keeps the catalog's list of late loads true. It reads only the states that have changed."""

    def __init__(self, loads: Mapping[str, Load]) -> None:
        self._loads = {name: load for name, load in loads.items() if load.expect}
        self._of_logs = [name for name, load in loads.items() if load.expect and load.expect.is_of_log]
        self._deadlines: dict[str, datetime | None] = {}
        self._revision = 0

    def review(self, catalog: Catalog) -> None:
        self._catch_up(catalog)
        if self._late(catalog).keys() == catalog.alerts.standing("late"):
            return
        # Again under the lock, as another process may just have loaded something and said so.
        with catalog.database.transaction():
            self._catch_up(catalog)
            late, standing = self._late(catalog), catalog.alerts.standing("late")
            for name in sorted(late.keys() - standing):
                catalog.alerts.begin(name, "late", late[name])
            for name in standing - late.keys():
                catalog.alerts.end(name, "late", "It is no longer late." if name in self._loads else None)

    def _catch_up(self, catalog: Catalog) -> None:
        for name, state in catalog.load_states.all(self._revision).items() if self._loads else ():
            self._revision = max(self._revision, state.revision)
            if name in self._loads:
                self._deadlines[name] = deadline_of(self._loads[name], state)

    def _late(self, catalog: Catalog) -> dict[str, str]:
        now, loads = catalog.now(), self._loads
        logs = catalog.log_states.current() if self._of_logs else {}
        behind = {name: why for name in self._of_logs if (why := excess(loads[name], logs.get(name), now))}
        return behind | {name: lateness(loads[name], due) for name, due in self._deadlines.items() if due and due < now}
