"""Sums of rows' hashes, which only this engine can repeat."""

from collections.abc import Sequence

from loadbay.core.names import quote
from loadbay.core.types import Column


def row_hash(columns: Sequence[Column]) -> str:
    values = ", ".join(quote(column.name) for column in columns)
    return f'hashtextextended(ROW({values})::text COLLATE "C", 0)'
