"""The types that a column can be declared to have."""

import re
from dataclasses import dataclass

from loadbay.core.errors import DefinitionError
from loadbay.definitions.problems import suggest

MAX_PRECISION = 38

_SYNONYMS = {
    "text": ["string", "varchar", "char", "character", "character varying", "nvarchar", "nchar"],
    "smallint": ["int2", "int16", "tinyint"],
    "integer": ["int", "int4", "int32"],
    "bigint": ["int8", "int64", "long"],
    "decimal": ["numeric", "number", "dec"],
    "real": ["float4", "float32"],
    "double": ["double precision", "float", "float8", "float64"],
    "boolean": ["bool"],
    "date": [],
    "time": ["time without time zone"],
    "timestamp": ["datetime", "timestamp without time zone"],
    "timestamptz": ["timestamp with time zone"],
    "binary": ["blob", "bytea", "bytes", "varbinary"],
}
_NAMES = {spelling: name for name, synonyms in _SYNONYMS.items() for spelling in (name, *synonyms)}
_TYPE = re.compile(r"([^()]*?) ?(?:\( ?([0-9]{1,9}) ?(?:, ?([0-9]{1,9}) ?)?\))?")


@dataclass(frozen=True)
class DeclaredType:
    name: str
    # Of a decimal. Both are None when it is left to the data.
    precision: int | None = None
    scale: int | None = None
    # Of text, in characters.
    length: int | None = None

    def __str__(self) -> str:
        if self.precision is not None:
            return f"decimal({self.precision},{self.scale})"
        return self.name if self.length is None else f"varchar({self.length})"


def parse_type(text: str) -> DeclaredType:
    match = _TYPE.fullmatch(" ".join(text.lower().split()))
    if match is None or match[1] not in _NAMES:
        advice = suggest(text.partition("(")[0], _NAMES) or f" The types are {', '.join(_SYNONYMS)}."
        raise DefinitionError(f'"{text}" is not a column type.{advice}')
    name = _NAMES[match[1]]
    if match[2] is None:
        return DeclaredType(name)
    size, scale = int(match[2]), int(match[3] or 0)
    if name == "decimal":
        if not 1 <= size <= MAX_PRECISION or scale > size:
            raise DefinitionError(f'"{text}" needs a precision from 1 to {MAX_PRECISION} and a scale no larger.')
        return DeclaredType(name, size, scale)
    if name == "text" and size > 0 and match[3] is None:
        return DeclaredType(name, length=size)
    raise DefinitionError(f'"{text}" cannot have that size. Write {name}.')
