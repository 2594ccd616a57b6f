"""A server's binlog as a load uses it. Nothing is made in the server, and it keeps nothing for the load."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pymysql

from loadbay.connectors.log import ChangeLog, LogLost
from loadbay.connectors.mysql.binlog import requirements
from loadbay.connectors.mysql.binlog.events import FORMAT, OFFSETS, Events, described, origin_of, position_of
from loadbay.connectors.mysql.binlog.pieces import items_of
from loadbay.connectors.mysql.binlog.texts import Texts
from loadbay.connectors.source import SourceTable
from loadbay.core.changes import Piece
from loadbay.core.errors import DefinitionError, UnavailableError
from loadbay.core.names import TableName

if TYPE_CHECKING:
    from loadbay.connectors.mysql.source import MySqlSource

Rows = Callable[[str], list[tuple[Any, ...]]]

PIECE_BYTES, PIECE_SECONDS = 6 << 20, 0.15
_FIRST_OFFSET, _UNREADABLE_BINLOG, _DENIED = 4, 1236, (1045, 1227)
_COMMIT_SECONDS = 60
_COMMITTING = ("waiting for handler commit", "waiting for semi-sync ack")
# It is refused without the privilege to see others' sessions. The list of sessions would just leave them out.
_NEEDS_PROCESS = "SELECT 1 FROM information_schema.innodb_trx LIMIT 1"


class Binlog(ChangeLog):
    def __init__(self, source: "MySqlSource") -> None:
        self._source = source
        self._acknowledged: int | None = None
        # Those of the files that the running read has opened.
        self._origins: dict[int, str] = {}

    def obstacles(self, tables: Sequence[SourceTable]) -> dict[TableName, str]:
        return requirements.obstacles(self._source, tables)

    def problems(self, tables: Sequence[SourceTable]) -> list[str]:
        settings = dict(self._source.rows(requirements.SETTINGS))
        problems = list(requirements.wrong_settings(settings))
        with self._source.translated(), self._source.another_session() as session:
            with self._needing("REPLICATION CLIENT", "see where the binlog ends", problems):
                for _, _, only, ignored, *_ in session.rows(self._status):
                    problems += requirements.left_out(tables, only, ignored)
            if not self._is_mariadb:
                with self._needing("PROCESS", "see commits that are under way when a copy starts", problems):
                    session.rows(_NEEDS_PROCESS)
            with self._needing("REPLICATION SLAVE", "read the binlog", problems):
                next(iter(session.binlog("", _FIRST_OFFSET, 1, 1)))
        return problems

    def prepare(self, tables: Sequence[SourceTable]) -> None:
        """There is nothing to make, but a copy from a server that logs too little would silently fall behind."""
        if problems := self.problems(tables):
            raise DefinitionError("\n".join(problems))

    def position(self) -> int:
        end = self._end(self._source.rows)
        if not self._is_mariadb:
            self._await_commits()
        return end

    def origin(self, position: int) -> str:
        if known := self._origins.get(position >> 32):
            return known
        with self._reading(position), self._source.another_session() as session:
            file = _file_with(position, session.rows)
            batches = session.binlog(file, _FIRST_OFFSET, 1, 1)
            events = (data[at + 1 :] for data, starts in batches for at in starts if data[at + 5] == FORMAT)
            return origin_of(bytes(next(events)))

    def mark(self, before: int) -> dict[str, Any]:
        if not self._is_mariadb:
            return super().mark(before)
        status = {name.lower(): value for name, value in self._source.rows("SHOW STATUS LIKE 'binlog_snapshot_%'")}
        return {"position": position_of(status["binlog_snapshot_file"], int(status["binlog_snapshot_position"]))}

    def read(self, tables: Sequence[SourceTable], after: int, *, follow: bool) -> Generator[Piece, None, None]:
        try:
            yield from self._pieces(tables, after, follow)
        finally:
            self._origins = {}

    def _pieces(self, tables: Sequence[SourceTable], after: int, follow: bool) -> Iterator[Piece]:
        source, ignores_case = self._source, self._settings["lower_case_table_names"] != "0"
        events, is_inside = Events(tables, after, self._is_mariadb, ignores_case), False
        with self._reading(after), source.another_session() as asked, source.another_session() as streamed:
            file, end = _file_with(after, asked.rows), None if follow else self._end(asked.rows)
            self._origins, texts = events.origins, Texts(asked.rows)
            # Without a wait for a full batch, a read that has little to catch up on ends at once.
            batches = streamed.binlog(file, after & OFFSETS, PIECE_BYTES if follow else 1, PIECE_SECONDS)
            given, gathered = after, 0
            for data, starts in batches:
                source.context.check_canceled()
                is_done = events.feed(bytes(data), starts, end)
                gathered += len(data)
                if not follow and not is_done and gathered < PIECE_BYTES:
                    continue
                # The start of a transaction waits for its end, unless it has had a whole piece to itself.
                if events.position > given:
                    is_inside = False
                elif events.entries:
                    is_inside = True
                entries = events.taken(everything=is_inside)
                is_last = is_done or (follow and not is_inside and gathered < PIECE_BYTES)
                yield Piece(items_of(entries, texts), None if is_inside else events.position, is_last)
                if is_done:
                    return
                given, gathered = events.position, 0
        raise UnavailableError(f'"{source.connection.name}" has stopped sending its binlog.')

    def acknowledge(self, position: int) -> None:
        self._acknowledged = position

    def retained(self) -> int | None:
        """Return how many bytes the load is behind. The server purges them by its own rules all the same."""
        if (done := self._acknowledged) is None:
            return None
        ends = [position_of(file, size) for file, size, *_ in self._source.rows("SHOW BINARY LOGS")]
        return sum(end - max(done, end & ~OFFSETS) for end in ends if end > done)

    @cached_property
    def _settings(self) -> dict[str, str]:
        with self._source.translated(), self._source.another_session() as session:
            return dict(session.rows(requirements.SETTINGS))

    @property
    def _is_mariadb(self) -> bool:
        return requirements.is_mariadb(self._settings)

    @property
    def _status(self) -> str:
        is_older = self._is_mariadb or self._settings["version"].startswith(("5.", "8.0.", "8.1."))
        return "SHOW MASTER STATUS" if is_older else "SHOW BINARY LOG STATUS"

    def _end(self, rows: Rows) -> int:
        for file, offset, *_ in rows(self._status):
            return position_of(file, offset)
        raise DefinitionError(next(requirements.wrong_settings(self._settings | {"log_bin": "OFF"})))

    def _await_commits(self) -> None:
        """MySQL logs a transaction before others can see it. A snapshot must have all that was logged before it."""

        def committing() -> set[int]:
            sessions = self._source.rows("SELECT id, LOWER(state) FROM information_schema.processlist")
            return {number for number, state in sessions if (state or "").startswith(_COMMITTING)}

        waited, due = committing(), time.monotonic() + _COMMIT_SECONDS
        while waited and (waited := waited & committing()):
            if time.monotonic() > due:
                raise UnavailableError(f"Session {min(waited)} has been committing for {_COMMIT_SECONDS} s.")
            self._source.context.wait(0.002)

    @contextmanager
    def _needing(self, privilege: str, purpose: str, problems: list[str]) -> Iterator[None]:
        try:
            yield
        except pymysql.Error as error:
            if error.args[0] in _DENIED:
                grant = f"GRANT {privilege} ON *.* TO {self._source.account()}"
                problems.append(f"The account may not {purpose}. To allow it: {grant}")
            elif error.args[0] != _UNREADABLE_BINLOG:
                raise

    @contextmanager
    def _reading(self, position: int) -> Iterator[None]:
        with self._source.translated():
            try:
                yield
            except pymysql.Error as error:
                if error.args and error.args[0] == _UNREADABLE_BINLOG:
                    raise LogLost(f"The binlog cannot be read from {described(position)}: {error.args[-1]}.") from None
                raise


def _file_with(position: int, rows: Rows) -> str:
    ends = {file: position_of(file, size) for file, size, *_ in rows("SHOW BINARY LOGS")}
    for file, end in ends.items():
        if end & ~OFFSETS <= position <= end:
            return str(file)
    if position < min(ends.values()):
        fix = "A larger binlog_expire_logs_seconds keeps it for longer"
        raise LogLost(f"The binlog was purged beyond {described(position)}, where the load stands. {fix}.")
    raise LogLost(f"The binlog has no {described(position)}: it was reset, or this is another server.")
