"""Tells whether a local file's writer is done."""

import os
import signal
import sys
import time
from functools import lru_cache

# How long a file must stay unchanged when nothing shows whether it is still open.
DEFAULT_SETTLE = 30.0
_WHILE_OPEN = 1.0
_NETWORK_SYSTEMS = ("nfs", "cifs", "smb", "fuse", "9p", "ceph", "lustre", "virtiofs", "afs", "gpfs")


def stamp(found: os.stat_result) -> str:
    return f"{found.st_ino}:{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}"


def same_content(first: str, second: str) -> bool:
    """Compare stamps, less the part that a rename changes."""
    return first.rpartition(":")[0] == second.rpartition(":")[0]


def note_closed(path: str) -> None:
    """Remember that a writer closed the file as it is now."""
    try:
        _closes(stamp(os.stat(path)))[0] = True
    except OSError:
        return


def unsettled_for(path: str, settle: float | None) -> float:
    try:
        found = os.stat(path)
    except FileNotFoundError:
        return _WHILE_OPEN
    age = max(time.time() - found.st_ctime, 0)
    is_local = _is_local(found.st_dev)
    is_open = _is_open_for_writing(path) if is_local else None
    if is_open:
        return _WHILE_OPEN
    if settle is None:
        # A write sets both times, so a later change of status alone is a rename into place.
        was_moved_in = is_local and found.st_ctime_ns > found.st_mtime_ns
        settle = 0 if is_open is False or was_moved_in or _closes(stamp(found))[0] else DEFAULT_SETTLE
    return max(settle - age, 0)


@lru_cache(maxsize=10_000)
def _closes(stamp: str) -> list[bool]:
    return [False]


def _is_open_for_writing(path: str) -> bool | None:
    """Linux refuses a read lease on a file that is open for writing, but answers only its owner and root."""
    if sys.platform != "linux":
        return None
    import fcntl

    try:
        with open(path, "rb", buffering=0) as file:
            # A writer that comes while the lease is held sends a signal, and the default one ends the process.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        return True
    except OSError:
        return None
    return False


@lru_cache(maxsize=256)
def _is_local(device: int) -> bool:
    """Whether every writer goes through this machine's kernel."""
    if sys.platform != "linux":
        return True
    with open("/proc/self/mountinfo", errors="replace") as mounts:
        systems = {line.split()[2]: line.partition(" - ")[2] for line in mounts}
    return not systems.get(f"{os.major(device)}:{os.minor(device)}", "").startswith(_NETWORK_SYSTEMS)
