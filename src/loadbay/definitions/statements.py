"""The statements that create, show and drop scheduled loads."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from loadbay.core.environment import DEFAULT_CONNECTION
from loadbay.core.names import TableName, quote
from loadbay.core.uris import is_url
from loadbay.definitions.files import FilesLoad
from loadbay.definitions.problems import mistakes_in

if TYPE_CHECKING:
    from loadbay.definitions.grammars import Node, Source

_GAP = r"(?:\s|--[^\n]*+|(?>/\*\s.*?\*/))"
_OPENING = re.compile(
    rf"\ufeff?(?:{_GAP}|;)*+(?:(?:create|show|drop){_GAP}++scheduled\b|drop{_GAP}++schema{_GAP}++scheduled{_GAP}++load)",
    re.IGNORECASE | re.DOTALL,
)
_GRAMMAR = r"""
start: _statement? (";" _statement?)*
_statement: create | show | drop | drop_schema
show: <show> <scheduled> <loads>
drop: <drop> <scheduled> <load> table
drop_schema: <drop> <schema> <scheduled> <loads> NAME?

create: <create> <scheduled> <load> table from schedule (format | preload_action | postload_action | failed_action)*
from: <from> PATH
schedule: <schedule> (<continues> | <continuous> | <periodic> NUMBER (s | m | h))
s: <seconds> | <second>
m: <minutes> | <minute>
h: <hours> | <hour>
format: <descfile> PATH
preload_action: <preload_file_action> (rename | none)
postload_action: <postload_file_action> _action
failed_action: <failed_file_action> _action
_action: rename | delete | none | <move> PATH
rename: <rename>
delete: <delete>
none: <none>

PATH: /'(?:[^'\n]|'')*'|"(?:[^"\n]|"")*"|[^\s;'"][^\s;]*/
"""


@dataclass(frozen=True)
class CreateLoad:
    table: TableName
    load: FilesLoad


@dataclass(frozen=True)
class ShowLoads:
    pass


@dataclass(frozen=True)
class DropLoad:
    table: TableName


@dataclass(frozen=True)
class DropSchemaLoads:
    # None is the connection's default schema.
    schema: str | None


Statement = CreateLoad | ShowLoads | DropLoad | DropSchemaLoads


def is_statement(text: str) -> bool:
    """Tell these statements from SQL that is meant for a database."""
    return _OPENING.match(text) is not None


def parse_statements(text: str, connection: str = DEFAULT_CONNECTION) -> list[Statement]:
    """`connection` is where the tables are."""
    from loadbay.definitions.grammars import Source, name_of, subtrees, table_of, tokens

    source = Source(text.removeprefix("\ufeff"), "Statement")
    statements: list[Statement] = []
    for node in subtrees(source.parse(_GRAMMAR)):
        match node.data:
            case "create":
                statements.append(_create(source, node, connection))
            case "show":
                statements.append(ShowLoads())
            case "drop":
                statements.append(DropLoad(table_of(subtrees(node)[0])))
            case _:
                statements.append(DropSchemaLoads(next(map(name_of, tokens(node)), None)))
    return statements


def _create(source: "Source", node: "Node", connection: str) -> CreateLoad:
    from loadbay.definitions.grammars import table_of

    clauses = source.clauses(node)
    table = table_of(clauses.pop("table"))
    # Unquoted, a character such as "@" or "(" in a name would be read as part of the data URI.
    path = ".".join(
        part if re.fullmatch(r"[\w$]+", part) else quote(part) for part in (table.schema, table.name) if part
    )
    given = {key: _value(clause) for key, clause in clauses.items()}
    try:
        return CreateLoad(table, FilesLoad.model_validate({"kind": "files", "to": f"{path}@{connection}", **given}))
    except ValidationError as error:
        mistake = mistakes_in(error, FilesLoad)[0]
        raise source.error(clauses.get(str(mistake.keys[0]), node), mistake.message) from None


def _value(clause: "Node") -> Any:
    """Return what the project file would say for this clause."""
    from loadbay.definitions.grammars import subtrees, tokens

    written, words = tokens(clause), [str(word.data) for word in subtrees(clause)]
    match clause.data:
        case "from":
            return _path(written[0])
        case "format":
            return {"descfile": _path(written[0])}
        case "schedule":
            return {"every": f"{written[0]}{words[0]}"} if written else "continuous"
    return {"move": _path(written[0])} if written else words[0]


def _path(written: str) -> str:
    mark = written[0]
    path = written[1:-1].replace(mark * 2, mark) if mark in "'\"" else str(written)
    scheme, separator, rest = path.partition("://")
    return scheme.lower() + separator + rest if is_url(path) else path
