"""OData's spellings of values, turned into plain ones. What is not understood stays as it is."""

import re
from collections.abc import Sequence
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pyarrow.compute as pc

from loadbay.core.errors import DataError
from loadbay.core.types import TEXT

_DATE = r"^/Date\((?P<ticks>-?\d{1,15})(?:(?P<sign>[-+])(?P<minutes>\d{1,4}))?\)/$"
_TIME = r"^P(?:0D)?T(?:(?P<h>\d\d?)H)?(?:(?P<m>\d\d?)M)?(?:(?P<s>\d\d?)(?P<f>\.\d+)?S)?$"
_PART = re.compile(r"\s*(?:([^=',]+)=)?(?:([\w.]*)'((?:[^']|'')*)'|([^',=]+))\s*(?:,|$)")
_NUMBERS = ("Edm.Byte", "Edm.SByte", "Edm.Int16", "Edm.Int32", "Edm.Int64", "Edm.Decimal", "Edm.Single", "Edm.Double")


def plain(text: pa.Array, edm: str, column: str) -> pa.Array:
    if edm in ("Edm.DateTime", "Edm.DateTimeOffset"):
        return _moments(text, "Z" if edm == "Edm.DateTimeOffset" else "")
    if edm == "Edm.Time":
        hours, minutes, seconds, fraction = pc.extract_regex(text, _TIME).flatten()
        clock = pc.binary_join_element_wise(*(pc.utf8_lpad(part, 2, "0") for part in (hours, minutes, seconds)), ":")
        return pc.coalesce(pc.binary_join_element_wise(clock, fraction, ""), text)
    if edm in _NUMBERS:
        return pc.replace_substring_regex(text, r"^([-+]?)0+(\d)", r"\1\2")
    if edm == "Edm.Guid":
        return pc.ascii_lower(text)
    return _bytes(text, column) if edm == "Edm.Binary" else text


def _moments(text: pa.Array, zone: str) -> pa.Array:
    """Version 2 counts milliseconds from 1970 on the local clock, which is ahead of UTC by the minutes that follow."""
    ticks, sign, minutes = pc.extract_regex(text, _DATE).flatten()
    offset = pc.multiply(
        pc.utf8_lpad(minutes, 1, "0").cast(pa.int64()), pc.if_else(pc.equal(sign, "-"), -60_000, 60_000)
    )
    moments = pc.subtract(ticks.cast(pa.int64()), offset).cast(pa.timestamp("ms")).cast(TEXT)
    spelled = pc.binary_join_element_wise(moments, zone, "")
    return pc.coalesce(pc.if_else(pc.match_substring_regex(spelled, r"^\d{4}-"), spelled, pa.scalar(None, TEXT)), text)


def _bytes(text: pa.Array, column: str) -> pa.Array:
    """Version 2 has base64, and version 4 base64url with or without padding."""
    import duckdb

    bare = "translate(rtrim(value, '='), '-_', '+/')"
    decoded = f"from_base64({bare} || repeat('=', (4 - length({bare}) % 4) % 4))"
    try:
        with duckdb.connect() as session:
            values = session.from_arrow(pa.table({"value": text})).select(decoded).to_arrow_table()[0]
    except duckdb.Error:
        raise DataError(f'The column "{column}" has a value that is not base64.') from None
    return values.combine_chunks().cast(pa.binary())


def key_in(id: str, entity_set: str, names: Sequence[str]) -> dict[str, str] | None:
    """Return the key in an id such as Orders(7), Lines(No=7L,Item='a') or Orders/7, spelled as in JSON."""
    path = urlsplit(id).path if "'" not in id else id
    found = re.search(rf"(?:^|/){re.escape(entity_set)}(?:\((.*)\)|/(.*))$", unquote(path), re.DOTALL)
    if found is None:
        return None
    if found[1] is None:
        segments = path.split("/")[-len(names) - 1 :]
        is_own = len(segments) > len(names) and unquote(segments[0]) == entity_set
        return dict(zip(names, map(unquote, segments[1:]), strict=True)) if is_own else None
    key, at = {}, 0
    while at < len(found[1]) and (part := _PART.match(found[1], at)):
        name, prefix, quoted, bare = part.groups()
        # Version 2 ends a number with a letter for its type.
        value = (
            quoted.replace("''", "'")
            if bare is None
            else re.sub(r"(?i)^([-+]?[\d.]+(?:e[-+]?\d+)?)[lmdf]$", r"\1", bare)
        )
        if prefix in ("X", "binary"):
            return None
        key[name or names[0]], at = value, part.end()
    return key if at == len(found[1]) and key.keys() == set(names) else None
