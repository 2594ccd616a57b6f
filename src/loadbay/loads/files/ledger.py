"""The record, in the target, of every file that was delivered to a table. It alone decides what is new."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal

import pyarrow as pa
import xxhash

from loadbay.core.types import TEXT, Column
from loadbay.writing.bookkeeping import FILES, Stream
from loadbay.writing.target import Target

# All the file loads of a table share one stream, so that editing a load's folder or pattern repeats nothing.
FEED = "files"
_MOST_PARAMETERS = 2000
# More than one commit can have.
_PLACES = 10**7


@dataclass(frozen=True)
class Line:
    # The stream's version that wrote it, and its place in that commit.
    version: int
    place: int
    path: str
    stamp: str
    digest: str
    size: int
    outcome: Literal["loaded", "duplicate", "failed", "undone"]
    loaded: int
    rejected: int
    error: str | None
    time: str

    @property
    def number(self) -> int:
        """It rises with each line."""
        return self.version * _PLACES + self.place

    @property
    def delivery(self) -> str:
        return delivery_id(self.time, self.path)


def delivery_id(time: str, path: str) -> str:
    """A hash, since it is kept in the catalog and a path may hold a secret."""
    return xxhash.xxh3_64_hexdigest(f"{time} {path}".encode(errors="backslashreplace"))


class Ledger:
    def __init__(self, target: Target, stream: Stream) -> None:
        self._database, self._stream = target.database, stream
        self._table = target.database.name(FILES)

    def all(self) -> list[Line]:
        return self._select("true")

    def newest(self, prefix: str, before: int | None, limit: int) -> list[Line]:
        """Of the paths with this prefix, those whose `number` is less than `before`."""
        condition = f"substr(path, 1, {len(prefix)}) = $2"
        if before is not None:
            version, place = divmod(before, _PLACES)
            condition += f" AND version <= {version} AND (version < {version} OR place < {place})"
        return self._select(condition, prefix, order=f"version DESC, place DESC LIMIT {limit:d}")

    def by_path(self, paths: Collection[str] | None = None) -> dict[str, list[Line]]:
        """Return the lines of these paths or of all, oldest first."""
        found = defaultdict(list)
        for line in self.all() if paths is None else self._among("path", list(paths)):
            found[line.path].append(line)
        return found

    def loaded_with(self, digests: Collection[str]) -> list[Line]:
        return [line for line in self._among("digest", list(digests)) if line.outcome == "loaded"]

    def add(self, lines: Sequence[Line]) -> None:
        columns = [Column("stream", TEXT)] + [
            Column(f.name, pa.int64() if f.type is int else TEXT) for f in fields(Line)
        ]
        values = zip(*((self._stream.id, *vars(line).values()) for line in lines), strict=True)
        schema = pa.schema([(column.name, column.type) for column in columns])
        if lines:
            self._database.copy_in(FILES, columns, [pa.record_batch(list(map(list, values)), schema=schema)])

    def clear(self) -> None:
        self._database.execute(f"DELETE FROM {self._table} WHERE stream = $1", self._stream.id)

    def _among(self, column: str, values: list[str]) -> Iterator[Line]:
        for start in range(0, len(values), _MOST_PARAMETERS):
            some = values[start : start + _MOST_PARAMETERS]
            yield from self._select(f"{column} IN ({', '.join(f'${n + 2}' for n in range(len(some)))})", *some)

    def _select(self, condition: str, *parameters: str, order: str = "version, place") -> list[Line]:
        if not self._stream.version:
            return []
        names = ", ".join(field.name for field in fields(Line))
        query = f"SELECT {names} FROM {self._table} WHERE stream = $1 AND {condition} ORDER BY {order}"
        return [Line(*row) for row in self._database.rows(query, self._stream.id, *parameters)]


def digest_of(path: Path) -> str:
    hasher = xxhash.xxh3_128()
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 18):
            hasher.update(block)
    return hasher.hexdigest()
