"""Connections between two steps. The next step takes them over if it uses the same ones, and closes them if not."""

import threading
import time
from collections import deque
from contextlib import suppress

from loadbay.core.sessions import Sessions

# Long enough for the next small load to expand. Opening a DuckDB file costs more than many such loads do.
KEPT_SECONDS = 0.1


class Spares:
    def __init__(self) -> None:
        self._kept: deque[tuple[float, tuple[str, ...], Sessions]] = deque()
        # Held while closing, so that no command starts before the file that it may want is free.
        self._closing = threading.Lock()

    def leave(self, connections: tuple[str, ...], sessions: Sessions) -> None:
        self._kept.append((time.monotonic(), connections, sessions))

    def hand_over(self, connections: tuple[str, ...], heir: Sessions) -> None:
        with self._closing:
            while self._kept:
                _, used, sessions = self._kept.popleft()
                if used and used == connections:
                    heir.take_over(sessions)
                else:
                    _close(sessions)

    def close(self, older_than: float = 0) -> None:
        with self._closing:
            while self._kept and time.monotonic() - self._kept[0][0] >= older_than:
                _close(self._kept.popleft()[2])


def _close(sessions: Sessions) -> None:
    # What their steps did is committed, and a connection that is lost needs no closing.
    with suppress(Exception):
        sessions.close()
