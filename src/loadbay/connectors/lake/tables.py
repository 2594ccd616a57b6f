"""The tables that a lake session has met: when each is read anew, and how a transaction's changes are published."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from loadbay.connectors.lake.engine import Engine
from loadbay.connectors.lake.formats import Format
from loadbay.connectors.lake.stored import OWN, StoredTable
from loadbay.connectors.lake.working import WorkingTable
from loadbay.core.crashpoints import crash_point
from loadbay.core.errors import LoadbayError, LostSwap
from loadbay.core.names import TableName


class Tables:
    def __init__(self, engine: Engine, format: Format) -> None:
        self._engine, self._format = engine, format
        # All these go by a table's identity.
        self._met: dict[str, WorkingTable] = {}
        # The snapshot's version and the state's name that the engine holds.
        self._loaded: dict[str, object] = {}
        self._locked: set[str] = set()
        # Those that are not read anew, since they are locked or in the open transaction.
        self._pinned: set[str] = set()
        # What the open transaction has read, and may have changed.
        self._read: set[str] = set()
        self._written: dict[str, WorkingTable] = {}
        self._states: dict[str, object] = {}
        self._locks: ExitStack | None = None
        self.order: Sequence[TableName] = ()

    @property
    def is_open(self) -> bool:
        return self._locks is not None

    def all(self, is_wanted: Callable[[str], bool] = bool) -> list[TableName]:
        """Return every folder that may be a table, or hold positions. Only the wanted schemas are listed."""
        folders = self._format.place.folders
        schemas = [schema for schema in folders("") if schema[0] != "." and is_wanted(schema)]
        found = (TableName(schema, name) for schema in schemas for name in folders(schema))
        tables = {self._engine.identity(table): table for table in found if StoredTable.fits(table)}
        return list((tables | {key: working.stored.table for key, working in self._met.items()}).values())

    def fed(self) -> list[TableName]:
        """Leave out the tables that only others write, which may not even be readable."""
        folders, identity = self._format.place.folders, self._engine.identity
        return [t for t in self.all() if identity(t) in self._met or OWN in folders(f"{t.schema}/{t.name}")]

    def get(self, table: TableName) -> WorkingTable:
        key = self._engine.identity(table)
        if key not in self._met:
            self._met[key] = WorkingTable(self._engine, StoredTable(self._format, table))
        working, stored = self._met[key], self._met[key].stored
        if key not in self._pinned:
            stored.refresh()
            if self._loaded.get(key) != (stored.snapshot, stored.state):
                state = stored.read_state()
                self._loaded.pop(key, None)
                working.load()
                self._engine.set_state(key, state)
                self._loaded[key] = (stored.snapshot, stored.state)
        if self.is_open:
            self._read.add(key)
        if self.is_open or key in self._locked:
            self._pinned.add(key)
        return working

    def to_change(self, table: TableName) -> WorkingTable:
        """Lock it until the open transaction ends."""
        assert self._locks is not None
        key = self._engine.identity(table)
        if key not in self._written:
            if key not in self._locked:
                self._locks.enter_context(self.lock(table))
            self._written[key] = self.get(table)
            self._states[key] = self._engine.state_of(key)
        return self._written[key]

    @contextmanager
    def lock(self, table: TableName) -> Iterator[None]:
        key = self._engine.identity(table)
        if key in self._locked:
            yield
            return
        folder = StoredTable(self._format, table).folder
        with self._format.place.lock(folder, str(table), self._engine.context):
            self._locked.add(key)
            if key not in self._written:
                self._pinned.discard(key)
            try:
                yield
            finally:
                self._locked.remove(key)
                if not self.is_open:
                    self._pinned.discard(key)

    def begin(self) -> None:
        self._engine.execute("BEGIN")
        self._locks = ExitStack()

    def commit(self) -> None:
        """Write every table's files, and then publish one table after the other."""
        places = {self._engine.identity(table): place for place, table in enumerate(self.order)}
        keys = sorted(self._written, key=lambda key: (key.startswith(f"{OWN}."), places.get(key, len(places))))
        published: list[str] = []
        try:
            for key in keys:
                self._written[key].flush()
            self._engine.context.check_canceled()
            for key in keys:
                if published:
                    crash_point("between_tables")
                published += [key] * self._publish(key)
            self._engine.execute("COMMIT")
        except BaseException:
            self.roll_back()
            raise
        self._read.clear()
        try:
            for key in published:
                self._tend(key)
        finally:
            self._end()

    def roll_back(self) -> None:
        with suppress(LoadbayError):
            self._engine.execute("ROLLBACK")
        for key in self._read:
            self._loaded.pop(key, None)
            self._pinned.discard(key)
        try:
            for working in self._written.values():
                with suppress(OSError, LoadbayError):  # The next writer removes what is left.
                    working.stored.abandon()
        finally:
            self._end()

    def _publish(self, key: str, *, changes_rows: bool = True) -> bool:
        working, state, before = self._written[key], self._engine.state_of(key), self._states[key]
        if not working.is_changed and state.equals(before, check_metadata=True):
            return False
        self._loaded.pop(key, None)
        self._pinned.discard(key)
        if working.exists:
            working.stored.commit(working.schema(), working.files, state, changes_rows=changes_rows)
        else:
            is_empty = not len(state) and not json.loads(state.schema.metadata[b"streams"])
            working.stored.commit_without_table(None if is_empty else state)
        return True

    def _tend(self, key: str) -> None:
        """The rows are committed, so nothing here may fail the load."""
        working, stored = self._written[key], self._written[key].stored
        try:
            if working.exists:
                self._format.tend(stored.folder, stored.snapshot.version + 1)
            if working.small_files() and self.get(stored.table).small_files():
                working.compact()
                working.flush()
                self._publish(key, changes_rows=False)
                self._format.tend(stored.folder, stored.snapshot.version + 1)
        except (LostSwap, OSError, LoadbayError) as error:
            self._loaded.pop(key, None)
            self._pinned.discard(key)
            with suppress(OSError, LoadbayError):
                stored.abandon()
            if not isinstance(error, LostSwap):
                self._engine.context.log("warning", f"{stored.table} was loaded, but not compacted: {error}")

    def _end(self) -> None:
        locks, self._locks, self.order = self._locks, None, ()
        self._read, self._written, self._states = set(), {}, {}
        self._pinned &= self._locked
        if locks:
            locks.close()
