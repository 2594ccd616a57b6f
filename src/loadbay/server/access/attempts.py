"""Limits how fast a secret can be guessed. A limit lasts a minute, and a refused attempt does not extend it."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from fastapi import HTTPException

WINDOW_SECONDS = 60
# One address reaches its own limit long before it could use up a login's.
PER_ADDRESS_AND_LOGIN, PER_ADDRESS, PER_LOGIN, IN_ALL = 10, 30, 60, 1000


@dataclass(frozen=True, eq=False)
class _Attempt:
    address: str
    login: str
    time: float
    guess: int | None


class Attempts:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._recent: deque[_Attempt] = deque()
        self._turn = threading.Lock()

    def begin(self, address: str, login: str, guess: int | None = None) -> Callable[[], None]:
        """It counts as a failure from the start, so that many at once gain nothing. Call the result if it succeeds.

        The same `guess` counts once, or a program that polls with a revoked token would lock others out.
        """
        with self._turn:
            attempt = _Attempt(address, login, self._clock(), guess)
            while self._recent and self._recent[0].time <= attempt.time - WINDOW_SECONDS:
                self._recent.popleft()
            of_address = [each for each in self._recent if each.address == address]
            for earlier, limit in (
                ([each for each in of_address if each.login == login], PER_ADDRESS_AND_LOGIN),
                (of_address, PER_ADDRESS),
                ([each for each in self._recent if each.login == login], PER_LOGIN),
                (self._recent, IN_ALL),
            ):
                if len(earlier) >= limit:
                    wait = math.ceil(earlier[0].time + WINDOW_SECONDS - attempt.time)
                    message = f"Too many failed sign-ins. Try again in {wait} s, or use `loadbay user link`."
                    raise HTTPException(429, message, {"Retry-After": str(wait)})
            if guess is None or all(each.guess != guess for each in self._recent):
                self._recent.append(attempt)
        return lambda: self._forget(attempt)

    def _forget(self, attempt: _Attempt) -> None:
        with self._turn:
            if attempt in self._recent:
                self._recent.remove(attempt)
