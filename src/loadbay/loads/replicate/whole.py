"""Reads all of a table, and replaces its copy or writes the differences."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

from loadbay.connectors.source import Source
from loadbay.core.steps import StepResult
from loadbay.loads.replicate.copies import TableCopy
from loadbay.loads.replicate.reading import batches, undecoded
from loadbay.loads.replicate.shape import add_key, evolve, in_target
from loadbay.writing.bookkeeping import Stream
from loadbay.writing.target import Target

# Called in the source's snapshot before any row is read. What it returns is committed as part of the position.
# A first copy that resumes keeps the mark of its first snapshot, so some of its rows may be newer than the mark.
Mark = Callable[[], dict[str, Any]]
# What the cursor method is given. Call it outside any snapshot and transaction.
FirstCopy = Callable[[Mark], StepResult]


def copy_whole(source: Source, target: Target, seen: Stream, copy: TableCopy, mark: Mark = dict) -> StepResult:
    with source.snapshot(), target.transaction(seen) as transaction:
        marked, is_new = mark(), not transaction.columns
        columns = evolve(transaction, copy)
        # A replace would empty the columns that the source no longer has.
        compares = not is_new and (copy.method == "compare" or len(transaction.columns) > len(columns))
        raw = None if compares else undecoded(source, transaction, copy, columns)
        if raw and transaction.takes_raw("replace"):
            transaction.write(raw, "replace")
        else:
            with closing(batches(source, copy, columns)) as rows:
                key = in_target(copy.key, copy, columns) * compares
                transaction.write(rows, "compare" if compares else "replace", key)
        if is_new:
            add_key(transaction, copy, columns)
        transaction.advance(transaction.position | marked)
    return transaction.result
