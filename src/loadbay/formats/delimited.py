"""Reads delimited text: cuts it into runs of whole records, and has Arrow split each into text columns."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from loadbay.core.buffers import Mask, Positions, text_buffers, to_mask
from loadbay.core.errors import DataError
from loadbay.core.steps import Reject
from loadbay.definitions.files import FileFormat
from loadbay.formats import margins
from loadbay.formats.chunks import MAX_RECORD_BYTES, PIECE_BYTES, UNTYPED, Chunk, Piece
from loadbay.formats.layout import STAND_IN, Layout, find_layout, fits, given_syntax, split_cells
from loadbay.formats.records import Records
from loadbay.formats.streams import not_utf8

_LINE_END = re.compile(rb"[\r\n]")


class DelimitedReader:
    """Reads the files of one feed. They mostly begin alike, so a layout serves again for the same first bytes."""

    def __init__(self, format: FileFormat, width: int | None = None) -> None:
        self._format, self._width = format, width
        self._long_delimiter = (format.delimiter or "").encode() if len((format.delimiter or "").encode()) > 1 else None
        self._last: _Parser | None = None

    def pieces(self, blocks: Iterator[bytes], source: str) -> Iterator[Piece]:
        parser, rest, line = None, b"", 1
        for block, is_last in _with_last(blocks):
            if self._long_delimiter and STAND_IN in block:
                raise DataError(f"{source} holds U+001F, which cannot be read with a delimiter of several bytes.")
            data = self._one_byte_syntax(rest + block)
            notes: list[str] = []
            if parser is None:
                parser = self._parser(data, source)
                if not is_last and not (parser and _LINE_END.search(data, len(parser.layout.top))):
                    if len(data) > MAX_RECORD_BYTES:
                        raise DataError(f"{source} has no row within the limit of {MAX_RECORD_BYTES >> 20} MB.")
                    parser, rest = None, data
                    continue
                if parser is None:
                    return
                data, line = data[len(parser.layout.top) :], parser.layout.top_lines + 1
                notes = [f"{source}: skipped above the header: {title[:200]}" for title in parser.layout.titles]
                notes += [f"{source}: skipped under the header: {text[:200]}" for text in parser.layout.subheader]
            records = Records(data, parser.layout.syntax, line)
            length, lines = (len(data), 0) if is_last else records.whole_part()
            if length:
                yield Piece(length, partial(parser.parse, source, records, length, is_last, notes))
            if not is_last:
                rest, line = data[length:], line + lines
                if len(rest) > MAX_RECORD_BYTES:
                    raise DataError(
                        f"{source}, line {line}: the record is longer than the limit of {MAX_RECORD_BYTES >> 20} MB. "
                        "Is a quote opened there and never closed?"
                    )

    def _parser(self, head: bytes, source: str) -> "_Parser | None":
        if not (self._last and fits(self._last.layout, head)):
            layout = find_layout(source, head, self._format, self._width)
            self._last = _Parser(layout, self._format.skip_footer, self._long_delimiter) if layout else None
        return self._last

    def _one_byte_syntax(self, data: bytes) -> bytes:
        if self._long_delimiter:
            data = data.replace(self._long_delimiter, STAND_IN)
        syntax = given_syntax(self._format)
        return Records(data, syntax).with_line_feeds() if syntax.line_end else data


@dataclass
class _Parser:
    layout: Layout
    skip_footer: int | None
    long_delimiter: bytes | None

    def parse(self, source: str, records: Records, length: int, is_last: bool, notes: list[str]) -> Chunk:
        """Parse the first `length` bytes."""
        if is_last:
            length, footer = self._without_footer(source, records)
            notes = notes + [f"{source}: skipped below the table: {text[:200]}" for text in footer]
        if records.open_quote is not None and records.open_quote < length:
            raise DataError(
                f"{source}, line {records.line_at(records.open_quote)}: a quote is opened and never closed."
            )
        rejects: list[Reject] = []
        dropped: Sequence[int] = ()
        rows = self._read_if_regular(records, length)
        if rows is None:
            mended, dropped, rejects = self._mend(source, records, length)
            rows = self._read_mended(source, records, length, mended)
        blank = _blank_rows(rows, quotes_all=self.layout.quotes_all)
        if skipped := len(dropped) - len(rejects) + (0 if blank is None else int(blank.sum())):
            notes = [*notes, f"{source}: skipped {skipped} row{'s' * (skipped != 1)}, blank or repeating the header."]

        def places() -> Positions:
            """The record that each row was read from."""
            kept = (records.widths > 0) & (records.ends <= length)
            kept[list(dropped)] = False
            return np.flatnonzero(kept) if blank is None else np.flatnonzero(kept)[~blank]

        return Chunk(
            source,
            self._named(rows if blank is None else rows.filter(~blank)),
            lambda: records.lines[places()],
            lambda at: [self._text(records, record) for record in places()[at]],
            {**self.layout.dialect, "quotes_all": self.layout.quotes_all},
            rejects,
            notes,
            header=self._header,
        )

    def _read_if_regular(self, records: Records, length: int) -> pa.RecordBatch | None:
        if len(records.misclosed) or self._repeated_headers(records, length):
            return None
        try:
            data = memoryview(records.data)[:length]
            if not records.data.isascii():
                str(data, "utf-8")
            return self._read(data)
        except (pa.ArrowInvalid, UnicodeError):
            return None

    def _read_mended(self, source: str, records: Records, length: int, mended: bytes) -> pa.RecordBatch:
        try:
            records.data[:length].decode()
        except UnicodeDecodeError as error:
            raise not_utf8(source, records.line_at(error.start)) from None
        try:
            return self._read(memoryview(mended))
        except pa.ArrowInvalid as error:
            raise DataError(f"{source}, from line {records.first_line}: {error}") from None

    def _read(self, data: memoryview) -> pa.RecordBatch:
        names, parse, convert = self._options
        # Arrow would drop a byte-order mark at the start of any piece, so none is left there.
        is_framed = bytes(data[:1]) != b"\xef" and bytes(data[-1:]) == b"\n"
        source = pa.py_buffer(data if is_framed else b"\n" + data + b"\n")
        read = csv.ReadOptions(use_threads=False, block_size=source.size + 1, column_names=names)
        table = csv.read_csv(source, read, parse, convert)
        batches = table.combine_chunks().to_batches()
        return batches[0] if batches else pa.RecordBatch.from_pylist([], table.schema)

    def _mend(self, source: str, records: Records, length: int) -> tuple[bytes, list[int], list[Reject]]:
        """Return the records that can be read, with the usual number of fields, and what became of the others."""
        width, delimiter = len(self.layout.names), self.layout.syntax.delimiter
        misclosed = set(records.record_at(records.misclosed[records.misclosed < length]).tolist())
        repeated = set(records.record_at(np.array(self._repeated_headers(records, length), np.int64)).tolist())
        odd = np.flatnonzero((records.widths != width) & (records.widths > 0) & (records.ends <= length))
        # Where rows end with a separator, a longer one must keep it, or its values have shifted.
        trailing = delimiter * (width > self.layout.least_width)
        parts, done, dropped, rejects = [], 0, [], []
        for record in sorted({*odd.tolist(), *misclosed, *repeated}):
            parts.append(records.data[done : records.starts[record]])
            done, text, found = int(records.ends[record]), records.text(record), int(records.widths[record])
            line, extra = int(records.lines[record]), found - width
            if record in misclosed and (b"\n" in text or b"\r" in text):
                raise DataError(f"{source}, line {line}: a quote is opened and never closed.")
            if record in misclosed:
                reason = "a quoted field goes on after its closing quote (set `escape` or `quote` if that is meant)"
            elif text.removeprefix(BOM_UTF8) == self.layout.header or not text.strip(delimiter + b" \t"):
                reason = None
            elif found >= self.layout.least_width and (extra <= 0 or text.endswith(delimiter * extra + trailing)):
                parts.append((text[:-extra] if extra > 0 else text + delimiter * -extra) + b"\n")
                continue
            else:
                reason = self._wrong_width(found, is_at_end=len(records.ends) - record <= 5)
            dropped.append(record)
            if reason:
                rejects.append(Reject(source, line, None, self._text(records, record), reason))
        return b"".join([*parts, records.data[done:length]]), dropped, rejects

    def _wrong_width(self, found: int, *, is_at_end: bool) -> str:
        expected = self.layout.least_width
        reason = (
            f"the row has {found} field{'s' * (found != 1)} where {expected} {'is' if expected == 1 else 'are'} due"
        )
        if expected == 1:
            return reason + " (set `skip` if the header is further down, or `delimiter` if it is another)"
        return reason + (" (set `skip_footer` if it is a note)" if is_at_end and found < expected else "")

    def _repeated_headers(self, records: Records, length: int) -> list[int]:
        """Return where the header stands again, as it does in files that were joined."""
        header = self.layout.header
        if not header or self.layout.least_width < 2 or records.data.find(header, 0, length) < 0:
            return []
        found = re.finditer(rb"(?:%b)?%b(?=[\r\n]|\Z)" % (BOM_UTF8, re.escape(header)), records.data[:length])
        places = np.intersect1d([match.start() for match in found], records.starts)
        return [int(place) for place in places]

    def _without_footer(self, source: str, records: Records) -> tuple[int, list[str]]:
        count, data = self.skip_footer, records.data
        if count == 0 or (count is None and self._ends_with_a_row(data)):
            return len(data), []
        end = len(records.ends)
        if count is None:
            places = range(max(end - margins.FOOTER_RECORDS, 0), end)
            tail = [split_cells(records.text(at), records.syntax) for at in places]
            first = end - margins.count_footer(source, tail, margins.Body.of(tail))
            # What follows an open quote is of unknown length, so it cannot pass for a note.
            first = end if records.open_quote is not None else first
        else:
            filled = np.flatnonzero(records.widths)
            first = int(filled[-count]) if count < len(filled) else 0
        texts = (self._text(records, at).strip(self.layout.dialect["delimiter"]) for at in range(first, end))
        return int(records.starts[first]) if first < end else len(data), [text for text in texts if text]

    def _ends_with_a_row(self, data: bytes) -> bool:
        tail, syntax = data[-65536:].rstrip(b"\r\n"), self.layout.syntax
        line = tail[max(tail.rfind(b"\n"), tail.rfind(b"\r")) + 1 :]
        is_whole = not syntax.quote or line.count(syntax.quote) % 2 == 0
        return is_whole and not margins.may_end_footer(split_cells(line, syntax))

    def _named(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        columns = rows.columns
        if self.long_delimiter:
            columns = [pc.replace_substring(column, STAND_IN, self.long_delimiter) for column in columns]
        width = len(columns)
        while width > self.layout.least_width and columns[width - 1].null_count == len(rows):
            width -= 1
        schema = self._schema if width == len(columns) else pa.schema(list(self._schema)[:width])
        return pa.RecordBatch.from_arrays(columns[:width], schema=schema)

    def _text(self, records: Records, record: int) -> str:
        text = records.text(record)
        return (text.replace(STAND_IN, self.long_delimiter) if self.long_delimiter else text).decode(errors="replace")

    @cached_property
    def _header(self) -> str:
        return (self.layout.header or b"").replace(STAND_IN, self.long_delimiter or STAND_IN).decode(errors="replace")

    @cached_property
    def _schema(self) -> pa.Schema:
        return pa.schema([pa.field(name, pa.string(), metadata=UNTYPED) for name in self.layout.names])

    @cached_property
    def _options(self) -> tuple[list[str], csv.ParseOptions, csv.ConvertOptions]:
        syntax, names = self.layout.syntax, [str(place) for place in range(len(self.layout.names))]
        parse = csv.ParseOptions(
            delimiter=syntax.delimiter.decode(),
            quote_char=syntax.quote.decode() if syntax.quote else False,
            escape_char=syntax.escape.decode() if syntax.escape else False,
            # Arrow needs this only to cut its input into blocks, and gets one block that ends with a record.
            newlines_in_values=False,
        )
        convert = csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
            # One check of all the bytes is quicker than Arrow's of each value.
            check_utf8=False,
        )
        return names, parse, convert


def _with_last(blocks: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Yield each block and whether it is the last. A short end joins the one before, to keep a footer whole."""
    held = b""
    for block in blocks:
        if len(held) >= PIECE_BYTES // 2 and len(block) >= PIECE_BYTES // 4:
            yield held, False
            held = b""
        held += block
    # Programs from the days of DOS end a file with Ctrl-Z.
    yield held.removesuffix(b"\x1a"), True


def _blank_rows(rows: pa.RecordBatch, *, quotes_all: bool) -> Mask | None:
    """Return which rows are nothing but separators, or None if there are none."""
    if quotes_all and rows.num_columns > 1:
        empty = [np.diff(text_buffers(column)[0]) == 0 for column in rows.columns]
    elif all(column.null_count for column in rows.columns):
        empty = [to_mask(column.is_null()) for column in rows.columns]
    else:
        return None
    blank = np.logical_and.reduce(empty)
    return blank if blank.any() else None
