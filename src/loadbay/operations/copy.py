"""One transfer, with no project."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from loadbay.connectors import STORES
from loadbay.core.errors import DefinitionError
from loadbay.core.races import until_won
from loadbay.core.steps import StepContext, StepResult
from loadbay.core.uris import parse_data_uri
from loadbay.definitions.files import FilesLoad
from loadbay.definitions.project import parse_load
from loadbay.definitions.replicate import ReplicateLoad
from loadbay.loads.files.one_off import copy_files, preview_files


def copy(source: object, target: str, *, context: StepContext, **settings: Any) -> StepResult:
    """`source` is a data URI, an Arrow stream or a data frame. `settings` are those of a load of files."""
    if tables := _as_tables(source, target, settings, context):
        from loadbay.loads.replicate.one_off import copy_tables

        return copy_tables(tables, settings.get("mode"), context)
    with _as_load(source, target, settings) as load:
        return until_won(partial(copy_files, load, label=_label(source)), context)


def preview(source: object, target: str, *, context: StepContext, **settings: Any) -> dict[str, Any]:
    if tables := _as_tables(source, target, settings, context):
        from loadbay.loads.replicate.one_off import preview_tables

        return preview_tables(tables, settings.get("mode"), context)
    with _as_load(source, target, settings) as load:
        return preview_files(load, context, _label(source))


def _label(source: object) -> str | None:
    return None if isinstance(source, str | Path) else f"the {type(source).__name__}"


def _refuse_file(target: str) -> None:
    if re.search(r"(?i)^[^@]*(/|\.(csv|tsv|txt|parquet|jsonl?|xlsx?|gz)$)[^@]*$", target):
        raise DefinitionError(f'"{target}" is a file, and `copy` writes tables. Name one as table@connection.')


def _as_tables(source: object, target: str, settings: dict[str, Any], context: StepContext) -> ReplicateLoad | None:
    """Return None unless the source is in a database."""
    connection = parse_data_uri(source).connection if isinstance(source, str) else None
    if connection is None or context.environment.connection(connection).scheme in STORES:
        return None
    _refuse_file(target)
    mode, key = settings.get("mode"), list(settings.get("key") or ())
    if for_files := [*settings.get("format", ()), *["reject_limit"] * bool(settings.get("reject_limit"))]:
        raise DefinitionError(f"--{for_files[0].replace('_', '-')} is only for files, and the source is a table.")
    if mode not in (None, "append", "replace", "merge"):
        raise DefinitionError("The mode must be append, replace or merge.")
    if key and mode != "merge":
        raise DefinitionError("--key is only for --mode merge.")
    load = parse_load({"kind": "replicate", "from": source, "to": target, "tables": {"*": {"key": key}} if key else {}})
    assert isinstance(load, ReplicateLoad)
    return load


@contextmanager
def _as_load(source: object, target: str, settings: dict[str, Any]) -> Iterator[FilesLoad]:
    _refuse_file(target)
    given = {name: list(value) if name == "key" else value for name, value in settings.items() if value}
    with tempfile.TemporaryDirectory(prefix="loadbay-") as scratch:
        uri = str(source) if isinstance(source, str | Path) else _spooled(source, Path(scratch, "rows"))
        load = parse_load({"kind": "files", "from": uri, "to": target, **given})
        assert isinstance(load, FilesLoad)
        yield load


def _spooled(source: object, path: Path) -> str:
    """A stream can be read only once, and a write may have to start again, so it goes through a file."""
    try:
        reader = pa.RecordBatchReader.from_stream(source)
    except (TypeError, pa.ArrowException) as error:
        raise DefinitionError(f"The source must be a data URI, an Arrow stream or a data frame: {error}") from None
    with pa.ipc.new_stream(path.as_posix(), reader.schema) as writer:
        for batch in reader:
            writer.write_batch(batch)
    return path.as_posix()
