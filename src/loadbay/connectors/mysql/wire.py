"""A result's rows, cut column by column out of the bytes that the server sends.

The driver would make a Python object of every value. Here Python only steps from one packet's header to the next.
"""

import math
import struct
import time
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
from pymysql import err

BATCH_BYTES = 8 << 20
_HEADER = struct.Struct("<I")
# A packet of this length goes on in the next.
_FULL = 0xFFFFFF
# A value's first byte is its length, or NULL, or says in how many bytes the length follows.
_NULL = 251
_LENGTH_BYTES = {252: 2, 253: 3, 254: 8}
_END, _ERROR = 254, 255


class Rows:
    """The rows of one result of the text protocol. Iterating again goes on where the last time stopped."""

    def __init__(self, receive: Callable[[int], bytes], size: int | None = None, seconds: float = math.inf) -> None:
        """A batch ends with the first bytes that come after it has this size, or has taken this long."""
        self._receive, self._data, self._size, self._seconds = receive, bytearray(), size or BATCH_BYTES, seconds
        self.is_finished = False

    def __iter__(self) -> Iterator[tuple[bytearray, list[int]]]:
        """Yield bytes, and where in them each row starts."""
        while not self.is_finished:
            starts: list[int] = []
            used, due = 0, time.monotonic() + self._seconds
            while not self.is_finished and used < self._size and time.monotonic() < due:
                self._fill(len(self._data) + 1)
                used = self._find_rows(used, starts)
            data, self._data = self._data, self._data[used:]
            if starts:
                yield data, starts

    def _fill(self, size: int) -> None:
        while len(self._data) < size:
            if not (piece := self._receive(1 << 20)):
                self.is_finished = True
                raise err.OperationalError(2013, "The connection was lost during a query")
            self._data += piece

    def _find_rows(self, at: int, starts: list[int]) -> int:
        data, size, header = self._data, len(self._data), _HEADER.unpack_from
        while at + 4 < size:
            length = header(data, at)[0] & _FULL
            if at + 4 + length > size:
                break
            if length == _FULL:
                length, size = self._join(at + 4), len(data)
            elif data[at + 4] >= _END:
                self.is_finished = True
                if data[at + 4] == _ERROR:
                    err.raise_mysql_exception(bytes(data[at + 4 : at + 4 + length]))
                break
            starts.append(at + 4)
            at += 4 + length
        return at

    def _join(self, start: int) -> int:
        """Remove the headers inside a row of several packets, and return its length."""
        end, length = start + _FULL, _FULL
        while length == _FULL:
            self._fill(end + 4)
            length = _HEADER.unpack_from(self._data, end)[0] & _FULL
            del self._data[end : end + 4]
            end += length
            self._fill(end)
        return end - start


def split(data: bytearray, starts: list[int], columns: int) -> Iterator[pa.Array]:
    """Yield each column's values as binary."""
    octets, buffer = np.frombuffer(data, np.uint8), pa.py_buffer(data)
    at = np.array(starts, np.int32)
    # Arrow sees values and the gaps between them in turn, and takes every other one.
    bounds, values = np.empty(2 * len(at), np.int32), np.arange(0, 2 * len(at), 2, dtype=np.int32)
    for _ in range(columns):
        first = octets[at]
        length, at, nulls = first.astype(np.int32), at + 1, None
        if first.max() >= _NULL:
            nulls = first == _NULL
            length[nulls] = 0
            for mark, count in _LENGTH_BYTES.items():
                long = np.flatnonzero(first == mark)
                length[long] = octets[at[long, None] + np.arange(count)] @ (256 ** np.arange(count))
                at[long] += count
        bounds[0::2] = at
        at += length
        bounds[1::2] = at
        both = pa.Array.from_buffers(pa.binary(), len(bounds) - 1, [None, pa.py_buffer(bounds), buffer])
        yield both.take(pa.array(values, mask=nulls))
