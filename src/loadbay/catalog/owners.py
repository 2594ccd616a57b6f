"""Who answers for an execution or the schedules, and whether they still live."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from loadbay.core.locks import FileLock

# Another process asking the same question holds a dead owner's lock for a moment.
_PROBE_SECONDS = 0.02


def describe_owner(owner: str) -> str:
    _, process, host = owner.split("-", 2)
    return f"process {process} on {host}"


class Owners:
    """An owner is a lock on a file, which the operating system frees however its process ends."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @contextmanager
    def hold(self) -> Iterator[str]:
        owner = f"{os.urandom(8).hex()}-{os.getpid()}-{socket.gethostname()}"
        self._folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self._folder / owner)
        lock.acquire()
        try:
            yield owner
        finally:
            lock.release()
            lock.path.unlink(missing_ok=True)

    def alive(self, owner: str) -> bool:
        lock = FileLock(self._folder / owner)
        if not lock.path.exists():
            return False
        if not lock.acquire(_PROBE_SECONDS):
            return True
        lock.release()
        lock.path.unlink(missing_ok=True)
        return False
