"""Folders of JSON Lines files."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from loadbay.connectors.lake.folders import Folder
from loadbay.connectors.lake.formats import Writer, listed
from loadbay.connectors.lake.places import Place
from loadbay.connectors.lake.text import LONGEST_LINE, TextWriter, typed
from loadbay.core.environment import Connection
from loadbay.core.names import quote


class JsonFolder(Folder):
    suffix = ".jsonl"
    numbers_rows = False

    def writer(self, path: Path, schema: pa.Schema) -> Writer:
        return TextWriter(path, schema, lambda _: "FORMAT json", [_value(field) for field in schema])

    def scan(self, paths: Sequence[Path], declared: Sequence[tuple[str, str]]) -> str:
        layout = f"format = 'newline_delimited', maximum_object_size = {LONGEST_LINE}"
        return f"read_json({listed(paths)}, {typed(declared)}, {layout})"


def _value(field: pa.Field) -> str:
    """JSON has no number for NaN or infinity, so they are written as text."""
    name = quote(field.name)
    if pa.types.is_floating(field.type):
        return f"if(isfinite({name}), to_json({name}), to_json(CAST({name} AS VARCHAR))) AS {name}"
    return name


def open_format(place: Place, connection: Connection) -> Folder:
    return JsonFolder(place)
