"""Decides from the top of a delimited file what its settings leave open: separator, title lines and header."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from loadbay.core.errors import DataError
from loadbay.definitions.files import FileFormat
from loadbay.formats.chunks import MAX_RECORD_BYTES, check_width
from loadbay.formats.margins import Cells, count_subheader, find_header, may_be_subheader
from loadbay.formats.records import Records, Syntax
from loadbay.formats.streams import not_utf8

# In a tie the earlier wins: a comma is the likeliest to stand inside a value.
DELIMITERS = (b"\t", b";", b"|", b"\x01", b"\x1f", b",", b"^", b"~")
# Stands in for a separator of several bytes, which Arrow cannot split on.
STAND_IN = b"\x1f"
_HINT = re.compile(rb'"?sep=(.)"?[,;\t]*(\r\n|\r|\n)', re.IGNORECASE)
_SAMPLE_BYTES, _SAMPLE_RECORDS = 1 << 16, 100

csv.field_size_limit(MAX_RECORD_BYTES)


@dataclass(frozen=True)
class Layout:
    syntax: Syntax
    # The bytes above the first row, and the lines they take.
    top: bytes
    top_lines: int
    header: bytes | None
    # One for each field that most rows have. Those after the named ones are blank.
    names: tuple[str, ...]
    # The fields that a row must have: trailing separators may come and go.
    least_width: int
    # Where every value is quoted, "" says no more than an empty field does.
    quotes_all: bool
    titles: tuple[str, ...]
    # Units and rules under the header.
    subheader: tuple[str, ...]
    dialect: dict[str, Any]


def given_syntax(format: FileFormat) -> Syntax:
    delimiter = (format.delimiter or ",").encode()
    return Syntax(
        delimiter if len(delimiter) == 1 else STAND_IN,
        format.quote.encode() or None,
        format.escape.encode() if format.escape and format.escape != format.quote else None,
        format.line_end.encode() if format.line_end and format.line_end.strip("\r\n") else None,
    )


def find_layout(source: str, head: bytes, format: FileFormat, width: int | None) -> Layout | None:
    """Return None for a file without records. `width` is the number of fields, where a description gives it."""
    syntax, start = given_syntax(format), 0
    hint = _HINT.match(head)
    if format.skip:
        breaks = Records(head, replace(syntax, quote=None)).breaks
        start = int(breaks[format.skip - 1]) + 1 if len(breaks) >= format.skip else len(head)
    elif hint:
        start = hint.end()
    sample = _sample(head[start:])
    if format.delimiter is None:
        syntax = replace(syntax, delimiter=hint[1] if hint else _find_delimiter(sample, syntax))
    records = Records(sample, syntax, len(Records(head[:start], replace(syntax, quote=None)).breaks) + 1)
    rows = [split_cells(records.text(at), syntax) for at in range(min(len(records.ends), _SAMPLE_RECORDS))]
    if not any(cell.strip() for row in rows for cell in row):
        if len(rows) < _SAMPLE_RECORDS:
            return None
        raise DataError(f"{source} starts with {len(rows)} blank lines. Set `skip` to the number above the table.")
    if b"\0" in records.text(0) and format.header is not False:
        raise DataError(f"{source} is not text, or is UTF-16 without a byte-order mark. If so, set `encoding`.")

    at = _header_place(source, rows, format)
    subheader = [] if at is None else rows[at + 1 :][: count_subheader(rows[at + 1 :])]
    first = 0 if at is None else at + 1 + len(subheader)
    top = head[: start + (int(records.ends[first - 1]) if first else 0)]
    below = [row for row in rows[first:] if row != [""]]
    usual = Counter(map(len, below)).most_common(1)[0][0] if below else 0
    names = [""] * (width or usual) if at is None else _names(source, records, at, rows[at], usual)
    check_width(source, len(names))
    least = len(names) if at is None else max((n + 1 for n, name in enumerate(names) if name.strip()), default=1)
    top_lines = len(Records(top, replace(syntax, quote=None)).breaks)
    skip = top_lines if at is None else len(Records(top[: start + int(records.starts[at])], syntax).breaks)
    delimiter = format.delimiter or syntax.delimiter.decode(errors="replace")
    return Layout(
        syntax,
        top,
        top_lines,
        None if at is None else records.text(at),
        tuple(names),
        least,
        first < len(rows) and _quotes_all(records.text(first), rows[first], syntax),
        tuple(delimiter.join(row).strip(delimiter) for row in rows[: at or 0] if any(row)),
        tuple(map(delimiter.join, subheader)),
        {"format": "csv", "delimiter": delimiter, "header": at is not None, "skip": skip},
    )


def fits(layout: Layout, head: bytes) -> bool:
    """Whether another file has the same top and a first row of the same form."""
    if not (layout.header and layout.top.endswith(b"\n") and head.startswith(layout.top)):
        return False
    record = head[len(layout.top) : max(head.find(b"\n", len(layout.top)), 0)].rstrip(b"\r")
    if b"\r" in record or (layout.syntax.quote and record.count(layout.syntax.quote) % 2):
        return False
    cells = split_cells(record, layout.syntax)
    # A row that starts blank may be a second header line.
    if len(cells) != len(layout.names) or not cells[0].strip() or may_be_subheader(cells):
        return False
    return _quotes_all(record, cells, layout.syntax) == layout.quotes_all


def split_cells(record: bytes, syntax: Syntax) -> Cells:
    reader = csv.reader(
        [record.decode(errors="replace")],
        delimiter=syntax.delimiter.decode(errors="replace"),
        quotechar=syntax.quote.decode() if syntax.quote else None,
        quoting=csv.QUOTE_MINIMAL if syntax.quote else csv.QUOTE_NONE,
        escapechar=syntax.escape.decode() if syntax.escape else None,
    )
    return next(reader) or [""]


def _sample(head: bytes) -> bytes:
    """Return whole lines: enough to see a table's start, however wide it is."""
    size = _SAMPLE_BYTES
    while size < len(head) and max(head.count(b"\n", 0, size), head.count(b"\r", 0, size)) < _SAMPLE_RECORDS // 5:
        size *= 4
    if size >= len(head):
        return head
    return head[: max(head.rfind(b"\n", 0, size), head.rfind(b"\r", 0, size - 1)) + 1]


def _find_delimiter(sample: bytes, syntax: Syntax) -> bytes:
    scores: dict[bytes, int] = {}
    commas = Records(sample, replace(syntax, delimiter=b","))
    for delimiter in filter(sample.__contains__, DELIMITERS):
        records = Records(sample, replace(syntax, delimiter=delimiter))
        places = np.flatnonzero(records.widths[:_SAMPLE_RECORDS])
        widths = records.widths[places].tolist()
        for usual, even in Counter(width for width in widths if width > 1).most_common(1):
            first = widths.index(usual)
            is_table = even > 1 and widths[first + 1] == usual
            if widths[0] > 1 or even * 2 > len(widths) or is_table:
                scores[delimiter] = even * 2 + (first == 0) - len(records.misclosed) * 2
            # Decimal commas may split more records than the separator does, but they do not split its header.
            if is_table and commas.widths[commas.record_at(records.starts[places[first]])] == 1:
                scores[delimiter] += even
    return max(scores, key=scores.__getitem__, default=b",")


def _header_place(source: str, rows: list[Cells], format: FileFormat) -> int | None:
    if format.header is False:
        return None
    if format.skip is None and format.header is None:
        return find_header(source, rows)
    return next(place for place, row in enumerate(rows) if any(cell.strip() for cell in row))


def _names(source: str, records: Records, at: int, cells: Cells, usual: int) -> list[str]:
    try:
        records.text(at).decode()
    except UnicodeError:
        raise not_utf8(source, int(records.lines[at])) from None
    if records.open_quote is not None and records.open_quote < records.ends[at]:
        raise DataError(f"{source}, line {records.lines[at]}: a quote is opened and never closed.")
    # A separator at the end of every row, but not of the header, adds no column.
    trailing = records.text(min(at + 1, len(records.ends) - 1)).endswith(records.syntax.delimiter)
    return [*cells, *[""] * (usual - len(cells) if trailing else 0)]


def _quotes_all(record: bytes, cells: Cells, syntax: Syntax) -> bool:
    quote = syntax.quote or b""
    return bool(quote) and record.startswith(quote) and record.count(quote + syntax.delimiter + quote) >= len(cells) - 1
