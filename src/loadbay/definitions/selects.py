"""Files that hold one query each, and the tables that a query reads. Dialects have sqlglot's names."""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from loadbay.core import globs
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName
from loadbay.core.scripts import VARIABLE, bind, may_read_table, split_statements

if TYPE_CHECKING:
    from sqlglot import exp

_RAW, _END = "/*raw*/", "/*end*/"
# A statement has lost the comments after its last word.
_RAW_PART = re.compile(rf"{re.escape(_RAW)}(.*?)(?:{re.escape(_END)}|\Z)", re.DOTALL)


@dataclass(frozen=True)
class Mention:
    """A place where a query names a table."""

    table: TableName
    # The whole name is sql[start:end], and its last part is sql[last:end].
    start: int
    last: int
    end: int
    has_alias: bool
    has_catalog: bool

    def meaning(self, near: Mapping[str, TableName]) -> TableName:
        """A bare name means the table of that name in `near`, whose keys are in lower case, if there is one."""
        found = near.get(self.table.name.lower())
        if found is None or (self.table.schema and self.table.schema.lower() != (found.schema or "").lower()):
            return self.table
        return found


@dataclass(frozen=True)
class Select:
    # With $1, $2 for its variables, and on the lines on which the file has it.
    sql: str
    mentions: tuple[Mention, ...]


def find_files(root: Path, pattern: str) -> list[str]:
    """Return paths as the pattern spells them. Hidden files, such as those of editors, are left out."""
    folder, rest = globs.split_root(pattern)
    matches, base = re.compile(globs.translate(rest)).fullmatch, root / folder
    paths = base.glob("**/*" if "**" in rest else "*/" * rest.count("/") + "*")
    names = (os.path.relpath(path, base) for path in paths if path.is_file())
    found = [folder + name for name in names if matches(name) and "/." not in f"/{name}"]
    if not found:
        raise DefinitionError(f'No file matches "{pattern}". A path starts at {root}.')
    return sorted(found, key=globs.natural_order)


def read_file(root: Path, path: str) -> str:
    try:
        return (root / path).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise DefinitionError(f"{path} cannot be read as UTF-8 text: {error}.") from None


@lru_cache(maxsize=4096)
def parse_select(path: str, text: str, dialect: str) -> Select:
    import sqlglot
    from sqlglot import exp

    # It warns of statements that it only passes through, which are refused here.
    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    try:
        statements = split_statements(text, dialect)
        if len(statements) != 1:
            raise DefinitionError(f"It has {len(statements)} statements, and must have one SELECT.")
        line = statements[0].line
        sql, _ = bind("\n" * (line - 1) + statements[0].text, dict.fromkeys(VARIABLE.findall(text)), dialect)
        if _RAW in text.rpartition(_END)[2]:
            raise DefinitionError(f"A {_RAW} has no {_END}.")
        tree = sqlglot.parse_one(_RAW_PART.sub(lambda part: _blanked(part, dialect), sql), read=dialect)
    except sqlglot.ParseError as error:
        place = error.errors[0] if error.errors else {"line": line, "highlight": ""}
        problem = f'the SQL cannot be read at "{place["highlight"]}". Look for a mistake there or just before.'
        advice = f"If the database accepts that expression, put it between {_RAW} and {_END}."
        raise DefinitionError(f"{path}, line {place['line']}: {problem} {advice}") from None
    except (DefinitionError, sqlglot.TokenError, RecursionError) as error:
        raise DefinitionError(f"{path}: {error}") from None
    if not isinstance(tree, exp.Query | exp.Values | exp.Pivot):
        raise DefinitionError(f"{path}, line {line}: this is not a SELECT. Other statements go in `kind: execute`.")
    mentions = {mention for table in tree.find_all(exp.Table) for mention in _mentions(table, dialect)}
    return Select(sql, tuple(sorted(mentions, key=lambda mention: mention.start)))


def _blanked(part: re.Match[str], dialect: str) -> str:
    """Return a number for the parser, so padded that all else keeps its place and line."""
    if may_read_table(part[1], dialect):
        raise DefinitionError(f"A table between {_RAW} and {_END} would not be seen. Mark only the expression.")
    return " 0" + re.sub(r"[^\n]", " ", part[0][2:])


def _mentions(table: "exp.Table", dialect: str) -> Iterator[Mention]:
    # A table function has no identifier.
    if table.this is None or table.this.key != "identifier" or "start" not in table.this.meta:
        return
    if table.db or _folded(table.this, dialect) not in _common_tables(table, dialect):
        first, last = table.parts[0].meta, table.this.meta
        name = TableName(table.db or None, table.name)
        yield Mention(name, first["start"], last["start"], last["end"] + 1, bool(table.alias), bool(table.catalog))


def _common_tables(table: "exp.Table", dialect: str) -> Iterator[str]:
    """Yield the names that a WITH gives a meaning at this place."""
    from sqlglot import exp

    child: exp.Expr = table
    while (parent := child.parent) is not None:
        visible = []
        if isinstance(parent, exp.With):
            # In its own definition a name still means the table, as in `orders AS (SELECT * FROM orders)`.
            sees_all = parent.recursive or dialect == "sqlite"
            visible = parent.expressions if sees_all else parent.expressions[: child.index]
        elif (clause := parent.args.get("with_")) and clause is not child:
            visible = clause.expressions
        yield from (_folded(common.args["alias"].this, dialect) for common in visible)
        child = parent


def _folded(identifier: "exp.Identifier", dialect: str) -> str:
    return identifier.name if identifier.quoted and dialect == "postgres" else identifier.name.lower()
