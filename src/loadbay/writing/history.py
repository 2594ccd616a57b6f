"""Rows with their versions: a current table with one row for each key ever seen, and the versions that came before.

A version lasts from its own time up to the next one's. A deletion is a version too, and keeps the last values.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa

from loadbay.connectors.database import Database
from loadbay.core.names import TableName, quote
from loadbay.core.steps import StepResult
from loadbay.core.types import TEXT, TIMESTAMP, TIMESTAMPTZ, Column

FEED = "storage"
KEY_HASH, OPERATION, DELETED, BATCH = "hdr__key_hash", "hdr__operation", "hdr__deleted", "hdr__batch"
FROM, TO = "hdr__from_timestamp", "hdr__to_timestamp"
# Of events, which have it in place of an operation and a batch.
ORDER = "hdr__order"
END = "TIMESTAMP '9999-12-31 00:00:00'"
HEADER = (
    Column(KEY_HASH, TEXT),
    Column(FROM, TIMESTAMP),
    Column(OPERATION, TEXT),
    Column(DELETED, pa.bool_()),
    Column(BATCH, pa.int64()),
)
PRIOR_HEADER = (*HEADER, Column(TO, TIMESTAMP))
_TICK = "INTERVAL '1 microsecond'"
_STAGE = "_loadbay_versions"


def suffixed(table: TableName, suffix: str) -> TableName:
    return TableName(table.schema, table.name + suffix)


def current_table(table: TableName) -> TableName:
    return suffixed(table, "__current")


def prior_table(table: TableName) -> TableName:
    return suffixed(table, "__prior")


def history_view(table: TableName) -> TableName:
    return suffixed(table, "_history")


def changes_view(table: TableName) -> TableName:
    return suffixed(table, "_changes")


@dataclass(frozen=True)
class Versions:
    """Call its writing methods in a transaction. Queries that it is given have `columns`, in their very types."""

    database: Database
    current: TableName
    # None keeps no earlier versions.
    prior: TableName | None
    # Without the header.
    columns: Sequence[Column]
    # Without one, a row is known by all its values and its number among equal rows.
    key: Sequence[str]

    def names(self, alias: str = "") -> str:
        return ", ".join(f"{alias}{'.' * bool(alias)}{quote(column.name)}" for column in self.columns)

    def key_hash(self, alias: str) -> str:
        by_name = {column.name: column for column in self.columns}
        values = ", ".join(self._steady(alias, by_name[name]) for name in self.key or by_name)
        digest = f"md5(CAST(ROW({values}) AS TEXT))"
        return digest if self.key else f"md5({digest} || row_number() OVER (PARTITION BY {digest}))"

    def compare(self, source: str, moment: datetime, batch: int) -> StepResult:
        """Record how the query's rows, whose keys are distinct, differ from the current ones. `moment` is in UTC."""
        database, current = self.database, self.database.name(self.current)
        at, hashed = f"TIMESTAMP '{moment:%Y-%m-%d %H:%M:%S.%f}'", f"(SELECT {self.key_hash('q')} AS {KEY_HASH}, q.*"
        hashed += f" FROM ({source}) AS q) AS s"
        if not database.filled([self.current]):
            rows = f"SELECT {KEY_HASH}, {at}, '{'L' if batch == 1 else 'i'}', false, {batch}, {self.names()}"
            insert = f"INSERT INTO {current} ({self._all(HEADER)}) {rows} FROM {hashed}"
            inserted = database.execute(insert)
            # Without statistics, PostgreSQL would scan the table for the first changes.
            database.index_stage(self.current, [KEY_HASH, BATCH])
            return StepResult(rows_inserted=inserted)
        since, is_new = f"greatest({at}, t.{FROM} + {_TICK})", f"coalesce(t.{DELETED}, true)"
        images = zip(database.image("t", self.columns), database.image("s", self.columns), strict=True)
        differs = " OR ".join(f"{old} IS DISTINCT FROM {new}" for old, new in images)
        return self._apply(f"""
            SELECT {self.key_hash("s") if self.key else f"s.{KEY_HASH}"} AS {KEY_HASH}, {since} AS {FROM},
                   CASE WHEN {is_new} THEN '{"L" if batch == 1 else "i"}' ELSE 'u' END AS {OPERATION},
                   false AS {DELETED}, {batch} AS {BATCH}, {END} AS {TO}, {self.names("s")}
            FROM {hashed} LEFT JOIN {current} AS t ON {self._matched()} WHERE {is_new} OR {differs}
            UNION ALL
            SELECT t.{KEY_HASH}, {since}, 'd', true, {batch}, {END}, {self.names("t")} FROM {current} AS t
            WHERE NOT t.{DELETED} AND NOT EXISTS (SELECT 1 FROM {hashed} WHERE {self._matched()})""")

    def follow(self, events: str, batch: int) -> StepResult:
        """Record events, which have KEY_HASH, FROM, DELETED, a positive ORDER and the columns. It needs a key."""
        database, stage = self.database, self.database.temporary("_loadbay_events")
        database.execute(f"CREATE TEMPORARY TABLE {stage.name} AS {events}")
        database.index_stage(stage, [KEY_HASH])
        result = self._apply(self.following(database.name(stage), str(batch)))
        database.execute(f"DROP TABLE {database.name(stage)}")
        return result

    def following(self, events: str, batch: str) -> str:
        """Return a query for the versions that a table of events adds.

        Of a key's events at one time only the last counts, and one that changes nothing adds no version. Time never
        runs backwards for a key, whatever the source's clock did.
        """
        names, key = self.names(), ", ".join(map(quote, self._joined())) or KEY_HASH
        by_key = f"PARTITION BY {key} ORDER BY {ORDER}"
        current, images = self.database.lasting_name(self.current), self.database.image("r", self.columns)
        differs = " OR ".join(f"{image} IS DISTINCT FROM lag({image}) OVER w" for image in images)
        values = ", ".join(
            f"CASE WHEN {DELETED} THEN lag({name}) OVER w ELSE {name} END AS {name}"
            for name in (quote(column.name) for column in self.columns)
        )
        return f"""
            WITH seeded AS (
                SELECT {KEY_HASH}, {FROM} + {_TICK} AS {FROM}, {DELETED}, 0 AS {ORDER}, {names} FROM {current} AS t
                WHERE EXISTS (SELECT 1 FROM {events} AS s WHERE {self._matched()})
                UNION ALL SELECT {KEY_HASH}, {FROM}, {DELETED}, {ORDER}, {names} FROM {events}
            ), timed AS (
                SELECT {KEY_HASH}, max({FROM}) OVER w AS {FROM}, lead({FROM}) OVER w AS hdr__next, {DELETED}, {ORDER},
                       {names}
                FROM seeded WINDOW w AS ({by_key} ROWS UNBOUNDED PRECEDING)
            ), judged AS (
                SELECT r.*, {DELETED} <> coalesce(lag({DELETED}) OVER w, true)
                            OR (NOT {DELETED} AND ({differs})) AS hdr__differs
                FROM timed AS r WHERE {ORDER} = 0 OR hdr__next IS NULL OR hdr__next > {FROM} WINDOW w AS ({by_key})
            ), versions AS (
                SELECT {KEY_HASH}, {FROM}, {DELETED}, {ORDER}, lead({FROM}, 1, {END}) OVER w AS {TO}, {values},
                       CASE WHEN {DELETED} THEN 'D' WHEN NOT lag({DELETED}) OVER w THEN 'U' ELSE 'I' END AS {OPERATION}
                FROM judged WHERE {ORDER} = 0 OR hdr__differs WINDOW w AS ({by_key})
            )
            SELECT {KEY_HASH}, {FROM}, {OPERATION}, {DELETED}, CAST({batch} AS BIGINT) AS {BATCH}, {TO}, {names}
            FROM versions WHERE {ORDER} > 0"""

    def start_over(self, moment: datetime, batch: int) -> StepResult:
        """End every row and empty the current table, so that it can be filled under another key."""
        database, current, names = self.database, self.database.name(self.current), self._all(HEADER)
        since = f"greatest(TIMESTAMP '{moment:%Y-%m-%d %H:%M:%S.%f}', {FROM} + {_TICK})"
        ended = database.rows(f"SELECT count(*) FROM {current} WHERE NOT {DELETED}")[0][0]
        if self.prior:
            database.execute(f"""
                INSERT INTO {database.name(self.prior)} ({names}, {TO})
                SELECT {names}, CASE WHEN {DELETED} THEN {END} ELSE {since} END FROM {current}
                UNION ALL SELECT {KEY_HASH}, {since}, 'd', true, {batch}, {self.names()}, {END} FROM {current}
                WHERE NOT {DELETED}""")
        database.execute(f"DELETE FROM {current}")
        return StepResult(rows_deleted=ended)

    def _apply(self, versions: str) -> StepResult:
        database, names = self.database, self._all(HEADER)
        current, stage = database.name(self.current), database.name(database.temporary(_STAGE))
        database.execute(f"CREATE TEMPORARY TABLE {_STAGE} AS {versions}")
        counts = dict(database.rows(f"SELECT upper({OPERATION}), count(*) FROM {stage} GROUP BY 1"))
        if counts:
            database.index_stage(database.temporary(_STAGE), [KEY_HASH])
            if self.prior:
                key = ", ".join([KEY_HASH, *map(quote, self._joined())])
                firsts = f"(SELECT {key}, min({FROM}) AS {TO} FROM {stage} GROUP BY {key})"
                database.execute(f"""
                    INSERT INTO {database.name(self.prior)} ({names}, {TO})
                    SELECT {self._all(HEADER, "t.")}, s.{TO} FROM {current} AS t JOIN {firsts} AS s ON {self._matched()}
                    UNION ALL SELECT {names}, {TO} FROM {stage} WHERE {TO} < {END}""")
            database.execute(
                f"DELETE FROM {current} AS t USING {stage} AS s WHERE {self._matched()} AND s.{TO} = {END}"
            )
            database.execute(f"INSERT INTO {current} ({names}) SELECT {names} FROM {stage} WHERE {TO} = {END}")
        database.execute(f"DROP TABLE {stage}")
        return StepResult(counts.get("I", 0) + counts.get("L", 0), counts.get("U", 0), counts.get("D", 0))

    def _all(self, header: Sequence[Column], prefix: str = "") -> str:
        return ", ".join(prefix + quote(column.name) for column in (*header, *self.columns))

    def _joined(self) -> Sequence[str]:
        """PostgreSQL has an index on the hash. DuckDB scans, and the key's own columns are far smaller."""
        return self.key if self.database.dialect == "duckdb" else ()

    def _matched(self) -> str:
        same = (self.database.same(f"t.{name}", f"s.{name}") for name in map(quote, self._joined()))
        return " AND ".join(same) or f"t.{KEY_HASH} = s.{KEY_HASH}"

    def _steady(self, alias: str, column: Column) -> str:
        """Return the value so that its text depends neither on the session's zone nor on trailing zeros."""
        value = f"{alias}.{quote(column.name)}"
        if column.type == TIMESTAMPTZ:
            return f"{value} AT TIME ZONE 'UTC'"
        return f"trim_scale({value})" if self.key and column.native == "numeric" else value
