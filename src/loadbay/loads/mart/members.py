"""Works out which rows of a dimension are new or different, and merges those. Doing it twice changes nothing."""

from collections.abc import Sequence
from datetime import UTC, datetime

from loadbay.core.errors import DataError
from loadbay.core.names import quote
from loadbay.core.steps import StepResult
from loadbay.loads.mart.inputs import Input
from loadbay.loads.mart.tables import listed
from loadbay.writing import history
from loadbay.writing.history import BATCH, DELETED, END, FROM, KEY_HASH, TO
from loadbay.writing.merge import refuse_repeats, staged_query
from loadbay.writing.queries import Query
from loadbay.writing.target import Transaction

# Counts a member's versions from 1.
VERSION = "hdr__version"


class Members:
    """In its SQL, `d` is a row of the dimension and `m` is a state in which the input has shown a member."""

    def __init__(self, transaction: Transaction, source: Input, sk: str, is_versioned: bool) -> None:
        self._database, self._table = transaction.database, transaction.table
        self._source, self._sk, self._is_versioned = source, sk, is_versioned
        self._columns = {column.name: column for column in transaction.columns}
        self._values = self._database.spelled(self._table, [column.name for column in source.columns])
        self._stage = self._database.temporary("_loadbay_members")
        self._dimension, self._staged = self._database.name(self._table), self._database.name(self._stage)
        self._matched = " AND ".join(f"d.{name} = m.{name}" for name in map(quote, source.key))
        self._is_current = f"d.{TO} = {END}" if is_versioned else "true"

    def apply(self, since: int | None, batch: int) -> StepResult:
        """Take the input's batches after `since`, or with None compare all of it."""
        self._gather(since)
        names = [*self._values, DELETED, *((FROM, TO, VERSION) if self._is_versioned else ())]
        last = self._database.rows(f"SELECT max({quote(self._sk)}) FROM {self._dimension}")[0][0]
        result = self._merge(names, last, batch) if last else self._fill(names, batch)
        self._database.execute(f"DROP TABLE {self._staged}")
        return result

    def _fill(self, names: Sequence[str], batch: int) -> StepResult:
        """With no member to match, one sort gives the versions and their numbers."""
        rows = f"SELECT CAST(NULL AS BIGINT) AS {quote(self._sk)}, m.* FROM {self._staged} AS m"
        rows = self._periods(rows) if self._is_versioned else rows
        number = f"row_number() OVER (ORDER BY {listed('m', [*self._source.key, FROM])})"
        inserted = self._database.execute(
            f"INSERT INTO {self._dimension} ({', '.join(map(quote, [self._sk, *names, BATCH]))}) "
            f"SELECT {number}, {listed('m', names)}, {batch} FROM ({rows}) AS m"
        )
        return StepResult(rows_inserted=inserted)

    def _merge(self, names: Sequence[str], last: int, batch: int) -> StepResult:
        sk, order = quote(self._sk), listed("m", [*self._source.key, FROM])
        rows = self._periods(self._versions()) if self._is_versioned else self._states()
        number = f"coalesce(m.{sk}, {last} + row_number() OVER (PARTITION BY m.{sk} IS NULL ORDER BY {order}))"
        held = f"SELECT 1 FROM {self._dimension} AS d WHERE d.{sk} = m.{sk} AND {self._same(names)}"
        changed = Query(
            f"SELECT {number} AS {sk}, {listed('m', names)}, {batch} AS {BATCH} "
            f"FROM ({rows}) AS m WHERE NOT EXISTS ({held})"
        )
        with staged_query(self._database, [self._sk, *names, BATCH], [self._sk], changed) as stage:
            return stage.merge_into(self._table)

    def _gather(self, since: int | None) -> None:
        database, source = self._database, self._source
        now = f"TIMESTAMP '{datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f}'"
        types, pairs = dict(database.declared(self._table)), zip(source.columns, self._values, strict=True)
        values = ", ".join(f"CAST(s.{quote(old.name)} AS {types[name]}) AS {quote(name)}" for old, name in pairs)
        if source.batch is None:
            query = f"SELECT {values}, {now} AS {FROM}, false AS {DELETED} FROM {database.name(source.table)} AS s"
        else:
            table = (history.changes_view if self._is_versioned else history.current_table)(source.table)
            new = f"SELECT * FROM {database.name(table)}" + ("" if since is None else f" WHERE {BATCH} > {since}")
            # Versions from a time when storage had another key may repeat this one.
            rank = f"row_number() OVER (PARTITION BY {listed('s', source.key)}, {FROM} ORDER BY {DELETED}, {KEY_HASH})"
            ranked = f"SELECT s.*, {rank} AS hdr__rank FROM ({new}) AS s"
            query = f"SELECT {values}, {FROM}, {DELETED} FROM ({ranked}) AS s WHERE hdr__rank = 1"
        database.execute(f"CREATE TEMPORARY TABLE {quote(self._stage.name)} AS {query}")
        database.index_stage(self._stage, source.key)
        for name in source.key:
            keyless = f"WHERE {quote(name)} IS NULL"
            # One that was only in an earlier version can no longer be mended.
            if database.execute(f"DELETE FROM {self._staged} {keyless}") and database.rows(
                f"SELECT 1 FROM {database.name(source.table)} {keyless} LIMIT 1"
            ):
                raise DataError(f'{source.table} has a row whose key "{name}" is NULL. No fact could point at it.')
        if source.batch is None:
            refuse_repeats(database, self._stage, source.key, str(source.table))
        if since is None:
            database.execute(
                f"INSERT INTO {self._staged} SELECT {listed('d', self._values)}, {now}, true "
                f"FROM {self._dimension} AS d WHERE d.{quote(self._sk)} > 0 AND {self._is_current} AND NOT d.{DELETED} "
                f"AND NOT EXISTS (SELECT 1 FROM {self._staged} AS m WHERE {self._matched})"
            )

    def _states(self) -> str:
        joined = f"{self._staged} AS m LEFT JOIN {self._dimension} AS d ON {self._matched}"
        return f"SELECT d.{quote(self._sk)}, m.* FROM {joined}"

    def _versions(self) -> str:
        """Return the new states of the members that were shown, and the versions that they have."""
        sk, state = quote(self._sk), [*self._values, DELETED]
        member = f"PARTITION BY {listed('m', self._source.key)}"
        # A member's latest state must become its current version, even if a clock or a new input dates it earlier.
        is_early = f"m.{FROM} < d.{FROM} AND m.{FROM} = max(m.{FROM}) OVER ({member})"
        start = f"CASE WHEN {is_early} THEN d.{FROM} + INTERVAL '1 microsecond' ELSE m.{FROM} END"
        is_news = f"d.{sk} IS NULL OR NOT ({self._same(state)})" if self._source.batch is None else "true"
        at_once = f"{self._matched} AND d.{FROM} = m.{FROM}"
        return f"""
            WITH shown AS (
                SELECT {listed("m", state)}, {start} AS {FROM} FROM {self._staged} AS m
                LEFT JOIN {self._dimension} AS d ON {self._matched} AND {self._is_current} WHERE {is_news}
            ), held AS (
                SELECT * FROM {self._dimension} AS d WHERE EXISTS (SELECT 1 FROM shown AS m WHERE {self._matched})
            )
            SELECT d.{sk}, m.* FROM shown AS m LEFT JOIN held AS d ON {at_once}
            UNION ALL
            SELECT d.{sk}, {listed("d", state)}, d.{FROM} FROM held AS d
            WHERE NOT EXISTS (SELECT 1 FROM shown AS m WHERE {at_once})"""

    def _periods(self, known: str) -> str:
        """Return those of these states that are versions, with their periods."""
        sk, state = quote(self._sk), [*self._values, DELETED]
        differs = " OR ".join(f"{each} IS DISTINCT FROM lag({each}) OVER w" for each in self._image("m", state))
        window = f"WINDOW w AS (PARTITION BY {listed('m', self._source.key)} ORDER BY m.{FROM})"
        return f"""
            WITH known AS ({known}), judged AS (
                SELECT m.*, m.{sk} IS NOT NULL OR {differs} AS hdr__is_version FROM known AS m {window}
            )
            SELECT m.*, lead(m.{FROM}, 1, {END}) OVER w AS {TO}, CAST(row_number() OVER w AS INTEGER) AS {VERSION}
            FROM judged AS m WHERE hdr__is_version {window}"""

    def _image(self, alias: str, names: Sequence[str]) -> list[str]:
        return self._database.image(alias, [self._columns[name] for name in names])

    def _same(self, names: Sequence[str]) -> str:
        pairs = zip(self._image("d", names), self._image("m", names), strict=True)
        return " AND ".join(f"{held} IS NOT DISTINCT FROM {shown}" for held, shown in pairs)
