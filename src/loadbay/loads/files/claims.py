"""Holds files while they are read, and gives back those that were not finished."""

import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from loadbay.core.crashpoints import crash_point
from loadbay.core.errors import UnavailableError
from loadbay.loads.files.feed import Input
from loadbay.loads.files.folder import Arrival, DropFolder, readable
from loadbay.loads.files.ledger import digest_of
from loadbay.loads.files.overlap import outcomes


class Changed(Exception):
    """A file was written to, or taken away, while it was read."""


@dataclass(frozen=True, eq=False)
class Taken:
    file: Arrival
    input: Input
    digest: str


class Claims:
    def __init__(self, folder: DropFolder) -> None:
        self._folder = folder
        self._held: set[Arrival] = set()

    def __enter__(self) -> Self:
        self._scratch = tempfile.TemporaryDirectory(prefix="loadbay-")
        return self

    def __exit__(self, *_: object) -> None:
        # A claim that stays is picked up by the next pass.
        with suppress(UnavailableError):
            for _file, release in outcomes(
                self._folder.release, list(self._held), overlap=self._folder.store.is_remote
            ):
                with suppress(OSError):
                    release()
        self._scratch.cleanup()

    def take(self, listed: Arrival) -> Taken | None:
        """Return None if the file has changed or gone since it was listed."""
        with suppress(FileNotFoundError):
            if file := self._folder.claim(listed):
                self._held.add(file)
                crash_point("after_claim")
                return self.read(file)
        return None

    def read(self, file: Arrival) -> Taken:
        folder, name = self._folder, readable(file.name)
        local = folder.store.fetch(file.entry, Path(self._scratch.name))
        input = Input(folder.path(file.name), name, local, file.entry.size, folder.pattern.captured(name))
        return Taken(file, input, digest_of(local))

    def keep(self, files: Iterable[Arrival]) -> None:
        """These are in the ledger as they now are, and stay claimed until their action is done."""
        self._held.difference_update(files)
