"""Lists, fetches, renames and deletes over SFTP. The requests of all threads overlap on one channel."""

import asyncio
import errno
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import asyncssh
from asyncssh import SFTPAttrs, SFTPClient
from asyncssh.constants import FILEXFER_TYPE_DIRECTORY, FILEXFER_TYPE_REGULAR, FILEXFER_TYPE_SYMLINK

from loadbay.connectors.remote import Children, RemoteStore
from loadbay.connectors.sftp.login import log_in
from loadbay.connectors.store import Entry
from loadbay.core.errors import UnavailableError

T = TypeVar("T")
# What a download asks for before it waits.
_WINDOW = 4 << 20
_BROKEN = (asyncssh.SFTPConnectionLost, asyncssh.SFTPNoConnection, asyncssh.SFTPBadMessage)

_LOOP = asyncio.new_event_loop()
threading.Thread(target=_LOOP.run_forever, name="sftp", daemon=True).start()


class SftpStore(RemoteStore):
    default_port = 22
    _session: tuple[asyncssh.SSHClientConnection, SFTPClient] | None = None
    _failure: UnavailableError | None = None

    def entry(self, path: str) -> Entry | None:
        found = self._stat(path)
        return _entry(path, found) if found and found.type == FILEXFER_TYPE_REGULAR else None

    def is_folder(self, path: str) -> bool:
        found = self._stat(path)
        return found is not None and found.type == FILEXFER_TYPE_DIRECTORY

    def make_folder(self, path: str) -> None:
        if not self.is_folder(path):
            self._ask(lambda sftp: sftp.makedirs(_wire(path), exist_ok=True))

    def rename(self, entry: Entry, to: str, *, contested: bool = False) -> bool:
        # The protocol's rename refuses a name that is taken, but not every server's does.
        if self._stat(to):
            return False
        try:
            self._ask(lambda sftp: sftp.rename(_wire(entry.path), _wire(to)))
        except OSError:
            if self._stat(to):
                return False
            raise
        return True

    def delete(self, entry: Entry) -> None:
        self._ask(lambda sftp: sftp.remove(_wire(entry.path)))

    def _children(self, folder: str, wanted: Callable[[str], bool]) -> Children:
        files, folders, links = list[Entry](), list[str](), list[str]()

        async def scan(sftp: SFTPClient) -> None:
            async for child in sftp.scandir(_wire(folder)):
                assert isinstance(child.filename, bytes)
                name, kind = child.filename.decode(errors="surrogateescape"), child.attrs.type
                if "/" in name:
                    continue
                if kind == FILEXFER_TYPE_DIRECTORY:
                    folders.append(name)
                elif kind == FILEXFER_TYPE_REGULAR and wanted(name):
                    files.append(_entry(folder + name, child.attrs))
                elif kind == FILEXFER_TYPE_SYMLINK and wanted(name):
                    links.append(folder + name)
                progress[0] += 1

        progress = [0]
        self._ask(scan, lambda: progress[0])
        return files + [entry for link in links if (entry := self.entry(link))], folders

    def _download(self, entry: Entry, local: Path) -> None:
        """Takes the bytes that were listed. Whether more have come is seen before the commit."""
        remote = self._ask(lambda sftp: sftp.open(_wire(entry.path), "rb"))
        try:
            with local.open("wb") as file:
                while left := entry.size - file.tell():
                    block: Any = self._ask(lambda _: remote.read(min(left, _WINDOW), file.tell()))
                    if not file.write(block):
                        raise FileNotFoundError(errno.ENOENT, "It has shrunk", entry.path)
        finally:
            asyncio.run_coroutine_threadsafe(remote.close(), _LOOP)

    def _stat(self, path: str) -> SFTPAttrs | None:
        with suppress(FileNotFoundError):
            return self._ask(lambda sftp: sftp.stat(_wire(path)))
        return None

    def _ask(self, request: Callable[[SFTPClient], Awaitable[T]], progress: Callable[[], int] = int) -> T:
        known = self._failure
        with self.lock:
            # Threads that have waited for a login that failed do not each try again.
            if self._failure and self._failure is not known:
                raise self._failure
            session = self._session
            if session is None or session[0].is_closed():
                try:
                    session = self._session = self._wait(self._connect, int, None)
                except UnavailableError as error:
                    self._failure = error
                    raise
        connection, sftp = session
        return self._wait(lambda: request(sftp), progress, connection)

    async def _connect(self) -> tuple[asyncssh.SSHClientConnection, SFTPClient]:
        connection = await log_in(self.url, self.options, self.project, self.origin)
        try:
            return connection, await connection.start_sftp_client()
        except BaseException:
            connection.abort()
            raise

    def _wait(
        self, work: Callable[[], Awaitable[T]], progress: Callable[[], int], on: asyncssh.SSHClientConnection | None
    ) -> T:
        async def run() -> T:
            return await work()

        future, before = asyncio.run_coroutine_threadsafe(run(), _LOOP), progress()
        try:
            while True:
                try:
                    return future.result(self.timeout)
                except TimeoutError:
                    if before == (before := progress()):
                        raise
        except (asyncssh.Error, OSError) as error:
            if on and isinstance(error, asyncssh.SFTPError) and not isinstance(error, _BROKEN):
                is_missing = isinstance(error, asyncssh.SFTPNoSuchFile | asyncssh.SFTPNoSuchPath)
                raise (FileNotFoundError if is_missing else OSError)(error.reason) from None
            future.cancel()
            if on:
                self._session = None
                _LOOP.call_soon_threadsafe(on.abort)
            raise self.unreachable(error) from None


def _entry(path: str, found: SFTPAttrs) -> Entry:
    return Entry(path, found.size or 0, found.mtime or 0, f"{path!a}:{found.size}:{found.mtime}")


def _wire(path: str) -> bytes:
    """`/~` is the folder in which a login starts. A name need not be valid text."""
    return ("." + path[2:] if f"{path}/".startswith("/~/") else path or "/").encode(errors="surrogateescape")
