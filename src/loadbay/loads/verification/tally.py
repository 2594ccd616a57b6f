"""Compares rows that were read. Only their digests and keys are kept, in a DuckDB that spills to disk."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from loadbay.core.errors import UnavailableError
from loadbay.loads.verification.verdicts import SHOWN, Difference, Fault
from loadbay.writing.casts import as_text

SOURCE, TARGET = 1, -1
_LONGEST = 100
_ROWS = "CREATE OR REPLACE TABLE rows (id BLOB, part INTEGER, side INTEGER, digest HUGEINT, shown VARCHAR[])"
# `ours` and `theirs` are a key's rows in the source and in the target. A key may differ in either part.
_FAULTS = """
    CREATE OR REPLACE TABLE faults AS
    SELECT id, max(ours) AS ours, max(theirs) AS theirs FROM (
        SELECT id, count(*) FILTER (side = 1) AS ours, count(*) FILTER (side = -1) AS theirs FROM rows
        GROUP BY id, part HAVING ours <> theirs OR sum(side * digest) <> 0
    ) GROUP BY id"""
_FAULT = "CASE WHEN ours > theirs THEN 'missing' WHEN ours < theirs THEN 'extra' ELSE 'changed' END"


class Tally:
    """Rows of both sides. A table may come in parts, each with the key and some of the other columns."""

    def __init__(self, folder: Path, key: Sequence[str], hidden: Collection[str]) -> None:
        self._folder, self._key, self._hidden = folder, key, hidden
        self.is_empty = True

    def add(self, batches: Iterable[pa.RecordBatch], side: int, part: int) -> int:
        count = 0
        for batch in filter(len, batches):
            names = batch.schema.names
            shown = ", ".join(
                "'(hidden)'" if name in self._hidden else f"left(c{names.index(name)}, {_LONGEST})"
                for name in self._key
            )
            digest = f"md5_number({_image(range(len(names)))}) >> 64"
            self._texts(batch).project(f"{self._id(names)}, {part}, {side}, {digest}, [{shown}]").insert_into("rows")
            count, self.is_empty = count + len(batch), False
        return count

    def repeats_a_key(self) -> bool:
        found = "SELECT 1 FROM rows GROUP BY id, part, side HAVING count(*) > 1 LIMIT 1"
        return not self.is_empty and bool(self._session.execute(found).fetchall())

    def clear(self) -> None:
        if not self.is_empty:
            self._session.execute(_ROWS)
        self.is_empty = True

    def judge(self) -> tuple[dict[Fault, int], list[Difference]]:
        """Count each fault, and give its first keys."""
        counts: dict[Fault, int] = dict.fromkeys(get_args(Fault), 0)
        if self.is_empty:
            return counts, []
        execute = self._session.execute
        execute(_FAULTS)
        counts |= execute(f"SELECT {_FAULT}, sum(greatest(abs(ours - theirs), 1)) FROM faults GROUP BY 1").fetchall()
        keys = f"SELECT DISTINCT id, shown FROM rows SEMI JOIN (FROM faults WHERE {_FAULT} = $1) USING (id)"
        first = f"SELECT shown FROM ({keys}) ORDER BY try_cast(shown[1] AS DOUBLE), shown LIMIT {SHOWN}"
        return counts, [
            Difference(fault, dict(zip(self._key, shown, strict=True)))
            for fault in filter(counts.get, counts)
            for (shown,) in execute(first, [fault]).fetchall()
        ]

    def faulty(self, condition: str) -> pa.Array:
        """Return the ids of the keys that were judged to differ, and meet a condition on `ours` and `theirs`."""
        return self._session.sql(f"SELECT id FROM faults WHERE {condition}").to_arrow_table()[0].combine_chunks()

    def only(self, ids: pa.Array, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Yield the rows with these keys."""
        for batch in filter(len, batches if len(ids) else ()):
            keys = self._texts(batch.select(self._key))
            own = keys.project(self._id(self._key)).to_arrow_table()[0].combine_chunks()
            if len(kept := batch.filter(pc.is_in(own, ids))):
                yield kept

    def close(self) -> None:
        if "_session" in vars(self):
            self._session.close()

    @cached_property
    def _session(self) -> duckdb.DuckDBPyConnection:
        """Most tables are proven by checksums alone, and need none."""
        settings = {"temp_directory": str(self._folder), "memory_limit": "512MB", "threads": "2"}
        session = duckdb.connect(config={**settings, "autoinstall_known_extensions": False})
        session.execute(f"SET enable_progress_bar = false; {_ROWS}")
        return session

    def _id(self, names: Sequence[str]) -> str:
        return f"unhex(md5({_image(map(names.index, self._key))}))"

    def _texts(self, batch: pa.RecordBatch) -> duckdb.DuckDBPyRelation:
        """Return the columns as c0, c1 and so on, in text that is the same for two values only if they are."""
        is_bytes = [pa.types.is_binary(type) for type in batch.schema.types]
        given = {f"c{n}": values if is_bytes[n] else text_of(values) for n, values in enumerate(batch.columns)}
        texts = (rf"'\x' || lower(hex(c{n})) AS c{n}" if hexed else f"c{n}" for n, hexed in enumerate(is_bytes))
        return self._session.from_arrow(pa.table(given)).project(", ".join(texts))


@contextmanager
def open_tally(key: Sequence[str], hidden: Collection[str]) -> Iterator[Tally]:
    with TemporaryDirectory(prefix="loadbay-") as folder, closing(Tally(Path(folder), key, hidden)) as tally:
        try:
            yield tally
        except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
            raise UnavailableError(f"No room to compare the rows. Point TMPDIR at a larger disk. {error}") from error


def text_of(values: pa.Array) -> pa.Array:
    if pa.types.is_floating(values.type):  # SQLite keeps no sign on a zero.
        values = pc.add(values, pa.scalar(0, values.type))
    return as_text(values)


def _image(places: Iterable[int]) -> str:
    """Each value follows its length, so that none can run into the next."""
    return f"""concat({", ".join(f"coalesce(strlen(c{n}) || ':' || c{n}, '-')" for n in places)})"""
