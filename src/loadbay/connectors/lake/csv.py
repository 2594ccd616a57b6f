"""Folders of CSV files with a header. NULL is an empty field, and empty text is two quotes."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from loadbay.connectors.lake.folders import Folder
from loadbay.connectors.lake.formats import Writer, listed
from loadbay.connectors.lake.places import Place
from loadbay.connectors.lake.text import LONGEST_LINE, TextWriter, typed
from loadbay.core.environment import Connection


class CsvFolder(Folder):
    suffix = ".csv"
    numbers_rows = False
    adds_columns = False

    def writer(self, path: Path, schema: pa.Schema) -> Writer:
        return TextWriter(path, schema, lambda is_first: f"FORMAT csv, HEADER {is_first}")

    def scan(self, paths: Sequence[Path], declared: Sequence[tuple[str, str]]) -> str:
        layout = r"""header = true, delim = ',', quote = '"', escape = '"', new_line = '\n'"""
        sizes = f"max_line_size = {LONGEST_LINE}, buffer_size = {LONGEST_LINE}"
        return f"read_csv({listed(paths)}, {typed(declared)}, {layout}, {sizes}, allow_quoted_nulls = false)"


def open_format(place: Place, connection: Connection) -> Folder:
    return CsvFolder(place)
