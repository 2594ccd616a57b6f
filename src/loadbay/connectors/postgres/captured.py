"""What the catalogue must add to a table's description for its messages to be understood."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from pyarrow import types

from loadbay.connectors.postgres.generated import Definition, Generated
from loadbay.connectors.postgres.pgoutput import Attribute
from loadbay.connectors.postgres.publication import MEMBERS, oids_of
from loadbay.connectors.postgres.session import Postgres
from loadbay.connectors.postgres.types import column_of
from loadbay.connectors.source import SourceTable, as_text
from loadbay.core.types import TEXT, Column, is_moment

_BASE_TYPE = """
    WITH RECURSIVE typed (type, modifier) AS (
        SELECT $1::oid, $2::int
        UNION ALL SELECT typbasetype, typtypmod FROM typed JOIN pg_type ON oid = type WHERE typtype = 'd')
    SELECT format_type(type, modifier), typname FROM typed JOIN pg_type ON oid = type WHERE typtype <> 'd'"""
# The columns of the tables that have generated ones.
_DEFINITIONS = """
    SELECT attrelid, atttypid, atttypmod, attname, coalesce(' COLLATE ' || nullif(attcollation, 0)::regcollation, ''),
           pg_get_expr(adbin, adrelid),
           array(SELECT attname::text FROM pg_attribute
                 WHERE attrelid = adrelid AND adbin::text ~ (':varattno ' || attnum || ' '))
    FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum AND attgenerated <> ''
    WHERE attrelid IN (SELECT attrelid FROM pg_attribute WHERE attrelid = ANY ($1::oid[]) AND attgenerated <> '')
      AND attnum > 0 AND NOT attisdropped"""
_FULL = f"SELECT root, bool_and(relreplident = 'f') FROM ({MEMBERS}) AS m JOIN pg_class ON oid = member GROUP BY root"


@dataclass(frozen=True)
class Captured:
    """A table, with what the catalogue says about its place in the log."""

    table: SourceTable
    # Given a type's number and modifier: how its base type is spelled, and its name in `pg_type`. None if dropped.
    type_names: Callable[[int, int], tuple[str, str] | None]
    # Whether it and all its partitions log whole old rows.
    is_full: bool = False
    generated: Generated | None = None

    def fits(self, attributes: Sequence[Attribute]) -> bool:
        """Whether rows of this shape are rows of the table as it was described."""
        computed = self.generated.names if self.generated else ()
        wanted = {column.name: column for column in self.table.columns if column.name not in computed}
        sent = {each.name: each for each in attributes if each.name not in computed}
        return (
            sent.keys() == wanted.keys()
            and all(name in sent and sent[name].is_identity for name in self.table.key)
            and all(self._has_type(sent[name], column) for name, column in wanted.items())
        )

    def narrowed(self, attributes: Sequence[Attribute]) -> "Captured | None":
        """Return the table in the columns of an earlier shape, if some were only added, only dropped, or widened."""
        sent = {each.name: each for each in attributes}
        shared = tuple(column for column in self.table.columns if column.name in sent)
        is_readable = (
            not self.generated
            and len(shared) in (len(sent), len(self.table.columns))
            and all(name in sent and sent[name].is_identity for name in self.table.key)
            and all(self._has_type(sent[each.name], each) or self._widens(sent[each.name], each) for each in shared)
        )
        return replace(self, table=replace(self.table, columns=shared)) if is_readable else None

    def _widens(self, attribute: Attribute, column: Column) -> bool:
        if (names := self.type_names(attribute.type, attribute.modifier)) is None:
            return False
        old, new = column_of(column.name, names[0], column.nullable, column.has_default).type, column.type
        if types.is_integer(old) and types.is_integer(new):
            return bool(old.bit_width <= new.bit_width)
        return bool(old == new == TEXT)

    def _has_type(self, attribute: Attribute, column: Column) -> bool:
        if (names := self.type_names(attribute.type, attribute.modifier)) is None:
            return False
        found = column_of(column.name, names[0], column.nullable, column.has_default)
        may_need_text = types.is_decimal(found.type) or is_moment(found.type)
        return column == found or (may_need_text and column == as_text(found))


def captured(session: Postgres, tables: Sequence[SourceTable]) -> dict[int, Captured]:
    """The session stays in use while their changes are decoded."""

    @cache
    def type_names(type: int, modifier: int) -> tuple[str, str] | None:
        return next(iter(session.rows(_BASE_TYPE, type, modifier)), None)

    oids, definitions = oids_of(tables), defaultdict(list)
    for oid, type, modifier, name, *facts in session.rows(_DEFINITIONS, oids):
        definitions[oid].append(Definition(name, *type_names(type, modifier) or ("", ""), *facts))
    generated = {oid: Generated(columns, session) for oid, columns in definitions.items()}
    is_full = dict(session.rows(_FULL, oids))
    return {
        oid: Captured(table, type_names, is_full.get(oid, False), generated.get(oid))
        for oid, table in zip(oids, tables, strict=True)
    }
