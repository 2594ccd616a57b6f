"""What the stores on other machines share: their URLs, their connections, and what follows from `stat` and `rename`."""

import errno
import posixpath
import re
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import ClassVar, Self

from loadbay.connectors.store import Entry, Store
from loadbay.core.environment import Connection, Environment
from loadbay.core.errors import DefinitionError, UnavailableError
from loadbay.core.uris import Url, parse_url
from loadbay.definitions.base import parse_duration

_stores: dict[tuple[object, ...], "RemoteStore"] = {}


class RemoteStore(ABC):
    """One server under one login. Threads and passes share it, and it connects when it is first used."""

    default_port: ClassVar[int | None] = None
    is_remote = True
    renames = True

    def __init__(self, url: Url, connection: Connection, project: Path) -> None:
        self.url, self.options, self.project = url, connection.options, project
        self.timeout = parse_duration(self.options.get("timeout") or "30s").total_seconds()
        self.lock = threading.Lock()
        user = f"{url.user}@" if url.user and url.scheme == "sftp" else ""
        host = f"[{url.host}]" if ":" in url.host else url.host.lower()
        self.origin = f"{url.scheme}://{user}{host}" + ("" if url.port in (None, self.default_port) else f":{url.port}")

    @classmethod
    def locate(cls, connection: Connection, path: str, environment: Environment) -> tuple[Self, str]:
        # A "?" is a wildcard here, so it is kept from the parser.
        url = parse_url(connection.url.replace("?", "%3F"))
        if re.search(r"%3F\w+=", url.path):
            raise DefinitionError(f"A {url.scheme}:// URL takes no options. Give them as keys of a connection.")
        if not url.host and url.scheme != "hdfs":
            raise DefinitionError(f'"{connection.name}" lacks a host or bucket after {url.scheme}://.')
        full = posixpath.normpath(posixpath.join("/" + url.path.replace("%3F", "?").lstrip("/"), path))
        key = (cls, url.user, url.password, url.host, url.port, environment.root, *connection.options.items())
        store = _stores.setdefault(key, cls(url, connection, environment.root))
        assert isinstance(store, cls)
        return store, full

    def address(self, path: str) -> str:
        return self.origin + (path or "/")

    def same_place(self, other: Store) -> bool:
        return isinstance(other, RemoteStore) and other.origin == self.origin

    def list(self, folder: str, depth: int | None, wanted: Callable[[str], bool], below: str = "") -> Iterator[Entry]:
        files, folders = self._children(f"{folder}/{below}", lambda name: wanted(below + name))
        yield from files
        for name in folders if depth != 0 else ():
            if not name.startswith("."):
                yield from self.list(folder, depth and depth - 1, wanted, f"{below}{name}/")

    def unsettled_for(self, entry: Entry, settle: float | None) -> float | None:
        return 0 if settle == 0 else None

    def pin(self, entry: Entry, aside: str) -> Entry | None:
        if entry.path == aside:
            return entry
        if not self.rename(entry, aside):
            raise FileExistsError(errno.EEXIST, "The name is taken", aside)
        found = self.entry(aside)
        return found if found and (found.size, found.modified) == (entry.size, entry.modified) else None

    def fetch(self, entry: Entry, scratch: Path) -> Path:
        # Readers go by the extension. The rest of a name from elsewhere has no say in a local path.
        local = Path(tempfile.mkdtemp(dir=scratch), re.sub(r"[^\w.-]", "_", posixpath.basename(entry.path), flags=re.A))
        self._download(entry, local)
        return local

    def watch(self, folder: str, depth: int | None, changed: Callable[[str], None]) -> AbstractContextManager[None]:
        return nullcontext()

    def unreachable(self, error: BaseException) -> UnavailableError:
        reason = f"no answer in {self.timeout:g} s" if isinstance(error, TimeoutError) else str(error) or repr(error)
        return UnavailableError(f"{self.origin} cannot be reached: {reason}")

    @abstractmethod
    def entry(self, path: str) -> Entry | None: ...

    @abstractmethod
    def rename(self, entry: Entry, to: str, *, contested: bool = False) -> bool: ...

    @abstractmethod
    def _children(self, folder: str, wanted: Callable[[str], bool]) -> "Children":
        """Return the wanted files of a folder, whose path ends in "/", and the names of its folders."""

    @abstractmethod
    def _download(self, entry: Entry, local: Path) -> None: ...


Children = tuple[list[Entry], list[str]]
