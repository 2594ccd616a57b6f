"""Sums of rows' hashes, which only this engine can repeat."""

from collections.abc import Callable, Sequence

from loadbay.connectors.mysql import types
from loadbay.core.types import Column


def row_hash(columns: Sequence[Column], quote: Callable[[str], str]) -> str:
    # Each value is hashed alone, since joining them gives NULL past max_allowed_packet.
    values = (f"COALESCE(MD5(CAST({types.selected(quote(c.name), c)} AS BINARY)), '')" for c in columns)
    return f"CAST(CONV(LEFT(MD5(CONCAT_WS(',', {', '.join(values)})), 15), 16, 10) AS UNSIGNED)"
