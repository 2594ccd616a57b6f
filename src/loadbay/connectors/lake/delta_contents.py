"""Which files hold a Delta table's rows, whoever wrote it."""

from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError, DeltaProtocolError, TableNotFoundError

from loadbay.connectors.lake.contents import Contents
from loadbay.connectors.lake.formats import Format
from loadbay.core.errors import DefinitionError, UnavailableError

# The last two only allow something, and are refused where it is used.
_READ = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "columnMapping", "deletionVectors"}


def contents_of(format: Format, folder: str) -> Contents | None:
    """Return None for a folder that is no table."""
    place = format.place
    if "_delta_log" not in place.folders(folder):
        return None
    try:
        table = DeltaTable(place.uri(folder), storage_options=place.storage_options)
        files = pa.table(table.get_add_actions(flatten=True))
        paths = [unquote(path) for path in files["path"].to_pylist()]
        unread = _unread(table, paths)
    except TableNotFoundError:
        return None
    except DeltaError as error:
        sort = DefinitionError if isinstance(error, DeltaProtocolError) else UnavailableError
        raise sort(f"The Delta table {place.uri(folder)} cannot be read: {error}") from error
    if unread:
        raise DefinitionError(
            f"The Delta table {place.uri(folder)} uses {' and '.join(unread)}, so loadbay cannot read it exactly. "
            "Have its writer make a copy without, or leave the table out."
        )
    metadata = table.metadata()
    partitions = {name: files[f"partition.{name}"] for name in metadata.partition_columns if paths}
    schema, size = pa.schema(table.schema().to_arrow()), sum(files["size_bytes"].to_pylist())
    return Contents(schema, paths, pa.table(partitions) if partitions else None, str(metadata.id), size)


def _unread(table: DeltaTable, paths: list[str]) -> list[str]:
    features = set(table.protocol().reader_features or ())
    unread = sorted(features - _READ)
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        unread.append("column mapping")
    if "deletionVectors" in features and any(map(len, pa.RecordBatchReader.from_stream(table.deletion_vectors()))):
        unread.append("deletion vectors")
    if any(path.startswith(("/", "file:")) or "://" in path or ".." in path.split("/") for path in paths):
        unread.append("files outside its folder")
    return unread
