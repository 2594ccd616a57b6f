"""What every reader gives: pieces of a file that parse, on any thread, into chunks of rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from loadbay.core.buffers import Positions
from loadbay.core.errors import DataError
from loadbay.core.steps import Reject

# Large enough to make the work per piece negligible, small enough that a few at once need little memory.
PIECE_BYTES = 4 << 20
MAX_RECORD_BYTES = 64 << 20
MAX_COLUMNS = 4096
MAX_DEPTH = 200
MAX_CELLS, MAX_SHEET_TEXT_BYTES = 50_000_000, 2 << 30
# A packed file may always grow to the first, and past it to so many times its size.
FREE_EXPANSION_BYTES, MAX_EXPANSION = 128 << 20, 250
MAX_NESTING, MAX_MEMBERS = 3, 100_000

# A string column is text, unless its field carries one of these.
# Its values may spell numbers, dates or booleans, as in a delimited file.
UNTYPED = {b"loadbay": b"untyped"}
# Its values may spell dates, but the format has its own way to write numbers and booleans.
STRINGS = {b"loadbay": b"strings"}
# Its values are numbers with a decimal point, whatever the settings say.
NUMBERS = {b"loadbay": b"numbers"}
# Such numbers among values of other sorts.
MIXED = {b"loadbay": b"mixed"}


@dataclass
class Chunk:
    # The file's name, with the member's after it in an archive.
    source: str
    # Under the names that the file gives, which may be blank or repeated.
    rows: pa.RecordBatch
    # The line on which each row starts, or its number where there are no lines.
    lines: Callable[[], Positions]
    # How the rows at these places stand in the file.
    texts: Callable[[Positions], list[str]]
    # How the file is read, in the words of the `format` settings.
    dialect: Mapping[str, Any] = field(default_factory=dict)
    # Records that could not be made into rows.
    rejects: Sequence[Reject] = ()
    # What was skipped, for the log.
    notes: Sequence[str] = ()
    # That of its piece.
    size: int = 0
    # The line under which `texts` can be read again: "" if they need none, None if they cannot.
    header: str | None = None


@dataclass(frozen=True)
class Piece:
    # About the bytes that it takes in memory.
    size: int
    parse: Callable[[], Chunk]


def numbered_chunk(source: str, rows: pa.RecordBatch, first: int, dialect: Mapping[str, Any]) -> Chunk:
    """Make a chunk of rows that have no text of their own."""

    def texts(places: Positions) -> list[str]:
        picked = rows.take(places)
        cells = (map(_shown, column) for column in picked.columns)
        return [",".join(row) for row in zip(*cells, strict=True)]

    return Chunk(source, rows, lambda: np.arange(first, first + len(rows)), texts, dialect)


def mark_for(*, texts: bool, numbers: bool, others: bool) -> dict[bytes, bytes]:
    """Return the mark for a column that holds these sorts of values. The others are booleans, dates and times."""
    if numbers:
        return MIXED if texts or others else NUMBERS
    return STRINGS if texts else UNTYPED


def check_width(source: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise DataError(f"{source} has {columns} columns, and the limit is {MAX_COLUMNS}.")


def _shown(value: pa.Scalar) -> str:
    try:
        text = str(value) if value.is_valid else ""
    except (OverflowError, ValueError):  # A date that Python cannot hold.
        text = str(value.cast(pa.string()))
    return '"' + text.replace('"', '""') + '"' if any(mark in text for mark in ',"\r\n') else text
