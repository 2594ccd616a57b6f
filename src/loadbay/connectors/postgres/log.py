"""PostgreSQL's log, read through `pgoutput`."""

import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from loadbay.connectors.log import ChangeLog
from loadbay.connectors.postgres import publication
from loadbay.connectors.postgres.captured import captured
from loadbay.connectors.postgres.changes import Decoder
from loadbay.connectors.postgres.pieces import pieces
from loadbay.connectors.postgres.publication import Publication
from loadbay.connectors.postgres.session import Postgres
from loadbay.connectors.postgres.slot import Slot, log_end, spelled
from loadbay.connectors.postgres.stream import Stream
from loadbay.connectors.source import SourceTable, quoted_text
from loadbay.core.changes import Flags, Numbers, Piece
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName, quote

# A server that was restored to an earlier moment, or promoted, writes on another timeline.
_ORIGIN = "SELECT system_identifier || '/' || left(pg_walfile_name(pg_current_wal_lsn()), 8) FROM pg_control_system()"
_SNAPSHOT = """
    SELECT pg_snapshot_xmax(s)::text::bigint, array(SELECT pg_snapshot_xip(s)::text::bigint),
           (pg_current_wal_insert_lsn() - '0/0')::bigint
    FROM pg_current_snapshot() AS s"""


class PostgresLog(ChangeLog):
    """`connect` opens another session like the source's, with further settings of the connection."""

    def __init__(
        self, database: Postgres, connect: Callable[..., Postgres], name: str, slot: str | None, published: str | None
    ) -> None:
        self._database, self._connect = database, connect
        self._slot = Slot(database, slot or name, is_own=not slot)
        self._publication = Publication(database, published or name, is_own=not published)
        self._automatic = Publication(database, name, is_own=True)
        self._stream: Stream | None = None
        self._stream_lock = threading.Lock()

    def obstacles(self, tables: Sequence[SourceTable]) -> dict[TableName, str]:
        return publication.obstacles(self._database, tables)

    def problems(self, tables: Sequence[SourceTable]) -> list[str]:
        return self._slot.problems() + self._publication.problems(tables)

    def prepare(self, tables: Sequence[SourceTable]) -> None:
        # A table without an identity, once published, refuses the source's own updates.
        refused = self.obstacles(tables)
        tables = [table for table in tables if table.name not in refused]
        if problems := self.problems(tables):
            raise DefinitionError("\n".join(problems))
        slot = self._slot
        if self._publication.name != self._automatic.name:
            # It is from before the user named one, and nothing would keep it in step any more.
            self._automatic.drop()
        if not self._publication.exists():
            # The server cannot decode what is older than the publication.
            slot.drop()
            self._publication.create()
            if not slot.is_own:
                publication.wait_for_transactions(self._database)
                slot.advance(self.position())
        self._publication.keep(tables)
        if not (state := slot.state()) or state.is_invalidated:
            slot.drop()
            slot.create()

    def position(self) -> int:
        return log_end(self._database)

    def origin(self, position: int) -> str:
        return str(self._database.rows(_ORIGIN)[0][0])

    def epochs(self, tables: Sequence[SourceTable]) -> dict[TableName, str]:
        return self._publication.epochs(tables)

    def before_copy(self, table: SourceTable) -> int:
        position = self.position()
        publication.wait_for_commits(self._database, table)
        return position

    def mark(self, before: int) -> dict[str, Any]:
        next, open, end = self._database.rows(_SNAPSHOT)[0]
        return {"position": before, "next": next, "open": open, "end": end}

    def copied(self, mark: dict[str, Any], transactions: Numbers, positions: Numbers) -> Flags:
        # The log gives the low 32 bits of a transaction's number, which tell it apart only near the mark.
        is_older = (transactions - mark["next"]) % 2**32 >= 2**31
        was_open = np.isin(transactions, np.array(mark["open"], np.int64) % 2**32)
        flags: Flags = (positions <= mark["end"]) & is_older & ~was_open
        return flags

    def read(self, tables: Sequence[SourceTable], after: int, *, follow: bool) -> Generator[Piece, None, None]:
        with ExitStack() as stack:
            session = stack.enter_context(closing(self._connect()))
            Slot(session, self._slot.name, self._slot.is_own).require(after)
            decoder, end = Decoder(captured(session, tables)), None if follow else log_end(session)
            if end == after:
                yield Piece([], after, is_last=True)
                return
            options = f"proto_version '1', publication_names {quoted_text(quote(self._publication.name))}"
            sender = stack.enter_context(closing(self._connect(replication="database")))
            self._stream = sender.stream(
                f"START_REPLICATION SLOT {quote(self._slot.name)} LOGICAL {spelled(after)} ({options})"
            )
            stack.callback(self._close_stream)
            for piece in pieces(self._stream, decoder, after, end):
                self._database.context.check_canceled()
                yield piece

    def acknowledge(self, position: int) -> None:
        with self._stream_lock:
            if self._stream:
                self._stream.confirm(position)
            else:
                self._slot.advance(position)

    def retained(self) -> int | None:
        state = self._slot.state()
        return state.retained if state else None

    @property
    def holding(self) -> str:
        return f"replication slot {self._slot.name}"

    def retire(self) -> None:
        self._slot.drop()
        self._publication.drop()

    def _close_stream(self) -> None:
        with self._stream_lock:
            stream, self._stream = self._stream, None
            if stream:
                stream.close()
