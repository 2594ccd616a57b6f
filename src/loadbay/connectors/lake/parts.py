"""Writes batches as a table's new files, on a thread of its own, so that their source goes on meanwhile."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import pyarrow as pa

from loadbay.connectors.lake.formats import DataFile, Format, Writer

_GROUP_ROWS, _GROUP_BYTES = 122_880, 16 << 20
# A change to one row rewrites its file.
FILE_ROWS, _FILE_BYTES = 4 * _GROUP_ROWS, 128 << 20


def write_parts(
    format: Format, folder: str, next_name: Callable[[], str], batches: Iterable[pa.RecordBatch]
) -> list[DataFile]:
    parts, written = _Parts(format, folder, next_name), None
    try:
        with ThreadPoolExecutor(1, "lake") as thread:
            for group in _groups(batches):
                _finish(written)
                written = thread.submit(parts.write, group)
            _finish(written)
        parts.end_file()
    finally:
        if parts.writer:
            parts.writer.close()
    return parts.files


class _Parts:
    def __init__(self, format: Format, folder: str, next_name: Callable[[], str]) -> None:
        self._format, self._folder, self._next_name = format, folder, next_name
        self.files: list[DataFile] = []
        self.writer: Writer | None = None
        self._name, self._rows, self._bytes = "", 0, 0

    def write(self, group: pa.Table) -> None:
        if self.writer is None:
            self._name, self._rows, self._bytes = self._next_name(), 0, 0
            self.writer = self._format.writer(self._format.place.draft(self._path()), group.schema)
        self.writer.write_table(group)
        self._rows, self._bytes = self._rows + len(group), self._bytes + group.nbytes
        if self._format.splits and (self._rows >= FILE_ROWS or self._bytes >= _FILE_BYTES):
            self.end_file()

    def end_file(self) -> None:
        writer, self.writer, place = self.writer, None, self._format.place
        if writer:
            writer.close()
            self.files.append(DataFile(self._name, place.draft(self._path()).stat().st_size, self._rows))
            place.keep(self._path())

    def _path(self) -> str:
        return self._format.drafted(self._folder, self._name)


def _finish(written: Future[None] | None) -> None:
    if written:
        written.result()


def _groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        while rows + len(batch) >= _GROUP_ROWS:
            yield pa.Table.from_batches([*held, batch[: _GROUP_ROWS - rows]])
            held, batch, rows, size = [], batch[_GROUP_ROWS - rows :], 0, 0
        held.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes
        if size > _GROUP_BYTES:
            yield pa.Table.from_batches(held)
            held, rows, size = [], 0, 0
    if rows:
        yield pa.Table.from_batches(held)
