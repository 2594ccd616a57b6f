"""Overlaps reading with writing, in bounded memory."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def map_ahead(work: Callable[[T], R], items: Iterable[T], threads: int) -> Generator[R, None, None]:
    """Yield `work(item)` in order, while other threads produce and work on the next few. Close it when done."""
    ready: queue.Queue[Future[R] | BaseException | None] = queue.Queue(threads)
    abandoned = threading.Event()

    def produce(pool: ThreadPoolExecutor) -> None:
        try:
            for item in items:
                if abandoned.is_set():
                    break
                ready.put(pool.submit(work, item))
        except BaseException as error:
            ready.put(error)
        ready.put(None)

    with ThreadPoolExecutor(threads) as pool:
        threading.Thread(target=produce, args=(pool,), daemon=True).start()
        result = ready.get()
        try:
            while result is not None:
                if isinstance(result, BaseException):
                    raise result
                yield result.result()
                result = ready.get()
        finally:
            abandoned.set()
            while result is not None:
                result = ready.get()
