"""Empties the outbox. Each destination has a thread of its own, so that a silent one holds up nothing else."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta

from loadbay.catalog import Catalog
from loadbay.catalog.alerts import Alert
from loadbay.control.audience import Audience
from loadbay.core.environment import Environment
from loadbay.core.errors import describe_error
from loadbay.definitions.alerts import Destination
from loadbay.scheduler.messages import message_of, send, wants

NAME = "alerts"
FIRST_RETRY, LONGEST_RETRY = timedelta(seconds=2), timedelta(minutes=15)
GIVE_UP = timedelta(days=3)


def retry_delay(failures: int) -> timedelta:
    return min(FIRST_RETRY * (1 << min(failures - 1, 20)), LONGEST_RETRY)


@dataclass(frozen=True)
class Recipients:
    project: str
    destinations: Sequence[Destination]
    environment: Environment


class Courier:
    """A sender may outlive its caller's catalog, so it opens its own with `connect`."""

    def __init__(self, connect: Callable[[], Catalog], audience: Audience) -> None:
        self._connect, self._audience = connect, audience
        self._senders: dict[int, threading.Thread] = {}

    def dispatch(self, catalog: Catalog, recipients: Recipients) -> None:
        listed = recipients.destinations
        catalog.alerts.address(lambda event: [place for place, each in enumerate(listed) if wants(each, event)])
        catalog.alerts.drop_beyond(len(listed))
        self._senders = {place: sender for place, sender in self._senders.items() if sender.is_alive()}
        for place in range(len(listed)):
            if place not in self._senders and catalog.alerts.is_due(place):
                sender = threading.Thread(target=self._send_all, args=(place, recipients), name=NAME, daemon=True)
                self._senders[place] = sender
                sender.start()

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for place, sender in self._senders.items():
            sender.join(max(deadline - time.monotonic(), 0))
            if sender.is_alive():
                left = f"Destination {place + 1} is slow. The next `run` or `serve` sends what is left."
                self._audience.log(NAME, "warning", left)

    def _send_all(self, place: int, recipients: Recipients) -> None:
        try:
            with closing(self._connect()) as catalog, catalog.owners.hold() as sender:
                while alert := catalog.alerts.claim(place, sender):
                    self._send(alert, place, recipients, catalog)
        except Exception as error:
            self._audience.log(NAME, "error", describe_error(error))

    def _send(self, alert: Alert, place: int, recipients: Recipients, catalog: Catalog) -> None:
        destination, message = recipients.destinations[place], message_of(alert, recipients.project)
        try:
            # The list may have been edited since the alert was addressed.
            if wants(destination, alert.event):
                send(destination, recipients.environment, message)
        except Exception as error:
            reason, now = describe_error(error), catalog.now()
            failure = f'"{message.title}" did not reach destination {place + 1}: {reason}'
            if now - alert.time < GIVE_UP:
                catalog.alerts.postpone(alert.id, now + retry_delay(alert.failures + 1), reason)
                self._audience.log(NAME, "warning", f"{failure} It will be tried again.")
                return
            self._audience.log(NAME, "error", f"{failure} It is given up.")
        catalog.alerts.remove(alert.id)
