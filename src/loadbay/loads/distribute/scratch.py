"""A chunk's fetched rows, in a private DuckDB that spills to disk.

Here they are routed by exact bytes and reduced to each key's latest version, in one dialect whatever the source. A
write that fails can be tried again from it without another fetch.
"""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from enum import IntEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from loadbay.connectors.duckdb.session import DuckDB
from loadbay.connectors.source import quoted_text
from loadbay.core.environment import Connection
from loadbay.core.names import TableName
from loadbay.core.steps import StepContext
from loadbay.core.types import TEXT, Column
from loadbay.loads.cursors.positions import Position, Tally
from loadbay.loads.cursors.scales import Value
from loadbay.loads.distribute.parts import Facts, Part, Span
from loadbay.loads.distribute.positions import STAMP
from loadbay.loads.distribute.tracks import Track

MAIN, SIDE = "main_rows", "side_rows"
_MEMORY, _BATCH_BYTES, _BATCH_ROWS = "1GB", 16 << 20, 65_536


class Deed(IntEnum):
    """What is done with a row, in the order in which it must be."""

    DELETE_ALIKE = 0
    DELETE_KEY = 1
    WRITE = 2


@contextmanager
def scratch_for(main: Track, side: Track | None, context: StepContext) -> Iterator["Scratch"]:
    with TemporaryDirectory(prefix="loadbay-") as folder:
        connection = Connection("the rows being distributed", f"duckdb:///{Path(folder, 'absent')}")
        with closing(DuckDB(connection, context, create=False)) as database, context.on_cancel(database.interrupt):
            database.execute(f"SET temp_directory = {quoted_text(folder)}; SET memory_limit = '{_MEMORY}'")
            database.execute("SET enable_progress_bar = false")
            yield Scratch(database, main, side)


class Scratch:
    """A part goes by its place in the list that the methods are given, which must be the same for all."""

    def __init__(self, database: DuckDB, main: Track, side: Track | None) -> None:
        self._database, self._main, self._side = database, main, side
        self._row_bytes = 1

    def fill(self, table: str, batches: Generator[pa.RecordBatch, None, None]) -> int:
        def measured() -> Iterator[pa.RecordBatch]:
            for batch in batches:
                self._database.context.check_canceled()
                self._row_bytes = max(self._row_bytes, batch.nbytes // max(len(batch), 1))
                yield batch

        with closing(batches):
            return self._create(table, self._track(table).columns(), measured())

    def facts(
        self, table: str, parts: Sequence[Part], positions: Sequence[Position], limits: Sequence[Value | None]
    ) -> list[Facts]:
        """No stamp above a part's limit is its `highest`."""
        stamps = {"floor": [p.floor for p in positions], "top": [p.top for p in positions], "most": limits}
        self._bounds("bounds", table, parts, stamps, {})
        dated = self._dated(table)
        inside = f"{dated} AND stamp <= top AND coalesce(stamp >= floor, true)"
        outside = f"NOT coalesce({dated} AND stamp <= top, false)"
        tallies = (f"count(*) FILTER ({each}), sum(hash) FILTER ({each})" for each in (inside, outside))
        found = self._database.rows(
            f"SELECT n, {', '.join(tallies)}, max(stamp) FILTER ({dated} AND coalesce(stamp <= most, true)), "
            f"min(stamp) FILTER ({dated} AND coalesce(stamp > top, true)), count(*) FILTER (NOT {dated}) "
            f"FROM {table} JOIN bounds USING (client) GROUP BY n"
        )
        known = {n: Facts(Tally(a, str(b or 0)), Tally(c, str(d or 0)), *rest) for n, a, b, c, d, *rest in found}
        return [known.get(n) or Facts(Tally(0, "0"), Tally(0, "0"), None, None, 0) for n in range(len(parts))]

    def take_side(self, parts: Sequence[Part]) -> dict[int, Value]:
        """Choose the side table's rows that are applied now, and return each part's lowest stamp among them."""
        self._spans("side_spans", SIDE, parts, [part.side for part in parts], None)
        taken = f"FROM {SIDE} JOIN side_spans USING (client) WHERE {self._taken(SIDE)}"
        self._database.execute(f"CREATE TABLE applied AS SELECT n, replaces, {SIDE}.* {taken}")
        return dict(self._database.rows("SELECT n, min(stamp) FROM applied WHERE stamp IS NOT NULL GROUP BY n"))

    def decide(self, parts: Sequence[Part], wanted: Iterable[int], key: Sequence[str], present: Value | None) -> None:
        """Work out every deed of the wanted parts."""
        self._spans("spans", MAIN, parts, [part.main for part in parts], present)
        places = [f"f{at}" for at in range(len(self._main.fields))]
        among = f"n IN ({', '.join(map(str, wanted))})"
        taken, gone = self._taken(MAIN), self._is_deleted()
        if self._side:
            alike, later = self._alike(), self._is_later()
            # Its side row removes it from the workspace too, so it must be written again.
            taken += f" OR EXISTS (FROM applied s WHERE s.n = spans.n AND {alike} AND {later})"
            known = f"FROM {SIDE} s JOIN side_spans z USING (client) WHERE coalesce(s.stamp <= z.ceiling, true)"
            gone += f" OR EXISTS ({known} AND z.n = spans.n AND {alike} AND NOT {later})"
        versions = (
            f"SELECT n, replaces, stamp, {', '.join(places)}, r.rowid AS place, {taken} AS taken, {gone} AS gone "
            f"FROM {MAIN} r JOIN spans USING (client) "
            f"WHERE {among} AND (coalesce(stamp <= ceiling, true) OR stamp > strays_from)"
        )
        chosen = "WHERE taken AND NOT gone"
        if key:
            same = ", ".join(["n", *(places[list(self._main.fields).index(name)] for name in key)])
            order = f"PARTITION BY {same} ORDER BY stamp DESC NULLS LAST, place DESC"
            chosen = (
                f"WINDOW w AS ({order} ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) "
                "QUALIFY row_number() OVER w = 1 AND bool_or(taken) OVER w AND NOT (gone AND replaces)"
            )
        deed = f"CASE WHEN gone THEN {Deed.DELETE_KEY:d} ELSE {Deed.WRITE:d} END"
        deeds = f"SELECT n, {deed} AS deed, place, stamp, {', '.join(places)} FROM ({versions}) {chosen}"
        if self._side:
            values = ", ".join(f"f{at} AS s{at}" for at in range(len(self._side.fields)))
            alike = f"SELECT n, {Deed.DELETE_ALIKE:d} AS deed, {values} FROM applied WHERE {among} AND NOT replaces"
            deeds = f"({deeds}) UNION ALL BY NAME ({alike})"
        self._database.execute(f"CREATE TABLE deeds AS FROM ({deeds}) ORDER BY n, deed, place; DROP TABLE {MAIN}")

    def deeds(self, places: Sequence[int]) -> Generator[tuple[int, Deed, pa.RecordBatch], None, None]:
        """Yield the deeds of these parts in order. The batches have the fields of the table that a deed is from."""
        chosen = f"n BETWEEN {min(places)} AND {max(places)} AND n IN ({', '.join(map(str, places))})"
        rows = max(min(_BATCH_BYTES // self._row_bytes, _BATCH_ROWS), 1)
        with closing(self._database.stream(f"FROM deeds WHERE {chosen}", rows=rows)) as batches:
            for batch in filter(len, batches):
                main = _named(batch, "f", self._main.fields)
                main = main.append_column(STAMP, batch["stamp"].cast(self._main.scale.type))
                side = _named(batch, "s", self._side.fields) if self._side else main
                marks = batch["n"].to_numpy() * len(Deed) + batch["deed"].to_numpy()
                starts = [0, *(np.flatnonzero(np.diff(marks)) + 1).tolist()]
                for start, end in zip(starts, [*starts[1:], len(batch)], strict=True):
                    place, deed = divmod(int(marks[start]), len(Deed))
                    yield place, Deed(deed), (side if deed == Deed.DELETE_ALIKE else main)[start:end]

    def _track(self, table: str) -> Track:
        return self._side if table == SIDE and self._side else self._main

    def _dated(self, table: str) -> str:
        earliest = self._track(table).scale.earliest
        return "(stamp IS NOT NULL)" if earliest is None else f"coalesce(stamp >= '{earliest}', false)"

    def _taken(self, table: str) -> str:
        dated = self._dated(table)
        within = f"takes_range AND {dated} AND coalesce(stamp >= low, true) AND coalesce(stamp <= high, true)"
        return f"(takes_all OR ({within}) OR (takes_outside AND NOT coalesce({dated} AND stamp <= top, false)))"

    def _is_deleted(self) -> str:
        """A flag may be a boolean, a number or a word."""
        if self._main.deleted and self._main.deleted.type == TEXT:
            return "coalesce(CAST(nullif(trim(deleted), '') AS BOOLEAN), false)"
        return "coalesce(CAST(deleted AS BOOLEAN), false)"

    def _alike(self) -> str:
        assert self._side is not None
        pairs, names = [], list(self._main.fields)
        for at, (name, column) in enumerate(self._side.fields.items()):
            types = {column.type, self._main.fields[name].type}
            cast = "::VARCHAR" if len(types) > 1 and TEXT in types else ""
            pairs.append(f"s.f{at}{cast} IS NOT DISTINCT FROM r.f{names.index(name)}{cast}")
        return " AND ".join(pairs)

    def _is_later(self) -> str:
        """Whether a row came after a side table's row, and so outlives it."""
        return "coalesce(r.stamp > s.stamp, false)" if self._main.stamp else "false"

    def _spans(self, name: str, table: str, parts: Sequence[Part], spans: Sequence[Span], now: Value | None) -> None:
        stamps = {each: [getattr(span, each) for span in spans] for each in ("low", "high", "ceiling")}
        stamps["top"] = [span.new.top for span in spans]
        # Rows from the future that were loaded before are newer than any window's.
        stamps["strays_from"] = [now if span.old.outside.rows else None for span in spans]
        flags = {e: [getattr(span, e) for span in spans] for e in ("takes_all", "takes_range", "takes_outside")}
        self._bounds(name, table, parts, stamps, flags | {"replaces": [part.replaces for part in parts]})

    def _bounds(
        self, name: str, table: str, parts: Sequence[Part], stamps: Mapping[str, Any], flags: Mapping[str, Any]
    ) -> None:
        track = self._track(table)
        values = {"n": pa.array(range(len(parts)), pa.int64())}
        values["client"] = pa.array([track.client_of(part.workspace.client_id) for part in parts], TEXT)
        values |= {each: pa.array(own, track.stamp_type) for each, own in stamps.items()}
        values |= {each: pa.array(own, pa.bool_()) for each, own in flags.items()}
        self._create(name, [Column(each, own.type) for each, own in values.items()], [pa.record_batch(values)])

    def _create(self, name: str, columns: Sequence[Column], batches: Iterable[pa.RecordBatch]) -> int:
        database = self._database
        definitions = ", ".join(f'"{column.name}" {database.sql_type(column)}' for column in columns)
        database.execute(f"CREATE OR REPLACE TABLE {name} ({definitions})")
        return database.copy_in(TableName(None, name), columns, batches)


def _named(batch: pa.RecordBatch, prefix: str, fields: Mapping[str, Column]) -> pa.RecordBatch:
    values = [batch[f"{prefix}{at}"].cast(column.type) for at, column in enumerate(fields.values())]
    return pa.record_batch(values, names=list(fields))
