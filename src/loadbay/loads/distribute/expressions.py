"""A dataset's `condition` and `customColumns`, as SQL that is safe to put in the query that fetches its rows."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pyarrow import types

from loadbay.connectors.source import Source, SourceTable
from loadbay.core.errors import DataError, DefinitionError
from loadbay.core.types import Column, portable_type, type_name
from loadbay.loads.distribute.values import refuse, shown

if TYPE_CHECKING:
    from loadbay.loads.distribute.translation import Translator

MAX_CUSTOM_COLUMNS = 500
# Neither cp__ nor x__: a run cannot change a dataset's key, or where its rows go.
_CUSTOM_NAME = re.compile(r"[alfdr]__.+", re.IGNORECASE)
_PREFIXES = "a__, l__, f__, d__ or r__"


@dataclass(frozen=True)
class CustomColumn:
    # Named by its alias, with the prefix.
    column: Column
    sql: str


def condition(text: str, table: SourceTable, source: Source) -> str:
    """Return SQL that may stand beside AND as it is."""
    from loadbay.loads.distribute.grammar import parse

    with _translating("condition", table, source) as translator:
        nodes = parse(text)
        if len(nodes) != 1 or text.rstrip().endswith(","):
            raise DefinitionError("It must be one condition. Join several with AND or OR.")
        term = translator.term(nodes[0])
        refuse(translator.problems)
        # MySQL and SQLite keep booleans as numbers.
        if term.type is not None and not (types.is_boolean(term.type) or types.is_integer(term.type)):
            raise DefinitionError(f"It must be true or false for a row, but it is of the type {type_name(term.type)}.")
        _try(["1"], term.sql, table, source)
        return f"({term.sql})"


def custom_columns(text: str, table: SourceTable, source: Source) -> tuple[CustomColumn, ...]:
    from loadbay.loads.distribute.grammar import parse

    with _translating("customColumns", table, source) as translator:
        nodes, problems = parse(text), translator.problems
        if not 1 <= len(nodes) <= MAX_CUSTOM_COLUMNS:
            raise DefinitionError(f"It must have from 1 to {MAX_CUSTOM_COLUMNS} columns.")
        found, taken = [], {column.name.lower() for column in table.columns}
        own = {source.quote(column.name): column for column in table.columns}
        for number, node in enumerate(nodes, 1):
            count, name = len(problems), node.alias
            term = translator.term(node.this if node.key == "alias" else node)
            if not _CUSTOM_NAME.fullmatch(name):
                problems.append(f"Column {number} needs a name that starts with {_PREFIXES}, as in price AS f__price.")
            elif name.lower() in taken:
                problems.append(f"There already is a column {shown(name)}. Choose another name.")
            elif renamed := own.get(term.sql):
                found.append(CustomColumn(Column(name, renamed.type, native=renamed.native), term.sql))
            elif term.type is not None and not types.is_null(term.type):
                found.append(CustomColumn(Column(name, portable_type(term.type)), term.sql))
            elif len(problems) == count:
                problems.append(f"The type of {shown(name)} cannot be told. Cast it, as in (…)::NUMERIC(12, 2).")
            taken.add(name.lower())
        refuse(problems)
        _try([each.sql for each in found], "1 = 1", table, source)
        return tuple(found)


@contextmanager
def _translating(key: str, table: SourceTable, source: Source) -> Iterator["Translator"]:
    from loadbay.loads.distribute.grammar import TOO_DEEP
    from loadbay.loads.distribute.translation import Translator

    try:
        yield Translator(table, source)
    except (DefinitionError, RecursionError) as error:
        problems = str(error).splitlines() if isinstance(error, DefinitionError) else [TOO_DEEP]
        raise DefinitionError("\n".join(f"{key} of {table.name}: {each}" for each in problems)) from None


def _try(values: Sequence[str], where: str, table: SourceTable, source: Source) -> None:
    """The database knows best which types go together. It is asked for no rows."""
    try:
        source.rows(f"SELECT {', '.join(values)} FROM {source.name(table.name)} WHERE {where} AND 1 = 0")
    except (DefinitionError, DataError) as error:
        raise DefinitionError(f"The database refuses it. {str(error).splitlines()[0]}") from None
