"""`dataload_groups_query`: a caller's own SELECT, which says which clients to load, in which group and how soon."""

import logging
from typing import TYPE_CHECKING

from loadbay.connectors.source import Source
from loadbay.core.errors import DataError, DefinitionError, UnavailableError
from loadbay.core.types import TEXT, Column
from loadbay.loads.distribute.entries import MAX_SQL_CHARACTERS
from loadbay.loads.distribute.parameters import GROUPS_QUERY
from loadbay.loads.distribute.values import nearest, shown

if TYPE_CHECKING:
    from sqlglot import exp

COLUMNS = ("x__client_id", "x__dataload_group", "x__priority")
_EXAMPLE = f"SELECT {', '.join(COLUMNS)} FROM load_workspaces"


def rows_of(sql: str, source: Source) -> list[tuple[str, str | None, int | None]]:
    """Return each client with its group and priority. Call it outside a snapshot, since it takes its own."""
    try:
        query = checked(sql, source.dialect)
        values = [source.text_of(name, Column("", TEXT)) if name else "NULL" for name in _columns(query, source)]
        # From the tree and without comments, which MySQL may run. The snapshot is read-only, and undoes settings.
        written = query.sql(source.dialect or None, comments=False)
        with source.snapshot():
            rows = source.rows(f"SELECT {', '.join(values)} FROM ({written}) loadbay_groups")
        return [(client, group, _priority(priority)) for client, group, priority in rows if client is not None]
    except (DefinitionError, DataError) as error:
        raise DefinitionError(f"{GROUPS_QUERY}: {error}") from None
    except UnavailableError as error:
        raise UnavailableError(f"{GROUPS_QUERY}: {error}") from None


def checked(sql: str, dialect: str) -> "exp.Query":
    import sqlglot
    from sqlglot import exp

    from loadbay.loads.distribute.grammar import check_nesting

    # It warns of statements that it only passes through, which are refused here.
    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    if len(sql) > MAX_SQL_CHARACTERS:
        raise DefinitionError(f"It has {len(sql):,} characters, and the limit is {MAX_SQL_CHARACTERS:,}.")
    try:
        check_nesting(sqlglot.tokenize(sql, read=dialect or None))
        trees = [tree for tree in sqlglot.parse(sql, read=dialect or None) if tree and tree.key != "semicolon"]
    except sqlglot.ParseError as error:
        place = shown(error.errors[0]["highlight"] if error.errors else sql)
        raise DefinitionError(f"The SQL cannot be read at {place}. Look for a mistake there or just before.") from None
    except sqlglot.TokenError:
        raise DefinitionError("A quote or a comment is never closed.") from None
    except RecursionError:
        raise DefinitionError("It is nested too deeply.") from None
    writers = (exp.DML, exp.DDL, exp.Command, exp.Into, exp.Lock)
    if len(trees) != 1 or not isinstance(trees[0], exp.Query) or trees[0].find(*writers):
        raise DefinitionError(f"It must be a single SELECT that only reads, such as {_EXAMPLE}.")
    return trees[0]


def _columns(query: "exp.Query", source: Source) -> list[str | None]:
    """Return SQL for each of `COLUMNS` that the query has. One with a * must have them all."""
    if query.is_star:
        return list(COLUMNS)
    found = {}
    for number, selected in enumerate(query.selects, 1):
        name = selected.output_name
        if name.lower() not in COLUMNS:
            raise DefinitionError(f"Its column {number}, {shown(name)}, would be ignored.{nearest(name, COLUMNS)}")
        is_quoted = getattr(selected.args.get("alias") or selected.this, "quoted", False)
        found[name.lower()] = source.quote(name) if is_quoted else name
    if COLUMNS[0] not in found:
        raise DefinitionError(f"It must give the column {COLUMNS[0]}, as in {_EXAMPLE}.")
    return [found.get(name) for name in COLUMNS]


def _priority(text: str | None) -> int | None:
    try:
        return None if text is None else int(text)
    except ValueError:
        raise DefinitionError(f"{COLUMNS[2]} must be a whole number, not {shown(text)}.") from None
