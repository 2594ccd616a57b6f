"""Delta tables. The library reads, checkpoints and vacuums the log.

The entries are written here, since the library cannot commit new columns and given files as one version.
"""

import json
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa
from deltalake import DeltaTable, Schema
from deltalake.exceptions import DeltaError, TableNotFoundError

from loadbay.connectors.lake.formats import Commit, DataFile, Format, Snapshot
from loadbay.connectors.lake.places import Place
from loadbay.core.environment import Connection
from loadbay.core.errors import DefinitionError, LostSwap, UnavailableError

_APPLICATION = "loadbay"
_CHECKPOINT_EVERY = 20
# Replaced files are kept for seven days, so older versions could not be read anyway.
_SETTINGS = {"delta.logRetentionDuration": "interval 7 days"}
_NO_ZONE = "timestampNtz"
# A table may have the others, if it does not use them.
_FEATURES = {_NO_ZONE, "appendOnly", "invariants"}


class Delta(Format):
    def current(self, folder: str, known: Snapshot) -> Snapshot:
        with self._sorting_errors(folder):
            table = known.handle
            if self._still_has(folder, known):
                table.update_incremental()
                if table.version() == known.version:
                    return known
            elif "_delta_log" not in self.place.folders(folder):
                return Snapshot()
            else:
                try:
                    table = DeltaTable(self.place.uri(folder), storage_options=self.place.storage_options)
                except TableNotFoundError:
                    return Snapshot()
            refusal = self._refusal(folder, table)
            added = pa.table(table.get_add_actions()).select(["path", "size_bytes", "num_records"])
            files = sorted((DataFile(unquote(p), *facts) for p, *facts in map(dict.values, added.to_pylist())), key=str)
            schema, marker = pa.schema(table.schema().to_arrow()), table.transaction_version(_APPLICATION)
            identity = self.place.written(_entry(folder, table.version()))
            return Snapshot(table.version(), schema, files, marker, refusal, table, identity)

    def publish(self, folder: str, seen: Snapshot, commit: Commit) -> None:
        now, old, new = int(time.time() * 1000), set(seen.files), set(commit.files)
        operation = "WRITE" if commit.changes_rows else "OPTIMIZE"
        actions = [
            {"commitInfo": {"timestamp": now, "operation": operation, "engineInfo": _APPLICATION}},
            *_definition(seen, commit.schema, now),
            # Without a time, the marker never expires.
            {"txn": {"appId": _APPLICATION, "version": commit.marker}},
        ]
        for file in (*(file for file in seen.files if file not in new), *(f for f in commit.files if f not in old)):
            facts = {"path": quote(file.path), "partitionValues": {}, "size": file.size}
            facts["dataChange"] = commit.changes_rows
            if file in old:
                actions.append({"remove": facts | {"deletionTimestamp": now, "extendedFileMetadata": True}})
            else:
                statistics = json.dumps({"numRecords": file.rows})
                actions.append({"add": facts | {"modificationTime": now, "stats": statistics}})
        entry = "".join(json.dumps(action) + "\n" for action in actions).encode()
        is_gone = seen.identity is not None and not self._still_has(folder, seen)
        if is_gone or not self.place.create(_entry(folder, seen.version + 1), entry):
            raise LostSwap

    def remove(self, folder: str, seen: Snapshot) -> None:
        self.place.delete_folder(f"{folder}/_delta_log")
        for name in self.place.files(folder):
            self.place.delete(f"{folder}/{name}")

    def tend(self, folder: str, version: int) -> None:
        if version and version % _CHECKPOINT_EVERY == 0:
            with self._sorting_errors(folder):
                table = DeltaTable(self.place.uri(folder), storage_options=self.place.storage_options)
                # A real vacuum would add versions, and so make a writer lose that has no rival.
                for path in table.vacuum(dry_run=True):
                    self.place.delete(f"{folder}/{path}")
                table.create_checkpoint()
                table.cleanup_metadata()

    def _still_has(self, folder: str, seen: Snapshot) -> bool:
        """Whether it is the same table, and has not been dropped or made anew."""
        return seen.identity is not None and self.place.written(_entry(folder, seen.version)) == seen.identity

    def _refusal(self, folder: str, table: DeltaTable) -> str | None:
        """Raise for a table whose files do not simply hold its rows, and name what a writer would have to obey."""
        protocol, metadata = table.protocol(), table.metadata()
        unread = set(protocol.reader_features or ()) - _FEATURES
        unread |= {"partitions"} if metadata.partition_columns else set()
        unread |= (
            {"columnMapping"} if metadata.configuration.get("delta.columnMapping.mode", "none") != "none" else set()
        )
        if unread:
            raise DefinitionError(
                f"The Delta table {self.place.uri(folder)} uses {', '.join(sorted(unread))}, which loadbay does not "
                "support. Use a table that loadbay makes."
            )
        rules = set(protocol.writer_features or ()) - _FEATURES
        rules |= {f"writer version {protocol.min_writer_version}"} if 2 < protocol.min_writer_version < 7 else set()
        rules |= {"appendOnly"} if metadata.configuration.get("delta.appendOnly", "").lower() == "true" else set()
        rules |= {"invariants"} if '"delta.invariants"' in table.schema().to_json() else set()
        return f"it uses {', '.join(sorted(rules))}" if rules else None

    @contextmanager
    def _sorting_errors(self, folder: str) -> Iterator[None]:
        try:
            yield
        except DeltaError as error:
            raise UnavailableError(f"The Delta table {self.place.uri(folder)} cannot be read: {error}") from error


def _entry(folder: str, version: int) -> str:
    return f"{folder}/_delta_log/{version:020}.json"


def _definition(seen: Snapshot, schema: pa.Schema, now: int) -> list[dict[str, Any]]:
    """Return the actions that give the table these columns. All else that it says of itself is kept."""
    table, actions = seen.handle, []
    fields = json.loads(Schema.from_arrow(schema).to_json())["fields"]
    metadata: dict[str, Any] = {"id": str(uuid.uuid4()), "configuration": _SETTINGS, "createdTime": now}
    if table is not None:
        old = json.loads(table.schema().to_json())["fields"]
        comments, own = {field["name"]: field["metadata"] for field in old}, table.metadata()
        fields = [field | {"metadata": comments.get(field["name"], {})} for field in fields]
        if fields == old:
            return []
        metadata = {"id": own.id, "name": own.name, "description": own.description}
        metadata |= {"configuration": own.configuration, "createdTime": own.created_time}
    text = json.dumps({"type": "struct", "fields": fields})
    if '"timestamp_ntz"' in text:
        features = {"readerFeatures": [_NO_ZONE], "writerFeatures": sorted(_FEATURES)}
        actions.append({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    elif table is None:
        actions.append({"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}})
    metadata |= {"format": {"provider": "parquet", "options": {}}, "schemaString": text, "partitionColumns": []}
    return [*actions, {"metaData": metadata}]


def open_format(place: Place, connection: Connection) -> Delta:
    return Delta(place)
