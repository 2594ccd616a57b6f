"""Reads `$metadata`: the entity sets, and the column for each of their properties."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import pyarrow as pa

from loadbay.connectors.service import ANY_NUMBER
from loadbay.core.errors import DataError
from loadbay.core.types import MAX_DIGITS, TEXT, TIME, TIMESTAMP, TIMESTAMPTZ, Column

MOST_COLUMNS, DEEPEST = 10_000, 4
_TYPES = {
    "Edm.Binary": pa.binary(),
    "Edm.Boolean": pa.bool_(),
    "Edm.Byte": pa.int16(),
    "Edm.SByte": pa.int16(),
    "Edm.Int16": pa.int16(),
    "Edm.Int32": pa.int32(),
    "Edm.Int64": pa.int64(),
    "Edm.Single": pa.float32(),
    "Edm.Float": pa.float32(),
    "Edm.Double": pa.float64(),
    "Edm.Date": pa.date32(),
    "Edm.DateTime": TIMESTAMP,
    "Edm.DateTimeOffset": TIMESTAMPTZ,
    "Edm.Time": TIME,
    "Edm.TimeOfDay": TIME,
}


@dataclass(frozen=True)
class Property:
    # From the entity down through complex values.
    path: tuple[str, ...]
    edm: str
    column: Column


@dataclass(frozen=True)
class EntitySet:
    name: str
    properties: tuple[Property, ...]
    # The key's columns, by the names that they have in an entity's id.
    key: dict[str, str]
    # The names that an entity may have, navigation properties and streams among them.
    declared: frozenset[str]


class Metadata:
    def __init__(self, document: bytes, origin: str) -> None:
        self.origin, root = origin, tree(document, f"The $metadata of {origin}")
        if root.tag != "Edmx":
            raise DataError(f"{origin} has no OData $metadata. The URL must be the service's root.")
        self.version = 4 if root.get("Version", "").startswith("4") else 2
        self._types = {
            f"{prefix}.{element.get('Name')}": element
            for schema in root.iter("Schema")
            for prefix in filter(None, (schema.get("Namespace"), schema.get("Alias")))
            for element in schema
            if element.tag in ("EntityType", "ComplexType", "TypeDefinition")
        }
        # Version 2 names the sets outside its default container after theirs.
        containers = list(root.iter("EntityContainer"))
        is_plain = {each: len(containers) == 1 or each.get("IsDefaultEntityContainer") == "true" for each in containers}
        self.sets = {
            ("" if is_plain[container] else f"{container.get('Name')}.") + each.get("Name", ""): each
            for container in containers
            for each in container.findall("EntitySet")
            if each.get("addressable") != "false"
        }

    def entity_set(self, name: str) -> EntitySet:
        if (type := self._types.get(self.sets[name].get("EntityType", ""))) is None:
            raise DataError(f"{self.origin} does not describe the type of {name}. Add it to `exclude`.")
        family = self._family(type)
        found = list(islice(self._properties(type, (), ()), MOST_COLUMNS + 1))
        properties = {each.path: each for each in found}.values()
        if len(found) > MOST_COLUMNS or len({each.column.name for each in properties}) < len(properties):
            raise DataError(f"{name} has more than {MOST_COLUMNS:,} columns or two of one name. Add it to `exclude`.")
        parts = [(ref.get("Alias"), ref.get("Name", "")) for each in family for ref in each.findall("Key/PropertyRef")]
        key = {alias or path: path.replace("/", "_") for alias, path in parts}
        if not set(key.values()) <= {each.column.name for each in properties}:
            raise DataError(f"The key of {name} is not among its properties. Add it to `exclude`.")
        declared = frozenset(child.get("Name", "") for each in family for child in each)
        return EntitySet(name, tuple(properties), key, declared)

    @cached_property
    def _heirs(self) -> dict[Element | None, list[Element]]:
        heirs: dict[Element | None, list[Element]] = {}
        for each in dict.fromkeys(self._types.values()):
            heirs.setdefault(self._types.get(each.get("BaseType", "")), []).append(each)
        return heirs

    def _family(self, type: Element) -> list[Element]:
        """Return its base types, itself and the types derived from it, since a set may hold any of those."""
        bases, derived = [type], [type]
        while (base := self._types.get(bases[0].get("BaseType", ""))) is not None and base not in bases:
            bases.insert(0, base)
        for each in derived:
            derived += [heir for heir in self._heirs.get(each, ()) if heir not in bases]
        return bases + derived[1:]

    def _properties(self, type: Element, path: tuple[str, ...], within: tuple[Element, ...]) -> Iterator[Property]:
        """A complex value gives a column for each of its parts, so that a change may name only some."""
        for element in (each for member in self._family(type) for each in member.findall("Property")):
            own, edm, facets = (*path, element.get("Name", "")), element.get("Type", ""), element.attrib
            named = self._types.get(edm)
            if named is not None and named.tag == "TypeDefinition":
                edm, facets, named = named.get("UnderlyingType", ""), named.attrib | facets, None
            if named is not None and named not in (type, *within) and len(path) < DEEPEST and _is_closed(named):
                yield from self._properties(named, own, (type, *within))
            elif edm != "Edm.Stream":
                is_json = named is not None or edm.startswith(("Collection(", "Edm.Geo"))
                native = "json" if is_json else "uuid" if edm == "Edm.Guid" else None
                arrow = _decimal(facets) if edm == "Edm.Decimal" else _TYPES.get(edm, TEXT)
                yield Property(own, edm, Column("_".join(own), arrow, native=native))


def _is_closed(type: Element) -> bool:
    return type.get("OpenType") != "true" and type.find("Property") is not None


def _decimal(facets: dict[str, str]) -> pa.DataType:
    """Services that leave out the scale send fractions all the same, so only a stated one is believed."""
    precision, scale = (facets.get(name, "") for name in ("Precision", "Scale"))
    if not (scale.isdecimal() and len(scale) < 3 and int(scale) <= MAX_DIGITS):
        return ANY_NUMBER
    digits = int(precision) if precision.isdecimal() and len(precision) < 3 else MAX_DIGITS
    return pa.decimal128(max(min(digits, MAX_DIGITS), int(scale), 1), int(scale))


def tree(document: bytes, what: str) -> Element:
    """Names lose their namespaces, which differ between versions."""

    def refuse(*_: object) -> NoReturn:
        raise DataError(f"{what} has a DOCTYPE, which is refused. Is it a login page?")

    def local(name: str) -> str:
        return name.rpartition(" ")[2]

    builder, parser = TreeBuilder(), expat.ParserCreate(namespace_separator=" ")
    parser.StartDoctypeDeclHandler = refuse
    parser.StartElementHandler = lambda tag, given: builder.start(local(tag), {local(k): v for k, v in given.items()})
    parser.EndElementHandler = lambda tag: builder.end(local(tag))
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(document, True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise DataError(f"{what} is not XML ({error}). The URL must be the service's root.") from None
    return builder.close()
