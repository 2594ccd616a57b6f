"""Where no close can be seen, a file is complete once we have seen it unchanged for long enough, by our own clock."""

import json
import os
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import xxhash

from loadbay.connectors.store import Entry

# Without `settle`: for any file, and for one that was seen to change or is dated just now.
# So a date, which a server's clock or an upload tool may have set to anything, can only lengthen the wait.
QUIET, QUIET_IF_FRESH = 5.0, 15.0


class Sightings:
    """Kept in a file, so that one `run` goes on where the last left off. Losing it costs only another wait."""

    def __init__(self, state_dir: Path, source: str) -> None:
        self._file = state_dir / "sightings" / xxhash.xxh3_64_hexdigest(ascii(source).encode())

    def waits(self, entries: Mapping[str, Entry], settle: float | None) -> dict[str, float]:
        """Note these files, forget all others, and return the seconds that each has yet to wait."""
        before, after, now = self._read(), {}, time.time()
        for name, entry in entries.items():
            seen = before.get(name)
            if seen is None or seen[:2] != [entry.size, entry.modified] or seen[2] > now:
                age = 0 if seen else max(now - entry.modified, 0)
                seen = [entry.size, entry.modified, now, max(QUIET, QUIET_IF_FRESH - age)]
            after[name] = seen
        if after != before:
            self._write(after)
        return {name: max(since + (settle or quiet) - now, 0) for name, (_, _, since, quiet) in after.items()}

    def _read(self) -> dict[str, list[float]]:
        with suppress(OSError, ValueError):
            return dict(json.loads(self._file.read_bytes()))
        return {}

    def _write(self, sightings: dict[str, list[float]]) -> None:
        # Commands that only look must not create the state folder.
        if self._file.parent.parent.is_dir():
            self._file.parent.mkdir(exist_ok=True)
            part = self._file.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
            part.write_text(json.dumps(sightings))
            part.replace(self._file)
