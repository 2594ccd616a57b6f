"""The duty to a load that can tell whether there is work, such as a drop folder: look first, and queue only if so."""

import time
from collections.abc import Hashable
from concurrent.futures import Future, wait
from contextlib import ExitStack
from datetime import datetime, timedelta

from loadbay.catalog.executions import Trigger
from loadbay.catalog.queue import Entry
from loadbay.catalog.schedulers import Check
from loadbay.control.plans import Plan
from loadbay.core.errors import describe_error
from loadbay.loads import Waiting, Watchable
from loadbay.scheduler.duties import Duty, Post
from loadbay.scheduler.timing import FIRST_RETRY, POLL, Passed, poll_after, retry_delay


class Lookout(Duty):
    """`_look` and `_wake` run on other threads. A tick goes on record only after its look, so a kill loses none."""

    def __init__(self, plan: Plan, post: Post, anchor: datetime, tick: datetime | None, kind: Watchable) -> None:
        super().__init__(plan, post, anchor, tick)
        self._kind, self._load = kind, plan.loads[plan.name]
        self._next_look = post.catalog.now() if self._schedule.continuous else None
        self._looking: tuple[Future[Waiting], datetime, Passed | None] | None = None
        # The execution that it has queued, what for, and how soon to look again after it.
        self._awaited: tuple[int, Hashable, timedelta | None] | None = None
        self._already_run: Hashable | None = None
        # After its run, a periodic load looks only to learn whether the work has gone, and then waits `_again`.
        self._may_queue = True
        self._again: timedelta | None = None
        self._woken = False
        self._watch: ExitStack | None = None
        self._failures = 0
        self._poll, self._took = POLL, 0.0
        self._said: dict[str, str | None] = {}

    def due(self, now: datetime) -> datetime | None:
        if self._looking:
            return now if self._looking[0].done() else None
        if self._awaited:
            return self.tick
        # A failing run renames files too, so its own events must not cut the back-off short.
        if self._woken and not self._failures:
            return now
        return min(filter(None, (self.tick, self._next_look)), default=None)

    def act(self, now: datetime) -> None:
        if self._looking:
            looked, self._looking = self._looking, None
            self._conclude(*looked, now)
        elif (ticks := self._passed(now)) and not self._may_run(ticks):
            with self._post.catalog.database.transaction():
                self._record(ticks, "SKIPPED")
            self._move_on(ticks)
        else:
            # Cleared first, so that an event from here on causes one more look.
            self._woken = False
            look = self._post.threads.submit(self._look)
            self._looking = look, now, ticks
            look.add_done_callback(lambda _: self._post.nudge(self.plan.name))

    def ended(self, entry: Entry, finished: bool) -> None:
        if self._awaited is None or self._awaited[0] != entry.id:
            return
        (_, fingerprint, again), self._awaited = self._awaited, None
        if finished:
            self._already_run, self._failures = fingerprint, 0
            self._again, self._may_queue = again, self._schedule.continuous
            self._look_in(timedelta(0))
        else:
            self._look_in(self._back_off())

    def settle(self) -> None:
        if self._looking:
            wait([self._looking[0]])

    def retire(self) -> None:
        if self._looking:
            self._looking[0].add_done_callback(lambda _: self._stop_watching())
        else:
            self._stop_watching()

    def _conclude(self, look: Future[Waiting], started: datetime, ticks: Passed | None, now: datetime) -> None:
        catalog, name = self._post.catalog, self.plan.name
        raised = look.exception()
        found, error = (Waiting(None), describe_error(raised)) if raised else (look.result(), None)
        is_new = found.fingerprint not in (None, self._already_run)
        again, id = self._regular_wait(found, is_tick=ticks is not None), None
        if error:
            again = self._back_off()
        elif not self._may_queue and not ticks:
            self._already_run = self._already_run if found.fingerprint == self._already_run else None
            is_new, again = False, self._again
        elif is_new and not ticks and (catalog.queue.waiting(name) or self._post.is_running(name)):
            is_new, again = False, FIRST_RETRY
        elif not is_new:
            # Work that has gone and comes back the same is new work.
            self._already_run, self._failures = found.fingerprint, 0
        self._may_queue = True
        self._look_in(again)
        with catalog.database.transaction():
            if is_new and self._failures and not ticks:
                id = catalog.queue.add_again(name)
            elif is_new:
                trigger: Trigger = "EVENT" if self._schedule.continuous else "SCHEDULE"
                id = catalog.queue.add(name, trigger, tick=ticks.tick if ticks else None)
            if ticks:
                self._record(ticks, "QUEUED" if id else "CHECKED")
            upcoming = filter(None, (ticks.next_time if ticks else self.tick, self._next_look))
            catalog.schedulers.record_check(name, Check(started, min(upcoming, default=None), error))
        if ticks:
            self._move_on(ticks)
        if id:
            self._awaited = id, found.fingerprint, again
        self._say_once("check", error)

    def _regular_wait(self, found: Waiting, *, is_tick: bool) -> timedelta | None:
        settled = None if found.look_again is None else timedelta(seconds=found.look_again)
        if self._schedule.continuous:
            return self._poll if settled is None else min(settled, self._poll)
        # A periodic load waits once for what was settling at its tick. More would make it continuous.
        return settled if is_tick else None

    def _look_in(self, delay: timedelta | None) -> None:
        self._next_look = None if delay is None else self._post.catalog.now() + delay

    def _back_off(self) -> timedelta:
        self._failures += 1
        return self._schedule.retry or retry_delay(self._failures)

    def _look(self) -> Waiting:
        if self._watch is None and self._schedule.continuous:
            self._start_watching()
        started = time.monotonic()
        waiting = self._kind.waiting(self._load, self.plan.environment)
        # The lesser of two looks, as one alone may have paid for a login.
        took, self._took = min(self._took, spent := time.monotonic() - started), spent
        self._poll = poll_after(took)
        return waiting

    def _wake(self) -> None:
        if not self._woken:
            self._woken = True
            self._post.nudge(self.plan.name)

    def _start_watching(self) -> None:
        watch = ExitStack()
        try:
            watch.enter_context(self._kind.watch(self._load, self.plan.environment, self._wake))
        except Exception as error:
            self._say_once("watch", f"Polling, because the source cannot be watched: {describe_error(error)}")
        else:
            self._watch = watch

    def _stop_watching(self) -> None:
        if self._watch is not None:
            self._watch.close()

    def _say_once(self, topic: str, problem: str | None) -> None:
        if problem is not None and problem != self._said.get(topic):
            self._post.audience.log(self.plan.name, "error" if topic == "check" else "warning", problem)
        self._said[topic] = problem
