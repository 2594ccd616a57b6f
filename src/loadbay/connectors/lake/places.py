"""Where a lake's files lie."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from loadbay.connectors import import_extra
from loadbay.connectors.database import lake_folder, wait_for_lock
from loadbay.core.environment import Connection
from loadbay.core.errors import UnavailableError
from loadbay.core.locks import FileLock
from loadbay.core.steps import StepContext


class Place(Protocol):
    """Paths start at the lake's folder, with "/" between their parts. Trouble is an `OSError` or `UnavailableError`."""

    # Whether `lock` keeps out every other writer, wherever it runs.
    is_exclusive: bool
    # What the Delta library needs to reach `uri`.
    storage_options: dict[str, str] | None

    def uri(self, path: str) -> str: ...

    def folders(self, path: str) -> list[str]:
        """Return the names of the folders in one, or none if it is missing."""

    def files(self, path: str) -> dict[str, float]:
        """Return the names of the files in a folder with the times they were written, or none if it is missing."""

    def written(self, path: str) -> object:
        """Return what tells a file from an earlier one of its name, or None if it is missing."""

    def fetch(self, path: str) -> Path:
        """Return a local file with the bytes of one that never changes. It lasts until `close`."""

    def draft(self, path: str) -> Path:
        """Return the local file to write, which `keep` then stores."""

    def keep(self, path: str) -> None: ...

    def create(self, path: str, content: bytes) -> bool:
        """Store a whole file in one step, unless it exists."""

    def move(self, path: str, to: str) -> None:
        """Put a file in the place of another in one step. It is no error if someone else has done so."""

    def delete(self, path: str) -> None:
        """A file that is missing is no error."""

    def delete_folder(self, path: str) -> None: ...

    def lock(self, folder: str, what: str, context: StepContext) -> AbstractContextManager[None]: ...

    def close(self) -> None: ...


class LocalPlace:
    is_exclusive = True
    storage_options: dict[str, str] | None = None

    def __init__(self, connection: Connection, root: Path) -> None:
        self._connection, self.root = connection, root

    def uri(self, path: str) -> str:
        return str(self.root / path)

    def folders(self, path: str) -> list[str]:
        return [entry.name for entry in self._entries(path) if entry.is_dir()]

    def files(self, path: str) -> dict[str, float]:
        found = {}
        for entry in self._entries(path):
            with suppress(FileNotFoundError):
                if entry.is_file():
                    found[entry.name] = entry.stat().st_mtime
        return found

    def written(self, path: str) -> object:
        with suppress(FileNotFoundError):
            return (self.root / path).stat().st_mtime_ns
        return None

    def fetch(self, path: str) -> Path:
        return self.root / path

    def draft(self, path: str) -> Path:
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        return self.root / path

    def keep(self, path: str) -> None:
        for written in (self.root / path, (self.root / path).parent):
            descriptor = os.open(written, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def create(self, path: str, content: bytes) -> bool:
        aside = f"{path.rpartition('/')[0]}/.{uuid.uuid4().hex}"
        try:
            self.draft(aside).write_bytes(content)
            self.keep(aside)
            os.link(self.root / aside, self.root / path)
        except FileExistsError:
            return False
        finally:
            self.delete(aside)
        self.keep(path)
        return True

    def move(self, path: str, to: str) -> None:
        # A reader that may not write gets no further than the look.
        if (self.root / path).exists():
            with suppress(FileNotFoundError):
                os.replace(self.root / path, self.root / to)
                self.keep(to)

    def delete(self, path: str) -> None:
        (self.root / path).unlink(missing_ok=True)

    def delete_folder(self, path: str) -> None:
        """It is renamed first, so that nobody finds a part of it."""
        folder = self.root / path
        aside = folder.with_name(f".{folder.name}.dropped")
        shutil.rmtree(aside, ignore_errors=True)
        with suppress(FileNotFoundError):
            shutil.rmtree(folder.rename(aside))

    @contextmanager
    def lock(self, folder: str, what: str, context: StepContext) -> Iterator[None]:
        lock = FileLock(self.draft(f"_loadbay/.locks/{folder.lower()}"))
        holder = f"{what} is being written by another load"
        wait_for_lock(lambda: None if lock.acquire() else holder, self._connection, context)
        try:
            yield
        finally:
            lock.release()

    def close(self) -> None:
        pass

    def _entries(self, path: str) -> list[os.DirEntry[str]]:
        try:
            return list(os.scandir(self.root / path))
        except FileNotFoundError:
            return []


def open_place(connection: Connection, context: StepContext) -> Place:
    if connection.scheme.endswith("+s3"):
        place: Place = import_extra("lake.bucket", connection, "s3").BucketPlace(connection, context)
        return place
    return LocalPlace(connection, lake_folder(connection, context.environment.root))


@contextmanager
def reaching(connection: Connection) -> Iterator[None]:
    """A place's own errors are the environment's."""
    try:
        yield
    except OSError as error:
        raise UnavailableError(f"{connection.name}: {error}") from error
