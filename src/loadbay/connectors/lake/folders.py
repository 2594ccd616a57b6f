"""A table as a plain folder of files, which readers find by a pattern and without a log.

Such readers see one file appear at a time, so a commit has one. An append adds it. Any other change takes the files
away, newest first, which leaves what earlier commits left, and then puts it in the place of the first.

A commit holds once its numbered entry is created. Whoever reads the entry next finishes what a killed writer left.
"""

import base64
import json
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace

import duckdb
import pyarrow as pa

from loadbay.connectors.lake.formats import Commit, DataFile, Format, Snapshot
from loadbay.core.crashpoints import crash_point
from loadbay.core.errors import DefinitionError, LostSwap
from loadbay.core.names import quote

_LOG = "_loadbay/commits"
# Far longer than a writer takes from seeing that a number is free to taking it.
_KEPT_SECONDS = 3600
_JOINED_ROWS = 65_536
_OWN = re.compile(r"part-(\d{10})\.\w+")


@dataclass(frozen=True)
class Entry:
    suffix: str
    schema: str
    marker: int
    # The table has the file `first`, and those with numbers above `since`.
    first: str
    first_rows: int
    since: int
    # This commit's file, if it has one: where it waits, and the name that it gets.
    draft: str | None
    name: str


class Folder(Format):
    compacts = False
    splits = False

    def current(self, folder: str, known: Snapshot) -> Snapshot:
        # In this order, so that no name is of a later commit than the version.
        names, version = self._visible(folder), self._version(folder)
        if version < 0:
            return Snapshot(
                refusal=_refusal(names + [name for name in self.place.folders(folder) if name != "_loadbay"])
            )
        entry = Entry(**json.loads(self.place.fetch(_entry_path(folder, version)).read_bytes()))
        if entry.suffix != self.suffix:
            raise DefinitionError(f"{self.place.uri(folder)} is a table of {entry.suffix} files, not of {self.suffix}.")
        if entry != known.handle:
            self._finish(folder, entry)
            return self.current(folder, Snapshot(handle=entry))
        own = (DataFile(n, 0, entry.first_rows if n == entry.first else None) for n in names if _OWN.fullmatch(n))
        files = [file for file in own if file.rows != 0]
        others = [name for name in names if not _OWN.fullmatch(name)]
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(entry.schema)))
        return Snapshot(version, schema, files, entry.marker, _refusal(others), entry)

    def publish(self, folder: str, seen: Snapshot, commit: Commit) -> None:
        version, last = seen.version + 1, seen.handle
        self._expect(folder, seen)
        name, schema = f"part-{version:010}{self.suffix}", base64.b64encode(commit.schema.serialize()).decode()
        old = set(seen.files)
        new = [file for file in commit.files if file not in old]
        keeps_all = last is not None and old <= set(commit.files)
        # A table without rows keeps one empty file for its columns, until they change or rows come.
        if keeps_all and (old or not (new or last.schema != schema)):
            draft = self._as_one(folder, new, old, commit)[0] if new else None
            entry = replace(last, schema=schema, marker=commit.marker, draft=draft, name=name)
        else:
            draft, rows = self._as_one(folder, commit.files, old, commit)
            name = seen.files[0].path if old else name
            entry = Entry(self.suffix, schema, commit.marker, name, rows, version, draft, name)
        self._expect(folder, seen)
        if not self.place.create(_entry_path(folder, version), json.dumps(asdict(entry)).encode()):
            raise LostSwap
        crash_point("before_showing")
        self._finish(folder, entry)

    def remove(self, folder: str, seen: Snapshot) -> None:
        for name in filter(_OWN.fullmatch, reversed(self._visible(folder))):
            self.place.delete(f"{folder}/{name}")
        for name in sorted(self.place.files(f"{folder}/{_LOG}")):
            self.place.delete(f"{folder}/{_LOG}/{name}")

    def tend(self, folder: str, version: int) -> None:
        for name, written in sorted(self.place.files(f"{folder}/{_LOG}").items())[:-1]:
            if written < time.time() - _KEPT_SECONDS:
                self.place.delete(f"{folder}/{_LOG}/{name}")

    def drafted(self, folder: str, name: str) -> str:
        return f"{folder}/_loadbay/drafts/{name}.draft"

    def _expect(self, folder: str, seen: Snapshot) -> None:
        if self._version(folder) != seen.version:
            raise LostSwap

    def _version(self, folder: str) -> int:
        return max((int(name) for name in self.place.files(f"{folder}/{_LOG}") if name.isdigit()), default=-1)

    def _visible(self, folder: str) -> list[str]:
        return sorted(name for name in self.place.files(folder) if name.endswith(self.suffix) and name[0] not in "._")

    def _finish(self, folder: str, entry: Entry) -> None:
        """Safe to repeat, even after later commits: no number is used twice, and a draft can be moved only once."""
        for name in reversed(self._visible(folder)):
            if (own := _OWN.fullmatch(name)) and int(own[1]) <= entry.since and name != entry.first:
                self.place.delete(f"{folder}/{name}")
                crash_point("in_showing")
        if entry.draft:
            self.place.move(self.drafted(folder, entry.draft), f"{folder}/{entry.name}")

    def _as_one(self, folder: str, files: Sequence[DataFile], old: set[DataFile], commit: Commit) -> tuple[str, int]:
        """Return the name of one draft with the rows of these files, and their number."""
        if len(files) == 1 and files[0] not in old:
            return files[0].path, files[0].rows or 0
        name, schema, count = f"part-{commit.marker:016x}-joined", commit.schema, 0
        joined = self.place.draft(self.drafted(folder, name))
        with private_engine() as engine, closing(self.writer(joined, schema)) as writer:
            declared = list(zip(schema.names, map(str, engine.from_arrow(schema.empty_table()).types), strict=True))
            for file in files:
                path = f"{folder}/{file.path}" if file in old else self.drafted(folder, file.path)
                rows = engine.sql(f"FROM {self.scan([self.place.fetch(path)], declared)}")
                for batch in rows.project(fitted(declared, rows.columns)).to_arrow_reader(_JOINED_ROWS):
                    writer.write_table(pa.table(batch).cast(schema))
                    count += len(batch)
                if file not in old:
                    self.place.delete(path)
        self.place.keep(self.drafted(folder, name))
        return name, count


def fitted(declared: Sequence[tuple[str, str]], present: Sequence[str]) -> str:
    """Return a table's columns as SQL over files, of which older ones lack some."""
    known = {name.lower() for name in present}
    values = ((quote(name), name.lower() in known, type) for name, type in declared)
    return ", ".join(f"CAST({name if is_known else 'NULL'} AS {type}) AS {name}" for name, is_known, type in values)


@contextmanager
def private_engine() -> Iterator[duckdb.DuckDBPyConnection]:
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as engine:
            engine.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield engine
    except duckdb.Error as error:
        raise OSError(str(error)) from error


def _entry_path(folder: str, version: int) -> str:
    return f"{folder}/{_LOG}/{version:010}"


def _refusal(others: Sequence[str]) -> str | None:
    return f'its folder holds "{others[0]}", which loadbay did not write' if others else None
