"""The schedules that are on, and which of them is due next."""

import heapq
import json
from collections.abc import Collection, Mapping
from datetime import datetime

from loadbay import loads
from loadbay.catalog.schedulers import Check
from loadbay.catalog.schedules import ScheduleState
from loadbay.control.plans import Plan
from loadbay.core.errors import DefinitionError, describe_error
from loadbay.definitions.schedules import Schedule
from loadbay.scheduler.calendars import is_calendar, next_after
from loadbay.scheduler.duties import Duty, Post
from loadbay.scheduler.lookouts import Lookout
from loadbay.scheduler.streams import Stream
from loadbay.scheduler.timing import INSTANT, LONGEST_RETRY, is_on

_RHYTHM_KEYS = ("every", "start", "timezone", "weekdays", "day", "cron")
# Of many that fall due together, the first start while the others are still being recorded.
_ACTS_PER_TURN = 16


class Roster:
    def __init__(self, post: Post) -> None:
        self._post, self._catalog = post, post.catalog
        self._plans: Mapping[str, Plan] = {}
        self.duties: dict[str, Duty] = {}
        # An entry of the heap counts only while `_due` agrees with it.
        self._heap: list[tuple[datetime, str]] = []
        self._due: dict[str, datetime] = {}
        self._switched = 0

    def adopt(self, plans: Mapping[str, Plan]) -> None:
        with self._catalog.database.transaction():
            states = self._catalog.schedules.states()
            for name in dict.fromkeys([*plans, *states]):
                self._appoint(name, plans.get(name), states.get(name))
        self._plans = plans

    def follow_switches(self) -> Collection[str]:
        switched = self._catalog.schedules.switched_since(self._switched)
        for name in switched:
            self._appoint(name, self._plans.get(name), self._catalog.schedules.state(name))
        self._switched = max(switched.values(), default=self._switched)
        return switched

    def reconsider(self, name: str) -> None:
        duty, now = self.duties.get(name), self._catalog.now()
        self._plan_for(name, duty.due(now) if duty else None)

    def act(self) -> datetime | None:
        """Let those that are due act, and return when the next is."""
        for _ in range(_ACTS_PER_TURN):
            now = self._catalog.now()
            if not self._heap or self._heap[0][0] > now:
                break
            due, name = heapq.heappop(self._heap)
            if self._due.get(name) != due:
                continue
            del self._due[name]
            try:
                self.duties[name].act(now)
                self.reconsider(name)
            except Exception as error:
                self._plan_for(name, now + LONGEST_RETRY)
                self._complain(name, error)
        return self._heap[0][0] if self._heap else None

    def _plan_for(self, name: str, due: datetime | None) -> None:
        if due is None:
            self._due.pop(name, None)
        elif due != self._due.get(name):
            self._due[name] = due
            heapq.heappush(self._heap, (due, name))

    def _appoint(self, name: str, plan: Plan | None, state: ScheduleState | None) -> None:
        schedule, old = plan.schedule if plan else None, self.duties.get(name)
        is_wanted = schedule is not None and is_on(schedule, state)
        if old and plan and is_wanted and state and old.tick == state.next_time and _is_same(old.plan, plan):
            old.plan = plan
            return
        if old:
            self.duties.pop(name).retire()
        if plan and schedule and is_wanted:
            try:
                self.duties[name] = self._duty(plan, schedule, state)
                self._post.audience.log(name, "info", "Scheduled.")
            except Exception as error:
                self._complain(name, error)
        else:
            if state and state.next_time:
                self._catalog.schedules.set_next(name, None)
            if old:
                self._post.audience.log(name, "info", "No longer scheduled.")
        self.reconsider(name)

    def _duty(self, plan: Plan, schedule: Schedule, state: ScheduleState | None) -> Duty:
        schedules, now = self._catalog.schedules, self._catalog.now()
        rhythm = json.dumps([schedule.plain().get(key) for key in _RHYTHM_KEYS], default=str)
        if state is None or state.rhythm != rhythm:
            schedules.set_rhythm(plan.name, rhythm, now)
            state = ScheduleState(now)
        tick = state.next_time
        if tick is None and is_calendar(schedule):
            tick = next_after(schedule, now - INSTANT, state.anchor)
            schedules.set_next(plan.name, tick)
        load = plan.loads.get(plan.name)
        if load and load.follows_log and schedule.continuous:
            return Stream(plan, self._post, state.anchor)
        if load and (tick or schedule.continuous) and isinstance(kind := loads.kind_of(load.kind), loads.Watchable):
            return Lookout(plan, self._post, state.anchor, tick, kind)
        if schedule.continuous:
            raise DefinitionError("This kind of load cannot be continuous. Give it an interval: {every: 5m}.")
        return Duty(plan, self._post, state.anchor, tick)

    def _complain(self, name: str, error: Exception) -> None:
        self._post.audience.log(name, "error", describe_error(error))
        self._catalog.schedulers.record_check(name, Check(self._catalog.now(), None, describe_error(error)))


def _is_same(old: Plan, new: Plan) -> bool:
    """As far as a duty can tell. An edit to other loads must not restart it."""
    return (old.schedule, old.environment, old.loads.get(old.name)) == (
        new.schedule,
        new.environment,
        new.loads.get(new.name),
    )
