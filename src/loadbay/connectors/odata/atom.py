"""The tombstones of a version 2 delta in Atom. SAP Gateway leaves them out of JSON."""

import json
import re

import pyarrow as pa

from loadbay.connectors.odata.metadata import tree
from loadbay.connectors.odata.pages import Page
from loadbay.core.errors import DataError
from loadbay.core.types import TEXT

ACCEPT = "application/atom+xml, application/json;q=0.1"


def without_format(link: str) -> str:
    path, _, query = link.partition("?")
    return f"{path}?" + "&".join(pair for pair in query.split("&") if not re.match(r"(\$|%24)format=", pair))


def page_of_atom(body: bytes, origin: str) -> Page:
    """Its entities have only their ids."""
    feed = tree(body, f"A reply of {origin}")
    if feed.tag != "feed":
        raise DataError(f"{origin} sent XML that is no Atom feed.")
    following = feed.find("link[@rel='next']")
    return Page(
        _entities([each.findtext("id", "") for each in feed.findall("entry")]),
        _entities([each.get("ref", "") for each in feed.findall("deleted-entry")]),
        None if following is None else following.get("href"),
        None,
        feed.get("base", ""),
        is_atom=True,
    )


def _entities(ids: list[str]) -> pa.Array:
    return pa.array([json.dumps({"@id": id.strip()}) for id in ids], TEXT)
