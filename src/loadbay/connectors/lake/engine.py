"""A lake session's private DuckDB, which lives in memory and spills to a scratch folder."""

import json
import tempfile
from pathlib import Path

import duckdb
import pyarrow as pa

from loadbay.connectors.duckdb.session import DuckDB
from loadbay.connectors.lake.stored import OWN
from loadbay.connectors.source import quoted_text
from loadbay.core.environment import Connection
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName
from loadbay.core.steps import StepContext
from loadbay.core.uris import parse_url

STREAMS, LEDGER = TableName(OWN, "stream"), TableName(OWN, "file")
_MEMORY = "1GB"


class Engine(DuckDB):
    """It also holds the positions and the ledger of the tables that the session has met."""

    def __init__(self, connection: Connection, context: StepContext) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="loadbay-lake-")
        super().__init__(connection, context)
        self.execute("SET enable_progress_bar = false; SET parquet_metadata_cache = true")

    def types_of(self, schema: pa.Schema) -> list[str]:
        with self._sorting_errors():
            return [str(type) for type in self._session.from_arrow(schema.empty_table()).types]

    def is_temporary(self, name: str) -> bool:
        return bool(self.declared(self.temporary(name)))

    def state_of(self, identity: str) -> pa.Table:
        """Return a table's ledger, with its streams in the schema's metadata."""
        start = f"{identity} < "
        streams = self.rows(f"SELECT * FROM {self.name(STREAMS)} WHERE starts_with(id, $1) ORDER BY id", start)
        lines = self._session.sql(f"FROM {self.name(LEDGER)} WHERE starts_with(stream, {quoted_text(start)})")
        return lines.to_arrow_table().replace_schema_metadata({"streams": json.dumps(streams)})

    def set_state(self, identity: str, state: pa.Table | None) -> None:
        """A stream is named after the folder that its state lies in, which may have been copied or renamed."""
        start = f"{identity} < "
        for table, column in ((STREAMS, "id"), (LEDGER, "stream")):
            self.execute(f"DELETE FROM {self.name(table)} WHERE starts_with({column}, $1)", start)
        if state is None:
            return
        for id, *facts in json.loads(state.schema.metadata[b"streams"]):
            own = start + id.rpartition(" < ")[2]
            self.execute(f"INSERT INTO {self.name(STREAMS)} VALUES ($1, $2, $3, $4, $5)", own, *facts)
        if len(state):
            self._session.register("_loadbay_lines", state)
            lines = "SELECT * REPLACE ($1 || string_split(stream, ' < ')[-1] AS stream) FROM _loadbay_lines"
            self.execute(f"INSERT INTO {self.name(LEDGER)} {lines}", start)
            self._session.unregister("_loadbay_lines")

    def close(self) -> None:
        super().close()
        self._scratch.cleanup()

    def _connect(self, *, create: bool, read_only: bool) -> duckdb.DuckDBPyConnection:
        limit = parse_url(self.connection.url).query.get("memory_limit", _MEMORY)
        spill = str(Path(self._scratch.name, "spill"))
        try:
            return duckdb.connect(
                config={"autoinstall_known_extensions": False, "memory_limit": limit, "temp_directory": spill}
            )
        except duckdb.Error as error:
            raise DefinitionError(f'The connection "{self.connection.name}" has a wrong setting: {error}') from error
