"""What a lake's format must do: say which files make a table, and change that in one step."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from loadbay.connectors.lake.places import Place
from loadbay.connectors.source import quoted_text


@dataclass(frozen=True)
class DataFile:
    # Within the table's folder.
    path: str
    size: int
    rows: int | None


@dataclass(frozen=True)
class Snapshot:
    """A table as one commit left it."""

    # It rises with each commit. A table that does not exist has -1 and no schema.
    version: int = -1
    schema: pa.Schema | None = None
    files: Sequence[DataFile] = ()
    # What loadbay's last commit was given. It names the file with the positions and the ledger.
    marker: int | None = None
    # Why loadbay must not write it, if so.
    refusal: str | None = None
    # The format's own.
    handle: Any = None
    identity: object = None


@dataclass(frozen=True)
class Commit:
    schema: pa.Schema
    # All the files that the table then has.
    files: Sequence[DataFile]
    marker: int
    # A compaction changes none.
    changes_rows: bool = True


class Writer(Protocol):
    def write_table(self, table: pa.Table) -> None: ...

    def close(self) -> None: ...


class Format(ABC):
    """`folder` is a table's, in the place. Files are Parquet unless `suffix`, `writer` and `scan` say otherwise."""

    suffix: ClassVar[str] = ".parquet"
    # Whether `scan` has DuckDB's file_index and file_row_number. If not, a change of rows rewrites every file.
    numbers_rows: ClassVar[bool] = True
    # Whether files may lack columns that were added since. If not, adding one rewrites every file.
    adds_columns: ClassVar[bool] = True
    compacts: ClassVar[bool] = True
    # Whether a long write is cut into several files.
    splits: ClassVar[bool] = True

    def __init__(self, place: Place) -> None:
        self.place = place

    @abstractmethod
    def current(self, folder: str, known: Snapshot) -> Snapshot:
        """Read the table. `known` is an earlier answer, or an empty one, and may be returned if it still holds."""

    @abstractmethod
    def publish(self, folder: str, seen: Snapshot, commit: Commit) -> None:
        """Make the commit in one step, or raise `LostSwap` if the table has changed since it was seen."""

    @abstractmethod
    def remove(self, folder: str, seen: Snapshot) -> None:
        """Remove a table that a commit has emptied, but not the folder `_loadbay` in it."""

    def tend(self, folder: str, version: int) -> None:  # noqa: B027
        """After the commit of this version, clear away what no reader needs any more."""

    def drafted(self, folder: str, name: str) -> str:
        """Return the path in the place at which a new file waits for its commit."""
        return f"{folder}/{name}"

    def writer(self, path: Path, schema: pa.Schema) -> Writer:
        # Parquet's minimum and maximum leave out NaN, so a reader that skips by them would miss those rows.
        bounded = [field.name for field in schema if not pa.types.is_floating(field.type)]
        writer: Writer = pq.ParquetWriter(
            path, schema, write_statistics=bounded, store_decimal_as_integer=True, dictionary_pagesize_limit=1 << 16
        )
        return writer

    def scan(self, paths: Sequence[Path], declared: Sequence[tuple[str, str]]) -> str:
        """Return DuckDB's table function over local files of a table with these columns and types."""
        return f"read_parquet({listed(paths)}, union_by_name = true, hive_partitioning = false)"


def listed(paths: Sequence[Path]) -> str:
    """Return a list for DuckDB, which takes each path as a pattern."""
    return "[" + ", ".join(quoted_text(re.sub(r"[*?\[]", r"[\g<0>]", str(path))) for path in paths) + "]"
