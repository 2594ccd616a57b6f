"""The stream, cut between transactions wherever its pieces' size allows."""

import time
from collections.abc import Iterator

import numpy as np

from loadbay.connectors.postgres.changes import Decoder
from loadbay.connectors.postgres.pgoutput import COMMIT, Messages
from loadbay.connectors.postgres.stream import Stream
from loadbay.core.changes import Piece

_FOLLOW_SECONDS, _CATCH_UP_SECONDS = 0.2, 0.5
# The start of a transaction waits for its end while it is smaller than this.
_HELD_BYTES = 4 << 20
_PAGE_BYTES = 8192


def pieces(stream: Stream, decoder: Decoder, position: int, end: int | None) -> Iterator[Piece]:
    """Without an end, go on for ever."""
    held: list[bytes] = []
    is_inside, due = False, 0.0
    while True:
        seconds = _FOLLOW_SECONDS if end is None else _CATCH_UP_SECONDS
        wait = max(due - time.monotonic(), 0.01) if due else seconds
        held += stream.take(wait, end)
        due = time.monotonic() + seconds
        messages, before = Messages(held), position
        counts, positions = messages.boundaries(is_inside)
        if len(counts):
            last = len(counts) - 1 if end is None or positions.max() < end else int(np.argmax(positions >= end))
            count, position, is_inside = int(counts[last]), max(position, int(positions[: last + 1].max())), False
        else:
            count = 0
        if not count and messages.size > _HELD_BYTES and (end is None or position < end):
            count, is_inside = len(held), True
        if end is None:
            commits = messages.of_kind(COMMIT)
            is_last = messages.delay(commits[-1]) < 2 * seconds if len(commits) else count == len(held)
        else:
            # A log that was written up to a page's end may stop inside a record, which the server then waits for.
            is_stalled = end % _PAGE_BYTES == 0 and 0 < count == len(held) and bool((positions == before).all())
            is_last = position >= end or is_stalled
        is_last &= not is_inside
        items, held = decoder.items(messages, count), held[count:]
        del messages
        yield Piece(items, None if is_inside else position, is_last)
        if is_last and end is not None:
            return
