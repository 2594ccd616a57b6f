"""What a run of changes to one table amounts to, worked out column by column. It knows no target."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from loadbay.core.changes import DELETE, INSERT, Changes, Flags, Numbers


@dataclass(frozen=True)
class Trail:
    """How changes follow one another by key. Each may take a row from its old key, then put one at its new key."""

    # The changes whose old keys end without a row, and those whose new rows are there at the end.
    removed: Numbers
    kept: Numbers
    # For each update and delete, the change that last touched its old key, or -1 if none of these did.
    previous: Numbers
    # Whether that change put a row there, rather than took one away.
    follows_row: Flags
    changes_key: Flags
    # The inserts of keys that none of these touched before.
    is_first: Flags

    def origins(self, unsent: Flags) -> Numbers:
        """Return for each change the nearest one of its row that sent the value, or else the row's earliest."""
        origins = np.where(unsent & self.follows_row, self.previous, np.arange(len(unsent)))
        while not np.array_equal(further := origins[origins], origins):
            origins = further
        return origins


def trail(changes: Changes, key: Sequence[str]) -> Trail:
    """`old` has the key of every update and delete."""
    count = len(changes)
    old, new = key_numbers(changes.old.select(key), changes.new.select(key))
    takes, puts = changes.operations != INSERT, changes.operations != DELETE
    # Change n takes at moment 2n and puts at 2n + 1.
    moments, keys = np.flatnonzero(np.column_stack([takes, puts])), np.column_stack([old, new]).ravel()
    moments = moments[np.argsort(keys[moments], kind="stable")]
    is_same = np.diff(keys[moments]) == 0
    last = np.sort(np.concatenate([moments[:-1][~is_same], moments[-1:]]))
    before = np.full(2 * count, -2)
    before[moments[1:][is_same]] = moments[:-1][is_same]
    earlier = before[::2]
    ends_empty = last % 2 == 0
    removed, kept, is_first = last[ends_empty] // 2, last[~ends_empty] // 2, ~takes & (before[1::2] < 0)
    return Trail(removed, kept, earlier // 2, earlier % 2 == 1, takes & puts & (old != new), is_first)


def key_numbers(*batches: pa.RecordBatch) -> list[Numbers]:
    """Number the rows of batches with one schema, so that equal rows have equal numbers. NULL equals NULL."""
    numbers = None
    for columns in zip(*(batch.columns for batch in batches), strict=True):
        own = _numbered(pa.concat_arrays(columns))
        numbers = own if numbers is None else _numbered(pa.array(numbers * len(own) + own))
    assert numbers is not None
    return np.split(numbers, np.cumsum([len(batch) for batch in batches[:-1]], dtype=np.int64))


def _numbered(values: pa.Array) -> Numbers:
    return np.asarray(values.dictionary_encode(null_encoding="encode").indices, np.int64)
