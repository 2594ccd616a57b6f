"""What a place that holds files must be able to do."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class Entry:
    """One version of a file."""

    path: str
    size: int
    # Seconds since 1970, by the store's clock.
    modified: float
    # Tells it from every other file, and changes whenever it is written. A rename may change it too.
    stamp: str


class Store(Protocol):
    """Paths are absolute, with "/" between their parts.

    Trouble with one path is an `OSError`, and a store that cannot be reached an `UnavailableError`.
    """

    @property
    def is_remote(self) -> bool:
        """Whether each call costs a round trip. Several threads may then call at once."""

    @property
    def renames(self) -> bool:
        """Whether a rename is one cheap step. If not, files are not claimed."""

    def address(self, path: str) -> str:
        """Return the name by which the ledger knows a path: free of secrets, and the same from run to run."""

    def same_place(self, other: "Store") -> bool:
        """Whether a file can be moved from this store to the other."""

    def list(self, folder: str, depth: int | None, wanted: Callable[[str], bool]) -> Iterator[Entry]:
        """Yield the files, at most `depth` folders further down, whose path below `folder` is wanted."""

    def entry(self, path: str) -> Entry | None: ...

    def is_folder(self, path: str) -> bool: ...

    def make_folder(self, path: str) -> None: ...

    def unsettled_for(self, entry: Entry, settle: float | None) -> float | None:
        """Return 0 if its writer is done, else the seconds after which to look again, or None if nothing shows."""

    def rename(self, entry: Entry, to: str, *, contested: bool = False) -> bool:
        """Rename or move a file, unless `to` exists. `contested` says that others may create `to` at any moment."""

    def pin(self, entry: Entry, aside: str) -> Entry | None:
        """Return the file where no later version can take its place, or None if one already has.

        Where that takes a rename, `aside` is the name to use.
        """

    def delete(self, entry: Entry) -> None: ...

    def fetch(self, entry: Entry, scratch: Path) -> Path:
        """Return a local file with the same bytes, copying it into the folder `scratch` if need be."""

    def watch(self, folder: str, depth: int | None, changed: Callable[[str], None]) -> AbstractContextManager[None]:
        """Report the paths of files as they are completed, if the store can tell."""
