"""Finds idle tables many at a time, so that their steps need no query.

A survey only reads, and can only spare a step its work. Where it fails, is slow or is old, each step looks for itself.
"""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from loadbay.connectors import open_database, open_source
from loadbay.core.errors import LoadbayError
from loadbay.core.steps import RunOptions, StepContext
from loadbay.loads.replicate import cursor
from loadbay.loads.replicate.copies import FEED, TableCopy
from loadbay.loads.replicate.ranges import is_large
from loadbay.writing import bookkeeping
from loadbay.writing.target import Target

_MOST_TABLES = 50
# In seconds: how long a locked or slow table may hold up the others, and how long a finding counts.
_PATIENCE, _FRESH = 2.0, 10.0


class Survey:
    """Shared by the steps of its tables in one execution. The first of them takes it."""

    def __init__(self, copies: Sequence[TableCopy]) -> None:
        self._copies, self._lock = copies, threading.Lock()
        self._taken: float | None = None
        self._idle: set[str] = set()

    def finds_idle(self, copy: TableCopy, context: StepContext) -> bool:
        with self._lock:
            if self._taken is None:
                self._taken = time.monotonic()
                self._take(context)
        context.check_canceled()
        return copy.name in self._idle and time.monotonic() - self._taken < _FRESH

    def _take(self, step: StepContext) -> None:
        # It can be canceled apart from the step.
        context = replace(step)
        timer = threading.Timer(_PATIENCE, _give_up, [context])
        timer.start()
        try:
            with step.on_cancel(context.cancel), suppress(LoadbayError):
                self._idle = _idle(self._copies, context)
        finally:
            timer.cancel()
            timer.join()


def surveys(copies: Sequence[TableCopy], options: RunOptions) -> dict[str, Survey]:
    """Return them by the names of their tables, which are neighbors in the order of their steps."""
    if options.full or (options.start, options.end) != (None, None):
        return {}
    small = [copy for copy in copies if copy.method == "cursor" and not is_large(copy)]
    small.sort(key=lambda copy: -copy.priority)
    found: dict[str, Survey] = {}
    for start in range(0, len(small) - 1, _MOST_TABLES):
        group = small[start : start + _MOST_TABLES]
        found |= dict.fromkeys((copy.name for copy in group), Survey(group))
    return found


def _idle(copies: Sequence[TableCopy], context: StepContext) -> set[str]:
    origin, destination = map(
        context.environment.connection, (copies[0].source_connection, copies[0].target_connection)
    )
    with open_database(destination, context) as database, open_source(origin, context, destination) as source:
        if not bookkeeping.is_prepared(database):
            return set()
        targets = [Target(database, copy.target, FEED) for copy in copies]
        streams = bookkeeping.read_streams(database, [target.stream_id for target in targets])
        context.check_canceled()
        return cursor.idle(source, database, list(zip(targets, streams, copies, strict=True)))


def _give_up(context: StepContext) -> None:
    # Interrupting fails when the survey has just closed its connection.
    with suppress(Exception):
        context.cancel()
