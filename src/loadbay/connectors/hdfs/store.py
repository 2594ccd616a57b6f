"""Lists, fetches, renames and deletes through the NameNode's own protocol, with no Java."""

import errno
import posixpath
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TypeVar

from hdfs_native import Client, FileStatus

from loadbay.connectors.remote import Children, RemoteStore
from loadbay.connectors.store import Entry, Store
from loadbay.core.errors import DefinitionError

T = TypeVar("T")
_WINDOW, _PAGE = 8 << 20, 1000
_OPEN, _WHILE_OPEN, _LONGEST_OPEN = ":open", 5.0, 24 * 3600
# The NameNode's answers about one path. Anything else is trouble with the cluster.
_REFUSALS = ("AccessControlException", "ParentNotDirectory", "QuotaExceeded", "FileAlreadyExists", "InvalidPath")
# Enough to find the active NameNode. With more, a request that was given up could take effect much later.
_CONFIG = {"dfs.client.failover.max.attempts": "4"}


class HdfsStore(RemoteStore):
    default_port = 8020
    _client: Client | None = None

    def same_place(self, other: Store) -> bool:
        """A move folder may leave out the port, or the host too."""
        if not isinstance(other, HdfsStore):
            return False
        host, port = other.url.host.lower(), other.url.port
        return host in ("", self.url.host.lower()) and port in (None, self.url.port or self.default_port)

    def entry(self, path: str) -> Entry | None:
        found = self._stat(path)
        return _entry(path, found) if found and not found.isdir else None

    def is_folder(self, path: str) -> bool:
        found = self._stat(path)
        return found is not None and found.isdir

    def make_folder(self, path: str) -> None:
        self._ask(lambda client: client.mkdirs(path, create_parent=True))

    def unsettled_for(self, entry: Entry, settle: float | None) -> float | None:
        if entry.stamp.endswith(_OPEN) and time.time() - entry.modified < _LONGEST_OPEN:
            return _WHILE_OPEN
        return super().unsettled_for(entry, settle)

    def rename(self, entry: Entry, to: str, *, contested: bool = False) -> bool:
        try:
            self._ask(lambda client: client.rename(entry.path, to, overwrite=False))
        except OSError:
            if self._stat(to):
                return False
            raise
        return True

    def delete(self, entry: Entry) -> None:
        self._ask(lambda client: client.delete(entry.path))

    def _children(self, folder: str, wanted: Callable[[str], bool]) -> Children:
        files, folders = [], []
        children = self._ask(lambda client: client.list_status(folder.rstrip("/") or "/"))
        while page := self._ask(lambda _: list(islice(children, _PAGE))):
            for child in page:
                name = posixpath.basename(child.path)
                if child.isdir:
                    folders.append(name)
                elif wanted(name):
                    files.append(_entry(folder + name, child))
        return files, folders

    def _download(self, entry: Entry, local: Path) -> None:
        remote = self._ask(lambda client: client.read(entry.path))
        if len(remote) < entry.size:
            raise FileNotFoundError(errno.ENOENT, "It has shrunk", entry.path)
        with local.open("wb") as file:
            while left := len(remote) - file.tell():
                file.write(self._ask(lambda _: remote.read_range(file.tell(), min(left, _WINDOW))))

    def _stat(self, path: str) -> FileStatus | None:
        with suppress(FileNotFoundError):
            return self._ask(lambda client: client.get_file_info(path or "/"))
        return None

    def _ask(self, request: Callable[[Client], T]) -> T:
        with self.lock:
            client = self._client = self._client or self._connect()
        answer: Future[T] = Future()

        def run() -> None:
            try:
                answer.set_result(request(client))
            except BaseException as error:
                answer.set_exception(error)

        # The library waits for a silent NameNode for ever, so the wait is on a thread that can be left behind.
        threading.Thread(target=run, daemon=True).start()
        try:
            return answer.result(self.timeout)
        except (FileNotFoundError, FileExistsError, IsADirectoryError, PermissionError):
            raise
        except Exception as error:
            if "FileNotFoundException" in str(error):
                raise FileNotFoundError(errno.ENOENT, "No such file") from None
            if any(refusal in str(error) for refusal in _REFUSALS):
                raise OSError(str(error).partition("\n")[0]) from None
            self._client = None
            raise self.unreachable(error) from None

    def _connect(self) -> Client:
        folder = self.options.get("config_dir") and str(self.project / self.options["config_dir"])
        host, port = self.url.host, self.url.port
        if host and not port:
            with suppress(Exception):  # Unless it is a name service of the configuration, it is a machine.
                return Client(f"hdfs://{host}", _CONFIG, folder)
        try:
            return Client(f"hdfs://{host}:{port or self.default_port}" if host else None, _CONFIG, folder)
        except Exception as error:
            raise DefinitionError(
                f"{self.origin}/ leads to no NameNode: {error}. Write hdfs://HOST:PORT/, or point "
                "HADOOP_CONF_DIR or the connection's `config_dir` at a core-site.xml with fs.defaultFS."
            ) from None


def _entry(path: str, found: FileStatus) -> Entry:
    # While a file is written, its listed length counts whole blocks only, and both times are those of its creation.
    is_open = found.modification_time == found.access_time and not found.length % (found.blocksize or 1)
    stamp = f"{path}:{found.length}:{found.modification_time}{_OPEN if is_open else ''}"
    return Entry(path, found.length, found.modification_time / 1000, stamp)
