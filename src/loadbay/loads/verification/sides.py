"""One of the two tables that are compared."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from loadbay.connectors.source import Source, SourceTable
from loadbay.core.types import Column


@dataclass
class Side:
    """A table in a snapshot. Its columns go by their names in the target."""

    source: Source
    table: SourceTable
    # The columns that SQL sees as they are loaded, which a hashed one is not.
    plain: Mapping[str, Column]
    # Reads the named columns of the rows that meet `where` and a condition, as a load would write them.
    reader: Callable[[Sequence[str], str | None], Generator[pa.RecordBatch, None, None]]
    where: str | None = None
    rows_moved: int = 0

    def read(self, names: Sequence[str], condition: str | None) -> Iterator[pa.RecordBatch]:
        with closing(self.reader(names, condition)) as batches:
            for batch in batches:
                self.rows_moved += len(batch)
                yield batch.select(names)

    def select(self, values: str, condition: str | None = None, rest: str = "") -> list[tuple[Any, ...]]:
        # A line break ends a comment in the user's condition.
        conditions = " AND ".join(f"({each}\n)" for each in (self.where, condition) if each) or "1 = 1"
        rows = self.source.rows(f"SELECT {values} FROM {self.source.name(self.table.name)} WHERE {conditions} {rest}")
        self.rows_moved += len(rows)
        return rows

    def column(self, name: str) -> str:
        return self.source.quote(self.plain[name].name)
