"""Which files hold a table's rows, for reading only. Others may have written them."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from loadbay.connectors.lake.formats import Format, Snapshot
from loadbay.core.errors import DefinitionError

_AS_FILES = "Load its files with `kind: files`."


@dataclass(frozen=True)
class Contents:
    schema: pa.Schema
    # Within the table's folder.
    paths: Sequence[str]
    # For each file, the values of the columns that it does not hold itself.
    partitions: pa.Table | None = None
    identity: str = ""
    size: int = 0
    # Changes when a file is given other rows under its old name.
    edition: int = 0


def contents_of(format: Format, folder: str) -> Contents | None:
    """Return None for a folder that is no table."""
    found, place = format.current(folder, Snapshot()), format.place
    if found.schema is not None:
        if found.refusal:
            raise DefinitionError(f"{place.uri(folder)} cannot be read as a table: {found.refusal}. {_AS_FILES}")
        return Contents(found.schema, [file.path for file in found.files], edition=found.handle.since)
    names = sorted(name for name in place.files(folder) if name[0] not in "._")
    if any("=" in name for name in place.folders(folder)):
        raise DefinitionError(f"{place.uri(folder)} is partitioned into folders. {_AS_FILES}")
    if not any(name.endswith(format.suffix) for name in names):
        return None
    if "_delta_log" in place.folders(folder):
        raise DefinitionError(f"{place.uri(folder)} is a Delta table. Read it with delta:// or delta+s3://.")
    if format.suffix != ".parquet":
        raise DefinitionError(f"loadbay did not write {place.uri(folder)}, so its types are not known. {_AS_FILES}")
    if below := [name for name in place.folders(folder) if name[0] not in "._"]:
        raise DefinitionError(f'{place.uri(folder)} holds the folder "{below[0]}" beside its files. {_AS_FILES}')
    names = [name for name in names if name.endswith(format.suffix)]
    try:
        schema = pa.unify_schemas([pq.read_schema(place.fetch(f"{folder}/{name}")) for name in names])
    except pa.ArrowException as error:
        raise DefinitionError(f"{place.uri(folder)} is not one table: {error}. {_AS_FILES}") from None
    # DuckDB would round these.
    if inexact := [field.name for field in schema if "decimal256" in str(field.type) or "[ns, " in str(field.type)]:
        raise DefinitionError(f'The column "{inexact[0]}" of {place.uri(folder)} cannot be read exactly. {_AS_FILES}')
    return Contents(schema, names)
