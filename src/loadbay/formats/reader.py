"""Picks the reader for a file by its first bytes, and by its name where they leave a doubt."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from loadbay.core.errors import DataError
from loadbay.definitions.files import FileFormat
from loadbay.formats import columnar, json_files, workbook_limits, workbooks
from loadbay.formats.archives import ZIP_MARKS, Unpacker, chosen_members, compression_of
from loadbay.formats.chunks import MAX_NESTING, PIECE_BYTES, Piece
from loadbay.formats.delimited import DelimitedReader
from loadbay.formats.streams import in_utf8

_PARQUET_MARK = columnar.PARQUET_MARK + b"\x15"
_ARROW_MARKS = (columnar.ARROW_MARK, columnar.ARROW_STREAM_MARK)
_BINARY_MARKS = (_PARQUET_MARK, *_ARROW_MARKS, *ZIP_MARKS, workbooks.XLS_MARK)
_PACKED_SUFFIX = re.compile(r"(\.(gz|gzip|bz2|zst|zstd))+$")
_UNSUPPORTED = {
    "a tar archive": re.compile(rb".{257}ustar(\x0000|  \x00)", re.DOTALL),
    "an xz, 7z or RAR archive": re.compile(rb"\xfd7zXZ\x00|7z\xbc\xaf\x27\x1c|Rar!\x1a\x07"),
    "a PDF document": re.compile(rb"%PDF-\d"),
    "HTML or XML": re.compile(rb"(\xef\xbb\xbf)?\s*<(\?xml\s|!doctype html|html[\s>]|table[\s>])", re.IGNORECASE),
}


@dataclass(frozen=True)
class _Place:
    """A file, or something packed in one."""

    source: str
    unpacker: Unpacker
    # None once an archive has used it.
    member: str | None
    depth: int = 0

    def inside(self) -> "_Place":
        if self.depth >= MAX_NESTING:
            raise DataError(f"{self.source} is packed more often than the limit of {MAX_NESTING} times over.")
        return replace(self, depth=self.depth + 1)


class Reader:
    """Reads the files of one feed, one after another."""

    def __init__(self, format: FileFormat, width: int | None = None) -> None:
        self._format = format
        self._delimited = DelimitedReader(format, width)

    def pieces(self, path: Path, source: str) -> Iterator[Piece]:
        """Raise `DataError`, here or when a piece is parsed, if the file as a whole cannot be read."""
        with path.open("rb") as file:
            yield from self._of_file(file, _Place(source, Unpacker(file, source), self._format.member))

    def _of_file(self, file: BinaryIO, place: _Place) -> Iterator[Piece]:
        head = file.read(16)
        file.seek(0)
        if compression := compression_of(head):
            return self._of_stream(place.unpacker.decompressed(file, place.source, compression), place.inside())
        if head.startswith(_PARQUET_MARK):
            return columnar.parquet_pieces(file, place.source)
        if head.startswith(_ARROW_MARKS):
            return columnar.arrow_pieces(file, place.source)
        if head.startswith(ZIP_MARKS):
            return self._of_zip(file, place)
        if head.startswith(workbooks.XLS_MARK):
            return workbooks.pieces(file, place.source, self._format)
        return self._of_stream(iter(partial(file.read, PIECE_BYTES), b""), place)

    def _of_stream(self, blocks: Iterator[bytes], place: _Place) -> Iterator[Piece]:
        head = next(blocks, b"")
        blocks = chain([head], blocks)
        if head.startswith(_BINARY_MARKS) or compression_of(head):
            with _spooled(blocks) as file:
                yield from self._of_file(file, place)
            return
        if sort := next((sort for sort, mark in _UNSUPPORTED.items() if mark.match(head)), None):
            hint = " Set `member` to the files to load." if place.source != place.unpacker.source else ""
            raise DataError(f"{place.source} is {sort}, which loadbay does not read.{hint}")
        yield from self._of_text(in_utf8(blocks, place.source, self._format.encoding), place)

    def _of_text(self, blocks: Iterator[bytes], place: _Place) -> Iterator[Piece]:
        head = next(blocks, b"")
        blocks, name = chain([head], blocks), _PACKED_SUFFIX.sub("", place.source.lower())
        if name.endswith(json_files.SUFFIXES) or (self._format.delimiter is None and json_files.is_json(head)):
            is_named_lines = name.endswith(json_files.LINES_SUFFIXES)
            return json_files.pieces(blocks, place.source, place.member, is_named_lines=is_named_lines)
        return self._delimited.pieces(blocks, place.source)

    def _of_zip(self, file: BinaryIO, place: _Place) -> Iterator[Piece]:
        source, unpacker = place.source, place.unpacker
        archive = unpacker.open_zip(file, source)
        names = set(archive.namelist())
        if workbooks.XLSX_PART in names:
            unpacker.check_sizes(archive.infolist())
            parts = {part.filename: unpacker.extracted(archive, part, source) for part in archive.infolist()}
            workbook_limits.check(source, parts)
            yield from workbooks.pieces(file, source, self._format)
            return
        if "[Content_Types].xml" in names or {"mimetype", "content.xml"} <= names:
            raise DataError(f"{source} is an office document, but not XLSX or XLS. Save it as one of those.")
        members = chosen_members(archive, source, place.member)
        unpacker.check_sizes(list(members.values()))
        for name, member in members.items():
            inner = replace(place.inside(), source=f"{source}/{name}", member=None)
            yield from self._of_stream(unpacker.extracted(archive, member, inner.source), inner)


@contextmanager
def _spooled(blocks: Iterator[bytes]) -> Iterator[BinaryIO]:
    """Give a format that is not read from start to end a file, which has no name."""
    with TemporaryFile() as file:
        file.writelines(blocks)
        file.seek(0)
        yield file
