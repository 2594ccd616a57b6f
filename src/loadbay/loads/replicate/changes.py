"""What writing changes takes, whether they come from a log or a service."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from loadbay.core.errors import DefinitionError
from loadbay.core.types import Column
from loadbay.loads.replicate.copies import TableCopy
from loadbay.loads.replicate.reading import checked
from loadbay.loads.replicate.shape import evolve, in_target, target_columns
from loadbay.writing.casts import cast
from loadbay.writing.change_table import HEADER
from loadbay.writing.target import Target, Transaction


class ChangeWriter:
    """Casts a table's rows for its copy or its change table, and appends to the latter."""

    def __init__(self, copy: TableCopy, stored: Transaction | None, columns: dict[Transaction, list[Column]]) -> None:
        self.copy, self.stored, self._columns = copy, stored, columns

    def _store(self, headers: pa.RecordBatch, values: pa.RecordBatch | None = None) -> None:
        if self.stored is None:
            return
        own = {column.name: column for column in self.stored.columns}
        named = {name: cast(headers[name], own[name])[0] for name in headers.schema.names}
        if values is not None:
            values = self._cast(self.stored, values)
            named |= dict(zip(values.schema.names, values.columns, strict=True))
        self.stored.write([pa.record_batch(named)], "append")

    def _cast(self, part: Transaction, rows: pa.RecordBatch) -> pa.RecordBatch:
        own = replace(self.copy, columns=tuple(map(self.copy.column, rows.schema.names)))
        return checked(rows.columns, own, self._named(part, rows.schema.names))

    def _named(self, part: Transaction, names: Sequence[str]) -> list[Column]:
        by_name = {own.name: column for own, column in zip(self.copy.columns, self._columns[part], strict=True)}
        return [by_name[name] for name in names]


def shape_changes(target: Target, copy: TableCopy, noted: dict[str, Any]) -> None:
    """Make or change a change table, and add `noted` to its position."""
    database, seen = target.database, target.stream()
    if len(target.table.name.encode()) > database.longest_name:
        raise DefinitionError(f"The name {target.table} is too long for the target. Give `to` a shorter one.")
    with target.transaction(seen) as transaction:
        if not transaction.columns:
            transaction.evolve([*HEADER, *target_columns(database, copy, [])])
        columns, types = evolve(transaction, copy), seen.position.get("types", {})
        # No copy overwrites these rows, so what is hashed from now on would stay readable in them.
        readable = [name for name in copy.hashed if not types.get(name, "hash").startswith("hash")]
        for name in in_target(readable, copy, columns):
            transaction.empty_column(name)
        transaction.advance(transaction.position | noted)
