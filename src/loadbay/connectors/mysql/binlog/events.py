"""The binlog's events, sorted into transactions. A position is a file's number and, in 32 bits, an offset in it."""

import struct
import zlib
from collections.abc import Sequence

from loadbay.connectors.log import LogLost
from loadbay.connectors.mysql.binlog import table_map
from loadbay.connectors.mysql.binlog.pieces import Entry, Kind, Layout, layout_of
from loadbay.connectors.mysql.binlog.statements import effect_of
from loadbay.connectors.source import SourceTable
from loadbay.core.changes import DELETE, INSERT, UPDATE

# Time, type, the id of the server that it came from, size, the offset of its end, and flags.
HEADER = struct.Struct("<IBIIIH")
OFFSETS = 2**32 - 1
FORMAT = 15
_QUERY, _ROTATE, _COMMIT, _TABLE_MAP, _PREPARE, _MARIADB_START = 2, 4, 16, 19, 38, 162
_STARTS = {33, 34, 42, _MARIADB_START}
_ROWS = {23: INSERT, 24: UPDATE, 25: DELETE, 30: INSERT, 31: UPDATE, 32: DELETE}
_HEARTBEATS = {27, 41}
_WITHOUT_EFFECT = {3, 5, 9, 13, 14, 17, 28, 29, 35, 36, 37, 160, 161, 163, 164}
_IGNORABLE, _NO_BACKSLASH_ESCAPES = 0x80, 1 << 20
_LAYOUTS_KEPT = 10_000

_AS_STATEMENT = "a change that is logged as a statement. Every session needs binlog_format = ROW"
_WHOLE_ROWS = "Every session needs binlog_row_image = FULL"
_COMPRESSED = "a compressed event. The server needs log_bin_compress = OFF"
_XA = "an XA transaction, whose outcome is logged apart from its rows. Commit with ONE PHASE, or use another method"
_REFUSED = {
    18: _AS_STATEMENT,
    26: "an incident, by which the server says that changes are missing from it",
    40: "a compressed transaction. Every session needs binlog_transaction_compression = OFF",
    165: _COMPRESSED,
}
_REFUSED_ROWS = {
    39: "a partial update of JSON. Every session needs binlog_row_value_options = ''",
    **dict.fromkeys(range(166, 172), _COMPRESSED),
}


def position_of(file: str, offset: int) -> int:
    return int(file.rpartition(".")[2]) << 32 | min(offset, OFFSETS)


def described(position: int) -> str:
    return f"file {position >> 32}, offset {position & OFFSETS}"


class Events:
    """It is fed events, and gathers `entries` for the tables that are read."""

    def __init__(self, tables: Sequence[SourceTable], after: int, is_mariadb: bool, ignores_case: bool) -> None:
        self.entries: list[Entry] = []
        # Where the last whole transaction ends, and how many of the entries lie before that.
        self.position, self._whole = after, 0
        # By a file's number, what tells it from another of that number.
        self.origins: dict[int, str] = {}
        self._fold = str.lower if ignores_case else str
        self._tables = {(self._fold(each.name.schema or ""), self._fold(each.name.name)): each for each in tables}
        self._is_mariadb, self._at, self._checksum = is_mariadb, after, 0
        self._known: dict[bytes, Layout | None] = {}
        self._numbered: dict[bytes, Layout | None] = {}
        # Of the open transaction: its position or 0, its time, whether it waits for a COMMIT, and its tables.
        self._start, self._time, self._has_begun = 0, 0, False
        self._touched: set[Layout] = set()

    def feed(self, data: bytes, starts: Sequence[int], end: int | None) -> bool:
        """Each start is that of a packet. Stop when the position has reached `end`, and say whether it has."""
        for start in starts:
            time, type, _, size, offset, flags = HEADER.unpack_from(data, start + 1)
            if type in _HEARTBEATS:
                continue
            event = data[start + 1 : start + 1 + size]
            body = event[HEADER.size : size - self._checksum]
            if offset:  # An event that was made up for this reader has none.
                # Offsets start again at 4 GiB. No read can start beyond, so all the rest of the file is one.
                at = self._at & ~OFFSETS | offset
                self._at = at if at >= self._at or type == FORMAT else self._at | OFFSETS
            if type in _ROWS:
                self._rows(type, body, event)
            elif type == _TABLE_MAP:
                self._map(body)
            elif type in _STARTS:
                self._open(type, time, body)
            elif type == _COMMIT:
                self._close()
            elif type not in _WITHOUT_EFFECT:
                self._other(type, body, event, flags)
            if not self._start and self._at & OFFSETS != OFFSETS:
                self.position, self._whole = max(self.position, self._at), len(self.entries)
                if end is not None and self.position >= end and self.origins:
                    return True
        return False

    def taken(self, everything: bool) -> list[Entry]:
        """Hand over the entries of whole transactions, or all."""
        count = len(self.entries) if everything else self._whole
        taken, self.entries, self._whole = self.entries[:count], self.entries[count:], 0
        return taken

    def _open(self, type: int, seconds: int, body: bytes) -> None:
        self._start, self._time = self._at, seconds * 10**6
        self._has_begun = type == _MARIADB_START and not body[12] & 1
        if type in (33, 34) and len(body) >= 49:
            self._time = int.from_bytes(body[42:49], "little") & 2**55 - 1

    def _close(self) -> None:
        self._start, self._has_begun = 0, False
        self._touched.clear()
        self._numbered.clear()

    def _map(self, body: bytes) -> None:
        description = body[8:]
        if description not in self._known:
            if len(self._known) > _LAYOUTS_KEPT:
                self._known.clear()
            schema, name = map(self._fold, table_map.name_of(description))
            table = self._tables.get((schema, name))
            fields = table_map.fields_of(description, self._is_mariadb) if table else None
            if fields and not fields[0].name:
                raise self._refusal("rows without their columns' names. The server needs binlog_row_metadata = FULL")
            self._known[description] = layout_of(table, fields) if table else None
        self._numbered[body[:6]] = self._known[description]

    def _rows(self, type: int, body: bytes, event: bytes) -> None:
        if (layout := self._numbered[body[:6]]) is None:
            return
        if self._checksum and zlib.crc32(event[:-4]) != int.from_bytes(event[-4:], "little"):
            raise self._refusal("an event whose checksum is wrong")
        self._touched.add(layout)
        if not (count := len(layout.fields)):
            self._note(layout, "reshape", hides_rows=True)
            return
        operation, width, everything = _ROWS[type], (count + 7) // 8, (1 << count) - 1
        at = 8 + (body[8] | body[9] << 8 if type >= 30 else 0) + (1 if count < 251 else 3)
        for _ in range(2 if operation == UPDATE else 1):
            if int.from_bytes(body[at : at + width], "little") & everything != everything:
                raise self._refusal(f"a part of a row of {layout.table.name}. {_WHOLE_ROWS}")
            at += width
        if at < len(body):
            self.entries.append(Entry(layout, self._start, self._time, operation, body[at:]))

    def _other(self, type: int, body: bytes, event: bytes, flags: int) -> None:
        if type == _QUERY:
            self._query(body)
        elif type == _ROTATE:
            if self._start:  # The server crashed while it wrote the last transaction.
                self._undo()
                self._close()
            self._at = position_of(body[8:].decode(), int.from_bytes(body[:8], "little"))
        elif type == FORMAT:
            self._checksum = 4 * (event[-5] == 1)
            self.origins[self._at >> 32] = origin_of(event)
        elif type == _PREPARE:
            if self._touched and not body[0]:
                raise self._refusal(_XA)
            self._close()
        elif type in _REFUSED_ROWS:
            if self._numbered[body[:6]]:
                raise self._refusal(_REFUSED_ROWS[type])
        elif type in _REFUSED or not flags & _IGNORABLE:
            raise self._refusal(_REFUSED.get(type, f"an event of the unknown type {type}"))

    def _query(self, body: bytes) -> None:
        schema_at = 13 + int.from_bytes(body[11:13], "little")
        sql = body[schema_at + body[8] + 1 :].decode(errors="replace")
        if sql == "BEGIN" or sql.startswith("XA START"):
            self._has_begun = True
        elif sql.startswith("XA COMMIT"):  # Its rows may lie before the start of this read.
            raise self._refusal(_XA)
        elif sql.startswith("ROLLBACK"):
            self._undo()
        elif sql != "COMMIT":
            # The session's settings start with four bytes of flags and then its sql_mode, each after a code.
            mode = int.from_bytes(body[19:27], "little") if body[13:19:5] == b"\0\1" else 0
            self._statement(sql, body[schema_at : schema_at + body[8]].decode(), not mode & _NO_BACKSLASH_ESCAPES)
        if not self._has_begun or sql in ("COMMIT", "ROLLBACK"):
            self._close()

    def _statement(self, sql: str, schema: str, has_escapes: bool) -> None:
        if not (effect := effect_of(sql, schema, has_escapes)):
            return
        if effect.kind == "write":
            raise self._refusal(_AS_STATEMENT)
        named = {(self._fold(schema), name and self._fold(name)) for schema, name in effect.tables}
        # A statement is in its session's character set, so a name that is not UTF-8 could be any but an ASCII one.
        is_garbled = "\ufffd" in str(named)
        for key, table in self._tables.items():
            if key in named or (key[0], None) in named:
                self._note(Layout(table), effect.kind)
            elif is_garbled and not "".join(key).isascii():
                self._note(Layout(table), "reshape")

    def _undo(self) -> None:
        """Rows are logged before their rollback only beside what cannot be undone. A new copy shows what is left."""
        for layout in self._touched:
            self._note(layout, "reshape")

    def _note(self, layout: Layout, kind: Kind, hides_rows: bool = False) -> None:
        self.entries.append(Entry(layout, self._start or self._at, self._time, kind=kind, hides_rows=hides_rows))

    def _refusal(self, what: str) -> LogLost:
        return LogLost(f"At {described(self._at)}, the binlog has {what}.")


def origin_of(first_event: bytes) -> str:
    """Return which server began a file, and when."""
    seconds, _, server, *_ = HEADER.unpack_from(first_event)
    return f"{server}@{seconds}"
