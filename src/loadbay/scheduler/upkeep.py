"""What is done beside the loads: notice trouble, send alerts, prune history."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

from loadbay.catalog import Catalog
from loadbay.control.audience import Audience
from loadbay.core.errors import UnavailableError, describe_error
from loadbay.definitions.records import Load
from loadbay.scheduler.alerts import Courier, Recipients
from loadbay.scheduler.deadlines import Deadlines
from loadbay.scheduler.lags import looked_at

NAME = "upkeep"
TURN_SECONDS = 1
PRUNE_SECONDS = 0.5
# Lets other writers have the catalog between two batches.
PRUNE_PAUSE_SECONDS = 0.005
SEND_SECONDS = 10
LOGS_SECONDS = 5


@dataclass(frozen=True)
class Orders:
    loads: Mapping[str, Load]
    recipients: Recipients
    retention: timedelta


class Upkeep:
    def __init__(self, connect: Callable[[], Catalog], audience: Audience) -> None:
        self._connect, self._audience = connect, audience
        self._courier = Courier(connect, audience)
        self._orders: Orders | None = None
        self._deadlines = Deadlines({})
        self._pruning: Iterator[None] | None = None
        self._problem: str | None = None

    def turn(self, catalog: Catalog, orders: Orders) -> None:
        """Never raises: what goes wrong here is no fault of a load. Every turn must have the same `catalog`."""
        problem = None
        try:
            if orders is not self._orders:
                self._orders, self._deadlines, self._pruning = orders, Deadlines(orders.loads), None
            self._deadlines.review(catalog)
            _review_schedules(catalog)
            self._courier.dispatch(catalog, orders.recipients)
            self._prune(catalog, orders.retention)
        except Exception as error:
            problem = describe_error(error)
            if problem != self._problem:
                self._audience.log(NAME, "error", problem)
        self._problem = problem

    def last_turn(self, catalog: Catalog, orders: Orders, *, in_haste: bool = False) -> None:
        if not in_haste:
            self.look_at_logs(orders)
        self.turn(catalog, orders)
        self._courier.wait(1 if in_haste else SEND_SECONDS)

    def look_at_logs(self, orders: Orders) -> None:
        """Those that `expect` speaks of. A source that cannot be asked keeps its last figures, so its lag grows."""
        if not (names := {name for name, load in orders.loads.items() if load.expect and load.expect.is_of_log}):
            return
        with suppress(UnavailableError), closing(self._connect()) as catalog:
            logs = [log for name, log in catalog.log_states.current().items() if name in names]
            for log, problem in looked_at(logs, orders.recipients.environment, catalog.now()):
                if problem is None:
                    catalog.log_states.note_look(log)

    @contextmanager
    def running(self, orders: Callable[[], Orders | None]) -> Iterator[None]:
        """On a thread and a connection of its own. It rests while there are no orders."""
        stopped = threading.Event()

        def work(catalog: Catalog) -> None:
            while not stopped.wait(TURN_SECONDS):
                if current := orders():
                    self.turn(catalog, current)
            if (current := orders()) and not catalog.was_deleted:
                self.last_turn(catalog, current, in_haste=True)

        def look() -> None:
            while not stopped.wait(LOGS_SECONDS):
                if current := orders():
                    self.look_at_logs(current)

        with closing(self._connect()) as catalog:
            thread = threading.Thread(target=work, args=(catalog,), name=NAME)
            thread.start()
            # A source that hangs must hold up neither alerts nor the end.
            threading.Thread(target=look, name="logs", daemon=True).start()
            try:
                yield
            finally:
                stopped.set()
                thread.join()

    def _prune(self, catalog: Catalog, keep: timedelta) -> None:
        if self._pruning is None and catalog.retention.is_due(catalog.now()):
            self._pruning = catalog.retention.prune(catalog.now(), keep)
        batches, self._pruning, deadline = self._pruning, None, time.monotonic() + PRUNE_SECONDS
        for _ in batches or ():
            if time.monotonic() > deadline:
                self._pruning = batches
                return
            time.sleep(PRUNE_PAUSE_SECONDS)


def _review_schedules(catalog: Catalog) -> None:
    """Alert on what only a scheduler finds: a source that cannot be looked at, and a schedule that it gave up."""
    alerts, errors = catalog.alerts, catalog.schedulers.check_errors()
    standing = alerts.standing("unreachable")
    for name in errors.keys() - standing:
        alerts.begin(name, "unreachable", errors[name])
    for name in standing - errors.keys():
        alerts.end(name, "unreachable", "It can be reached again.")
    disabled, standing = catalog.schedules.states("disabled_reason IS NOT NULL"), alerts.standing("disabled")
    for name in disabled.keys() - standing:
        alerts.begin(name, "disabled", disabled[name].disabled_reason)
    for name in standing - disabled.keys():
        alerts.end(name, "disabled")
