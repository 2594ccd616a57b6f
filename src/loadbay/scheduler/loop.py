"""The scheduler's loop: keep the duties in step with the definitions, and start those that are due."""

import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from queue import Empty, SimpleQueue

from loadbay.catalog import Catalog
from loadbay.catalog.schedulers import SILENCE_LIMIT
from loadbay.control.audience import Audience
from loadbay.control.plans import Plan
from loadbay.core.errors import UnavailableError, describe_error
from loadbay.scheduler.duties import Duty, Post

REFRESH_SECONDS = 0.5
HEARTBEAT_SECONDS = 5
# Loads that wait for a locked or distant target must leave threads for the others.
MAX_LOOKS_AT_ONCE = 32
NAME = "scheduler"


class Scheduler:
    """Of several on one catalog, one is in charge and the others stand by.

    `plans` returns the scheduled plans by name, the same object for as long as nothing has changed.
    """

    def __init__(
        self, plans: Callable[[], Mapping[str, Plan]], catalog: Catalog, owner: str, audience: Audience
    ) -> None:
        self._read_plans = plans
        self._catalog = catalog
        self._owner = owner
        self._audience = audience
        # Unlike an Event, it may be written to from a signal handler.
        self._nudges: SimpleQueue[None] = SimpleQueue()
        self._post = Post(catalog, audience, threading.Event(), lambda: self._nudges.put(None))
        self._threads = ThreadPoolExecutor(MAX_LOOKS_AT_ONCE, "look")
        self._plans: Mapping[str, Plan] = {}
        self._duties: dict[str, Duty] = {}
        self._looking: dict[str, tuple[Duty, Future[None]]] = {}
        self._in_charge: bool | None = None
        self._problem: str | None = None
        self._stopping = False
        self._last_turn = self._last_beat = time.monotonic()

    @property
    def alive(self) -> bool:
        return time.monotonic() - self._last_turn < SILENCE_LIMIT.total_seconds()

    @property
    def role(self) -> str:
        return "draining" if self._stopping else "active" if self._in_charge else "standby"

    def stop(self) -> None:
        """The first call lets running loads finish, and the second cancels them. A signal handler may call it."""
        if self._stopping:
            self._post.cancel.set()
        self._stopping = True
        self._post.nudge()

    def run(self) -> None:
        refreshed = float("-inf")
        try:
            while not self._stopping and not self._catalog.was_deleted:
                if time.monotonic() - refreshed >= REFRESH_SECONDS:
                    refreshed = time.monotonic()
                    self.refresh()
                with suppress(Empty):
                    self._nudges.get(timeout=min(self.start_due(), REFRESH_SECONDS))
        finally:
            self.drain()

    def refresh(self) -> None:
        problem = None
        try:
            if self._take_charge() and (plans := self._read_plans()) is not self._plans:
                self._adopt(plans)
        except Exception as error:
            problem = describe_error(error)
        changed, self._problem = problem != self._problem, problem
        if changed and problem:
            self._audience.log(NAME, "error", f"{problem}\nThe last good definitions keep running.")
        elif changed:
            self._audience.log(NAME, "info", "The definitions are good again.")
        self._beat(force=changed)

    def start_due(self) -> float:
        """Return the seconds until the next duty is due."""
        self._collect()
        now, soonest = self._catalog.now(), float("inf")
        for name, duty in self._duties.items():
            if name in self._looking:
                continue
            if seconds := duty.due_in(now):
                soonest = min(soonest, seconds)
            else:
                look = self._threads.submit(duty.look)
                look.add_done_callback(lambda _: self._post.nudge())
                self._looking[name] = duty, look
        return soonest

    def settle(self) -> None:
        """Wait for the looks that have begun."""
        while wait([look for _, look in self._looking.values() if not look.done()], REFRESH_SECONDS).not_done:
            self._beat()
        self._collect()

    def drain(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        if busy := [name for name, (_, look) in self._looking.items() if not look.done()]:
            self._audience.log(NAME, "info", f"Stopping after {', '.join(busy)}. A second signal cancels.")
        self.settle()
        for duty in self._duties.values():
            duty.retire()

    def _take_charge(self) -> bool:
        if not self._in_charge:
            taken = self._catalog.schedulers.take_charge(self._owner)
            if taken:
                self._catalog.executions.close_orphans()
            elif self._in_charge is None:
                self._audience.log(NAME, "info", "Another scheduler is in charge. This one takes over when it ends.")
            self._in_charge = taken
        return self._in_charge

    def _adopt(self, plans: Mapping[str, Plan]) -> None:
        checks = self._catalog.schedulers.checks()
        for name, duty in list(self._duties.items()):
            if plans.get(name) != duty.plan:
                del self._duties[name]
                if name not in self._looking or self._looking[name][0] is not duty:
                    duty.retire()
                if name not in plans:
                    self._audience.log(name, "info", "No longer scheduled.")
        for name, plan in plans.items():
            if name not in self._duties:
                self._duties[name] = Duty(plan, self._post, checks[name].next_time if name in checks else None)
                self._audience.log(name, "info", "Scheduled.")
        self._plans = plans

    def _collect(self) -> None:
        for name, (duty, look) in list(self._looking.items()):
            if look.done():
                del self._looking[name]
                if not look.cancelled() and (error := look.exception()):
                    self._audience.log(name, "error", describe_error(error))
                if self._duties.get(name) is not duty:
                    duty.retire()

    def _beat(self, *, force: bool = False) -> None:
        self._last_turn = time.monotonic()
        if force or self._last_turn - self._last_beat >= HEARTBEAT_SECONDS:
            self._last_beat = self._last_turn
            try:
                self._catalog.schedulers.beat(self._owner, self._problem)
            except UnavailableError as error:
                self._audience.log(NAME, "error", str(error))
