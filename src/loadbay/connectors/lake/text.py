"""What folders of CSV and of JSON Lines share. DuckDB writes and reads them, with the types that the commit records."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import duckdb
import pyarrow as pa

from loadbay.connectors.lake.folders import private_engine
from loadbay.connectors.source import quoted_text
from loadbay.core.names import quote

# The longest line that can be read back. DuckDB holds a few buffers of this size.
LONGEST_LINE = 64 << 20


class TextWriter:
    """`options` gives those of COPY, given whether the rows are the file's first."""

    def __init__(self, path: Path, schema: pa.Schema, options: Callable[[bool], str], values: Sequence[str] = ()):
        self._held, self._piece = ExitStack(), path.with_name(f"{path.name}.piece")
        self._held.callback(self._piece.unlink, missing_ok=True)
        self._file, self._engine = self._held.enter_context(path.open("wb")), self._held.enter_context(private_engine())
        self._options, self._values = options, ", ".join(values or map(quote, schema.names))
        self._copy(schema.empty_table(), is_first=True)

    def write_table(self, table: pa.Table) -> None:
        self._copy(table, is_first=False)

    def close(self) -> None:
        self._held.close()

    def _copy(self, table: pa.Table, *, is_first: bool) -> None:
        self._engine.register("batch", table)
        to = f"{quoted_text(str(self._piece))} ({self._options(is_first)}, USE_TMP_FILE false)"
        try:
            self._engine.execute(f"COPY (SELECT {self._values} FROM batch) TO {to}")
        except duckdb.IOException as error:
            raise OSError(str(error)) from error
        with self._piece.open("rb") as piece:
            shutil.copyfileobj(piece, self._file, 1 << 20)


def typed(declared: Sequence[tuple[str, str]]) -> str:
    """Return the options with which DuckDB guesses nothing."""
    columns = ", ".join(f"{quoted_text(name)}: {quoted_text(type)}" for name, type in declared)
    return f"columns = {{{columns}}}, auto_detect = false, hive_partitioning = false, compression = 'uncompressed'"
