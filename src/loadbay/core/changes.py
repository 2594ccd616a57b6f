"""What a database's log says happened, column by column.

A position is a whole number below 2**63 that grows in commit order. A transaction's position is that of its end, so a
read after it starts with the next transaction. A log that learns the end last may give any number above the position
of the transaction before and not above the end.
"""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from loadbay.core.names import TableName

INSERT, UPDATE, DELETE = b"IUD"
Flags = NDArray[np.bool_]
Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class Changes:
    """Changes to rows of one table, in the log's order. Every array and batch has an entry for each."""

    table: TableName
    # INSERT, UPDATE or DELETE.
    operations: NDArray[np.uint8]
    # Rises with the place in the piece, across its tables.
    order: Numbers
    transactions: Numbers
    # Of the commit, in microseconds since 1970 in UTC.
    times: Numbers
    positions: Numbers
    # The row afterwards, in the columns and types that were asked for, as `Source.read` gives them. Any for a delete.
    new: pa.RecordBatch
    # The row before, where `has_old`: all those columns if the log has them, else at least the table's key.
    old: pa.RecordBatch
    # True for every delete, false for every insert. An update without it has kept its key.
    has_old: Flags
    # By column, the updates that left its value alone and did not send it. `new` has NULL there.
    unsent: dict[str, Flags] = field(default_factory=dict)
    # The columns that the table did not have yet. They are NULL.
    absent: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.operations)

    def only(self, kept: Flags) -> "Changes":
        return self if kept.all() else self._part(kept, self.new.filter(kept), self.old.filter(kept))

    def between(self, start: int, end: int) -> "Changes":
        return self._part(slice(start, end), self.new[start:end], self.old[start:end])

    def _part(self, kept: Flags | slice, new: pa.RecordBatch, old: pa.RecordBatch) -> "Changes":
        numbers = (self.order[kept], self.transactions[kept], self.times[kept], self.positions[kept])
        unsent = {name: flags[kept] for name, flags in self.unsent.items()}
        return Changes(self.table, self.operations[kept], *numbers, new, old, self.has_old[kept], unsent, self.absent)


@dataclass(frozen=True)
class TableEvent:
    """Something that happened to a whole table.

    "reshape": its definition changed, or it has changes that cannot be given in the columns asked for, which are left
    out. "needs_text": the same, because of a value in `column`. Each transaction with changes left out has its event,
    since a newer copy may hold some of those transactions and not others.
    """

    table: TableName
    kind: Literal["truncate", "reshape", "needs_text"]
    order: int
    transaction: int
    time: int
    position: int
    column: str | None = None
    # Whether it stands for changes to rows, rather than for a statement.
    hides_rows: bool = False
    # What can be told of those. The last of a run of events has them all, and no copy may take them.
    salvaged: Changes | None = None


@dataclass(frozen=True)
class Piece:
    """A stretch of the log of bounded size: some megabytes, and up to about 100,000 changes."""

    # Those of one table are in the log's order. Few and large ones are quickest to apply.
    items: list[Changes | TableEvent]
    # Where it ends, or None if that is inside a transaction. It moves on even when no table that is read has changed.
    position: int | None
    # Whether the log had nothing more to give just then.
    is_last: bool = False
