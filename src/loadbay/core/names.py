"""Names of tables and columns, and how they are written in SQL."""

import re
from dataclasses import dataclass

from loadbay.core.errors import DefinitionError

_PART = r'"(?:[^"]|"")+"|[^".]+'
_TABLE = re.compile(rf"(?:({_PART})\.)?({_PART})")


@dataclass(frozen=True)
class TableName:
    # None is the connection's default schema.
    schema: str | None
    name: str

    def __str__(self) -> str:
        parts = (self.name,) if self.schema is None else (self.schema, self.name)
        return ".".join(quote(part) if re.search(r'[."]|^\s|\s$', part) else part for part in parts)


def parse_table_name(text: str) -> TableName:
    match = _TABLE.fullmatch(text.strip())
    if match is None or "\0" in text:
        raise DefinitionError(
            f'"{text}" is not a table. Write table or schema.table, with a name that has a dot in "".'
        )
    return TableName(match[1] and _unquote(match[1]), _unquote(match[2]))


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _unquote(part: str) -> str:
    return part[1:-1].replace('""', '"') if part.startswith('"') else part
