"""One table of the stage, as SQL for many clients at once.

The source's collation may take two clients for one. So its conditions only narrow what is read, and route nothing.
"""

import re
from collections import defaultdict
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta

import pyarrow as pa

from loadbay.connectors.source import Source, SourceTable
from loadbay.core.names import TableName
from loadbay.core.types import TEXT, TIMESTAMP, Column, is_moment
from loadbay.loads.cursors.positions import Tally
from loadbay.loads.cursors.rulers import ALL, NONE, Ruler, either, source_ruler
from loadbay.loads.cursors.scales import Value, scale_of

_CLIENT = Column("client", TEXT)
_PRIME, _MOST_FLOORS = 1_000_000_000_039, 100
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Track:
    """A table without a stamp is read as one whose stamps are all NULL, and a shared one as the client ""."""

    def __init__(
        self,
        source: Source,
        table: SourceTable,
        fields: Mapping[str, Column],
        stamp: Column | None,
        client: Column | None,
        lookback: timedelta | int | None,
        deleted: Column | None = None,
        computed: Mapping[str, str] | None = None,
    ) -> None:
        self.source, self.table, self.fields, self.client, self.deleted = source, table, fields, client, deleted
        self._computed = computed or {}
        if stamp and source.dialect == "sqlite" and stamp.type == TEXT:
            stamp = replace(stamp, type=TIMESTAMP)
        self.stamp = stamp
        self.scale = scale_of(stamp, lookback) if stamp else scale_of(Column("", pa.int64()), None)
        self.ruler = source_ruler(source, stamp, self.scale) if stamp else Ruler("NULL", str, None)
        stored = [column for name, column in fields.items() if name not in self._computed]
        value = source.row_hash([*stored, *filter(None, [stamp, deleted])])
        self._hash = value and f"({value}) % {_PRIME}"

    @property
    def has_checksum(self) -> bool:
        return self._hash is not None

    @property
    def stamp_type(self) -> pa.DataType:
        """Return the type of the scale's values, which have no zone."""
        type = self.scale.type
        return TIMESTAMP if pa.types.is_timestamp(type) else type if is_moment(type) else pa.int64()

    def client_of(self, client_id: str) -> str:
        return client_id if self.client else ""

    def columns(self) -> list[Column]:
        """Return what `read` gives. The fields go by their places, so that no name of a user's can clash."""
        own = [_CLIENT, Column("stamp", self.stamp_type), Column("hash", pa.int64())]
        own.append(Column("deleted", self.deleted.type if self.deleted else pa.bool_()))
        return own + [Column(f"f{at}", column.type) for at, column in enumerate(self.fields.values())]

    def read(
        self, floors: Iterable[tuple[str, Value | None]], condition: str | None = None
    ) -> Generator[pa.RecordBatch, None, None]:
        """Yield at least each client's rows from its floor on, and those whose stamps are NULL or too early."""
        source, columns = self.source, self.columns()
        own = {column.name: column for column in self.table.columns}
        picked: dict[str, tuple[str, Column]] = {}
        if self.client:
            picked["client"] = self._client_text(self.client), _CLIENT
        if self.stamp:
            picked["stamp"] = self.ruler.value, self.stamp
        if self._hash:
            picked["hash"] = self._hash, Column("", pa.int64())
        if self.deleted:
            picked["deleted"] = source.quote(self.deleted.name), self.deleted
        for at, (name, column) in enumerate(self.fields.items()):
            picked[f"f{at}"] = self._computed.get(name) or source.quote(column.name), column
        values = ", ".join(f"{sql} AS {source.quote(name)}" for name, (sql, _) in picked.items())
        where = f"({self._unsettled(floors)}) AND {condition or ALL}"
        wanted = [replace(column, name=name) for name, (_, column) in picked.items()]
        stored = [replace(own.get(c.name, c) if n[0] == "f" else c, name=n) for n, (_, c) in picked.items()]
        query = f"SELECT {values} FROM {source.name(self.table.name)} WHERE {where}"
        for batch in source.read(SourceTable(TableName(None, "picked"), tuple(stored), query=query), wanted):
            absent = {"client": "", "stamp": None, "hash": 0, "deleted": False}
            arrays = [
                batch[c.name].cast(c.type)
                if c.name in picked
                else pa.repeat(pa.scalar(absent[c.name], c.type), len(batch))
                for c in columns
            ]
            yield pa.record_batch(arrays, names=[column.name for column in columns])

    def tallies(self, floors: Sequence[tuple[str, Value | None]]) -> list[Tally]:
        """Count and sum what `read` would give for each client and floor, in one pass over the table."""
        source, ruler, distinct = self.source, self.ruler, list(dict.fromkeys(floors))
        spelled = {floor: ruler.literal(floor) for _, floor in distinct if floor is not None}
        rows = [f"{n}, {source.literal(c, _CLIENT)}, {spelled.get(f, 'NULL')}" for n, (c, f) in enumerate(distinct)]
        listed = (
            f"SELECT {' UNION ALL SELECT '.join(rows)}"
            if source.dialect == "mysql"
            else f"VALUES ({'), ('.join(rows)})"
        )
        joined = f"{self._client_text(self.client)} = _loadbay_client" if self.client else ALL
        where = ALL
        if spelled:
            where = either("_loadbay_floor IS NULL", f"{ruler.value} >= _loadbay_floor", ruler.unusual(None))
        if all(floor is not None for _, floor in distinct):
            where = f"({where}) AND ({self._from(min(spelled))})"
        found = source.rows(
            f"WITH _loadbay_floors (_loadbay_place, _loadbay_client, _loadbay_floor) AS ({listed}) "
            f"SELECT _loadbay_place, count(*), sum({self._hash}) FROM {source.name(self.table.name)} "
            f"JOIN _loadbay_floors ON {joined} WHERE {where} GROUP BY _loadbay_place"
        )
        by_floor = {distinct[int(n)]: Tally(int(count), str(int(total))) for n, count, total in found}
        return [by_floor.get(each, Tally(0, "0")) for each in floors]

    def highest(self) -> Value | None:
        """Return the highest stamp of any client that is not in the future."""
        assert self.stamp is not None
        usual = self.ruler.within(None, self.scale.at(self.source.clock()))
        top = self.source.text_of(f"max({self.ruler.value})", self.stamp)
        [(text,)] = self.source.rows(f"SELECT {top} FROM {self.source.name(self.table.name)} WHERE {usual}")
        return text and self.scale.parse(text)

    def _unsettled(self, floors: Iterable[tuple[str, Value | None]]) -> str:
        clients: dict[Value, list[str]] = defaultdict(list)
        for client, floor in floors:
            clients[floor].append(client)
        whole, ordered = clients.pop(None, []), sorted(clients)
        parts = [self._among(whole)] if whole else []
        # Neighbours share the lower floor, so that the condition stays short however large the chunk.
        step = len(ordered) // (_MOST_FLOORS + 1) + 1
        for at in range(0, len(ordered), step):
            among = self._among([client for floor in ordered[at : at + step] for client in clients[floor]])
            parts.append(f"{among} AND ({self._from(ordered[at])})")
        if len(parts) < 2:
            return parts[0]
        return f"{self._among([*whole, *(c for each in clients.values() for c in each)])} AND ({either(*parts)})"

    def _from(self, floor: Value) -> str:
        return either(self.ruler.within(floor, None), self.ruler.unusual(None))

    def _among(self, ids: Sequence[str]) -> str:
        """The column stands bare where it can, so that an index on it serves."""
        source, column = self.source, self.client
        if column is None:
            return ALL
        value = source.quote(column.name)
        if pa.types.is_integer(column.type):
            listed = [id for id in ids if re.fullmatch(r"-?[0-9]{1,20}", id)]
        elif column.native == "uuid":
            listed = [source.literal(id, column) for id in ids if _UUID.fullmatch(id)]
        else:
            value, listed = self._client_text(column), [source.literal(id, _CLIENT) for id in ids]
        return f"{value} IN ({', '.join(dict.fromkeys(listed))})" if listed else NONE

    def _client_text(self, column: Column) -> str:
        name = self.source.quote(column.name)
        return name if column.type == TEXT and not column.native else self.source.text_of(name, column)
