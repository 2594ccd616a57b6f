"""Idle connections that the steps of one load hand on to each other."""

import threading
from collections import defaultdict
from collections.abc import Hashable
from contextlib import ExitStack
from typing import Any


class Sessions:
    """Whoever makes one closes it when the load ends, so that a DuckDB file is held no longer than it is needed."""

    def __init__(self) -> None:
        self._idle: dict[Hashable, list[Any]] = defaultdict(list)
        self._lock = threading.Lock()

    def take(self, key: Hashable) -> Any | None:
        with self._lock:
            return self._idle[key].pop() if self._idle[key] else None

    def give_back(self, key: Hashable, session: Any) -> None:
        with self._lock:
            self._idle[key].append(session)

    def take_over(self, other: "Sessions") -> None:
        for key, sessions in other._drain().items():
            for session in sessions:
                self.give_back(key, session)

    def close(self) -> None:
        with ExitStack() as closing:
            for sessions in self._drain().values():
                for session in sessions:
                    closing.callback(session.close)

    def _drain(self) -> dict[Hashable, list[Any]]:
        with self._lock:
            idle, self._idle = self._idle, defaultdict(list)
        return idle
