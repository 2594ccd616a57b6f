"""Mends what a comparison found, within a transaction of the write path."""

import pyarrow as pa

from loadbay.loads.verification.comparison import Shape
from loadbay.loads.verification.sides import Side
from loadbay.loads.verification.tally import Tally
from loadbay.writing.target import Transaction

# Past either, the whole table is staged and compared in the target.
MOST_KEYS, _MOST_BYTES = 1_000_000, 64 << 20
# Such a row is updated, which keeps what points at it and the columns that the source has dropped.
_CHANGED = "ours = 1 AND theirs = 1"


def rows_to_delete(target: Side, shape: Shape, tally: Tally, condition: str | None) -> list[pa.RecordBatch] | None:
    """Return the keys of which the target has too many rows, or None if they are too large to hold."""
    found, size = [], 0
    rows = target.read(shape.identity, condition)
    for batch in tally.only(tally.faulty(f"theirs > 0 AND NOT ({_CHANGED})"), rows):
        found.append(batch)
        if (size := size + batch.nbytes) > _MOST_BYTES:
            return None
    return found


def mend_keys(
    tx: Transaction, source: Side, shape: Shape, tally: Tally, condition: str | None, doomed: list[pa.RecordBatch]
) -> None:
    if doomed:
        tx.delete_matching(pa.concat_batches(doomed))
    tx.write(tally.only(tally.faulty(_CHANGED), source.read(shape.names, condition)), "merge", shape.key)
    lacking = tally.faulty(f"ours > 0 AND NOT ({_CHANGED})")
    tx.write(tally.only(lacking, source.read(shape.names, condition)), "append")


def mend_all(tx: Transaction, source: Side, shape: Shape) -> None:
    tx.write(source.read(shape.names, None), "compare", shape.key)
