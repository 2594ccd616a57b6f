"""Limits how fast a secret can be guessed. A limit lasts a minute, and a refused attempt does not extend it."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from fastapi import HTTPException

from loadbay.operations.sessions import Caller

WINDOW_SECONDS = 60
# One address reaches its own limit long before it could use up a login's.
PER_ADDRESS_AND_LOGIN, PER_ADDRESS, PER_LOGIN, IN_ALL = 10, 30, 60, 1000
# Each holds one of the server's 40 threads, and those who are signed in need some too.
MAX_WAITING = 24


@dataclass(frozen=True)
class _Attempt:
    address: str
    login: str
    time: float
    guess: int | None


class Attempts:
    """Checks one at a time, so that many at once gain nothing."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._failed: deque[_Attempt] = deque()
        self._turn, self._places = threading.Lock(), threading.Semaphore(MAX_WAITING)

    def make(
        self, address: str, login: str, check: Callable[[], Caller | None], guess: int | None = None
    ) -> Caller | None:
        """The same `guess` counts once, or a program that polls with a revoked token would lock others out."""
        if not self._places.acquire(blocking=False):
            raise _refusal("Too many sign-ins at once.", 1)
        try:
            with self._turn:
                self._admit(attempt := _Attempt(address, login, self._clock(), guess))
                caller = check()
                if caller is None and (guess is None or all(each.guess != guess for each in self._failed)):
                    self._failed.append(attempt)
                return caller
        finally:
            self._places.release()

    def _admit(self, attempt: _Attempt) -> None:
        while self._failed and self._failed[0].time <= attempt.time - WINDOW_SECONDS:
            self._failed.popleft()
        of_address = [each for each in self._failed if each.address == attempt.address]
        for earlier, limit in (
            ([each for each in of_address if each.login == attempt.login], PER_ADDRESS_AND_LOGIN),
            (of_address, PER_ADDRESS),
            ([each for each in self._failed if each.login == attempt.login], PER_LOGIN),
            (self._failed, IN_ALL),
        ):
            if len(earlier) >= limit:
                raise _refusal("Too many failed sign-ins.", math.ceil(earlier[0].time + WINDOW_SECONDS - attempt.time))


def _refusal(reason: str, seconds: int) -> HTTPException:
    message = f"{reason} Try again in {seconds} s, or use `loadbay user link`."
    return HTTPException(429, message, {"Retry-After": str(seconds)})
