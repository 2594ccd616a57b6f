"""What a long-lived process keeps ready between runs, since connecting costs more than a run with nothing new."""

import threading
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from loadbay.core.errors import LoadbayError

# Enough for a schedule of one minute. To a slower one, a few milliseconds do not matter.
KEPT_SECONDS = 70.0
# A session that was in use so recently is not asked whether it still works.
_TRUSTED_SECONDS = 0.1


class Standby:
    """Idle sessions on servers. A file's are never kept, since they would lock it."""

    def __init__(self) -> None:
        self.is_on = False
        self._idle: dict[Hashable, list[tuple[float, Any]]] = defaultdict(list)
        self._lock = threading.Lock()

    @contextmanager
    def on(self) -> Iterator[None]:
        ended = threading.Event()

        def expire() -> None:
            while not ended.wait(KEPT_SECONDS / 7):
                self._close(time.monotonic() - KEPT_SECONDS)

        self.is_on = True
        threading.Thread(target=expire, name="standby", daemon=True).start()
        try:
            yield
        finally:
            self.is_on = False
            ended.set()
            self._close(float("inf"))

    def take(self, key: Hashable) -> Any | None:
        while True:
            with self._lock:
                if not self._idle.get(key):
                    return None
                since, session = self._idle[key].pop()
            try:
                if time.monotonic() - since > _TRUSTED_SECONDS:
                    session.refresh()
            except LoadbayError:
                _close(session)
            else:
                return session

    def give_back(self, key: Hashable, session: Any) -> None:
        with self._lock:
            self._idle[key].append((time.monotonic(), session))

    def _close(self, idle_before: float) -> None:
        with self._lock:
            every = [(key, since, session) for key, own in self._idle.items() for since, session in own]
            self._idle.clear()
            for key, since, session in every:
                if since >= idle_before:
                    self._idle[key].append((since, session))
        for _, since, session in every:
            if since < idle_before:
                _close(session)


def _close(session: Any) -> None:
    with suppress(LoadbayError, OSError):  # A connection that is lost needs no closing.
        session.close()


STANDBY = Standby()
