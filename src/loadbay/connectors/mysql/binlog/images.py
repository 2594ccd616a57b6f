"""Where the rows of many events are in their bytes, and each value in the rows.

Only the row before tells where a row starts. So the first rows of all events are measured at once, then all second
rows, and so on: Python's steps are as many as one event has rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from loadbay.connectors.mysql.binlog.table_map import Field
from loadbay.core.changes import Flags, Numbers

# More than the widest value of a fixed size, so that a NULL at the very end can be read like one.
_SLACK = bytes(40)


@dataclass(frozen=True)
class Cells:
    """One column's values, undecoded."""

    octets: NDArray[np.uint8]
    starts: Numbers
    ends: Numbers
    nulls: Flags

    def matrix(self, width: int) -> NDArray[np.uint8]:
        """Return a row of bytes for each value. Those of a NULL mean nothing."""
        return np.lib.stride_tricks.sliding_window_view(self.octets, width)[self.starts]

    def binary(self) -> pa.Array:
        # Arrow sees values and the gaps between them in turn, and takes every other one.
        bounds = np.stack([self.starts, self.ends], axis=1).astype(np.int32).ravel()
        both = pa.Array.from_buffers(pa.binary(), len(bounds) - 1, [None, *map(pa.py_buffer, (bounds, self.octets))])
        return both.take(pa.array(np.arange(0, len(bounds), 2), mask=self.nulls))


class Images:
    """The row images of some events of one table, in order. An update has two: before and after."""

    def __init__(self, fields: Sequence[Field], bodies: Sequence[bytes]) -> None:
        data = b"".join([*bodies, _SLACK])
        self._fields, self._octets = fields, np.frombuffer(data, np.uint8)
        # The four bytes from each place on, as a number.
        self._words: NDArray[np.uint32] = np.ndarray(len(data) - 3, "<u4", data, strides=(1,))
        sizes = np.fromiter(map(len, bodies), np.int64, len(bodies))
        limits = sizes.cumsum()
        at, ends, found = limits - sizes, limits, []
        while len(at):
            found.append(at)
            *_, (_, at, _) = self._walk(at)
            if (at > ends).any():
                raise ValueError("A row is longer than its event")
            at, ends = at[at < ends], ends[at < ends]
        self._starts = np.sort(np.concatenate(found))
        # Which of the bodies each image is in.
        self.events: Numbers = np.searchsorted(limits, self._starts, side="right")

    def columns(self) -> Iterator[Cells]:
        return (Cells(self._octets, *places) for places in self._walk(self._starts))

    def _walk(self, rows: Numbers) -> Iterator[tuple[Numbers, Numbers, Flags]]:
        flag_bytes = (len(self._fields) + 7) // 8
        flags = self._octets[rows + np.arange(flag_bytes)[:, None]]
        all_nulls = np.unpackbits(flags, axis=0, bitorder="little").view(np.bool_)
        at = rows + flag_bytes
        for field, nulls, null_count in zip(self._fields, all_nulls, np.count_nonzero(all_nulls, axis=1), strict=False):
            end = at + field.width
            start = end if field.is_counted else at
            if field.is_counted:
                end = start + (self._words[at] & 256**field.width - 1)
            if null_count:
                start, end = np.where(nulls, at, start), np.where(nulls, at, end)
            yield start, end, nulls
            at = end
