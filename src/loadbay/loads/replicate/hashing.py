"""HMAC-SHA256 of a column's values, on a text that is the same whichever system they come from."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from loadbay.core import secrets
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.types import TEXT, Column
from loadbay.writing.casts import as_text

_BLOCK = 64
_HMAC = "SELECT sha256($1::BLOB || unhex(sha256($2::BLOB || value))) FROM plain"


def secret_of(hash_key: str | None, environment: Environment) -> bytes:
    if not (secret := environment.expand(hash_key or "")):
        raise DefinitionError("hash_key is empty. Without a secret, anyone could find a value by hashing guesses.")
    secrets.note_reference("secret", secret)
    return secret.encode()


@contextmanager
def hasher(secret: bytes) -> Iterator[Callable[[pa.Array, Column], pa.Array]]:
    """Give a function from a source column's values to their hashes in hexadecimal. NULL stays NULL."""
    import duckdb

    block = (hashlib.sha256(secret).digest() if len(secret) > _BLOCK else secret).ljust(_BLOCK, b"\0")
    pads = [bytes(byte ^ pad for byte in block) for pad in (0x5C, 0x36)]
    with duckdb.connect() as session:

        def hashes(values: pa.Array, column: Column) -> pa.Array:
            session.register("plain", pa.table({"value": canonical(values, column).cast(pa.binary())}))
            hashed: pa.Table = session.sql(_HMAC, params=pads).to_arrow_table()
            return hashed[0].combine_chunks().cast(TEXT)

        yield hashes


def canonical(values: pa.Array, column: Column) -> pa.Array:
    """Numbers and times lose the zeros that end a fraction, a boolean is 1 or 0, and bytes stay as they are."""
    type = values.type
    if types.is_binary(type):
        return values
    if types.is_boolean(type):
        return values.cast(pa.int8()).cast(TEXT)
    text = _decimal_text(values) if types.is_decimal(type) else as_text(values)
    is_number = types.is_decimal(type) or (column.native or "").lower().startswith(("numeric", "decimal"))
    if is_number or types.is_timestamp(type) or types.is_time(type):
        return pc.replace_substring_regex(text, r"(?:(\.\d*[1-9])0*|\.0*)Z?$|Z$", r"\1")
    return text


def _decimal_text(values: pa.Array) -> pa.Array:
    """Arrow's own text has an exponent where the number is small."""
    scale, digits = values.type.scale, values.view(pa.decimal128(38, 0)).cast(TEXT)
    padded = pc.replace_substring_regex(digits, r"^(-?)(\d+)$", r"\1" + "0" * scale + r"\2")
    return pc.replace_substring_regex(padded, rf"^(-?)0*(\d+?)(\d{{{scale}}})$", r"\1\2.\3")
