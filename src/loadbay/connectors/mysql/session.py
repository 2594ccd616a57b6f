"""A read-only session in UTC, whatever the server's defaults."""

import socket
import struct
from collections.abc import Generator
from contextlib import closing, suppress
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import pyarrow as pa
import pymysql

from loadbay.connectors.mysql import wire
from loadbay.core.environment import Connection
from loadbay.core.errors import DefinitionError

_OPTIONS = ("ssl_ca", "ssl_cert", "ssl_key", "unix_socket")
# The server would hang up on a reader that waits a minute for its target.
_SETTINGS = """SET SESSION time_zone = '+00:00', sql_mode = '', sql_auto_is_null = 0,
    sql_select_limit = 18446744073709551615, net_write_timeout = 86400, wait_timeout = 86400"""

# What a replica says it understands: checksums, MariaDB's own events, and a heartbeat after 50 ms of quiet.
_AS_REPLICA = """SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', @mariadb_slave_capability = 4,
    @master_heartbeat_period = 50000000, @source_heartbeat_period = 50000000"""
_DUMP_BINLOG, _SILENCE_SECONDS = 18, 60


def arguments_of(connection: Connection) -> dict[str, Any]:
    try:
        url = urlsplit(connection.url)
        place = {"host": url.hostname, "port": url.port, "database": unquote(url.path[1:]) or None}
    except ValueError:
        raise DefinitionError(
            f'The URL of "{connection.name}" must look like mysql://user:password@host:3306/database, '
            "with any / ? # in the password percent-encoded."
        ) from None
    options: dict[str, Any] = dict(parse_qsl(url.query))
    if not options.keys() <= set(_OPTIONS):
        raise DefinitionError(f'The URL of "{connection.name}" may only have the options {", ".join(_OPTIONS)}.')
    if "ssl_ca" in options:
        options |= {"ssl_verify_cert": True, "ssl_verify_identity": True}
    # The driver would encode a password as Latin-1.
    return place | options | {"user": unquote(url.username or ""), "password": unquote(url.password or "").encode()}


class Session:
    """It raises the driver's errors."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        self._arguments = arguments
        # The driver has no public way to its socket, so this class alone reaches for it.
        self._driver: Any = self._connect(timeout=10)
        self._driver._read_timeout = None
        self.rows(_SETTINGS)
        self.rows("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self._driver.cursor() as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())

    def stream(self, sql: str) -> Generator[list[pa.Array], None, None]:
        """Yield the result in pieces, each column as the server's bytes."""
        self._driver.query(sql, unbuffered=True)
        result, rows = self._driver._result, wire.Rows(self._driver._rfile.read1)
        result.unbuffered_active = False
        try:
            for data, starts in rows:
                yield list(wire.split(data, starts, result.field_count))
        finally:
            if not rows.is_finished:
                self.interrupt()
                with suppress(pymysql.Error, OSError):
                    for _ in rows:
                        pass

    def binlog(self, file: str, offset: int, size: int, seconds: float) -> wire.Rows:
        """Turn the session into an endless stream of the binlog's events."""
        self.rows(_AS_REPLICA)
        # A reader ends any other with its id. This one has the session's own number, above ids made of addresses.
        reader = 0xFF000000 | self._driver.thread_id() & 0xFFFFFF
        self._driver._execute_command(_DUMP_BINLOG, struct.pack("<IHI", offset, 0, reader) + file.encode())
        self._driver._sock.settimeout(_SILENCE_SECONDS)
        return wire.Rows(self._driver._rfile.read1, size, seconds)

    def interrupt(self) -> None:
        """End the query, but not its transaction. If the server cannot be asked to, hang up."""
        try:
            with closing(self._connect(timeout=1)) as other:
                other.query(f"KILL QUERY {self._driver.thread_id()}")
        except (pymysql.Error, OSError):
            if line := self._driver._sock:
                with suppress(OSError):
                    line.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with suppress(pymysql.Error):
            self._driver.close()

    def _connect(self, timeout: int) -> Any:
        limits: dict[str, Any] = {"connect_timeout": timeout, "read_timeout": timeout}
        return pymysql.connect(**self._arguments | limits, charset="utf8mb4", autocommit=True, program_name="loadbay")
