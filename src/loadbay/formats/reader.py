"""Picks the reader for a file by its first bytes."""

from collections.abc import Iterator
from pathlib import Path

from loadbay.definitions.files import FileFormat
from loadbay.formats import columnar
from loadbay.formats.chunks import Piece
from loadbay.formats.delimited import DelimitedReader
from loadbay.formats.streams import compression_of, in_utf8, unpacked


class Reader:
    """Reads the files of one feed, one after another."""

    def __init__(self, format: FileFormat, width: int | None = None) -> None:
        self._format = format
        self._delimited = DelimitedReader(format, width)

    def pieces(self, path: Path, source: str) -> Iterator[Piece]:
        """Raise `DataError`, here or when a piece is parsed, if the file as a whole cannot be read."""
        with path.open("rb") as file:
            head = file.read(16)
            file.seek(0)
            if head.startswith(columnar.PARQUET_MARK + b"\x15"):
                yield from columnar.parquet_pieces(file, source)
            elif head.startswith((columnar.ARROW_MARK, columnar.ARROW_STREAM_MARK)):
                yield from columnar.arrow_pieces(file, source)
            else:
                blocks = in_utf8(unpacked(file, source, compression_of(head)), source, self._format.encoding)
                yield from self._delimited.pieces(blocks, source)
