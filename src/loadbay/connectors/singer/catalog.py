"""A tap's catalog: its streams as tables, and the copy of it that selects some of them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import pyarrow as pa

from loadbay.connectors.service import ANY_NUMBER
from loadbay.core.patterns import matches
from loadbay.core.types import MAX_DIGITS, TEXT, TIME, TIMESTAMPTZ, Column

_FORMATS = {"date-time": TIMESTAMPTZ, "date": pa.date32(), "time": TIME}
DELETED_AT = "_sdc_deleted_at"


@dataclass(frozen=True)
class Stream:
    entry: Mapping[str, Any]
    # What the catalog and the connection say of the whole stream.
    settings: Mapping[str, Any]

    @property
    def id(self) -> str:
        return str(self.entry.get("tap_stream_id") or self.entry["stream"])

    @property
    def key(self) -> tuple[str, ...]:
        settings = self.settings
        named = settings.get("table-key-properties") or settings.get("view-key-properties")
        return names_in(named or self.entry.get("key_properties"))

    @property
    def method(self) -> str:
        settings, entry = self.settings, self.entry
        forced = settings.get("forced-replication-method")
        # Some taps give their reason with it.
        forced = forced.get("replication-method") if isinstance(forced, dict) else forced
        stated = forced or settings.get("replication-method") or entry.get("replication_method")
        return str(stated or ("INCREMENTAL" if self.cursor else "FULL_TABLE")).upper()

    @property
    def cursor(self) -> str | None:
        valid = names_in(self.settings.get("valid-replication-keys"))
        stated = self.settings.get("replication-key") or self.entry.get("replication_key")
        return stated or (valid[0] if len(valid) == 1 else None)

    def chosen(self, is_selected: bool) -> dict[str, Any]:
        """Return its entry for the tap. Taps of different ages look for the same facts in different places."""
        facts = {"replication-method": self.method} | ({"replication-key": self.cursor} if self.cursor else {})
        own = {tuple(each["breadcrumb"]): each["metadata"] for each in self.entry.get("metadata") or ()}
        own[()] = {**self.settings, **facts, "selected": is_selected}
        for name in self.entry["schema"].get("properties") or () if is_selected else ():
            given = own.get(("properties", name), {})
            own["properties", name] = given | {"selected": given.get("inclusion") != "unsupported"}
        metadata = [{"breadcrumb": list(breadcrumb), "metadata": each} for breadcrumb, each in own.items()]
        return {**self.entry, **{name.replace("-", "_"): fact for name, fact in facts.items()}, "metadata": metadata}


def streams_in(catalog: Mapping[str, Any], overrides: Mapping[str, Mapping[str, Any]]) -> dict[str, Stream]:
    streams = {}
    for entry in catalog["streams"]:
        own = [each["metadata"] for each in entry.get("metadata") or () if not each["breadcrumb"]]
        own += [given for pattern, given in overrides.items() if matches(pattern, Stream(entry, {}).id)]
        stream = Stream(entry, {name: value for each in own for name, value in each.items()})
        streams[stream.id] = stream
    return streams


def selecting(streams: Mapping[str, Stream], chosen: Collection[str]) -> dict[str, Any]:
    return {"streams": [stream.chosen(id in chosen) for id, stream in streams.items()]}


def names_in(given: Sequence[str] | str | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(map(str, given or ()))


def columns_of(schema: Mapping[str, Any]) -> tuple[Column, ...]:
    properties = schema.get("properties") or {}
    return tuple(_column(name, own) for name, own in properties.items() if name and name != DELETED_AT)


def _column(name: str, schema: object) -> Column:
    """A property that may be of several types is text."""
    given = schema if isinstance(schema, dict) else {}
    choices = [
        each
        for each in given.get("anyOf") or given.get("oneOf") or [given]
        if each.get("type") not in ("null", ["null"])
    ]
    kinds = {kind for each in choices for kind in names_in(each.get("type") or "any")} - {"null"}
    first = choices[0] if choices else {}
    if kinds and kinds <= {"object", "array"}:
        return Column(name, TEXT, native="json")
    if kinds in ({"integer"}, {"boolean"}):
        return Column(name, pa.int64() if "integer" in kinds else pa.bool_())
    if (kinds and kinds <= {"integer", "number"}) or first.get("format") == "singer.decimal":
        step = first.get("multipleOf") if len(choices) == 1 else None
        scale = -int(Decimal(str(step)).normalize().as_tuple().exponent) if step else ANY_NUMBER.scale
        return Column(name, pa.decimal128(MAX_DIGITS, max(scale, 0)) if scale <= ANY_NUMBER.scale else ANY_NUMBER)
    return Column(name, _FORMATS.get(first.get("format", ""), TEXT) if kinds == {"string"} else TEXT)
