"""Finds where the records of delimited text begin and end.

Arrow parses the fields, but it neither counts lines nor minds a quote that closes in the wrong place.
"""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loadbay.core.buffers import Bytes, Positions

LF, CR = 10, 13
_NONE: Positions = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Syntax:
    """Each is one byte."""

    delimiter: bytes
    quote: bytes | None = b'"'
    escape: bytes | None = None
    line_end: bytes | None = None


class Records:
    """The records of bytes that start where a record does. Each answer is worked out when first asked for."""

    def __init__(self, data: bytes, syntax: Syntax, first_line: int = 1) -> None:
        self.data, self.syntax, self.first_line = data, syntax, first_line
        # An escaped character has no meaning, so the search runs on a copy that lacks it.
        escape = syntax.escape
        self._plain = re.sub(re.escape(escape) + b"(?s:.)", b"\xff\xff", data) if escape else data
        self._bytes: Bytes = np.frombuffer(self._plain, np.uint8)

    @property
    def open_quote(self) -> int | None:
        """The place of a quote that is not closed."""
        quotes = self._quoting[0]
        return int(quotes[-1]) if len(quotes) % 2 else None

    @property
    def misclosed(self) -> Positions:
        """The places of quotes that open a field whose closing quote is followed by more text."""
        return self._quoting[1]

    @cached_property
    def breaks(self) -> Positions:
        """The last byte of every line end, in a quoted field or not."""
        breaks = np.flatnonzero(self._bytes == LF)
        if b"\r" in self._plain:
            returns = np.flatnonzero(self._bytes == CR)
            alone = returns[self._bytes.take(returns + 1, mode="clip") != LF]
            breaks = np.union1d(breaks, alone) if len(alone) else breaks
        return breaks

    @cached_property
    def ends(self) -> Positions:
        """The place after each record's line end. The last record may lack one."""
        ends = self._unquoted(self.breaks) + 1
        return ends if not self.data or (len(ends) and ends[-1] == len(self.data)) else np.append(ends, len(self.data))

    @cached_property
    def starts(self) -> Positions:
        return np.concatenate(([0], self.ends))[:-1]

    @cached_property
    def widths(self) -> Positions:
        """Each record's number of fields: 0 for an empty line."""
        delimiters = self._unquoted(np.flatnonzero(self._bytes == ord(self.syntax.delimiter)))
        widths = np.diff(np.searchsorted(delimiters, self.ends), prepend=0) + 1
        first = self._bytes[self.starts]
        return np.where((first == LF) | (first == CR), 0, widths)

    @cached_property
    def lines(self) -> Positions:
        return self.first_line + np.searchsorted(self.breaks, self.starts)

    def line_at(self, place: int) -> int:
        return self.first_line + int(np.searchsorted(self.breaks, place))

    def record_at(self, places: Positions) -> Positions:
        return np.searchsorted(self.ends, places, side="right")

    def text(self, record: int) -> bytes:
        return self.data[self.starts[record] : self.ends[record]].rstrip(b"\r\n")

    def whole_part(self) -> tuple[int, int]:
        """Return the bytes and lines of the records that are surely complete, when more bytes are to follow."""
        last = self._plain.rfind(b"\n")
        if last >= 0 and b"\r" not in self._plain and len(self._unquoted(np.array([last]))):
            return last + 1, int(np.count_nonzero(self._bytes == LF))
        breaks = self.breaks[: -1 if self.data.endswith(b"\r") and not self._plain.endswith(b"\xff") else None]
        ends = self._unquoted(breaks)
        return (int(ends[-1]) + 1, int(np.searchsorted(breaks, ends[-1])) + 1) if len(ends) else (0, 0)

    def with_line_feeds(self) -> bytes:
        """Return the bytes with a line feed in place of each `line_end` outside quotes."""
        changed = np.frombuffer(self.data, np.uint8).copy()
        changed[self._unquoted(np.flatnonzero(self._bytes == ord(self.syntax.line_end or b"\n")))] = LF
        return changed.tobytes()

    def _unquoted(self, places: Positions) -> Positions:
        quotes = self._quoting[0]
        return places[np.searchsorted(quotes, places) & 1 == 0] if len(quotes) else places

    @cached_property
    def _quoting(self) -> tuple[Positions, Positions]:
        """The quotes that open and close in turn, and `misclosed`."""
        quote = self.syntax.quote
        if not quote or quote not in self._plain:
            return _NONE, _NONE
        quotes = np.flatnonzero(self._bytes == ord(quote))
        is_edge = np.zeros(256, np.bool_)
        is_edge[list(self._separators + quote)] = True
        # At either end of the data the clipped neighbour is the quote itself, which passes.
        neighbours = np.concatenate((quotes[0::2] - 1, quotes[1::2] + 1))
        if is_edge[self._bytes.take(neighbours, mode="clip")].all():
            return quotes, _NONE
        return self._irregular_quoting(quote)

    def _irregular_quoting(self, quote: bytes) -> tuple[Positions, Positions]:
        """Follow the fields one by one, since a quote inside an unquoted one (5" disk) is only text."""
        q, ends = re.escape(quote), re.escape(self._separators)
        field = re.compile(rb"%b(?<![^%b]%b)(?:[^%b]++|%b%b)*+(%b)?([^%b]*)" % (q, ends, q, q, q, q, q, ends))
        quotes, misclosed = [], []
        for match in field.finditer(self._plain):
            quotes += [match.start(), match.start(1)] if match[1] else [match.start()]
            if match[2]:
                misclosed.append(match.start())
        return np.array(quotes, np.int64), np.array(misclosed, np.int64)

    @property
    def _separators(self) -> bytes:
        return self.syntax.delimiter + b"\r\n" + (self.syntax.line_end or b"")
