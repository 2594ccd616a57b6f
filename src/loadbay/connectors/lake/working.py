"""A lake's table in the private engine: a view of its files, and of a real table with the rows that are being changed.

A statement first moves the rows of the files that it touches into that table. The commit writes them as new files.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import closing

import pyarrow as pa

from loadbay.connectors.lake.engine import Engine
from loadbay.connectors.lake.formats import DataFile
from loadbay.connectors.lake.statements import Change, bare_words
from loadbay.connectors.lake.stored import StoredTable
from loadbay.connectors.lake.types import held_type
from loadbay.core.errors import DataError, DefinitionError
from loadbay.core.names import TableName, quote

# A row's number has its file's place, from 1, above these bits. DuckDB's own are far lower or far higher.
_ROW_BITS = 40
_HIDDEN = {"rowid", "file_index", "file_row_number"}
_RULES = {"PRIMARY", "UNIQUE", "CHECK", "REFERENCES", "DEFAULT", "GENERATED", "COLLATE"}
_SMALL_BYTES, _MOST_SMALL = 4 << 20, 16


class WorkingTable:
    def __init__(self, engine: Engine, stored: StoredTable) -> None:
        self._engine, self.stored, self._format = engine, stored, stored.format
        self.own = TableName(f"_loadbay {stored.table.schema}", stored.table.name)
        self._name, self._view = engine.name(self.own), engine.name(stored.table)
        self.files: list[DataFile] = []
        self.exists = self.is_changed = self._is_shown = False

    def load(self) -> None:
        """Start again from the stored table."""
        snapshot, engine = self.stored.snapshot, self._engine
        self._drop()
        self.files, self.is_changed = list(snapshot.files), False
        if snapshot.schema is not None:
            fields = zip(snapshot.schema, engine.types_of(snapshot.schema), strict=True)
            self._make(", ".join(f"{quote(f.name)} {type}{'' if f.nullable else ' NOT NULL'}" for f, type in fields))

    def show(self) -> None:
        """Bring the view up to date. Only this fetches files."""
        if self.exists and not self._is_shown:
            self._engine.execute(f"CREATE OR REPLACE VIEW {self._view} AS {self._rows(self.files)}")
            self._is_shown = True

    def schema(self) -> pa.Schema:
        columns = self._engine.columns(self.own)
        return pa.schema([pa.field(column.name, column.type, column.nullable) for column in columns])

    def append(self, batches: Iterable[pa.RecordBatch]) -> int:
        schema = self.schema()
        written = self.stored.write(_completed(batch, schema) for batch in batches)
        self._set_files([*self.files, *written])
        return sum(file.rows or 0 for file in written)

    def apply(self, change: Change, parameters: Sequence[object]) -> int:
        verb = change.verb.split()[0]
        if verb == "CREATE":
            return self._create(change, parameters)
        if not self.exists and change.verb != "DROP TABLE IF EXISTS":
            raise DefinitionError(f"The table {self.stored.table} does not exist.")
        if verb == "DROP":
            self._drop()
            return 0
        if "RETURNING" in change.clauses("RETURNING"):
            raise DefinitionError("A lake does not take RETURNING.")
        if verb == "TRUNCATE" or (verb == "DELETE" and re.fullmatch(r"(?i)\s*(where\s+true\s*)?", change.rest)):
            return self._empty()
        if verb == "ALTER":
            return self._alter(change)
        is_numbered = self._format.numbers_rows and not _HIDDEN & {name.lower() for name, _ in self._declared()}
        if verb == "DELETE" and is_numbered and self.files:
            return self._delete(change, parameters)
        if verb != "INSERT":
            self._take(self._updated(change, parameters) if verb == "UPDATE" and is_numbered else self.files)
            self.show()
        # A view has no rowid.
        rest = change.rest if self.files else change.rest.replace(self._view, self._name)
        count = self._engine.execute(f"{change.verb} {self._name}{rest}", *parameters)
        self.is_changed |= count > 0
        return count

    def flush(self) -> None:
        """Write the rows that were moved or added as files."""
        if self.exists and self._engine.rows(f"SELECT 1 FROM {self._name} LIMIT 1"):
            schema = self.schema()
            with closing(self._engine.stream(f"SELECT * FROM {self._name}")) as batches:
                written = self.stored.write(_completed(batch, schema) for batch in batches)
            self._engine.execute(f"DELETE FROM {self._name}")
            self._set_files([*self.files, *written])

    def small_files(self) -> list[DataFile]:
        """Return them once there are enough to compact."""
        small = [file for file in self.files if file.size < _SMALL_BYTES and (file.rows or 0) < 100_000]
        return small if self._format.compacts and len(small) >= _MOST_SMALL else []

    def compact(self) -> None:
        self._take(self.small_files())

    def _create(self, change: Change, parameters: Sequence[object]) -> int:
        engine, query = self._engine, change.clauses("AS").get("AS")
        if self.exists and change.verb != "CREATE OR REPLACE TABLE":
            if change.verb == "CREATE TABLE":
                raise DefinitionError(f"The table {self.stored.table} exists already.")
            return 0
        if query is None:
            _refuse_rules(change)
        made = engine.temporary("_loadbay_made")
        count = engine.execute(f"CREATE OR REPLACE TEMPORARY TABLE {quote(made.name)}{change.rest}", *parameters)
        self._drop()
        columns = zip(engine.declared(made), engine.columns(made), strict=True)
        self._make(", ".join(f"{quote(n)} {held_type(t)}{'' if c.nullable else ' NOT NULL'}" for (n, t), c in columns))
        if query is not None:
            engine.execute(f"INSERT INTO {self._name} SELECT * FROM {engine.name(made)}")
        engine.execute(f"DROP TABLE {engine.name(made)}")
        return count

    def _alter(self, change: Change) -> int:
        words = bare_words(change.rest)
        _refuse_rules(change)
        if words[:2] == ["RENAME", "TO"]:
            raise DefinitionError("A lake's table cannot be renamed. Copy it, and drop the old one.")
        if words[:1] != ["ADD"] or "NULL" in words or not self._format.adds_columns:
            self._take(self.files)
        self._engine.execute(f"ALTER TABLE {self._name}{change.rest}")
        for name, type in self._declared():
            if held_type(type) != type:
                self._engine.execute(f"ALTER TABLE {self._name} ALTER COLUMN {quote(name)} TYPE {held_type(type)}")
        self._set_files(self.files)
        return 0

    def _empty(self) -> int:
        counts = [file.rows for file in self.files]
        if None in counts:
            self.show()
            counts = [self._engine.rows(f"SELECT count(*) FROM {self._view}")[0][0]]
            self._engine.execute(f"DELETE FROM {self._name}")
        self._set_files([])
        return sum(filter(None, counts)) + self._engine.execute(f"DELETE FROM {self._name}")

    def _delete(self, change: Change, parameters: Sequence[object]) -> int:
        engine, clauses = self._engine, change.clauses("USING", "WHERE")
        numbered, gone = f"({self._rows(self.files, is_numbered=True)})", "temp._loadbay_gone"
        if "ROWID" in bare_words(change.rest):
            clauses = {word: text.replace(self._view, numbered) for word, text in clauses.items()}
        chosen = self._chosen(numbered, clauses[""], clauses.get("USING"), clauses.get("WHERE"))
        count = engine.execute(f"CREATE OR REPLACE TEMPORARY TABLE _loadbay_gone AS {chosen}", *parameters)
        if count:
            engine.execute(f"DELETE FROM {self._name} WHERE rowid IN (FROM {gone})")
            hits = dict(engine.rows(f"SELECT n >> {_ROW_BITS}, count(*) FROM {gone} GROUP BY 1"))
            for place, file in enumerate(self.files, 1):
                if place in hits and hits[place] != file.rows:
                    own = f"SELECT n - ({place}::BIGINT << {_ROW_BITS}) FROM {gone} WHERE n >> {_ROW_BITS} = {place}"
                    kept = f"SELECT * FROM {self._scan([file])} WHERE file_row_number NOT IN ({own})"
                    engine.execute(f"INSERT INTO {self._name} {self._fitted(kept)}")
            self._set_files([file for place, file in enumerate(self.files, 1) if place not in hits])
        engine.execute(f"DROP TABLE {gone}")
        return count

    def _updated(self, change: Change, parameters: Sequence[object]) -> list[DataFile]:
        clauses = change.clauses("SET", "FROM", "WHERE")
        if not self.files or "WHERE" not in clauses:
            return self.files
        numbered = f"({self._rows(self.files, is_numbered=True)})"
        chosen = self._chosen(numbered, clauses[""], clauses.get("FROM"), clauses["WHERE"])
        # DuckDB wants every parameter used, and some may stand only in SET.
        unused = "".join(f" AND (${n + 1} IS NULL OR true)" for n in range(len(parameters)))
        query = f"SELECT DISTINCT n >> {_ROW_BITS} FROM ({chosen}) WHERE true{unused}"
        places = {place for (place,) in self._engine.rows(query, *parameters)}
        return [file for place, file in enumerate(self.files, 1) if place in places]

    def _chosen(self, numbered: str, alias: str, others: str | None, condition: str | None) -> str:
        alias = re.sub(r"(?i)^\s*as\b", "", alias).strip() or quote(self.own.name)
        sources = f"{numbered} AS {alias}\n{f', {others}' if others else ''}"
        return f"SELECT DISTINCT {alias}\n.rowid AS n FROM {sources} WHERE {condition or 'true'}"

    def _take(self, files: Sequence[DataFile]) -> None:
        if files:
            self._engine.execute(f"INSERT INTO {self._name} {self._fitted(f'SELECT * FROM {self._scan(files)}')}")
            taken = set(files)
            self._set_files([file for file in self.files if file not in taken])

    def _rows(self, files: Sequence[DataFile], *, is_numbered: bool = False) -> str:
        own = f"SELECT *{', rowid' * is_numbered} FROM {self._name}"
        if not files:
            return own
        number = f", ((file_index::BIGINT + 1) << {_ROW_BITS}) + file_row_number AS rowid" * is_numbered
        return f"{self._fitted(f'SELECT *{number} FROM {self._scan(files)}', ', rowid' * is_numbered)} UNION ALL {own}"

    def _fitted(self, query: str, more: str = "") -> str:
        """Give rows of files the table's columns, of which older files lack some."""
        columns = ", ".join(f"CAST({quote(name)} AS {type}) AS {quote(name)}" for name, type in self._declared())
        return f"SELECT {columns}{more} FROM ({query} UNION ALL BY NAME SELECT * FROM {self._name} WHERE false)"

    def _scan(self, files: Sequence[DataFile]) -> str:
        stored, published = self.stored, set(self.stored.snapshot.files)
        folder = stored.folder
        paths = (f"{folder}/{f.path}" if f in published else self._format.drafted(folder, f.path) for f in files)
        return self._format.scan([stored.place.fetch(path) for path in paths], self._declared())

    def _declared(self) -> list[tuple[str, str]]:
        return self._engine.declared(self.own)

    def _make(self, columns: str) -> None:
        for table in (self.own, self.stored.table):
            self._engine.create_schema(table.schema or "")
        self._engine.execute(f"CREATE TABLE {self._name} ({columns})")
        self.exists = True

    def _drop(self) -> None:
        self._engine.execute(f"DROP VIEW IF EXISTS {self._view}; DROP TABLE IF EXISTS {self._name}")
        self.exists = False
        self._set_files([])

    def _set_files(self, files: list[DataFile]) -> None:
        self.files, self.is_changed, self._is_shown = files, True, False


def _refuse_rules(change: Change) -> None:
    if rules := _RULES.intersection(bare_words(change.rest)):
        raise DefinitionError(f"A lake's table has no keys, defaults or checks. Leave out {min(rules)}.")


def _completed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    names = set(batch.schema.names)
    values = [batch[field.name] if field.name in names else pa.nulls(len(batch), field.type) for field in schema]
    if lacking := [
        field.name for field, own in zip(schema, values, strict=True) if own.null_count and not field.nullable
    ]:
        raise DataError(f'the column "{lacking[0]}" must have a value')
    return pa.record_batch(values, schema=schema)
