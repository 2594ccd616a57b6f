"""The scheduler's loop. One thread decides; looks at sources and executions have threads of their own."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue

from loadbay.catalog import Catalog
from loadbay.catalog.schedulers import SILENCE_LIMIT
from loadbay.control.audience import Audience
from loadbay.control.plans import Plan
from loadbay.core.errors import UnavailableError, describe_error
from loadbay.scheduler.dispatch import Dispatcher
from loadbay.scheduler.duties import Post
from loadbay.scheduler.followers import Followers
from loadbay.scheduler.retries import Retries
from loadbay.scheduler.roster import Roster
from loadbay.scheduler.warm_up import freeze_definitions

# How soon an edit is noticed, and what another process has put in the catalog.
REFRESH_SECONDS = 0.25
HEARTBEAT_SECONDS = 5
# Looks at distant folders must leave threads for the others.
MAX_LOOKS_AT_ONCE = 32
MANY_PLANS = 1000
NAME = "scheduler"


@dataclass(frozen=True)
class Program:
    """All that can be run, by name, whether it has a schedule or not."""

    plans: Mapping[str, Plan]
    max_executions: int


class Scheduler:
    """Of several on one catalog, one is in charge and the others stand by.

    `program` returns the same object for as long as nothing has changed.
    """

    def __init__(self, program: Callable[[], Program], catalog: Catalog, owner: str, audience: Audience) -> None:
        self._read_program = program
        self._catalog = catalog
        self._owner = owner
        self._audience = audience
        # Unlike an Event, it may be written to from a signal handler.
        self._nudges: SimpleQueue[str | None] = SimpleQueue()
        self._looks = ThreadPoolExecutor(MAX_LOOKS_AT_ONCE, "look")
        self._dispatcher = Dispatcher(catalog, audience, self.nudge)
        self._followers = Followers(catalog)
        self._retries = Retries(catalog, audience)
        self._program = Program({}, 0)
        # None until it is in charge.
        self._roster: Roster | None = None
        self._is_standing_by = False
        self._finished: set[int] = set()
        self._problem: str | None = None
        self._trouble: str | None = None
        self._stopping = False
        self._last_turn, self._last_beat = time.monotonic(), catalog.now()

    @property
    def alive(self) -> bool:
        return time.monotonic() - self._last_turn < SILENCE_LIMIT.total_seconds()

    @property
    def role(self) -> str:
        return "draining" if self._stopping else "active" if self._roster else "standby"

    def nudge(self, plan: str | None = None) -> None:
        """Take a turn now, say because something has been queued. Any thread may call it."""
        self._nudges.put(plan)

    def stop(self) -> None:
        """The first call lets running loads finish, and the second cancels them. A signal handler may call it."""
        if self._stopping:
            self._dispatcher.cancel.set()
        self._stopping = True
        self.nudge()

    def run(self) -> None:
        refreshed = float("-inf")
        try:
            while not self._stopping and not self._catalog.was_deleted:
                if time.monotonic() - refreshed >= REFRESH_SECONDS:
                    refreshed = time.monotonic()
                    self.refresh()
                with suppress(Empty):
                    self._heed(self._nudges.get(timeout=min(self.start_due(), REFRESH_SECONDS)))
        finally:
            self.drain()

    def refresh(self) -> None:
        problem = None
        try:
            if roster := self._roster or self._take_charge():
                self._dispatcher.close_orphans()
                if (program := self._read_program()) is not self._program:
                    roster.adopt(program.plans)
                    self._followers.adopt(program.plans)
                    self._program = program
                    if len(program.plans) > MANY_PLANS:
                        freeze_definitions()
        except Exception as error:
            problem = describe_error(error)
        changed, self._problem = problem != self._problem, problem
        if changed and problem:
            self._audience.log(NAME, "error", f"{problem}\nThe last good definitions keep running.")
        elif changed:
            self._audience.log(NAME, "info", "The definitions are good again.")
        self._beat(force=changed)

    def start_due(self) -> float:
        """Return the seconds until something is due."""
        seconds, trouble = float("inf"), None
        try:
            if self._roster and self._program.plans:
                seconds = self._take_turn(self._roster)
        except UnavailableError as error:
            trouble = str(error)
            if trouble != self._trouble:
                self._audience.log(NAME, "error", trouble)
        self._trouble = trouble
        return seconds

    def settle(self) -> None:
        """Wait for the looks and executions that have begun."""
        for duty in self._roster.duties.values() if self._roster else ():
            duty.settle()
        while not self._dispatcher.wait(REFRESH_SECONDS):
            self._beat()

    def drain(self) -> None:
        """What waits in the queue stays there for the next scheduler."""
        self._looks.shutdown(wait=False)
        self._dispatcher.close()
        self._dispatcher.collect()
        with suppress(UnavailableError):
            self._dispatcher.end_streams()
        if busy := self._dispatcher.running:
            self._audience.log(NAME, "info", f"Stopping after {', '.join(busy)}. A second signal cancels.")
        self.settle()
        for duty in self._roster.duties.values() if self._roster else ():
            duty.retire()

    def _take_turn(self, roster: Roster) -> float:
        while not self._nudges.empty():
            self._heed(self._nudges.get())
        self._review(roster)
        self._followers.queue_due(roster.duties, roster.follow_switches())
        upcoming = [roster.act(), self._retries.queue_due(roster.duties)]
        ready = self._dispatcher.ready(self._program.max_executions)
        # Whoever queued a run may have edited the project just before.
        if any(entry.trigger == "MANUAL" for entry in ready):
            self.refresh()
        for entry in ready:
            self._dispatcher.start(entry, self._program.plans)
        now = self._catalog.now()
        return min((max((due - now).total_seconds(), 0) for due in upcoming if due), default=float("inf"))

    def _review(self, roster: Roster) -> None:
        self._finished |= self._dispatcher.collect()
        for entry in self._catalog.queue.to_review():
            if self._dispatcher.running.get(entry.plan, (None,))[0] == entry.id:
                continue
            self._retries.review(entry, duty := roster.duties.get(entry.plan))
            if duty:
                duty.ended(entry, entry.id in self._finished)
                roster.reconsider(entry.plan)
        self._finished.clear()

    def _heed(self, plan: str | None) -> None:
        if plan and self._roster:
            self._roster.reconsider(plan)

    def _take_charge(self) -> Roster | None:
        catalog = self._catalog
        if catalog.schedulers.take_charge(self._owner):
            catalog.executions.close_orphans()
            post = Post(catalog, self._audience, self._looks, self.nudge, self._dispatcher.is_running, catalog.now())
            self._roster = Roster(post)
        elif not self._is_standing_by:
            self._is_standing_by = True
            self._audience.log(NAME, "info", "Another scheduler is in charge. This one takes over when it ends.")
        return self._roster

    def _beat(self, *, force: bool = False) -> None:
        self._last_turn, now = time.monotonic(), self._catalog.now()
        if force or abs(now - self._last_beat).total_seconds() >= HEARTBEAT_SECONDS:
            self._last_beat = now
            try:
                self._catalog.schedulers.beat(self._owner, self._problem)
            except UnavailableError as error:
                self._audience.log(NAME, "error", str(error))
