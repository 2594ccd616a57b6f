"""Reports files as they are closed or moved in."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver, ObservedWatch

from loadbay.connectors.local.writers import note_closed
from loadbay.core.errors import UnavailableError

# Each folder takes one inotify instance, and by default all programs of a user have 128 between them.
MAX_FOLDERS = 96

# Loads that watch one folder share its watch, which ends with the last of them.
_users: Counter[ObservedWatch] = Counter()
_lock = threading.Lock()


class _Handler(events.FileSystemEventHandler):
    def __init__(self, changed: Callable[[str], None]) -> None:
        self._changed = changed

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        path = os.fsdecode(event.dest_path or event.src_path)
        if isinstance(event, events.FileClosedEvent):
            note_closed(path)
        self._changed(path)


@contextmanager
def watching(folder: str, recursive: bool, changed: Callable[[str], None]) -> Iterator[None]:
    handler = _Handler(changed)
    kinds = [events.FileClosedEvent, events.FileMovedEvent, events.FileCreatedEvent]
    with _lock:
        if len(_users) >= MAX_FOLDERS and not any((w.path, w.is_recursive) == (folder, recursive) for w in _users):
            raise UnavailableError(f"{MAX_FOLDERS} folders are watched already, which is the limit.")
        watch = _observer().schedule(handler, folder, recursive=recursive, event_filter=kinds)
        _users[watch] += 1
    try:
        yield
    finally:
        with _lock:
            _observer().remove_handler_for_watch(handler, watch)
            _users[watch] -= 1
            if not _users[watch]:
                del _users[watch]
                _observer().unschedule(watch)


@cache
def _observer() -> BaseObserver:
    observer = Observer()
    observer.start()
    return observer
