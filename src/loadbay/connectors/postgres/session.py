"""A session on a PostgreSQL server."""

import hashlib
from collections.abc import Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from itertools import chain
from typing import Any

import psycopg
import pyarrow as pa

from loadbay.connectors.database import Database, Declared, RawRows, lock_wait, table_of, wait_for_lock
from loadbay.connectors.moments import finite
from loadbay.connectors.postgres import copy_formats, reading, types
from loadbay.connectors.postgres.stream import Stream
from loadbay.core.environment import Connection
from loadbay.core.errors import DataError, DefinitionError, LoadbayError, UnavailableError
from loadbay.core.names import TableName, quote
from loadbay.core.steps import StepContext, StepResult
from loadbay.core.threads import map_ahead
from loadbay.core.types import Column
from loadbay.core.uris import parse_url

_DEFAULTS = {"connect_timeout": "10", "application_name": "loadbay", "client_encoding": "UTF8", "keepalives_idle": "60"}
# By the start of the SQLSTATE: bad values, broken constraints, oversized rows and what a trigger raises.
_DATA_STATES = ("22", "23", "54000", "54011", "P0001")
_DEFINITION_STATES = ("42", "0A", "2B", "3F")
_COLUMNS = """
    SELECT a.attname,
           CASE WHEN t.typtype = 'd' THEN format_type(t.typbasetype, t.typtypmod)
                ELSE format_type(t.oid, a.atttypmod) END,
           NOT (a.attnotnull OR t.typnotnull), a.atthasdef OR a.attidentity <> ''
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    WHERE a.attrelid = to_regclass($1) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum"""
_REFERENCED_KEY = """
    SELECT array(SELECT attname::text FROM pg_attribute WHERE attrelid = confrelid AND attnum = ANY (confkey))
    FROM pg_constraint WHERE contype = 'f' AND confrelid = to_regclass($1) ORDER BY oid LIMIT 1"""
_DECLARED = """
    SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
_LISTED = """
    SELECT nspname, relname, pg_stat_get_live_tuples(c.oid) > 0
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relname = ANY ($1::name[])"""
_DEPENDENTS = """
    SELECT DISTINCT replace(pg_describe_object(classid, objid, 0), 'rule _RETURN on ', '')
    FROM pg_depend LEFT JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
    WHERE refclassid = 'pg_class'::regclass AND refobjid = to_regclass($1) AND deptype IN ('n', 'a')
      AND ($2::text[] IS NULL OR attname = ANY ($2::text[]))
      AND NOT EXISTS (SELECT FROM pg_rewrite r WHERE r.oid = objid AND ev_class = refobjid AND rulename = '_RETURN')
    ORDER BY 1"""
_VIEWS = """
    SELECT DISTINCT nspname, relname
    FROM pg_depend JOIN pg_rewrite r ON classid = 'pg_rewrite'::regclass AND r.oid = objid AND rulename = '_RETURN'
    JOIN pg_class v ON v.oid = ev_class AND relkind = 'v' JOIN pg_namespace n ON n.oid = relnamespace
    LEFT JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
    WHERE refclassid = 'pg_class'::regclass AND refobjid = to_regclass($1) AND v.oid <> refobjid
      AND ($2::text[] IS NULL OR attname = ANY ($2::text[]))
    ORDER BY 1, 2"""
_GRANTS = """
    SELECT format('GRANT %s ON %s TO %s%s', privilege_type, oid::regclass,
                  CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                  CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
    FROM pg_class, aclexplode(relacl) WHERE oid = to_regclass($1)"""
_MISSING_RIGHTS = """
    SELECT format('GRANT CREATE ON DATABASE %I TO %I', current_database(), current_user)
    WHERE (SELECT count(*) FROM pg_namespace WHERE nspname IN ($1, '_loadbay')) < 2
      AND NOT has_database_privilege(current_database(), 'CREATE')
    UNION ALL
    SELECT format('GRANT USAGE, CREATE ON SCHEMA %I TO %I', nspname, current_user) FROM pg_namespace
    WHERE nspname = $1 AND to_regclass($2) IS NULL AND NOT has_schema_privilege(oid, 'CREATE')
    UNION ALL
    SELECT format('GRANT %s ON %s TO %I', needed, $2, current_user)
    FROM unnest(ARRAY['SELECT', 'INSERT']) AS needed WHERE NOT has_table_privilege(to_regclass($2), needed)"""
# ON CONFLICT checks every row as a new one first, and in any order, which only such a plain table cannot tell.
_TAKES_UPSERT = """
    SELECT count(*) = 1 AND bool_and(
        relkind = 'r' AND NOT (relhastriggers OR relhasrules OR relhassubclass OR relrowsecurity)
        AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL AND indexprs IS NULL
        AND indnatts = cardinality($2::text[])
        AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
                        AND (attname <> ALL ($3::text[]) OR (attname = ANY ($2::text[])) <> (attnum = ANY (indkey)))))
    FROM pg_class c JOIN pg_index ON indrelid = c.oid AND (indisunique OR indisexclusion)
    WHERE c.oid = to_regclass($1)"""
_LOCK_HOLDER = """
    SELECT pid FROM pg_locks
    WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = $1
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""


class Postgres(Database):
    dialect = "postgres"
    driver_error = psycopg.Error
    longest_name = 63
    counting = "SELECT count(counted.*) FROM ({}) AS counted"
    row_id = ("tableoid", "ctid")

    def __init__(self, connection: Connection, context: StepContext, *, create: bool = True, **more: str) -> None:
        super().__init__(connection, context)
        url = parse_url(connection.url)
        given = {"host": url.host, "port": url.port, "user": url.user, "password": url.password, "dbname": url.path[1:]}
        settings: dict[str, Any] = _DEFAULTS | {name: value for name, value in given.items() if value} | url.query
        settings |= more
        try:
            self._session = psycopg.connect(
                autocommit=True, cursor_factory=psycopg.RawCursor, prepare_threshold=None, **settings
            )
        except psycopg.Error as error:
            sort = DefinitionError if isinstance(error, psycopg.ProgrammingError) else UnavailableError
            raise sort(f"Cannot connect to {connection.name}: {' '.join(str(error).split())}") from None
        self.execute(f"SET lock_timeout = {int(lock_wait(connection) * 1000)}; SET TimeZone = 'UTC'")

    def rows(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self._sorting_errors():
            return self._session.execute(sql.encode(), parameters or None).fetchall()

    def execute(self, sql: str, *parameters: object) -> int:
        with self._sorting_errors():
            return max(self._session.execute(sql.encode(), parameters or None).rowcount, 0)

    def run(self, sql: str, *parameters: object) -> pa.Table | int | None:
        with self._sorting_errors():
            cursor = self._session.execute(sql.encode(), parameters or None)
            while cursor.nextset():
                pass
            if cursor.description is None:
                return cursor.rowcount if cursor.rowcount >= 0 else None
            return table_of([column.name for column in cursor.description], cursor.fetchall())

    def read(self, sql: str, *parameters: object) -> Generator[pa.RecordBatch, None, None]:
        with self._sorting_errors(), closing(reading.query_batches(self._session, sql, parameters)) as batches:
            yield from map(finite, batches)

    def read_sent(self, sql: str, columns: Sequence[Column]) -> Generator[pa.RecordBatch, None, None]:
        """Read a query whose values are as `decoding.sent` makes them. Infinite dates pass."""
        with self._sorting_errors():
            yield from reading.copied_batches(self._session, sql, columns, self._is_plain)

    def read_raw(self, sql: str) -> Generator[memoryview, None, None]:
        with self._sorting_errors(), closing(reading.copied_rows(self._session, sql, self._is_plain)) as pieces:
            yield from (rows.joined() for rows in pieces)

    def stream(self, command: str) -> Stream:
        """Give a replication session over to the stream that a command starts."""
        with self._sorting_errors():
            return Stream(self._session.pgconn, command, self._is_plain, self._sorted)

    def copy_raw(self, table: TableName, rows: RawRows) -> int:
        with closing(rows.pieces) as pieces:
            return self._copy(table, rows.names, pieces, is_binary=True)

    def roll_back(self) -> bool:
        status = psycopg.pq.TransactionStatus
        if is_open := self._session.info.transaction_status in (status.INTRANS, status.INERROR):
            self.execute("ROLLBACK")
        return is_open

    def error_code(self, error: LoadbayError) -> str | None:
        return error.__cause__.sqlstate if isinstance(error.__cause__, psycopg.Error) else None

    def copy_in(self, table: TableName, columns: Sequence[Column], batches: Iterable[pa.RecordBatch]) -> int:
        is_binary = not any(column.native for column in columns)
        encode = copy_formats.binary_rows if is_binary else copy_formats.csv_rows
        with closing(map_ahead(encode, batches, 1)) as encoded:
            return self._copy(table, [column.name for column in columns], chain.from_iterable(encoded), is_binary)

    def resolve(self, table: TableName) -> TableName:
        """A name with capitals also finds the table that the same name made without quotes."""
        exact = TableName(table.schema or self._default_schema, table.name)
        for part in (exact.schema or "", exact.name):
            if len(part.encode()) > self.longest_name:
                raise DefinitionError(f'The name "{part}" is longer than the {self.longest_name} bytes of PostgreSQL.')
        folded = TableName((exact.schema or "").lower(), exact.name.lower())
        if folded == exact:
            return exact
        found = self.rows("SELECT to_regclass($1), to_regclass($2)", self.name(exact), self.name(folded))[0]
        return folded if found[1] and not found[0] else exact

    def columns(self, table: TableName) -> list[Column]:
        return [types.column_of(*facts) for facts in self.rows(_COLUMNS, self.name(table))]

    def listed(self, tables: Sequence[TableName]) -> dict[TableName, bool]:
        found = {(schema, name): has for schema, name, has in self.rows(_LISTED, list({t.name for t in tables}))}
        return {table: found[table.schema, table.name] for table in tables if (table.schema, table.name) in found}

    def declared(self, table: TableName) -> Declared:
        return self.rows(_DECLARED, self.name(table))

    def is_view(self, table: TableName) -> bool:
        return self.rows("SELECT relkind FROM pg_class WHERE oid = to_regclass($1)", self.name(table)) == [("v",)]

    def dependents(self, table: TableName, columns: Sequence[str] | None) -> list[str]:
        return [text for (text,) in self.rows(_DEPENDENTS, self.name(table), columns and list(columns))]

    def views_on(self, table: TableName, columns: Sequence[str] | None) -> list[TableName]:
        return [TableName(*parts) for parts in self.rows(_VIEWS, self.name(table), columns and list(columns))]

    def grants(self, table: TableName) -> list[str]:
        return [text for (text,) in self.rows(_GRANTS, self.name(table))]

    def image(self, alias: str, columns: Sequence[Column]) -> list[str]:
        # Text, since json and some other types have no equality.
        values = ", ".join(f"{alias}.{quote(column.name)}" for column in columns)
        return [f'(ROW({values})::text COLLATE "C")']

    def sql_type(self, column: Column) -> str:
        return types.sql_type(column)

    def _native_for(self, native: str, dialect: str) -> str | None:
        return types.native_for(native, dialect)

    def referenced_key(self, table: TableName) -> list[str]:
        keys = self.rows(_REFERENCED_KEY, self.name(table))
        return list(keys[0][0]) if keys else []

    def create_schema(self, name: str) -> None:
        # IF NOT EXISTS would ask for the right to create it even when it is there.
        if not self.rows("SELECT 1 FROM pg_namespace WHERE nspname = $1", name):
            self.execute(f"CREATE SCHEMA {quote(name)}")

    def temporary(self, name: str) -> TableName:
        return TableName("pg_temp", name)

    def identity(self, table: TableName) -> str:
        return str(table)

    def same(self, left: str, right: str) -> str:
        # IS NOT DISTINCT FROM can only be joined by nested loop. Arrays compare the same way, and hash.
        return f"ARRAY[{left}] = ARRAY[{right}]"

    def missing_rights(self, table: TableName) -> list[str]:
        grants = self.rows(_MISSING_RIGHTS, table.schema, self.name(table))
        return [f"The account lacks a right on {self.connection.name}. Run: {grant}" for (grant,) in grants]

    def upsert(
        self, table: TableName, stage: TableName, columns: Sequence[str], key: Sequence[str]
    ) -> StepResult | None:
        changes = ", ".join(f"{quote(name)} = excluded.{quote(name)}" for name in columns if name not in key)
        if not changes or not self.rows(_TAKES_UPSERT, self.name(table), list(key), list(columns))[0][0]:
            return None
        names, unique = (", ".join(map(quote, each)) for each in (columns, key))
        merge = f"INSERT INTO {self.name(table)} ({names}) SELECT {names} FROM {self.name(stage)}"
        # A row that ON CONFLICT updated bears its lock.
        merge += f" ON CONFLICT ({unique}) DO UPDATE SET {changes} RETURNING xmax = 0 AS is_new"
        [(new, rows)] = self.rows(f"WITH m AS ({merge}) SELECT count(*) FILTER (WHERE is_new), count(*) FROM m")
        return StepResult(rows_inserted=new, rows_updated=rows - new)

    def copy_in_unless_present(
        self, table: TableName, columns: Sequence[Column], key: Sequence[str], rows: pa.RecordBatch
    ) -> bool:
        if not self.rows(_TAKES_UPSERT, self.name(table), list(key), rows.schema.names)[0][0]:
            return False
        try:
            with self._sorting_errors(), self._session.transaction():
                self.copy_in(table, columns, [rows])
        except DataError:
            return False
        return True

    def expect_updates(self, table: TableName) -> None:
        # A row's new version that fits into the same page needs no index entry.
        self.execute(f"ALTER TABLE {self.name(table)} SET (fillfactor = 90)")

    def index_stage(self, stage: TableName, key: Sequence[str]) -> None:
        analyze = f"ANALYZE {self.name(stage)} ({', '.join(map(quote, key))})"
        self.execute(f"SET LOCAL default_statistics_target = 10; {analyze}; RESET default_statistics_target")

    def interrupt(self) -> None:
        with suppress(psycopg.Error):  # The session is gone, and its statement with it.
            self._session.cancel_safe(timeout=2)

    def close(self) -> None:
        self._session.close()

    def _copy(
        self, table: TableName, names: Sequence[str], pieces: Iterable[bytes | memoryview], is_binary: bool
    ) -> int:
        listed = ", ".join(map(quote, names))
        statement = f"COPY {self.name(table)} ({listed}) FROM STDIN (FORMAT {'binary' if is_binary else 'csv'})"
        with self._sorting_errors(), self._session.cursor() as cursor:
            with cursor.copy(statement.encode()) as copy:
                copy.write(copy_formats.BINARY_HEADER if is_binary else b"")
                for piece in pieces:
                    copy.write(piece)
                copy.write(copy_formats.BINARY_TRAILER if is_binary else b"")
            return cursor.rowcount

    @cached_property
    def _is_plain(self) -> bool:
        """Whether neither TLS nor GSSAPI encrypts the connection."""
        gssapi = "SELECT encrypted FROM pg_stat_gssapi WHERE pid = pg_backend_pid()"
        return not self._session.pgconn.ssl_in_use and self.rows(gssapi) == [(False,)]

    @cached_property
    def _default_schema(self) -> str:
        return str(self.rows("SELECT current_schema()")[0][0] or "public")

    @contextmanager
    def _lock(self, key: Hashable, what: str) -> Iterator[None]:
        number = int.from_bytes(hashlib.sha256(f"loadbay {key}".encode()).digest()[:7])

        def attempt() -> str | None:
            if self.rows("SELECT pg_try_advisory_lock($1)", number)[0][0]:
                return None
            holder = "".join(f" (server process {pid})" for (pid,) in self.rows(_LOCK_HOLDER, number))
            return f"{what} is being written by another load{holder}"

        wait_for_lock(attempt, self.connection, self.context)
        try:
            yield
        finally:
            with suppress(LoadbayError):  # A broken session has lost its locks already.
                self.rows("SELECT pg_advisory_unlock($1)", number)

    def _sorted(self, error: psycopg.Error) -> LoadbayError:
        state, facts = error.sqlstate or "", error.diag
        message = " ".join(filter(None, [facts.message_primary or str(error).strip(), facts.message_detail]))
        if state.startswith(_DATA_STATES):
            column = (facts.context or "").partition(", column ")[2].partition(":")[0]
            return DataError(f'column "{column}": {message}' if column else message)
        sort = DefinitionError if state.startswith(_DEFINITION_STATES) else UnavailableError
        return sort(f"{self.connection.name}: {message}")
