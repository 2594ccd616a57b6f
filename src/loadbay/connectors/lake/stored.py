"""A table as the lake holds it, and one attempt to change it.

Positions and ledger lie in a file in `_loadbay` that is written first and that the commit's marker names. Every file
of an attempt has that marker in its name, and a note says that the attempt has begun.
"""

import itertools
import re
import secrets
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq

from loadbay.connectors.lake.formats import Commit, DataFile, Format, Snapshot
from loadbay.connectors.lake.parts import write_parts
from loadbay.core.crashpoints import crash_point
from loadbay.core.errors import DefinitionError, LostSwap, UnavailableError
from loadbay.core.names import TableName

OWN = "_loadbay"
_RANDOM_BITS = 32
# Where no lock shows that a writer is dead, it has lost, and has also been silent for this many seconds.
_ABANDONED = 24 * 3600
_UNFIT = re.compile(r"^\.|[/\\%#?\x00-\x1f]")


class StoredTable:
    def __init__(self, format: Format, table: TableName) -> None:
        if not self.fits(table):
            raise DefinitionError(f"{table} cannot be a folder's name. Leave out / \\ % # ? and a leading dot.")
        self.format, self.place, self.table = format, format.place, table
        self.folder = f"{table.schema}/{table.name}"
        self.snapshot = Snapshot()
        # The name of the file with the positions and the ledger.
        self.state: str | None = None
        self._marker: int | None = None
        self._numbers = itertools.count()

    @staticmethod
    def fits(table: TableName) -> bool:
        return not _UNFIT.search(table.schema or "") and not _UNFIT.search(table.name)

    def refresh(self) -> None:
        if self.snapshot.schema is None:
            schema = _spelled(self.table.schema or "", self.place.folders(""))
            self.folder = f"{schema}/{_spelled(self.table.name, self.place.folders(schema))}"
        self.snapshot = self.format.current(self.folder, self.snapshot)
        marker = self.snapshot.marker
        self.state = max(self._own("loose"), default=None) if marker is None else f"state-{marker:016x}"

    def read_state(self) -> pa.Table | None:
        while self.state:
            try:
                with open(self.place.fetch(self._path(self.state)), "rb") as file:
                    return pq.ParquetFile(file).read()
            except FileNotFoundError:
                missing = self.state
                self.refresh()
                if self.state == missing:
                    raise UnavailableError(
                        f"{self.place.uri(self._path(missing))} is missing, and it says what {self.table} has "
                        "loaded. Restore it, or delete the table's folder to load everything again."
                    ) from None
        return None

    def write(self, batches: Iterable[pa.RecordBatch]) -> list[DataFile]:
        start = f"part-{self._begin():016x}"
        return write_parts(
            self.format, self.folder, lambda: f"{start}-{next(self._numbers):05}{self.format.suffix}", batches
        )

    def commit(self, schema: pa.Schema, files: Sequence[DataFile], state: pa.Table, *, changes_rows: bool) -> None:
        marker, seen = self._begin(), self.snapshot
        self.place.create(self._path(f"state-{marker:016x}"), _encoded(state))
        crash_point("before_publish")
        # If the answer is lost, the commit may stand, so only a later owner can judge these files.
        self._marker = None
        try:
            self.format.publish(self.folder, seen, Commit(schema, files, marker, changes_rows))
        except LostSwap:
            self._discard(marker)
            raise
        crash_point("after_publish")
        with suppress(OSError, UnavailableError):  # The commit stands, and the next writer removes these.
            for name in (f"begun-{marker:016x}", *([self.state] if self.state else [])):
                self.place.delete(self._path(name))

    def commit_without_table(self, state: pa.Table | None) -> None:
        """Keep positions and a ledger, or with None nothing, and remove the table if there is one."""
        self.abandon()
        seen, older = self.snapshot, self._own("loose")
        if state is None:
            self.place.delete_folder(self.folder if seen.schema is not None else f"{self.folder}/{OWN}")
            return
        last = max(older, default=None) if seen.schema is not None else self.state
        name = f"loose-{int(last.partition('-')[2], 16) + 1 if last else 0:016x}"
        if max(older, default="") > name or not self.place.create(self._path(name), _encoded(state)):
            raise LostSwap
        if seen.schema is not None:
            self.format.remove(self.folder, seen)
        for old in (*older, *self._own("state")):
            self.place.delete(self._path(old))

    def abandon(self) -> None:
        marker, self._marker = self._marker, None
        if marker is not None:
            self._discard(marker)

    def _begin(self) -> int:
        if self._marker is None:
            if self.snapshot.refusal:
                raise DefinitionError(f"loadbay cannot write {self.table}: {self.snapshot.refusal}.")
            self._sweep()
            self._marker = (self.snapshot.version + 1) << _RANDOM_BITS | secrets.randbits(_RANDOM_BITS)
            self.place.draft(self._path(f"begun-{self._marker:016x}")).touch()
            self.place.keep(self._path(f"begun-{self._marker:016x}"))
        return self._marker

    def _sweep(self) -> None:
        """Every writer does this before it commits, so a note that outlives the next commit is a loser's."""
        seen = self.snapshot
        for name, written in self.place.files(f"{self.folder}/{OWN}").items():
            if not (found := re.fullmatch(r"(begun|state|loose)-([0-9a-f]{16})", name)) or name == self.state:
                continue
            kind, marker = found[1], int(found[2], 16)
            has_ended = marker >> _RANDOM_BITS <= seen.version
            if kind == "begun" and marker != seen.marker:
                if self.place.is_exclusive or (has_ended and time.time() - written > _ABANDONED):
                    self._discard(marker)
            elif has_ended and (kind != "loose" or seen.marker is not None):
                self.place.delete(self._path(name))

    def _discard(self, marker: int) -> None:
        start, kept = f"part-{marker:016x}", {file.path for file in self.snapshot.files}
        drafts = self.format.drafted(self.folder, start).rpartition("/")[0]
        for name in self.place.files(drafts):
            if start in name and name not in kept:
                self.place.delete(f"{drafts}/{name}")
        for kind in ("state", "begun"):
            self.place.delete(self._path(f"{kind}-{marker:016x}"))

    def _own(self, kind: str) -> list[str]:
        return [name for name in self.place.files(f"{self.folder}/{OWN}") if name.startswith(f"{kind}-")]

    def _path(self, name: str) -> str:
        return f"{self.folder}/{OWN}/{name}"


def _spelled(name: str, present: Sequence[str]) -> str:
    return name if name in present else next((each for each in present if each.lower() == name.lower()), name)


def _encoded(state: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(state, sink)
    return bytes(sink.getvalue())
