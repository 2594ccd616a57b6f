"""Rows wait on disk for their checkpoint, so that no transaction stays open while a service is slow."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import IO

import pyarrow as pa

from loadbay.connectors.service import Rows
from loadbay.core.buffers import to_mask


@dataclass(frozen=True)
class Part:
    start: int
    size: int
    count: int
    version: str | None
    has_deleted: bool


@dataclass
class Spool:
    """The rows of all tables of a step, in a file without a name."""

    file: IO[bytes]
    waiting: dict[str, list[Part]] = field(default_factory=dict)

    def add(self, rows: Rows, columns: Collection[str]) -> None:
        if not len(rows.deleted):
            return
        named = {f"={name}": values for name, values in rows.values.items() if name in columns}
        named |= {f"?{name}": flags for name, flags in rows.unsent.items() if name in columns}
        batch, start = pa.record_batch(named | {"deleted": rows.deleted}), self.file.seek(0, 2)
        with pa.ipc.new_stream(self.file, batch.schema) as writer:
            writer.write_batch(batch)
        part = Part(start, self.file.tell() - start, len(batch), rows.version, bool(rows.deleted.any()))
        self.waiting.setdefault(rows.table, []).append(part)

    def read(self, table: str, parts: Collection[Part]) -> Iterator[Rows]:
        for part in parts:
            self.file.seek(part.start)
            batch = pa.ipc.open_stream(self.file.read(part.size)).read_next_batch()
            values = {name[1:]: batch[name] for name in batch.schema.names if name[0] == "="}
            unsent = {name[1:]: to_mask(batch[name]) for name in batch.schema.names if name[0] == "?"}
            yield Rows(table, values, to_mask(batch["deleted"]), unsent)

    def release(self, table: str, count: int) -> None:
        del self.waiting.setdefault(table, [])[:count]
        if not any(self.waiting.values()):
            self.file.truncate(0)
