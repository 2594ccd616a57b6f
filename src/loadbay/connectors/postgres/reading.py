"""A query's rows in the server's binary form: by COPY, which is the quickest, or by a cursor if it has parameters."""

import select
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from operator import itemgetter
from typing import Any

import psycopg
import pyarrow as pa
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGconn

from loadbay.connectors.database import rows_to_fetch
from loadbay.connectors.postgres import decoding, wire
from loadbay.connectors.postgres.copy_formats import BINARY_HEADER, BINARY_TRAILER
from loadbay.connectors.postgres.decoding import PIECE_BYTES, Rows
from loadbay.connectors.postgres.types import column_of
from loadbay.core.types import TEXT, Column

Session = psycopg.Connection[Any]
_NOTHING_YET = (0, b"")
_TYPE_NAMES = "SELECT format_type(type, modifier) FROM unnest($1::oid[], $2::int[]) AS given (type, modifier)"


def query_batches(session: Session, sql: str, parameters: Sequence[object]) -> Generator[pa.RecordBatch, None, None]:
    """Yield at least one batch, in the types that the server says the query has."""
    with session.transaction():
        columns = _described(session, sql, parameters)
        names = [f"c{place}" for place in range(len(columns))]
        values = ", ".join(map(_as_printed, names, columns))
        source = f"({sql.rstrip().rstrip(';')}\n) AS q ({', '.join(names)})"
        if parameters:
            yield from _fetched(session, f"SELECT record_send(ROW({values})) FROM {source}", parameters, columns)
        else:
            yield from copied_batches(session, f"SELECT {values} FROM {source}", columns)


def copied_batches(
    session: Session, sql: str, columns: Sequence[Column], is_plain: bool = False
) -> Generator[pa.RecordBatch, None, None]:
    """Yield at least one batch of a query whose values are as `decoding.sent` makes them."""
    with closing(copied_rows(session, sql, is_plain)) as pieces:
        for rows in pieces:
            yield decoding.batch_of(rows, columns, first=2, gap=0)


def copied_rows(session: Session, sql: str, is_plain: bool) -> Generator[Rows, None, None]:
    """Yield at least one piece. `is_plain` says that the connection is not encrypted."""
    statement = f"COPY ({sql}) TO STDOUT (FORMAT binary)".encode()
    # In a transaction this is a savepoint, so that a read that is given up does not end the snapshot.
    with session.transaction():
        yield from (wire.copied if is_plain else _copied_by_libpq)(session, statement)


def _copied_by_libpq(session: Session, statement: bytes) -> Generator[Rows, None, None]:
    link = session.pgconn
    link.send_query(statement)
    while link.flush():
        _wait(link, select.POLLOUT)
    _expect(link, ExecStatus.COPY_OUT)
    try:
        yield from _in_pieces(_arrivals(link))
    except BaseException:
        with suppress(psycopg.Error):
            session.cancel_safe(timeout=2)
            all(_arrivals(link))
            _expect(link, ExecStatus.COMMAND_OK)
        raise
    _expect(link, ExecStatus.COMMAND_OK)


def _arrivals(link: PGconn) -> Iterator[list[bytes]]:
    """Yield the messages that have come, until the copy ends in any way."""
    is_over = False
    while not is_over:
        messages: list[bytes] = []
        # No Python runs for a row. It stops when nothing more has come, and past the copy's end it raises.
        try:
            messages += map(bytes, map(itemgetter(1), iter(partial(link.get_copy_data, 1), _NOTHING_YET)))
        except psycopg.OperationalError:
            messages, is_over = list(filter(None, messages)), True
        if messages:
            yield messages
        if not is_over:
            _wait(link, select.POLLIN)


def _in_pieces(arrivals: Iterator[list[bytes]]) -> Iterator[Rows]:
    rows: list[bytes] = []
    size, header = 0, len(BINARY_HEADER)
    for messages in arrivals:
        rows += messages
        size += sum(map(len, messages))
        if header:
            rows[0], header = rows[0][header:], 0
        if rows[-1] == BINARY_TRAILER:
            yield Rows.of(rows[:-1])
        elif size >= PIECE_BYTES:
            yield Rows.of(rows)
            rows, size = [], 0


def _expect(link: PGconn, status: ExecStatus) -> None:
    """Take the next result, and all that follow unless a copy has begun."""
    results = []
    while True:
        while link.is_busy():
            _wait(link, select.POLLIN)
        if (result := link.get_result()) is None:
            break
        results.append(result)
        if result.status == ExecStatus.COPY_OUT:
            break
    if not results or results[0].status != status:
        raise psycopg.errors.error_from_result(results[0]) if results else psycopg.OperationalError("No answer came.")


def _wait(link: PGconn, event: int) -> None:
    poll = select.poll()
    poll.register(link.socket, event)
    # Bounded, since TLS may hold bytes that the socket no longer shows.
    poll.poll(100)
    link.consume_input()


def _described(session: Session, sql: str, parameters: Sequence[object]) -> list[Column]:
    with psycopg.RawServerCursor(session, "_loadbay_read") as cursor:
        result = cursor.execute(sql.encode(), parameters or None).pgresult
        assert result is not None
        names = [column.name for column in cursor.description or ()]
        facts = [[fact(place) for place in range(len(names))] for fact in (result.ftype, result.fmod)]
    found = session.execute(_TYPE_NAMES, facts)
    return [column_of(name, sql_type, True, False) for name, (sql_type,) in zip(names, found, strict=True)]


def _as_printed(name: str, column: Column) -> str:
    """A cast to text would trim a char(n) and add a mask to an address."""
    is_text = column.type == TEXT
    return f"CASE WHEN num_nulls({name}) = 0 THEN concat({name}) END" if is_text else decoding.sent(name, column)


def _fetched(
    session: Session, sql: str, parameters: Sequence[object], columns: Sequence[Column]
) -> Iterator[pa.RecordBatch]:
    with psycopg.RawServerCursor(session, "_loadbay_read") as cursor:
        cursor.execute(sql.encode(), parameters, binary=True)
        wanted = 16
        while True:
            rows = list(map(itemgetter(0), cursor.fetchmany(wanted)))
            batch = decoding.batch_of(Rows.of(rows), columns, first=4, gap=4)
            yield batch
            if len(rows) < wanted:
                return
            wanted = rows_to_fetch(len(rows), batch.nbytes)
