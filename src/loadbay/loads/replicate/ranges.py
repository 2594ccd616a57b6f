"""Splits a large table into ranges, and works on several of them at once in one snapshot."""

import os
import queue
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise
from typing import TypeVar

from pyarrow import types

from loadbay.connectors import open_source
from loadbay.connectors.source import Source
from loadbay.core.types import Column
from loadbay.loads.replicate.copies import TableCopy

T = TypeVar("T")

# A table of this size is large, and a range has about twice as much.
LARGE_BYTES = 64 << 20
_MOST_RANGES, _MOST_READERS, _PAGE_BYTES = 4096, 4, 8192


def is_large(copy: TableCopy) -> bool:
    return copy.source.size >= LARGE_BYTES


def readers(source: Source, copy: TableCopy) -> int:
    """A step counts as one of `max_connections`, so with such a limit it opens no more."""
    connections = source.context.environment.connections
    used = (copy.source_connection, copy.target_connection)
    is_limited = any(connections.get(name, {}).get("max_connections") for name in used)
    return 1 if is_limited else min(os.cpu_count() or 1, _MOST_READERS)


def split_column(source: Source, copy: TableCopy) -> Column | None:
    """Return the column whose ranges mean the same in any snapshot. They are stored, so it is not a hidden one."""
    name = next(iter(copy.source.key), None)
    if name in copy.hashed or all(column.name != name for column in copy.columns):
        return None
    column = next(column for column in copy.source.columns if column.name == name)
    # Elsewhere a text may be sorted in one order and compared in another.
    return column if types.is_integer(column.type) or source.dialect in ("postgres", "duckdb") else None


def split(source: Source, copy: TableCopy) -> list[str | None]:
    """Return conditions of which each row meets exactly one."""
    count = min(max(copy.source.size // (2 * LARGE_BYTES), readers(source, copy)), _MOST_RANGES)
    if column := split_column(source, copy):
        value, bounds = source.quote(column.name), _bounds(source, copy, column, count)
    elif source.dialect == "postgres" and not copy.source.is_view:
        count, pages = readers(source, copy), copy.source.size // _PAGE_BYTES
        value, bounds = "ctid", [f"'({pages * part // count},0)'" for part in range(1, count)]
    else:
        bounds = []
    if not bounds:
        return [None]
    first = f"{value} < {bounds[0]}" + f" OR {value} IS NULL" * bool(column and column.nullable)
    inner = (f"{value} >= {low} AND {value} < {high}" for low, high in pairwise(bounds))
    return [first, *inner, f"{value} >= {bounds[-1]}"]


def _bounds(source: Source, copy: TableCopy, column: Column, count: int) -> list[str]:
    table, name = source.name(copy.source.name), source.quote(column.name)
    if types.is_integer(column.type):
        low, high = (int(end or 0) for end in source.rows(f"SELECT min({name}), max({name}) FROM {table}")[0])
        return list(dict.fromkeys(str(low + (high - low) * part // count) for part in range(1, count)))
    step = source.rows(f"SELECT count(*) FROM {table}")[0][0] // count + 1
    numbered = f"SELECT {name} AS v, row_number() OVER (ORDER BY {name}) AS n FROM {table}"
    found = source.rows(f"SELECT {source.text_of('v', column)} FROM ({numbered}) AS q WHERE n % {step} = 0 ORDER BY n")
    return list(dict.fromkeys(source.literal(text, column) for (text,) in found))


def across(
    source: Source,
    token: str | None,
    sessions: int,
    parts: Sequence[int],
    work: Callable[[Source, int], Generator[T, None, None]],
) -> Generator[T, None, None]:
    """Yield what `work` yields for all parts, in any order. The source is in the snapshot of `token`. Close it."""
    if token is None or min(sessions, len(parts)) < 2:
        for part in parts:
            yield from work(source, part)
        return
    left, stopped, ended = iter(parts), threading.Event(), object()
    ready: queue.Queue[T | object] = queue.Queue(sessions)

    def results() -> Iterator[T]:
        with open_source(source.connection, source.context) as own, own.snapshot(token):
            for part in left:
                with closing(work(own, part)) as found:
                    for result in found:
                        yield result
                        if stopped.is_set():
                            return

    def drain() -> None:
        try:
            for result in results():
                ready.put(result)
        except BaseException:
            stopped.set()
            raise
        finally:
            ready.put(ended)

    with ThreadPoolExecutor(sessions) as pool:
        workers = [pool.submit(drain) for _ in parts[:sessions]]
        running = len(workers)
        try:
            while running:
                if (result := ready.get()) is ended:
                    running -= 1
                else:
                    yield result  # type: ignore[misc]
        finally:
            stopped.set()
            while running:
                running -= ready.get() is ended
    for worker in workers:
        worker.result()
