"""Patterns for tables and columns, in which `*` is any text and case does not count."""

import re
from functools import lru_cache

from loadbay.core.names import TableName


def captures(pattern: str, name: str) -> tuple[str, ...] | None:
    """Return the text that each `*` matched, or None if the name does not match."""
    match = _compiled(pattern).fullmatch(name)
    return None if match is None else match.groups()


def matches(pattern: str, name: str) -> bool:
    return captures(pattern, name) is not None


def covers(pattern: TableName, table: TableName) -> bool:
    """A pattern without a schema is for any."""
    return matches(pattern.name, table.name) and matches(pattern.schema or "*", table.schema or "")


def target_of(table: TableName, source: TableName, target: TableName) -> TableName:
    """Fill the target's stars with what the source's last ones matched. If it has more, they take whole names."""
    in_schema = captures(source.schema, table.schema or "") or () if source.schema else ()
    in_name = captures(source.name, table.name) or ()
    texts, needed = [*in_schema, *in_name], str(target).count("*")
    if needed > len(texts):
        of_schema, of_name = "".join(in_schema) or table.schema or "", "".join(in_name) or table.name
        return TableName(target.schema and target.schema.replace("*", of_schema), target.name.replace("*", of_name))
    left = iter(texts[len(texts) - needed :])
    schema, name = (re.sub(r"\*", lambda _: next(left), part or "") for part in (target.schema, target.name))
    return TableName(schema or None, name)


@lru_cache(maxsize=1024)
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile("(.*)".join(map(re.escape, re.split(r"\*+", pattern))), re.IGNORECASE | re.DOTALL)
