"""Finds the punctuation of JSON text, many records at a time.

Arrow's and DuckDB's parsers read fractions as doubles, and so change digits. Here a value is only ever cut out.
"""

import numpy as np

from loadbay.core.buffers import Bytes, Mask, Positions

LINE_FEED, QUOTE, COMMA, COLON = b'\n",:'
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1


def in_strings(data: Bytes, *, by_line: bool = False) -> Mask:
    """Return which bytes belong to strings. With `by_line`, a string that is left open ends with its line."""
    quotes = data == QUOTE
    slashes = np.flatnonzero(data[:-1] == ord("\\"))
    if len(slashes):
        run_starts = np.maximum.accumulate(np.where(np.diff(slashes, prepend=-2) > 1, slashes, 0))
        quotes[slashes[(slashes - run_starts) % 2 == 0] + 1] = False
    inside = _odd_so_far(quotes)
    if by_line and inside[ends := np.flatnonzero(data == LINE_FEED)].any():
        quotes[ends] = np.diff(inside[ends], prepend=False)
        inside = _odd_so_far(quotes)
    return inside


def punctuation(data: Bytes, marks: bytes, *, by_line: bool = False) -> tuple[Positions, Bytes, Positions]:
    """Return the places of the brackets and `marks` outside strings, their bytes, and the depth after each."""
    folded = data | 0x20  # Square brackets become curly.
    wanted = (folded == ord("{")) | (folded == ord("}"))
    for mark in marks:
        wanted |= data == mark
    places = np.flatnonzero(wanted & ~in_strings(data, by_line=by_line))
    kinds = data[places]
    return places, kinds, np.cumsum(steps(kinds), dtype=np.int64)


def steps(kinds: Bytes) -> "np.typing.NDArray[np.int8]":
    """Return 1 for a bracket that opens, -1 for one that closes, and else 0."""
    return _STEPS.take(kinds)


def _odd_so_far(flags: Mask) -> Mask:
    """A running exclusive-or, 64 flags at a time."""
    packed = np.packbits(flags, bitorder="little")
    words = np.concatenate([packed, np.zeros(-len(packed) % 8, np.uint8)]).view("<u8")
    for shift in (1, 2, 4, 8, 16, 32):
        words ^= words << np.uint64(shift)
    words[1:] ^= -np.bitwise_xor.accumulate(words >> np.uint64(63))[:-1]
    return np.unpackbits(words.view(np.uint8), count=len(flags), bitorder="little").view(np.bool_)
