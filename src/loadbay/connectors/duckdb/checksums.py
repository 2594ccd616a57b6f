"""Sums of rows' hashes, which only this engine can repeat."""

from collections.abc import Sequence

from loadbay.core.names import quote
from loadbay.core.types import Column


def row_hash(columns: Sequence[Column]) -> str:
    # As one text, since the hash of several values does not always tell their order.
    return f"hash(CAST(row({', '.join(quote(column.name) for column in columns)}) AS VARCHAR))"
