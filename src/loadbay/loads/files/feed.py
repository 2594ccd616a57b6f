"""Reads a load's files into chunks under the names of the table's columns."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from loadbay.core.errors import DataError
from loadbay.core.threads import map_ahead
from loadbay.core.types import TEXT, TIMESTAMPTZ
from loadbay.definitions.files import ColumnSettings
from loadbay.formats.chunks import PIECE_BYTES, UNTYPED, Chunk, Piece
from loadbay.formats.reader import Reader
from loadbay.loads.files.captures import check_dates
from loadbay.loads.files.mending import header_of
from loadbay.loads.files.pattern import Capture
from loadbay.loads.files.settings import Settings
from loadbay.writing.naming import column_names, fold, new_origins

LINEAGE = (pa.field("_file", TEXT), pa.field("_line", pa.int64()), pa.field("_loaded_at", TIMESTAMPTZ))
THREADS = max(min(pa.cpu_count(), 4), 2)
R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class Input:
    """A file to load."""

    # For messages, and below its folder.
    source: str
    name: str
    path: Path
    size: int
    captured: dict[str, str] = field(default_factory=dict)


Part = tuple[Input, Chunk | DataError]


class Feed:
    def __init__(
        self,
        settings: Settings,
        captures: Sequence[Capture],
        existing: Sequence[str],
        longest_name: int,
        time: datetime,
    ) -> None:
        self.settings, self._captures, self._time = settings, captures, time
        self._existing, self._longest = list(existing), longest_name
        self._known = list(existing)
        # The header behind each numbered or shortened column. It is kept with the stream.
        self.origins: dict[str, str] = {}
        self._schemas: dict[tuple[bytes, bool], tuple[pa.Schema, list[int]]] = {}
        self._lock = threading.Lock()
        # By source, for its rejects.
        self.headers: dict[str, str | None] = {}
        self._fields = [field for field in settings.fields if field.constant is None]
        self._constants = {field.name: field.constant for field in settings.fields if field.constant is not None}
        self._added = [pa.field(name, TEXT, metadata=UNTYPED) for name in self._constants]
        # One name is no evidence for a type: shop 12 may be followed by shop 12b.
        self._added += [pa.field(c.name, TEXT, metadata=UNTYPED if c.date_format else None) for c in captures]
        self._added += LINEAGE if settings.lineage else ()
        self._settings = {fold(c.name): ColumnSettings(date_format=c.date_format) for c in captures if c.date_format}
        self._settings |= {fold(name): own for name, own in settings.columns.items()}

    def column_settings(self, name: str) -> ColumnSettings | None:
        return self._settings.get(fold(name)) if self._settings else None

    def is_added(self, name: str) -> bool:
        """Whether the column comes from the load and not from the files' contents."""
        return any(fold(name) == fold(added.name) for added in self._added)

    def scan(
        self, files: Sequence[Input], work: Callable[[list[Part]], R], skip: Callable[[Input], bool]
    ) -> Generator[R, None, None]:
        """Yield `work` on the files' chunks, in order. Small files come several to a call, to share its cost."""
        return map_ahead(lambda group: work(self._parsed(group)), self._groups(files, skip), THREADS)

    def first_part(self, files: Sequence[Input]) -> tuple[Input, Chunk] | None:
        """Return the first chunk that has rows, of the first file that can be read."""
        for file, piece in self._pieces(files, lambda _: False):
            _, chunk = self._parsed([(file, piece)])[0]
            if isinstance(chunk, Chunk) and len(chunk.rows):
                return file, chunk
        return None

    def _groups(
        self, files: Sequence[Input], skip: Callable[[Input], bool]
    ) -> Iterator[list[tuple[Input, Piece | DataError]]]:
        group, size = [], 0
        for file, piece in self._pieces(files, skip):
            group.append((file, piece))
            size += piece.size if isinstance(piece, Piece) else 0
            if size >= PIECE_BYTES // 2:
                yield group
                group, size = [], 0
        if group:
            yield group

    def _pieces(
        self, files: Sequence[Input], skip: Callable[[Input], bool]
    ) -> Iterator[tuple[Input, Piece | DataError]]:
        reader = Reader(self.settings.format, len(self._fields) or None)
        for file in files:
            try:
                check_dates(file.source, self._captures, file.captured)
                for piece in reader.pieces(file.path, file.source):
                    if skip(file):
                        break
                    yield file, piece
            except DataError as error:
                yield file, error

    def _parsed(self, group: list[tuple[Input, Piece | DataError]]) -> list[Part]:
        parts: list[Part] = []
        for file, piece in group:
            try:
                parts.append((file, self._labelled(file, piece) if isinstance(piece, Piece) else piece))
            except DataError as error:
                parts.append((file, error))
        return parts

    def _labelled(self, file: Input, piece: Piece) -> Chunk:
        chunk = piece.parse()
        self.headers[chunk.source] = header_of(chunk, self.settings.format)
        schema, places = self._schema(chunk)
        rows, count = chunk.rows, len(chunk.rows)
        columns = rows.columns
        if self.settings.format.null_values or self._settings:
            columns = [self._with_nulls(rows[place], name) for place, name in zip(places, schema.names, strict=False)]
        elif len(places) < len(columns):
            columns = [columns[place] for place in places]
        columns += [pa.repeat(text, count) for text in (*self._constants.values(), *file.captured.values())]
        if self.settings.lineage:
            name = file.name + chunk.source[len(file.source) :]
            time = pa.scalar(self._time, TIMESTAMPTZ)
            columns += [pa.repeat(name, count), pa.array(chunk.lines(), pa.int64()), pa.repeat(time, count)]
        rows = pa.RecordBatch.from_arrays(columns, schema=schema)
        if self._constants and chunk.dialect.get("header") is False:
            # Constants stand where the description lists them.
            read, constant = iter(range(len(places))), iter(range(len(places), len(columns)))
            listed = [next(read if f.constant is None else constant) for f in self.settings.fields if f.name]
            rows = rows.select([*listed, *constant])
        return replace(chunk, rows=rows, size=piece.size)

    def _with_nulls(self, values: pa.Array, name: str) -> pa.Array:
        own = self.column_settings(name)
        words = self.settings.format.null_values if own is None or own.null_values is None else own.null_values
        if not words or values.type != TEXT:
            return values
        return pc.if_else(pc.is_in(values, pa.array(words, TEXT)), pa.scalar(None, TEXT), values)

    def _schema(self, chunk: Chunk) -> tuple[pa.Schema, list[int]]:
        """Return the labelled chunk's schema, and the places of the file's columns that it keeps."""
        key = (chunk.rows.schema.serialize().to_pybytes(), chunk.dialect.get("header") is False)
        with self._lock:
            if key not in self._schemas:
                header = self._header(chunk.rows.schema.names, is_headless=key[1])
                places = [place for place, name in enumerate(header) if name is not None]
                fields = [chunk.rows.schema.field(place).with_nullable(True) for place in places] + self._added
                # The load's own columns are named first, so that a file's namesake does not displace one.
                wanted = [added.name for added in self._added] + [
                    header[place] or f"column_{place + 1}" for place in places
                ]
                names = column_names(wanted, self._known, self._longest, self.origins)
                self.origins |= new_origins(wanted, names, self._known)
                self._known += [name for name in names if name not in self._known]
                names = names[len(self._added) :] + names[: len(self._added)]
                self._schemas[key] = pa.schema(map(pa.Field.with_name, fields, names)), places
            return self._schemas[key]

    def _header(self, names: list[str], *, is_headless: bool) -> Sequence[str | None]:
        """Without a header, fields are the description's columns, or else the table's, in order."""
        if not is_headless:
            return [name.strip() for name in names]
        if self._fields:
            return [field.name for field in self._fields]
        own = [name for name in self._existing if not self.is_added(name)]
        return (own + names[len(own) :])[: len(names)]
