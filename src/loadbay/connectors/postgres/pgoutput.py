"""The messages of `pgoutput`, version 1 with values as text. All rows of a table are stepped through together."""

import struct
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from loadbay.connectors.postgres.copy_formats import epoch
from loadbay.connectors.postgres.decoding import Rows, cut_out, numbers
from loadbay.core.buffers import Mask, Positions
from loadbay.core.types import TEXT, TIMESTAMP

BEGIN, COMMIT, RELATION, TRUNCATE, KEEPALIVE = b"BCRTk"
# The stream puts a letter, two positions and a time before each.
_ENVELOPE = 25


@dataclass(frozen=True)
class Attribute:
    name: str
    type: int
    modifier: int
    is_identity: bool


@dataclass(frozen=True)
class Cells:
    """One column of some rows."""

    texts: pa.Array
    unsent: Mask


class Messages:
    """A stretch of the stream. A message is known by its place in it."""

    def __init__(self, messages: list[bytes]) -> None:
        rows = Rows.of(messages)
        self._data, self._starts = rows.data, rows.starts
        self._bytes = np.frombuffer(rows.data, np.uint8)
        self.size = len(rows.data)
        letters = rows.starts + np.where(self._bytes[rows.starts] == KEEPALIVE, 0, _ENVELOPE)
        self.kinds, self._bodies = self._bytes[letters], letters + 1

    def of_kind(self, *kinds: int) -> Positions:
        return np.flatnonzero(np.isin(self.kinds, kinds))

    def boundaries(self, is_inside: bool) -> tuple[Positions, Positions]:
        """Return how many messages lie before each point between transactions, and the position there."""
        places = self.of_kind(BEGIN, COMMIT, KEEPALIVE)
        kinds = self.kinds[places]
        depths = is_inside + np.cumsum((kinds == BEGIN).astype(np.int64) - (kinds == COMMIT))
        places = places[(kinds == BEGIN) | (depths == 0)]
        kinds = self.kinds[places]
        return places + (kinds != BEGIN), self._numbers(places, np.where(kinds == COMMIT, 9, 0), 8)

    def transactions(self, begins: Positions) -> Positions:
        """Return a row each of their numbers, commit times and positions."""
        times = self._numbers(begins, 8, 8) + epoch(TIMESTAMP)
        # It is told where the commit's record starts, which may be where the transaction before ended.
        return np.stack([self._numbers(begins, 16, 4) % 2**32, times, self._numbers(begins, 0, 8) + 1])

    def delay(self, commit: int) -> float:
        """Return the seconds from a commit until it was sent."""
        sent, committed = numbers(self._data, np.array([self._starts[commit], self._bodies[commit]]) + 17, 8)
        return float(sent - committed) / 1e6

    def tables(self, places: Positions) -> Positions:
        """Return the table that each change or relation message is about."""
        return self._numbers(places, 0, 4) % 2**32

    def truncated(self, place: int) -> tuple[int, ...]:
        at = int(self._bodies[place])
        return struct.unpack_from(f">{int.from_bytes(self._data[at : at + 4])}I", self._data, at + 5)

    def attributes(self, place: int) -> tuple[Attribute, ...]:
        data, found = self._data, []
        at = data.index(0, data.index(0, self._bodies[place] + 4) + 1) + 4
        for _ in range(int.from_bytes(data[at - 2 : at])):
            end = data.index(0, at + 1)
            type, modifier = struct.unpack_from(">Ii", data, end + 1)
            found.append(Attribute(data[at + 1 : end].decode(), type, modifier, bool(data[at] & 1)))
            at = end + 9
        return tuple(found)

    def images(self, changes: Positions, width: int) -> tuple[list[Cells], list[Cells], Mask]:
        """Return the old and the new columns of changes to one table, and which of them have an old row."""
        at = self._bodies[changes] + 4
        has_old = self._bytes[at] != ord("N")
        old, at = self._tuples(at, has_old, width)
        new, _ = self._tuples(at, self.kinds[changes] != ord("D"), width)
        return old, new, has_old

    def _tuples(self, at: Positions, is_there: Mask, width: int) -> tuple[list[Cells], Positions]:
        if not is_there.any():
            return [Cells(pa.nulls(len(at), TEXT), is_there)] * width, at
        at, columns = at + 3 * is_there, []
        for _ in range(width):
            kinds = self._bytes[at] * is_there
            valid = kinds == ord("t")
            starts = at + is_there + 4 * valid
            at = starts + numbers(self._data, at + 1, 4) * valid
            validity = None if valid.all() else pa.py_buffer(np.packbits(valid, bitorder="little"))
            texts = pa.Array.from_buffers(TEXT, len(at), [validity, *cut_out(self._data, starts, at)])
            columns.append(Cells(texts, kinds == ord("u")))
        return columns, at

    def _numbers(self, places: Positions, offset: int | Positions, width: int) -> Positions:
        return numbers(self._data, self._bodies[places] + offset, width).astype(np.int64)
