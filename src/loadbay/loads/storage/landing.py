"""One landed table as it stands: its copy, its change table, and what their positions tell."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from loadbay.connectors.database import Database
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName, quote
from loadbay.core.patterns import matches
from loadbay.loads.storage.selection import Stored
from loadbay.writing import bookkeeping
from loadbay.writing.change_table import CONSUMED, HEADER, READ_FROM, SEQUENCE, change_table
from loadbay.writing.history import DELETED, FROM, KEY_HASH, ORDER, Versions
from loadbay.writing.target import Target, streams_of

_NUMBER, _LETTER, _TIME = SEQUENCE.name, "header__change_oper", "header__timestamp"


@dataclass(frozen=True)
class Pending:
    """The rows of the change table that a reader has not consumed."""

    count: int = 0
    last: int = 0
    has_truncate: bool = False
    # The number of the first reload's marker, and the time of the last.
    first_reload: int | None = None
    reloaded_at: datetime | None = None


class Landing:
    def __init__(self, database: Database, table: Stored) -> None:
        self.database, self.table, self.copy = database, table, table.landed
        changes = change_table(table.landed)
        streams = streams_of([Target(database, each, table.feed) for each in (self.copy, changes)])
        self.versions = [stream.version for stream in streams]
        # Versions start again when the landing load is dropped, so the same one may stand for other rows.
        self.attempt = streams[0].receipt.get("attempt")
        self.changes = changes if streams[1].version and database.columns(changes) else None
        # Without `apply`, only a table that has no log to follow has a copy.
        self.has_copy = bool(streams[0].version and database.columns(self.copy)) and (table.applies or not self.changes)
        self.position: dict[str, Any] = streams[not self.has_copy].position
        self.shown = self.copy if self.has_copy else self.changes or self.copy
        if not (columns := database.columns(self.shown)):
            raise DefinitionError(f"{self.copy} is missing, and what is stored stays as it is. Run its load again.")
        if reserved := [column.name for column in columns if column.name.lower().startswith("hdr__")]:
            raise DefinitionError(f'The column "{reserved[0]}" of {self.copy} starts with hdr__. Exclude or rename it.')
        header = () if self.has_copy else [column.name for column in HEADER]
        self.columns = [c for c in columns if c.name not in header and not self.excludes(c.name)]
        self.own_key: list[str] = self.position.get("row_key", [])
        try:
            self.key = database.spelled(self.shown, self.own_key if table.key is None else table.key)
        except DefinitionError as error:
            raise DefinitionError(f"The key of {self.copy}: {error}") from None
        if hidden := [name for name in self.key if self.excludes(name)]:
            raise DefinitionError(f'The key of {self.copy} has "{hidden[0]}", which its landing load excludes.')
        if not self.has_copy and set(self.key) != set(self.own_key):
            raise DefinitionError(
                f"The changes of {self.copy} go by another key. Land it with changes: [apply, store]."
            )
        self.hashed = [name for name, type in self.position.get("types", {}).items() if type.startswith("hash")]

    def excludes(self, column: str) -> bool:
        return {how for pattern, how in self.table.treatments if matches(pattern, column)} == {"exclude"}

    def pending(self, after: int) -> Pending:
        if not self.changes:
            return Pending()
        reloads = f"FILTER (WHERE {_LETTER} = 'R')"
        facts = f"count(*), coalesce(max({_NUMBER}), {after}), coalesce(bool_or({_LETTER} = 'T'), false)"
        facts += f", min({_NUMBER}) {reloads}, max({_TIME}) {reloads}"
        return Pending(*self.database.rows(f"SELECT {facts} FROM {self._changes} WHERE {_NUMBER} > {after}")[0])

    def has_partial_rows(self, after: int) -> bool:
        """A service may send only what changed in a row. The rest is then in the copy alone."""
        if "service_mark" not in self.position or not self.changes:
            return False
        masks = (
            f"SELECT DISTINCT header__change_mask FROM {self._changes} WHERE {_NUMBER} > {after} AND {_LETTER} = 'U'"
        )
        return any(int.from_bytes(mask).bit_count() < len(self.columns) for (mask,) in self.database.rows(masks))

    def is_ahead_of_changes(self) -> bool:
        """Whether the table was copied again, and changes from before that have yet to be stored."""
        if not self.table.stores or not (mark := self.position.get("log")):
            return False
        logs = (position.get("places", {}) for _, _, position in bookkeeping.written(self.database))
        return any(
            place["position"] is not None
            and (place["owes_marker"] if place["mark"] == mark["id"] else place["mark"] == mark["replaces"])
            for places in logs
            for place in places.values()
        )

    def rows(self, versions: Versions) -> str:
        return f"SELECT {self._values(versions, self.copy)} FROM {self.database.name(self.copy)} AS c"

    def events(self, versions: Versions, condition: str, *, truncates: bool, is_for_view: bool = False) -> str:
        """Return the changes that meet a condition on their number, for `Versions.follow`.

        A before-image deletes its key. If the update keeps that key, it follows at the same time and wins.
        """
        assert self.changes
        database = self.database
        changes, current = database.lasting_name(self.changes), database.lasting_name(versions.current)
        values, rows = self._values(versions, self.changes), f"{changes} AS c"
        if is_for_view and database.dialect == "postgres":
            # A view that named the columns would keep the landing load from widening them.
            values, rows = versions.names("r"), f"{rows}, json_populate_record(NULL::{current}, to_json(c.*)) AS r"
        told = f"""
            SELECT {versions.key_hash("e")} AS {KEY_HASH}, e.* FROM (
                SELECT c.{_TIME} AS {FROM}, c.{_LETTER} IN ('B', 'D') AS {DELETED}, c.{_NUMBER} AS {ORDER}, {values}
                FROM {rows} WHERE c.{_NUMBER} {condition} AND c.{_LETTER} IN ('I', 'U', 'B', 'D')) AS e"""
        if not truncates:
            return told
        kept = f"{KEY_HASH}, {versions.names()}"
        return f"""
            WITH told AS ({told}) SELECT * FROM told UNION ALL
            SELECT k.{KEY_HASH}, m.{_TIME}, true, m.{_NUMBER}, {versions.names("k")} FROM {changes} AS m,
                (SELECT {kept} FROM {current} WHERE NOT {DELETED} UNION ALL SELECT {kept} FROM told) AS k
            WHERE m.{_NUMBER} {condition} AND m.{_LETTER} = 'T'"""

    def last_under_key(self, versions: Versions, after: int, last: int) -> int:
        """Return how far the changes fit a key that the source has given up: until it inserts a key that it has."""
        events = self.events(versions, f"BETWEEN {after + 1} AND {last}", truncates=True)
        [(clash,)] = self.database.rows(f"""
            WITH states AS (
                SELECT {KEY_HASH}, {DELETED}, {ORDER} FROM ({events}) AS e
                UNION ALL SELECT {KEY_HASH}, {DELETED}, 0 FROM {self.database.name(versions.current)}
            ), steps AS (
                SELECT {ORDER}, lag({DELETED}) OVER (PARTITION BY {KEY_HASH} ORDER BY {ORDER}) AS was_gone FROM states
            )
            SELECT min(s.{ORDER}) FROM steps AS s JOIN {self._changes} AS c ON c.{_NUMBER} = s.{ORDER}
            WHERE c.{_LETTER} = 'I' AND NOT s.was_gone""")
        return last if clash is None else int(clash) - 1

    def prune(self, consumed: int) -> None:
        """Delete the changes that every reader has: those of this project, and any other that has a position."""
        assert self.changes
        database, read = self.database, self.database.identity(self.changes)
        reached = dict.fromkeys((database.identity(database.resolve(each)) for each in self.table.readers), 0)
        for table, _, position in bookkeeping.written(database):
            if position.get(READ_FROM) == read:
                reached[database.identity(table)] = position[CONSUMED]
        reached[database.identity(database.resolve(self.table.current))] = consumed
        database.execute(f"DELETE FROM {self._changes} WHERE {_NUMBER} <= {min(reached.values())}")

    @property
    def _changes(self) -> str:
        return self.database.name(self.changes or self.copy)

    def _values(self, versions: Versions, table: TableName) -> str:
        given: Sequence[str] = [name for name, _ in self.database.declared(table) if not self.excludes(name)]
        types = dict(self.database.declared(versions.current))
        return ", ".join(
            f"CAST({f'c.{quote(name)}' if name in given else 'NULL'} AS {types[name]}) AS {quote(name)}"
            for name in (column.name for column in versions.columns)
        )
