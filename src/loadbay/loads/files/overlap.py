"""Lets the round trips for many files overlap."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from loadbay.core.errors import UnavailableError

T = TypeVar("T")
R = TypeVar("R")
_THREADS, _BATCH = 16, 128


def outcomes(work: Callable[[T], R], items: Sequence[T], *, overlap: bool) -> Iterator[tuple[T, Callable[[], R]]]:
    """Yield each item in order, with a function that returns or raises its outcome.

    Nothing runs in the background while the caller has control, so it may stop at any item.
    """
    if not overlap or len(items) < _THREADS:
        yield from ((item, partial(work, item)) for item in items)
        return
    outages: list[UnavailableError] = []

    def unless_down(item: T) -> R:
        if outages:
            raise outages[0]
        try:
            return work(item)
        except UnavailableError as error:
            outages.append(error)
            raise

    for start in range(0, len(items), _BATCH):
        with ThreadPoolExecutor(_THREADS) as pool:
            done = [(item, pool.submit(unless_down, item).result) for item in items[start : start + _BATCH]]
        yield from done
