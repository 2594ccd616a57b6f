"""Sums of rows' hashes. SQLite has no hash of its own, so each session is given one."""

from collections.abc import Sequence
from hashlib import blake2b

from loadbay.core.names import quote
from loadbay.core.types import Column

FUNCTION = "_loadbay_row_hash"
# A function may have no more than 127 arguments.
_MOST = 100


def row_hash(columns: Sequence[Column]) -> str:
    names, inner = [quote(column.name) for column in columns], "0"
    for start in range(0, len(names), _MOST):
        inner = f"{FUNCTION}({inner}, {', '.join(names[start : start + _MOST])})"
    return inner


def hashed(*values: object) -> int:
    """Return 32 bits, since a sum that leaves 64 is an error."""
    return int.from_bytes(blake2b(repr(values).encode(), digest_size=4).digest(), signed=True)
