"""A PostgreSQL server as a source."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property, partial

import pyarrow as pa

from loadbay.connectors.database import Database, RawRows
from loadbay.connectors.postgres import checksums, decoding, types
from loadbay.connectors.postgres.canonical import PostgresCanonical
from loadbay.connectors.postgres.log import PostgresLog
from loadbay.connectors.postgres.session import Postgres
from loadbay.connectors.source import Horizon, SessionSource, SourceTable, quoted_text
from loadbay.core.environment import Connection
from loadbay.core.errors import LoadbayError
from loadbay.core.names import TableName, quote
from loadbay.core.steps import StepContext
from loadbay.core.types import TEXT, Column

# Without row_security a query fails where a policy would hide rows.
_SETTINGS = """
    SET default_transaction_read_only = on; SET row_security = off; SET standard_conforming_strings = on;
    SET DateStyle = 'ISO, MDY'; SET IntervalStyle = postgres; SET extra_float_digits = 3; SET bytea_output = hex;
    SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0"""
_TABLES = """
    SELECT c.oid, nspname, relname, relkind FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition
      AND nspname !~ '^pg_' AND nspname NOT IN ('information_schema', '_loadbay')
      AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
    ORDER BY 2, 3"""
# A domain, also one over another, is read as its base type.
_COLUMNS = """
    WITH RECURSIVE typed AS (
        SELECT attrelid, attnum, attname, attnotnull, atttypid AS type, atttypmod AS modifier FROM pg_attribute
        WHERE attrelid = ANY ($1::oid[]) AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT attrelid, attnum, attname, attnotnull, typbasetype, typtypmod
        FROM typed JOIN pg_type ON oid = type WHERE typtype = 'd')
    SELECT attrelid, attname, format_type(type, modifier), NOT attnotnull
    FROM typed JOIN pg_type ON oid = type WHERE typtype <> 'd' ORDER BY attrelid, attnum"""
# A table's rows include those of its heirs, which its key does not cover. Sizes are asked without taking locks.
_FACTS = """
    WITH RECURSIVE family AS (
        SELECT root, root AS member FROM unnest($1::oid[]) AS root
        UNION SELECT root, inhrelid FROM family JOIN pg_inherits ON inhparent = member)
    SELECT root, sum(relpages)::bigint * current_setting('block_size')::int, count(*) > 1,
           array(SELECT attname::text FROM pg_constraint, unnest(conkey) WITH ORDINALITY AS k (number, place)
                 JOIN pg_attribute ON attrelid = root AND attnum = number
                 WHERE conrelid = root AND contype = 'p' ORDER BY place)
    FROM family JOIN pg_class ON oid = member GROUP BY root"""
# A snapshot's xmax only follows the last transaction that ended. Its age counts those that have begun since.
_HORIZON = """
    SELECT pg_snapshot_xmin(s)::text::bigint, pg_snapshot_xmax(s)::text::bigint + age(xid(pg_snapshot_xmax(s)))
    FROM pg_current_snapshot() AS s"""
_MISSING_RIGHTS = """
    WITH wanted AS (
        SELECT c.oid, n.oid AS schema, nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE c.oid = ANY ($1::oid[]))
    SELECT format('GRANT USAGE ON SCHEMA %I TO %I', nspname, current_user) FROM wanted
    WHERE NOT has_schema_privilege(schema, 'USAGE')
    UNION SELECT format('GRANT SELECT ON %I.%I TO %I', nspname, relname, current_user) FROM wanted
    WHERE NOT has_table_privilege(oid, 'SELECT') AND EXISTS (
        SELECT FROM pg_attribute WHERE attrelid = oid AND attnum > 0 AND NOT attisdropped
           AND NOT has_column_privilege(oid, attnum, 'SELECT'))
    UNION SELECT format('ALTER ROLE %I BYPASSRLS -- a policy hides rows of %I.%I', current_user, nspname, relname)
    FROM wanted WHERE row_security_active(oid) ORDER BY 1"""


class PostgresSource(SessionSource):
    dialect = "postgres"
    canonical = PostgresCanonical()
    database: Postgres

    @cached_property
    def default_schema(self) -> str:
        return str(self.database.resolve(TableName(None, "any")).schema)

    def tables(self, wanted: Callable[[TableName], bool]) -> list[SourceTable]:
        listed = ((oid, TableName(schema, name), kind) for oid, schema, name, kind in self.rows(_TABLES))
        chosen = {oid: (name, kind) for oid, name, kind in listed if wanted(name)}
        columns: dict[int, list[Column]] = defaultdict(list)
        for oid, name, sql_type, nullable in self.database.rows(_COLUMNS, list(chosen)):
            columns[oid].append(types.column_of(name, sql_type, nullable, False))
        found = {}
        for oid, size, has_heirs, key in self.database.rows(_FACTS, list(chosen)):
            name, kind = chosen[oid]
            unique = () if has_heirs and kind != "p" else tuple(key)
            found[oid] = SourceTable(name, tuple(columns[oid]), unique, kind in "vm", str(oid), max(size, 0))
        return [found[oid] for oid in chosen if oid in found]

    @contextmanager
    def snapshot(self, joining: str | None = None) -> Iterator[str | None]:
        self.database.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        try:
            if joining:
                self.database.execute(f"SET TRANSACTION SNAPSHOT {quoted_text(joining)}")
            yield joining or self.rows("SELECT pg_export_snapshot()")[0][0]
        finally:
            with suppress(LoadbayError):  # A broken session has no transaction.
                self.database.execute("ROLLBACK")

    def read(
        self, table: SourceTable, columns: Sequence[Column], where: str | None = None, order: Sequence[str] = ()
    ) -> Generator[pa.RecordBatch, None, None]:
        values = [decoding.sent(quote(column.name), column) for column in columns]
        return self.database.read_sent(self.select(table, values, where, order), columns)

    def read_raw(
        self, table: SourceTable, names: Sequence[str], target: Database, into: TableName, where: str | None = None
    ) -> RawRows | None:
        if target.dialect != self.dialect:
            return None
        own, theirs = ({column.name: column for column in side} for side in (table.columns, target.columns(into)))
        if not all(name in theirs and _takes_all(theirs[name], own[name]) for name in names):
            return None
        values = [f"CAST({quote(name)} AS {types.sql_type(theirs[name])})" for name in names]
        return RawRows(names, self.database.read_raw(self.select(table, values, where, ())))

    def row_hash(self, columns: Sequence[Column]) -> str:
        return checksums.row_hash(columns)

    def clock(self) -> datetime:
        now: datetime = self.rows("SELECT clock_timestamp() AT TIME ZONE 'UTC'")[0][0]
        return now

    def horizon(self) -> Horizon:
        return Horizon(*self.rows(_HORIZON)[0])

    def log(self, name: str, slot: str | None = None, publication: str | None = None) -> PostgresLog:
        return PostgresLog(self.database, partial(_session, self.connection, self.context), name, slot, publication)

    def literal(self, text: str, column: Column) -> str:
        """One without a type takes that of whatever it is compared with, also an enum's."""
        return quoted_text(text) if column.type == TEXT else f"CAST({quoted_text(text)} AS {types.sql_type(column)})"

    def missing_rights(self, tables: Sequence[SourceTable]) -> list[str]:
        grants = self.database.rows(_MISSING_RIGHTS, [int(table.identity) for table in tables])
        return [f"The account lacks a right on {self.connection.name}. Run: {grant}" for (grant,) in grants]


def _takes_all(target: Column, source: Column) -> bool:
    native = source.native and types.native_for(source.native, "postgres")
    is_unbounded = target.length is None and target.second_digits is None
    return target.type == source.type and target.native == native and is_unbounded


def connect(connection: Connection, context: StepContext, target: Connection | None) -> PostgresSource:
    return PostgresSource(_session(connection, context))


def _session(connection: Connection, context: StepContext, **more: str) -> Postgres:
    database = Postgres(connection, context, create=False, **more)
    database.execute(_SETTINGS)
    return database
