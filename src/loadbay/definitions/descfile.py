"""Description files: how the fields of a delimited file become the columns of a table."""

import re
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from loadbay.definitions.files import FieldLayout, FileFormat
from loadbay.definitions.problems import mistakes_in
from loadbay.definitions.records import Record

if TYPE_CHECKING:
    from loadbay.definitions.grammars import Node, Source

_GRAMMAR = r"""
start: <table> table (overwrite | <append>)? _row_format? _options? columns ";"?
overwrite: <overwrite>

_row_format: <row> <format> <delimited> (delimiter | quote | escape | line_end | null_values)*
delimiter: <fields> <terminated> <by> TEXT
quote: <quoted> <by> TEXT
escape: <escaped> <by> TEXT
line_end: <lines> <terminated> <by> TEXT
null_values: <null> <defined> <as> TEXT

_options: <options> (skip | reject_limit)*
skip: <skip> NUMBER
reject_limit: <row> <reject> <limit> NUMBER

columns: "(" column ("," column)* ")"
column: NAME (skipped | (date_format | null_values | constant)*)
skipped: <skip>
date_format: <format> "="? TEXT
constant: (<constant> "="? | "=") TEXT

// A lone backslash is accepted, since ESCAPED BY '\' can mean nothing else.
TEXT: /'\\'(?=[\s,)])|'(?:[^'\\\n]|\\.|'')*'/
"""
_ESCAPE = re.compile(r"''|\\([0-7]{3}|x[0-9a-fA-F]{2}|u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|[tnr\\'\"])")
_LETTERS = {"t": "\t", "n": "\n", "r": "\r"}


class Description(Record):
    table: str
    overwrite: bool
    format: FileFormat
    reject_limit: int | None
    fields: list[FieldLayout]


def parse_description(text: str, origin: str) -> Description:
    from loadbay.definitions.grammars import Source, table_of

    source = Source(text.removeprefix("\ufeff"), origin)
    clauses = source.clauses(source.parse(_GRAMMAR))
    return Description(
        table=str(table_of(clauses["table"])),
        overwrite="overwrite" in clauses,
        format=_format(source, clauses),
        reject_limit=_value(clauses["reject_limit"]) if "reject_limit" in clauses else None,
        fields=_fields(source, clauses["columns"]),
    )


def _format(source: "Source", clauses: dict[str, "Node"]) -> FileFormat:
    given = {key: _value(clause) for key, clause in clauses.items() if key in FileFormat.model_fields}
    try:
        return FileFormat.model_validate({"header": False, "skip": 0, **given})
    except ValidationError as error:
        mistake = mistakes_in(error, FileFormat)[0]
        raise source.error(clauses[str(mistake.keys[0])], mistake.message) from None


def _fields(source: "Source", columns: "Node") -> list[FieldLayout]:
    from loadbay.definitions.grammars import name_of, subtrees, tokens

    fields, seen = [], set()
    for column in subtrees(columns):
        name, clauses = name_of(tokens(column)[0]), source.clauses(column)
        if "skipped" in clauses:
            fields.append(FieldLayout())
            continue
        if name.strip().lower() in seen:
            raise source.error(column, f'The column "{name}" is listed twice.')
        seen.add(name.strip().lower())
        fields.append(FieldLayout(name=name, **{key: _value(clause) for key, clause in clauses.items()}))
    if all(field.name is None or field.constant is not None for field in fields):
        raise source.error(columns, "No column takes its value from the file. List at least one.")
    return fields


def _value(clause: "Node") -> Any:
    written = str(clause.children[0])
    if not written.startswith("'"):
        return int(written)
    if clause.data == "date_format":
        return re.sub(r"['\\]'", "'", written[1:-1])
    text = _ESCAPE.sub(_unescape, written[1:-1])
    return [text] if clause.data == "null_values" else text


def _unescape(match: re.Match[str]) -> str:
    """Any other backslash is an ordinary character, so that '\\N' is the usual null marker."""
    code = match[1] or "'"
    if len(code) == 1:
        return _LETTERS.get(code, code)
    return chr(int(code[1:], 16) if code[0] in "xu" else int(code, 8))
