"""Lists, renames and deletes local files."""

import errno
import os
import shutil
import stat
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from loadbay.connectors.local import writers
from loadbay.connectors.store import Entry, Store


@dataclass(frozen=True)
class LocalStore:
    project: Path
    is_remote = False
    renames = True

    def address(self, path: str) -> str:
        """A path inside the project is relative to it, so that moving the project repeats nothing."""
        real = Path(path).resolve()
        return (real.relative_to(self.project) if real.is_relative_to(self.project) else real).as_posix()

    def same_place(self, other: Store) -> bool:
        return isinstance(other, LocalStore)

    def list(self, folder: str, depth: int | None, wanted: Callable[[str], bool], below: str = "") -> Iterator[Entry]:
        with os.scandir(f"{folder}/{below}") as children:
            for child in children:
                if depth != 0 and not child.name.startswith(".") and child.is_dir(follow_symlinks=depth is not None):
                    yield from self.list(folder, depth and depth - 1, wanted, f"{below}{child.name}/")
                elif wanted(below + child.name) and (entry := self.entry(f"{folder}/{below}{child.name}")):
                    yield entry

    def entry(self, path: str) -> Entry | None:
        try:
            found = os.stat(path)
        except FileNotFoundError:
            return None
        if not stat.S_ISREG(found.st_mode):
            return None
        return Entry(path, found.st_size, found.st_mtime, writers.stamp(found))

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def make_folder(self, path: str) -> None:
        os.makedirs(path, exist_ok=True)

    def unsettled_for(self, entry: Entry, settle: float | None) -> float:
        return writers.unsettled_for(entry.path, settle)

    def rename(self, entry: Entry, to: str, *, contested: bool = False) -> bool:
        path = entry.path
        if os.path.lexists(to):
            return False
        if not contested:
            os.rename(path, to)
            return True
        try:
            return _place(path, to)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
        return _move_to_another_device(path, to)

    def pin(self, entry: Entry, aside: str) -> Entry | None:
        # A new file can take the name between a check and an action, so the check is made under another name.
        if entry.path != aside and not self.rename(entry, aside):
            raise FileExistsError(errno.EEXIST, "The name is taken", aside)
        found = self.entry(aside)
        return found if found and writers.same_content(found.stamp, entry.stamp) else None

    def delete(self, entry: Entry) -> None:
        os.unlink(entry.path)

    def fetch(self, entry: Entry, scratch: Path) -> Path:
        return Path(entry.path)

    def watch(self, folder: str, depth: int | None, changed: Callable[[str], None]) -> AbstractContextManager[None]:
        from loadbay.connectors.local.events import watching

        return watching(folder, depth != 0, changed)


def _place(path: str, to: str) -> bool:
    """Give a file a name that nothing else has at that instant, which a link does and a rename does not."""
    try:
        os.link(path, to, follow_symlinks=False)
    except FileExistsError:
        return False
    except OSError as error:
        # Some file systems have no links, and Linux refuses one to another user's file.
        if error.errno not in (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS):
            raise
        os.rename(path, to)
    else:
        os.unlink(path)
    return True


def _move_to_another_device(path: str, to: str) -> bool:
    copy = os.path.join(os.path.dirname(to), f".{uuid.uuid4().hex}.part")
    before = writers.stamp(os.stat(path))
    try:
        shutil.copy2(path, copy)
        with open(copy, "rb") as file:
            os.fsync(file.fileno())
        placed = _place(copy, to)
    finally:
        Path(copy).unlink(missing_ok=True)
    if placed and writers.stamp(os.stat(path)) == before:
        os.unlink(path)
    return placed
